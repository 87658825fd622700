//! Finds the messages in lines that are not JSON-RPC. A peer that prints `Loading...` with no line end
//! spoils its next message, and one that indents its JSON spreads a message over many lines.

use serde::de::IgnoredAny;

use super::skim::Skim;
use super::{Incoming, Reader};

/// How many opening braces of one line are tried, which keeps the work linear in its length.
const MAX_TRIES: usize = 32;
/// The limit on an indented message. Logging that never closes its brace must not be kept without end.
const MAX_INDENTED_BYTES: usize = 16 << 20;

/// The stray lines of one stream, in order.
#[derive(Default)]
pub struct Noise {
    /// The lines so far of an object that began with a brace on a line of its own.
    indented: Option<(String, Skim)>,
}

impl Noise {
    /// Returns the requests and answers that end in this line. A line of logging may only be quoting them.
    pub fn messages(&mut self, line: &str) -> Vec<Incoming> {
        if self.indented.is_none() && line == "{" {
            self.indented = Some(Default::default());
        }
        if let Some((mut text, mut skim)) = self.indented.take() {
            text.push_str(line);
            skim.feed(line.as_bytes());
            if skim.depth == 0 {
                return embedded(&text);
            }
            self.indented = (text.len() <= MAX_INDENTED_BYTES).then_some((text, skim));
        }
        embedded(line)
    }
}

fn embedded(mut rest: &str) -> Vec<Incoming> {
    let mut found = Vec::new();
    if !rest.contains("\"jsonrpc\"") {
        return found;
    }
    for _ in 0..MAX_TRIES {
        let Some(start) = rest.find('{') else { break };
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let length = values.next().and_then(Result::ok).map_or(1, |_| values.byte_offset());
        found.extend(Reader::new(&rest.as_bytes()[..length]).filter(|incoming| incoming.id().is_some()));
        rest = &rest[length..];
    }
    found
}
