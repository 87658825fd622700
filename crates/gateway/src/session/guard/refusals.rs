//! Adds what the sandbox refused to the failure that follows it. A server's own error seldom says that a
//! grant is missing, and the result is the one thing that every host shows.

use std::sync::LazyLock;

use mcp_verify_policy::{Escaped, budget};
use regex::Regex;
use serde_json::{Value, json};

use super::Guard;
use crate::protocol::{Reply, mcp};
use crate::rules::Refusal;

/// How many refusals one failure names, the latest first. The `grant` command lists all of them.
const MAX_NAMED: usize = 5;
/// What the named refusals may take together. The server chooses its paths, and its result is cut before they join.
const MAX_NAMED_BYTES: usize = 1500;
/// A longer text is a document that may well hold a word such as "error", and not a report of one.
const MAX_REPORT_BYTES: usize = 2000;

/// What the server was refused since a call last succeeded, each with the last request that had been sent.
pub(super) type Refusals = Vec<(Refusal, u64)>;

impl Guard {
    pub fn on_refused(&mut self, mut refusal: Refusal) {
        // The cut may take a warning with it, so no command is offered then.
        if size(&refusal) > MAX_NAMED_BYTES {
            refusal.what.truncate(refusal.what.floor_char_boundary(MAX_NAMED_BYTES));
            refusal.flags.clear();
        }
        self.forget_refusals(|known| known.what == refusal.what && known.flags == refusal.flags);
        self.refusals.insert(0, (refusal, self.next_id));
        self.refusals.truncate(MAX_NAMED);
        while self.refusals.iter().map(|(refusal, _)| size(refusal)).sum::<usize>() > MAX_NAMED_BYTES {
            self.refusals.pop();
        }
    }

    pub fn forget_refusals(&mut self, is_past: impl Fn(&Refusal) -> bool) {
        self.refusals.retain(|(refusal, _)| !is_past(refusal));
    }

    /// Explains the answer to the request with this `id`, if it is a failure that a refusal may have caused.
    pub(super) fn explain_failure(&mut self, id: u64, reply: &mut Reply) {
        if self.refusals.is_empty() {
            return;
        }
        let is_own = self.refusals.iter().any(|(_, last_sent)| *last_sent >= id);
        let explanation = self.explanation(if is_own { id } else { 0 });
        match &mut reply.outcome {
            Err(error) => {
                error["message"] =
                    format!("{}\n{explanation}", error["message"].as_str().unwrap_or_default()).into()
            }
            Ok(result) if result["isError"] == true || is_own && reads_as_failure(result) => {
                // Some hosts show only the structured part of a result that has one.
                if result["isError"] == true {
                    budget::demote_details(result, "structuredContent");
                }
                let mut blocks = result["content"].as_array().cloned().unwrap_or_default();
                blocks.push(json!({"type": "text", "text": explanation}));
                result["content"] = blocks.into();
            }
            // Whatever was refused before this call ended, the server works without it, unless it was for
            // another call that is still open.
            Ok(_) => {
                let first_open =
                    self.open.iter().find(|(_, open)| open.method.is_action()).map(|(id, _)| *id);
                self.refusals.retain(|(_, last_sent)| first_open.is_some_and(|first| *last_sent >= first));
            }
        }
    }

    /// Adds the refusals to the reason that the server has ended.
    pub fn explain_end(&self, why: String) -> String {
        if self.refusals.is_empty() { why } else { format!("{why}\n{}", self.explanation(0)) }
    }

    /// Names the refusals since the request with the id `first`, and ends in the one command that grants them.
    fn explanation(&self, first: u64) -> String {
        let named = self.refusals.iter().filter(|(_, last_sent)| *last_sent >= first).map(|(it, _)| it);
        let (mut text, mut flags) = (mcp::in_our_name(&"the sandbox may be the cause of this."), Vec::new());
        for refusal in named {
            text += &format!("\n- {}", Escaped(&refusal.what));
            for flag in &refusal.flags {
                flags.extend((!flags.contains(&flag.as_str())).then_some(flag.as_str()));
            }
        }
        if !flags.is_empty() {
            text += &self.remedy(&flags.join(" "));
        }
        text
    }

    /// The lines that end a failure, with the command that gives the server the grants of these flags.
    pub(super) fn remedy(&self, flags: &str) -> String {
        let (start, end) = (&self.rules.grant_command, &self.rules.command_end);
        let how = "If the person wants to allow that, they can run this in a terminal, and then try again:";
        format!("\n{how}\n{start} {flags}{end}")
    }

    /// The remedy for an argument that lacks one grant, unless its value cannot be shown as it is.
    pub(super) fn remedy_for(&self, flag: &str, value: &str) -> Option<String> {
        let is_shown = self.rules.sanitizer.text(value).0 == value && Escaped(value).to_string() == value;
        let value = shlex::try_quote(value).ok().filter(|it| is_shown && it.len() <= MAX_NAMED_BYTES)?;
        Some(self.remedy(&format!("{flag} {value}")))
    }
}

fn size(refusal: &Refusal) -> usize {
    refusal.what.len() + refusal.flags.iter().map(String::len).sum::<usize>()
}

/// Many servers report a failure as an ordinary result, in a short text that says so.
fn reads_as_failure(result: &Value) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let words = "error|fail|exception|unable|could not|couldn't|cannot|can't|denied|refused|not found";
        Regex::new(&format!("(?i-u:{words}|not exist|no such)|E(ACCES|NOENT|NOTFOUND|ROFS|PERM|CONN)"))
            .expect("a valid pattern")
    });
    // A browser or a linter that counts errors has done its job.
    static COUNTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?i-u)[0-9] (errors|failures)").expect("a valid pattern"));
    let text = result["content"][0]["text"].as_str();
    text.is_some_and(|text| text.len() <= MAX_REPORT_BYTES && WORDS.is_match(&COUNTS.replace_all(text, "")))
}
