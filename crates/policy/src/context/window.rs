use std::collections::VecDeque;

use crate::budget::BYTES_PER_TOKEN;

/// The longest summary, which is a sentence or two.
const SUMMARY_TOKENS: u64 = 64;

type Summariser = Box<dyn FnMut(&Entry, u64) -> String + Send>;

/// The results that a host shows its model, within a number of tokens.
///
/// To make room, the oldest results are folded into summaries, one each, so text from two sources
/// never mixes. Once summaries fill a quarter of the window, the oldest of them are dropped. A summary
/// can steer the model as its result could, so it stays under its source.
///
/// ```
/// # use mcp_verify_policy::context::{Form, Window};
/// let mut window = Window::new(100).summarising_with(|entry, _| format!("{} bytes", entry.text.len()));
/// window.push("web", &"a".repeat(300));
/// window.push("notes", &"b".repeat(300));
/// let web = window.entries().find(|entry| entry.source == "web").unwrap();
/// assert_eq!((web.form, web.text.as_str()), (Form::Summary, "300 bytes"));
/// assert_eq!(window.tokens(), 3 + 75);
/// ```
pub struct Window {
    limit: u64,
    summarise: Summariser,
    summaries: EntryQueue,
    results: EntryQueue,
}

/// One result, or what is left of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The server or untrusted tool that it came from.
    pub source: String,
    /// What to show.
    pub text: String,
    /// How much of the result that is.
    pub form: Form,
}

/// How much of a result an [`Entry`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// All of it.
    Whole,
    /// Its start, since it was larger than the window.
    Cut,
    /// A summary.
    Summary,
}

#[derive(Default)]
struct EntryQueue {
    entries: VecDeque<Entry>,
    tokens: u64,
}

impl Window {
    /// A window of `limit` tokens, in which the summary of a result is its start.
    pub fn new(limit: u64) -> Self {
        let summarise =
            Box::new(|entry: &Entry, tokens| truncated(entry.text.trim_start(), tokens).to_owned());
        Self { limit, summarise, summaries: EntryQueue::default(), results: EntryQueue::default() }
    }

    /// Summarises with this, given a result and the tokens that it may use. A longer answer is cut.
    #[must_use]
    pub fn summarising_with(self, summarise: impl FnMut(&Entry, u64) -> String + Send + 'static) -> Self {
        Self { summarise: Box::new(summarise), ..self }
    }

    /// Adds the newest result, and makes room for it.
    pub fn push(&mut self, source: &str, text: &str) {
        let kept = truncated(text, self.limit);
        let form = if kept.len() == text.len() { Form::Whole } else { Form::Cut };
        self.results.push(Entry { source: source.into(), text: kept.into(), form });
        while self.tokens() > self.limit {
            let may_fold = self.results.entries.len() > 1 && self.summaries.tokens <= self.limit / 4;
            if (may_fold || self.summaries.pop().is_none())
                && let Some(oldest) = self.results.pop()
            {
                self.fold(oldest);
            }
        }
    }

    /// Everything in the window, oldest first.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.summaries.entries.iter().chain(&self.results.entries)
    }

    /// How full it is. Each entry counts as at least one token.
    pub fn tokens(&self) -> u64 {
        self.summaries.tokens + self.results.tokens
    }

    fn fold(&mut self, result: Entry) {
        let room = SUMMARY_TOKENS.min(self.limit / 8);
        let text = truncated(&(self.summarise)(&result, room), room).to_owned();
        self.summaries.push(Entry { text, form: Form::Summary, ..result });
    }
}

impl EntryQueue {
    fn push(&mut self, entry: Entry) {
        self.tokens += tokens(&entry);
        self.entries.push_back(entry);
    }

    fn pop(&mut self) -> Option<Entry> {
        self.entries.pop_front().inspect(|entry| self.tokens -= tokens(entry))
    }
}

fn tokens(entry: &Entry) -> u64 {
    entry.text.len().div_ceil(BYTES_PER_TOKEN).max(1) as u64
}

fn truncated(text: &str, tokens: u64) -> &str {
    let bytes = usize::try_from(tokens).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN);
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::{Form, Window};

    #[test]
    fn the_window_keeps_its_limit_the_newest_result_and_sources_apart() {
        for limit in [0, 1, 7, 100, 1000] {
            let mut window = Window::new(limit).summarising_with(|entry, _| entry.text.repeat(2));
            for (turn, source) in ["a", "é", "文"].into_iter().cycle().take(300).enumerate() {
                let text = source.repeat(turn * 37 % 500);
                window.push(source, &text);
                let bytes: usize = window.entries().map(|entry| entry.text.len()).sum();
                assert!(bytes as u64 <= window.tokens() * 4 && window.tokens() <= limit);
                assert!(window.entries().all(|entry| entry.text.replace(&entry.source, "").is_empty()));
                let newest = window.entries().last().map(|entry| entry.form);
                let expected = if text.len() as u64 <= limit * 4 { Form::Whole } else { Form::Cut };
                assert_eq!(newest, (limit > 0).then_some(expected));
            }
        }
    }

    #[test]
    fn the_oldest_result_is_folded_to_its_start_first() {
        let mut window = Window::new(80);
        ["a", "b", "c"].into_iter().for_each(|source| window.push(source, &source.repeat(120)));
        let shown: Vec<_> = window.entries().map(|entry| (entry.form, entry.text.len())).collect();
        assert_eq!(shown, [(Form::Summary, 40), (Form::Whole, 120), (Form::Whole, 120)]);
    }
}
