//! The layout of a line. The chain's members have fixed places, so that a writer finds them without parsing:
//!
//! ```text
//! {"format":1,"seq":7,"time":"…","pid":1,"event":"…","tool":"…",…,"prev":"…","hash":"…"}
//! ```

use std::io::{self, Write};
use std::sync::LazyLock;

use jiff::Timestamp;
use mcp_verify_policy::ascii_json;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Event, Head};

/// With its header, a line fits the 8 KiB that syslog daemons take by default.
pub const MAX_LINE: usize = 7680;
/// The most that `format`, `seq`, `prev`, `hash` and the line end take.
const CHAIN_BYTES: usize = 188;
/// This leaves room for the member that marks a deferred line.
const MAX_BODY: usize = MAX_LINE - CHAIN_BYTES - 16;
const MAX_NAME: usize = 128;

const FORMAT: u64 = 1;
pub const RESERVED: [&str; 9] = ["format", "seq", "time", "pid", "event", "tool", "cut", "prev", "hash"];
const UNCHAINED: &[u8] = br#"{"format":1,"seq":0"#;
const PREV_KEY: &[u8] = br#","prev":""#;
const HASH_KEY: &[u8] = br#","hash":""#;

/// Asking the kernel for every line would cost a system call.
static PID: LazyLock<u32> = LazyLock::new(std::process::id);

/// The members of a line that do not depend on its place in the chain, from `time` onwards.
/// They are prepared before the log is locked.
pub struct Body(Vec<u8>);

impl Body {
    pub fn new(event: Event, tool: &str, fields: &Value) -> Self {
        let mut text = members(event, tool, fields);
        // Each attempt keeps fewer characters of each string, and fewer items of each list.
        let mut limits = [(1024, 64), (256, 32), (128, 12), (32, 4), (0, 0)].into_iter();
        while text.len() > MAX_BODY
            && let Some((characters, items)) = limits.next()
        {
            text = members(event, tool, &cut(fields, characters, items));
            text.extend(br#","cut":true"#);
        }
        Self(text)
    }

    /// Reads back what [`unchained`](Self::unchained) made, unless it is damaged.
    pub fn from_unchained(line: &[u8]) -> Option<Self> {
        let members = line.strip_prefix(UNCHAINED)?.strip_suffix(b"}")?;
        let is_printable = members.iter().all(|byte| matches!(byte, b' '..=b'~'));
        let is_whole = serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok();
        (is_printable && is_whole && members.len() <= MAX_LINE - CHAIN_BYTES).then(|| Self(members.into()))
    }

    /// The whole line that follows `previous`, and its head.
    pub fn after(&self, previous: Head) -> (Vec<u8>, Head) {
        let seq = previous.seq.saturating_add(1);
        let mut line = Vec::with_capacity(self.0.len() + CHAIN_BYTES);
        let _ = write!(line, r#"{{"format":{FORMAT},"seq":{seq}"#);
        line.extend(&self.0);
        line.extend(PREV_KEY);
        line.extend(hex(&previous.hash));
        line.push(b'"');
        let hash = Sha256::digest(&line).into();
        line.extend(HASH_KEY);
        line.extend(hex(&hash));
        line.extend(b"\"}\n");
        (line, Head { seq, hash })
    }

    /// The line without a place in the chain. The member named `reason` is true, and says why.
    pub fn unchained(&self, reason: &str) -> Vec<u8> {
        [UNCHAINED, &self.0, format!(r#","{reason}":true}}"#).as_bytes()].concat()
    }
}

/// The head that a line claims, if it has the shape of a line.
pub fn head(line: &[u8]) -> io::Result<Option<Head>> {
    let Some((format, rest)) = number_after(br#"{"format":"#, trim(line)) else { return Ok(None) };
    if format > FORMAT {
        let why =
            format!("it has format {format}, and this release reads format {FORMAT}; upgrade mcp-verify");
        return Err(io::Error::new(io::ErrorKind::Unsupported, why));
    }
    Ok(number_after(br#","seq":"#, rest).and_then(|(seq, rest)| Head::new(seq, split_hash(rest)?.1)))
}

/// The head that a line follows and its own, if it matches its hash.
pub fn link(line: &[u8]) -> Option<(Head, Head)> {
    let (head, (covered, written)) = (head(line).ok()??, split_hash(trim(line))?);
    let (rest, previous) = covered.strip_suffix(b"\"")?.split_last_chunk::<64>()?;
    // No hash covers the line's own, so that is compared as it is spelt.
    let is_intact = rest.ends_with(PREV_KEY) && hex(&Sha256::digest(covered).into()) == *written;
    Some((Head::new(head.seq.checked_sub(1)?, previous)?, head)).filter(|_| is_intact)
}

/// Whether a line that this process made is of this event.
pub fn is_event(line: &[u8], event: Event) -> bool {
    // No member before the event holds a comma.
    let member = line.split(|byte| *byte == b',').nth(4).unwrap_or_default();
    member.strip_prefix(br#""event":""#).and_then(|rest| rest.strip_suffix(b"\""))
        == Some(event.name().as_bytes())
}

/// A line without its end, or the byte order mark that an editor may have added.
pub fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end()
}

/// Splits a line into the text that its hash covers and that hash.
fn split_hash(line: &[u8]) -> Option<(&[u8], &[u8; 64])> {
    let (rest, hash) = line.strip_suffix(b"\"}")?.split_last_chunk()?;
    Some((rest.strip_suffix(HASH_KEY)?, hash))
}

fn number_after<'a>(prefix: &[u8], text: &'a [u8]) -> Option<(u64, &'a [u8])> {
    let text = text.strip_prefix(prefix)?;
    let (digits, rest) = text.split_at(text.iter().position(|byte| !byte.is_ascii_digit())?);
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}

fn hex(hash: &[u8; 32]) -> [u8; 64] {
    let mut text = [0; 64];
    base16ct::lower::encode(hash, &mut text).expect("64 digits hold 32 bytes");
    text
}

fn members(event: Event, tool: &str, fields: &Value) -> Vec<u8> {
    let mut text = Vec::with_capacity(256);
    let (time, event) = (Timestamp::now(), event.name());
    let _ = write!(text, r#","time":"{time:.6}","pid":{},"event":"{event}""#, *PID);
    push(&mut text, "tool", &prefix(tool, MAX_NAME));
    match fields {
        Value::Null => {}
        Value::Object(fields) => {
            for (key, value) in fields {
                match RESERVED.contains(&key.as_str()) {
                    true => push(&mut text, &format!("_{key}"), value),
                    false => push(&mut text, key, value),
                }
            }
        }
        other => push(&mut text, "value", other),
    }
    // A text that is too long is not escaped, because the caller will cut it and start again.
    if text.len() > MAX_BODY { text } else { ascii_json(text) }
}

fn push(text: &mut Vec<u8>, key: &str, value: &impl serde::Serialize) {
    text.push(b',');
    serde_json::to_writer(&mut *text, key).expect("a string is JSON");
    text.push(b':');
    serde_json::to_writer(text, value).expect("a value is JSON");
}

fn prefix(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn cut(value: &Value, characters: usize, items: usize) -> Value {
    let inner = |value| cut(value, characters, items);
    match value {
        _ if items == 0 => Value::Null,
        Value::String(text) => text.chars().take(characters).collect::<String>().into(),
        Value::Array(list) => list.iter().take(items).map(inner).collect(),
        Value::Object(map) => {
            map.iter().take(items).map(|(key, value)| (prefix(key, MAX_NAME), inner(value))).collect()
        }
        other => other.clone(),
    }
}
