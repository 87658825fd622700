use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::skim::{Envelope, Skim};
use super::{Id, Message};

const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 128;
/// A parsed value takes about a hundred bytes, however short its text.
const MAX_VALUES: usize = 2_000_000;
/// The size of one read, which is what a pipe holds.
const PIECE: usize = 64 << 10;

pub enum Incoming {
    Message(Message),
    /// It was meant as a message, and is refused.
    Invalid {
        id: Id,
        /// False only if it has a `result` or an `error`, and no `method`.
        is_request: bool,
        /// The method, if it has one. It is empty if it could not be read.
        method: Option<String>,
        why: &'static str,
    },
    /// It is not JSON-RPC at all, such as a server's logging.
    Stray(String),
}

impl Incoming {
    /// The id, if it has a readable one.
    pub fn id(&self) -> Option<&Id> {
        match self {
            Self::Message(Message::Request(id, _) | Message::Response(id, _)) | Self::Invalid { id, .. } => {
                Some(id).filter(|id| **id != Id::Unknown)
            }
            _ => None,
        }
    }
}

/// The messages on a stream, with batches taken apart.
pub struct Reader<R> {
    input: BufReader<R>,
    batch: VecDeque<Value>,
    /// What is left to report of a line that could not be parsed.
    refused: VecDeque<Incoming>,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input: BufReader::with_capacity(PIECE, input),
            batch: VecDeque::new(),
            refused: VecDeque::new(),
        }
    }

    /// The next line and the most values that it could hold, or what could be learnt of one that is
    /// too long to keep.
    fn line(&mut self) -> Option<Result<(Vec<u8>, usize), Skim>> {
        let (mut line, mut separators) = (Vec::new(), 0);
        let (mut skim, mut skimmed) = (Skim::default(), 0);
        while line.len() <= MAX_BYTES && !line.ends_with(b"\n") {
            let piece = self.read_piece(&mut line)?;
            if piece.is_empty() {
                break;
            }
            // Separators are counted now, while the piece is in the cache and the peer is writing the next.
            separators +=
                [b',', b'[', b'{'].map(|byte| memchr::memchr_iter(byte, piece).count()).iter().sum::<usize>();
            // A peer may never end the line of its last message, so a whole message is not kept waiting.
            if could_end_message(piece) {
                skim.feed(&line[std::mem::replace(&mut skimmed, line.len())..]);
                if skim.depth == 0 && skim.envelope.has_version {
                    break;
                }
            }
        }
        if line.strip_suffix(b"\n").unwrap_or(&line).len() <= MAX_BYTES {
            return (!line.is_empty()).then_some(Ok((line, separators)));
        }
        let mut skim = Skim::default();
        while !line.is_empty() {
            skim.feed(&line);
            if line.ends_with(b"\n") {
                break;
            }
            line = Vec::new();
            self.read_piece(&mut line)?;
        }
        Some(Err(skim))
    }

    /// Adds as much of the present line as one read gives, and returns what was added.
    fn read_piece<'a>(&mut self, line: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let start = line.len();
        // After an error, `read_until` tries again, and gives up unless it was an interruption.
        let ready = self.input.fill_buf().map_or(1, <[u8]>::len);
        self.input.by_ref().take(ready as u64).read_until(b'\n', line).ok()?;
        Some(&line[start..])
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Incoming;

    fn next(&mut self) -> Option<Incoming> {
        loop {
            if let Some(value) = self.batch.pop_front() {
                return Some(classify(value));
            }
            if let Some(refused) = self.refused.pop_front() {
                return Some(refused);
            }
            let (line, separators) = match self.line()? {
                Ok(read) => read,
                Err(skim) => {
                    self.refused = refuse(skim, "the message is larger than the limit of 64 MiB");
                    continue;
                }
            };
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if line.is_empty() {
                continue;
            }
            match parse(line, separators) {
                Ok(Value::Array(batch)) if batch.first().is_some_and(Value::is_object) => {
                    self.batch = batch.into()
                }
                Ok(value) => return Some(classify(value)),
                Err(refused) => self.refused = refused,
            }
        }
    }
}

