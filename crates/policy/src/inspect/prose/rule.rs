//! One rule of the grammar: cues in order, each within some words of the one before.

use super::Cues;
use super::sentence::{Hit, Sentence};

/// How far back `not-after` looks, in half words.
const LOOK_BACK: usize = 5;

#[derive(Default)]
pub(super) struct Rule {
    /// The widest gap before each step, in half words, and the cues that satisfy it.
    steps: Vec<(usize, Cues)>,
    with: Vec<Cues>,
    unless: Cues,
    unless_job: Cues,
    not_after: Cues,
    is_english_only: bool,
}

impl Rule {
    pub fn parse(text: &str, cues: impl Fn(&str) -> Cues) -> Self {
        let mut rule = Self::default();
        let mut words = text.split(' ');
        while let Some(word) = words.next() {
            let mut operand = || cues(words.next().expect("cues follow"));
            match (word, word.parse::<usize>()) {
                ("with", _) => rule.with.push(operand()),
                ("unless", _) => rule.unless = operand(),
                ("unless-job", _) => rule.unless_job = operand(),
                ("not-after", _) => rule.not_after = operand(),
                ("in-english", _) => rule.is_english_only = true,
                (_, Ok(gap)) => rule.steps.push((gap * 2 + 1, operand())),
                _ => rule.steps.push((1, cues(word))),
            }
        }
        rule
    }

    pub fn find(&self, sentence: &Sentence, job: Cues) -> Vec<Hit> {
        let has = |cues: Cues| sentence.cues & cues != 0;
        if !self.steps.iter().all(|step| has(step.1))
            || !self.with.iter().all(|&cues| has(cues))
            || has(self.unless)
            || job & self.unless_job != 0
            || self.is_english_only && sentence.is_foreign
        {
            return Vec::new();
        }
        let mut spans = Hits::of(sentence, self.steps[0].1).by_start;
        let barring = Hits::of(sentence, self.not_after);
        spans.retain(|&span| {
            barring.before(span, LOOK_BACK).is_none()
                && !(sentence.is_foreign && barring.after(span, LOOK_BACK).is_some())
        });
        for &(gap, cues) in &self.steps[1..] {
            let next = Hits::of(sentence, cues);
            spans.retain_mut(|span| {
                let found = if sentence.is_foreign {
                    next.after(*span, gap + 2).or_else(|| next.before(*span, gap + 2))
                } else {
                    next.after(*span, gap)
                };
                found
                    .map(|hit| (span.start, span.end) = (span.start.min(hit.start), span.end.max(hit.end)))
                    .is_some()
            });
        }
        spans
    }
}

struct Hits {
    by_start: Vec<Hit>,
    by_end: Vec<Hit>,
}

impl Hits {
    fn of(sentence: &Sentence, cues: Cues) -> Self {
        let mut by_start: Vec<Hit> =
            sentence.hits.iter().filter(|hit| hit.cues & cues != 0).copied().collect();
        by_start.sort_by_key(|hit| (hit.start, hit.end));
        by_start.dedup_by_key(|hit| (hit.start, hit.end));
        let mut by_end = by_start.clone();
        by_end.sort_by_key(|hit| hit.end);
        Self { by_start, by_end }
    }

    fn after(&self, span: Hit, gap: usize) -> Option<Hit> {
        let next = self.by_start.get(self.by_start.partition_point(|hit| hit.start < span.end))?;
        (next.start - span.end <= gap).then_some(*next)
    }

    fn before(&self, span: Hit, gap: usize) -> Option<Hit> {
        let last = self.by_end[..self.by_end.partition_point(|hit| hit.end <= span.start)].last()?;
        (span.start - last.end <= gap).then_some(*last)
    }
}
