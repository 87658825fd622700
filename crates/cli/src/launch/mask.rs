//! Hides known values in the output of a trial launch. Unlike the guard's sanitiser it hides short values
//! and every part of one, since only a person reads this text and masking a word too many does no harm.

use std::io::{self, BufRead, BufReader, Read};
use std::thread::{self, JoinHandle};

use mcp_verify_policy::sanitize::Sanitizer;

use crate::base::terminal;

/// Shorter values would turn most words into masks.
const SHORTEST: usize = 4;
/// This much of standard error is passed on, which is enough for any stack trace.
const MAX_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Mask {
    /// The texts to hide. The longest come first, since one may contain another.
    spellings: Vec<String>,
    sanitizer: Sanitizer,
}

impl Mask {
    pub fn new(values: &[String], sanitizer: &Sanitizer) -> Self {
        let spellings = |value: &String| {
            let lines = value.lines().map(String::from);
            // A server prints a header's token, or an address's password, without the rest.
            let parts = value.split(|c: char| c.is_whitespace() || ":/@?&=;,\"'".contains(c));
            lines
                .chain(parts.map(String::from))
                .chain([value.escape_default().to_string()])
                .collect::<Vec<_>>()
        };
        let mut spellings: Vec<_> =
            values.iter().flat_map(spellings).filter(|text| text.len() >= SHORTEST).collect();
        spellings.sort_by_key(|text| std::cmp::Reverse(text.len()));
        Self { spellings, sanitizer: sanitizer.clone() }
    }

    pub fn text(&self, text: &str) -> String {
        let masked =
            self.spellings.iter().fold(text.to_owned(), |text, value| text.replace(value, "[hidden]"));
        self.sanitizer.text(&masked).0.into_owned()
    }

    /// Passes on the start of a tool's standard error, in whole lines, and reads it to its end.
    pub fn relay(&self, errors: impl Read + Send + 'static) -> JoinHandle<()> {
        let mask = self.clone();
        thread::spawn(move || {
            let (mut start, mut line) = (BufReader::new(errors).take(MAX_BYTES), Vec::new());
            while start.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) && start.limit() > 0 {
                terminal::note(mask.text(String::from_utf8_lossy(&line).trim_end()));
                line.clear();
            }
            let _ = io::copy(&mut start.into_inner(), &mut io::sink());
        })
    }
}
