//! Cleaning a stream, where a line must go out before the next is known.

use std::borrow::Cow;

use super::{Report, Sanitizer, Secrets, Span, hidden, pem, placeholder, replace, secrets};

/// Cleans lines in order, and remembers when it is inside a private key.
pub struct Lines {
    sanitizer: Sanitizer,
    key: Key,
}

#[derive(Clone, Copy)]
enum Key {
    Outside,
    /// After a header, with this many bytes left in which the key may start.
    Expected(usize),
    /// After a full line. The next may be the short last one.
    Body,
    /// After a short line, with this many bytes left in which the key may go on.
    Paused(usize),
}

impl Lines {
    /// How much of an unfinished line [`Lines::split_point`] keeps back: more than any token or key.
    pub const OVERLAP: usize = 64 * 1024;

    /// Starts a stream.
    pub fn new(sanitizer: &Sanitizer) -> Self {
        Self { sanitizer: sanitizer.clone(), key: Key::Outside }
    }

    /// Cleans the next line, with its line end, or the next part of a long one.
    pub fn clean<'a>(&mut self, line: &'a str) -> (Cow<'a, str>, Report) {
        let visible = replace(line, hidden::find(line), |_, _, _| {});
        let starts_key = matches!(self.key, Key::Expected(_));
        let is_key = self.advance(&visible);
        let mode = self.sanitizer.secrets;
        let (mut cleaned, mut report) = if is_key && mode != Secrets::Warn {
            (Cow::Borrowed(""), Report::default())
        } else {
            self.sanitizer.text(line)
        };
        if is_key && starts_key && report.record([pem::KIND], mode.action(), mode == Secrets::Block) {
            cleaned = format!("{}\n", placeholder(pem::KIND)).into();
        }
        (cleaned, report)
    }

    /// Where to divide the start of a line that is too long to hold, so that nothing is cut in two.
    pub fn split_point(&self, text: &str) -> usize {
        let latest = text.floor_char_boundary(text.len().saturating_sub(Self::OVERLAP));
        let nearby = || text[..latest].char_indices().rev().take(4096);
        let between_words = nearby().find(|(_, c)| matches!(c, ' ' | ',' | '"'));
        let mut point = between_words
            .or_else(|| nearby().find(|(_, c)| hidden::is_visible(*c)))
            .map_or(latest, |(at, _)| at);
        let mut spans = secrets::find(text, &self.sanitizer.known);
        spans.extend(hidden::find(text));
        spans.extend(self.sanitizer.images(text));
        spans.sort_by_key(|span| span.range.start);
        for Span { range, .. } in spans {
            if range.start < point {
                point = point.max(range.end);
            }
        }
        point
    }

    /// Returns whether this line is part of a key that began on an earlier one.
    fn advance(&mut self, line: &str) -> bool {
        let text = line.trim().as_bytes();
        let is_bare = !text.is_empty() && text.iter().all(pem::is_base64);
        let is_full = !matches!(self.key, Key::Outside) && pem::holds_key_line(text);
        let wait =
            |left: usize, state: fn(usize) -> Key| left.checked_sub(line.len()).map_or(Key::Outside, state);
        let is_key;
        (is_key, self.key) = match self.key {
            Key::Outside => (false, Key::Outside),
            _ if is_full => (true, Key::Body),
            Key::Expected(_) if is_bare && text.len() >= 16 => (true, Key::Body),
            Key::Expected(left) => (false, wait(left, Key::Expected)),
            Key::Body if is_bare => (true, Key::Body),
            Key::Body => (ends_in_base64(text), Key::Paused(pem::GAP)),
            Key::Paused(left) => (false, wait(left, Key::Paused)),
        };
        let (begin, end) = (line.rfind(pem::BEGIN), line.rfind(pem::END));
        if let Some(after) = begin.filter(|_| begin > end).map(|at| &line.as_bytes()[at + pem::BEGIN.len()..])
        {
            if pem::label(after).is_some() {
                self.key = Key::Expected(pem::GAP);
            }
        } else if end.is_some() {
            self.key = Key::Outside;
        }
        is_key
    }
}

/// Whether a line could be a key's last, behind a log's prefix or in quotes.
fn ends_in_base64(line: &[u8]) -> bool {
    let last = line.rsplit(|byte| !pem::is_base64(byte)).find(|run| !run.is_empty() && *run != b"+");
    let is_footer = memchr::memmem::find(line, b"-----").is_some();
    !is_footer && last.is_some_and(|run| run.strip_suffix(b"\\n").unwrap_or(run).len() % 4 == 0)
}
