//! Follows the chain. It resynchronises after each fault, so that one change is one finding.

use std::ops::Range;
use std::path::Path;

use super::{Fault, Finding, Verdict};
use crate::folder::Folder;
use crate::reader::RawLine;
use crate::{Entry, Event, Head, line};

const MAX_FINDINGS: usize = 100;

#[derive(Default)]
pub struct Walk {
    earlier: Option<Head>,
    /// What the log has where `earlier` should be.
    at_earlier_seq: Option<Head>,
    lines: u64,
    /// The highest intact line so far.
    head: Option<Head>,
    /// The number of damaged lines since `head`, each of which may stand for one that is absent.
    damaged: u64,
    /// What the first line follows, and the finding to make if no checkpoint accounts for it.
    start: Option<(Head, Finding)>,
    /// The last pruned line, according to the newest checkpoint.
    pruned: Head,
    holes: Vec<Hole>,
    findings: Vec<Finding>,
}

/// A run of skipped sequence numbers. They count as removed only if they do not turn up later.
struct Hole {
    range: Range<u64>,
    absent: u64,
    finding: Finding,
}

impl Walk {
    pub fn new(earlier: Option<Head>) -> Self {
        Self { earlier, ..Self::default() }
    }

    pub fn step(&mut self, path: &Path, raw: &RawLine) {
        let here =
            |code, message: String| Finding { code, message, path: path.into(), line: Some(raw.number) };
        self.lines += 1;
        let Some(((previous, head), entry)) = line::link(&raw.text).zip(Entry::parse(&raw.text)) else {
            self.damaged += 1;
            return self.report(here(Fault::LineEdited, "the line does not match its hash".into()));
        };
        if let Some(found) =
            [previous, head].into_iter().find(|found| Some(found.seq) == self.earlier.map(|e| e.seq))
        {
            self.at_earlier_seq.get_or_insert(found);
        }
        if entry.kind() == Some(Event::Gap) {
            let message = format!("at {:.0} a writer found the log deleted, cut or replaced", entry.time);
            self.report(here(Fault::Gap, message));
        }
        // Only the very first file opens with anything but a checkpoint.
        let is_checkpoint = entry.kind() == Some(Event::Checkpoint);
        let removed = if is_checkpoint { Fault::FileRemoved } else { Fault::LineRemoved };
        match self.head {
            None => {
                let start = Head { seq: previous.seq.saturating_sub(self.damaged), ..previous };
                self.start =
                    (self.damaged == 0 || start.seq > 0).then(|| (start, here(removed, String::new())));
            }
            Some(last) if head.seq <= last.seq => {
                if let Some(hole) = self.holes.iter_mut().find(|hole| hole.range.contains(&head.seq)) {
                    hole.absent = hole.absent.saturating_sub(1);
                }
                if let Some((start, _)) = self.start.as_mut().filter(|(start, _)| *start == head) {
                    *start = previous;
                }
                let message = format!("entry {} comes after entry {}", head.seq, last.seq);
                return self.report(here(Fault::LineReordered, message));
            }
            Some(last) if previous.seq > last.seq => {
                let absent = (previous.seq - last.seq).saturating_sub(self.damaged);
                let range = last.seq + 1..head.seq;
                if absent > 0 && self.holes.len() < MAX_FINDINGS {
                    self.holes.push(Hole { finding: here(removed, missing(&range)), range, absent });
                }
            }
            Some(last) if previous != last => {
                let message =
                    format!("entry {} does not follow from entry {}; one was rewritten", head.seq, last.seq);
                self.report(here(Fault::ChainBroken, message));
            }
            Some(_) => {}
        }
        if is_checkpoint {
            self.pruned =
                entry.fields["pruned"].as_str().and_then(|head| head.parse().ok()).unwrap_or_default();
        }
        (self.head, self.damaged) = (Some(head), 0);
    }

    pub fn finish(mut self, folder: &Path, has_current: bool) -> Verdict {
        let mut findings = std::mem::take(&mut self.findings);
        findings.extend(self.holes.drain(..).filter(|hole| hole.absent > 0).map(|hole| hole.finding));
        if let Some((start, finding)) = self.start.take().filter(|(start, _)| start.seq > self.pruned.seq) {
            findings.push(Finding { message: missing(&(self.pruned.seq + 1..start.seq + 1)), ..finding });
        }
        findings.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));

        let path = Folder(folder.into()).current();
        let whole = |(code, message)| Finding { code, message, path: path.clone(), line: None };
        if self.lines > 0 && !has_current {
            findings.push(whole((Fault::FileRemoved, "the newest file is missing or empty".into())));
        }
        findings.extend(self.earlier.and_then(|earlier| self.check_earlier_head(earlier)).map(whole));
        let (lines, pruned, head) = (self.lines, self.pruned.seq, self.head);
        Verdict { ok: findings.is_empty(), lines, pruned, head, findings, ..Verdict::default() }
    }

    fn check_earlier_head(&self, earlier: Head) -> Option<(Fault, String)> {
        let (seq, pruned, last) = (earlier.seq, self.pruned.seq, self.head.unwrap_or_default().seq);
        let why = match self.at_earlier_seq {
            Some(found) if found == earlier => return None,
            Some(_) => "has another hash now: the log was rewritten, or the head is another log's".into(),
            None if seq <= pruned => {
                let message = format!(
                    "the head cannot be checked: it is entry {seq}, and entries up to {pruned} have been pruned. \
                     Take heads more often, or raise `max_mb`"
                );
                return Some((Fault::HeadPruned, message));
            }
            None if self.lines == 0 => "is gone, and so is the whole log".into(),
            None if seq > last => format!("is gone: the log has been cut back to entry {last}"),
            None => "is gone".into(),
        };
        Some((Fault::HeadMissing, format!("the given head, entry {seq}, {why}")))
    }

    fn report(&mut self, finding: Finding) {
        if self.findings.len() < MAX_FINDINGS {
            self.findings.push(finding);
        }
    }
}

fn missing(range: &Range<u64>) -> String {
    match (range.start, range.end - 1) {
        (first, last) if first == last => format!("entry {first} is missing before this line"),
        (first, last) => format!("entries {first} to {last} are missing before this line"),
    }
}