/// Rules out most pieces that end within a string, such as JSON that is sent as text, before the slow skim.
fn could_end_message(piece: &[u8]) -> bool {
    // The last quote of a whole message closes a string, so it is not escaped.
    let is_escaped = |quote: usize| matches!(piece[..quote], [.., before, b'\\'] if before != b'\\');
    piece.ends_with(b"}") && !memchr::memrchr(b'"', piece).is_some_and(is_escaped)
}

fn parse(line: &[u8], separators: usize) -> Result<Value, VecDeque<Incoming>> {
    if separators <= MAX_VALUES
        && let Ok(value) = serde_json::from_slice(line)
    {
        return Ok(value);
    }
    let mut skim = Skim::default();
    skim.feed(line);
    if skim.deepest > MAX_DEPTH {
        return Err(refuse(skim, "the message is nested deeper than the limit of 128 levels"));
    }
    if skim.values > MAX_VALUES {
        return Err(refuse(skim, "the message has more than the limit of 2,000,000 values"));
    }
    let text = String::from_utf8_lossy(line);
    let whole = without_lone_surrogates(&text);
    let mut json = serde_json::Deserializer::from_str(&whole);
    json.disable_recursion_limit();
    let stray = || [Incoming::Stray(text.to_string())].into();
    // A line such as `Sending {"id": 1, …}` is logging, and must not fail the call that it quotes.
    let Envelope { id, has_version, has_outcome, .. } = &skim.envelope;
    let is_message = line.starts_with(b"{") && (id.is_some() || *has_version && *has_outcome);
    match Value::deserialize(&mut json) {
        Ok(value) => json.end().map(|()| value).map_err(|_| stray()),
        Err(_) if is_message => Err(refuse(skim, "the message is not valid JSON")),
        Err(_) => Err(stray()),
    }
}

/// Replaces lone surrogates with U+FFFD. JavaScript writes one whenever it cuts a string through an emoji.
fn without_lone_surrogates(text: &str) -> std::borrow::Cow<'_, str> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})")
            .expect("a valid pattern")
    });
    ESCAPES.replace_all(text, |found: &Captures<'_>| {
        if found.get(1).is_some() { "\u{fffd}" } else { &found[0] }.to_owned()
    })
}

fn classify(value: Value) -> Incoming {
    // Structured logging has keys such as `method` and `id` too, but seldom both.
    let has = |key: &str| value.get(key).is_some();
    if !(has("jsonrpc")
        || has("id") && (has("method") || has("result") || value["error"]["code"].is_number()))
    {
        return Incoming::Stray(value.to_string());
    }
    let id = Id::parse(&value["id"]).unwrap_or(Id::Unknown);
    let method =
        (!value["method"].is_null()).then(|| value["method"].as_str().unwrap_or_default().to_owned());
    let is_request = method.is_some() || !(has("result") || has("error"));
    let invalid = |why| Incoming::Invalid { id, is_request, method, why };
    Message::parse(value).map_or_else(invalid, Incoming::Message)
}

/// Refuses a message, or each message of a batch, since someone waits for each.
fn refuse(skim: Skim, why: &'static str) -> VecDeque<Incoming> {
    let messages = if skim.members.is_empty() { vec![skim.envelope] } else { skim.members };
    let invalid = |message: Envelope| Incoming::Invalid {
        is_request: message.has_method || !message.has_outcome,
        method: message.has_method.then(String::new),
        id: message.id.unwrap_or(Id::Unknown),
        why,
    };
    messages.into_iter().map(invalid).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A peer that waits for an answer before it writes any more.
    struct Waiting;

    impl Read for Waiting {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            panic!("a whole message was kept waiting")
        }
    }

    #[test]
    fn a_message_without_a_line_end_is_read_whole_wherever_it_is_split() {
        for text in [r#"{"a":{"b":"}"}}"#, r#"""#, r"}\", r#"\"}\\"#] {
            let message = json!({"jsonrpc": "2.0", "id": 1, "result": {"text": text}}).to_string();
            for (first, second) in (0..message.len()).map(|at| message.as_bytes().split_at(at)) {
                let mut reader = Reader::new(first.chain(second).chain(Waiting));
                let Some(Incoming::Message(read)) = reader.next() else { panic!("{message}") };
                assert_eq!(read.into_line().trim_ascii_end(), message.as_bytes());
            }
        }
    }
}
