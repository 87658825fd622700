//! The layout of a line. The chain's members have fixed places, so that a writer finds them without parsing:
//!
//! ```text
//! {"format":1,"seq":7,"time":"…","pid":1,"event":"…","tool":"…",…,"prev":"…","hash":"…"}
//! ```

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::Head;

/// With its header, a line fits the 8 KiB that syslog daemons take by default.
pub const MAX_LINE: usize = 7680;
const MAX_BODY: usize = MAX_LINE - 256;
const MAX_NAME: usize = 128;

const FORMAT: u64 = 1;
pub const RESERVED: [&str; 9] = ["format", "seq", "time", "pid", "event", "tool", "cut", "prev", "hash"];
const PREV_KEY: &[u8] = br#","prev":""#;
const HASH_KEY: &[u8] = br#","hash":""#;

/// The part of a line that can be made before the log is locked.
pub struct Body(Vec<u8>);

impl Body {
    pub fn new(event: &str, tool: &str, fields: &Value) -> Self {
        let mut text = members(event, tool, fields);
        // Ever fewer characters of each string, and items of each list.
        let mut limits = [(1024, 64), (256, 32), (128, 12), (32, 4), (0, 0)].into_iter();
        while text.len() > MAX_BODY
            && let Some((characters, items)) = limits.next()
        {
            text = members(event, tool, &cut(fields, characters, items));
            text.extend(br#","cut":true"#);
        }
        Self(text)
    }

    /// The whole line that follows `previous`, and its head.
    pub fn after(&self, previous: Head, pid: u32) -> (Vec<u8>, Head) {
        let (seq, time) = (previous.seq.saturating_add(1), Timestamp::now());
        let mut line = Vec::with_capacity(self.0.len() + 256);
        let _ = write!(line, r#"{{"format":{FORMAT},"seq":{seq},"time":"{time:.6}","pid":{pid}"#);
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

    /// A line to forward when the log could not take it. It has no place in the chain.
    pub fn unlogged(&self) -> Vec<u8> {
        let (time, pid) = (Timestamp::now(), std::process::id());
        let start = format!(r#"{{"format":{FORMAT},"seq":0,"time":"{time:.6}","pid":{pid}"#);
        [start.as_bytes(), &self.0, br#","unlogged":true}"#].concat()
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
    let (head, (covered, _)) = (head(line).ok()??, split_hash(trim(line))?);
    let (rest, previous) = covered.strip_suffix(b"\"")?.split_last_chunk::<64>()?;
    let is_sound = rest.ends_with(PREV_KEY) && Sha256::digest(covered) == head.hash;
    Some((Head::new(head.seq.checked_sub(1)?, previous)?, head)).filter(|_| is_sound)
}

/// Whether a line that this process made is of this event.
pub fn is_event(line: &[u8], event: &str) -> bool {
    // No member before the event holds a comma.
    let member = line.split(|byte| *byte == b',').nth(4).unwrap_or_default();
    member.strip_prefix(br#""event":""#).and_then(|rest| rest.strip_suffix(b"\"")) == Some(event.as_bytes())
}

/// A line without its end, or the byte order mark that an editor may have added.
pub fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end()
}

/// What the hash covers, and the hash.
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

fn members(event: &str, tool: &str, fields: &Value) -> Vec<u8> {
    let mut text = Vec::with_capacity(256);
    push(&mut text, "event", &start(event, MAX_NAME));
    push(&mut text, "tool", &start(tool, MAX_NAME));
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
    // Far too long already, so not worth escaping: the caller cuts it.
    if text.len() > MAX_BODY { text } else { printable(text) }
}

fn push(text: &mut Vec<u8>, key: &str, value: &impl serde::Serialize) {
    text.push(b',');
    serde_json::to_writer(&mut *text, key).expect("a string is JSON");
    text.push(b':');
    serde_json::to_writer(text, value).expect("a value is JSON");
}

/// The same JSON in printable ASCII, in which nothing can hide.
pub fn printable(json: Vec<u8>) -> Vec<u8> {
    if json.iter().all(|byte| *byte < 0x7f) {
        return json;
    }
    let mut text = Vec::new();
    for unit in String::from_utf8_lossy(&json).encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => text.push(byte),
            _ => _ = write!(text, "\\u{unit:04x}"),
        }
    }
    text
}

fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn cut(value: &Value, characters: usize, items: usize) -> Value {
    let inner = |value| cut(value, characters, items);
    match value {
        _ if items == 0 => Value::Null,
        Value::String(text) => text.chars().take(characters).collect::<String>().into(),
        Value::Array(list) => list.iter().take(items).map(inner).collect(),
        Value::Object(map) => {
            map.iter().take(items).map(|(key, value)| (start(key, MAX_NAME), inner(value))).collect()
        }
        other => other.clone(),
    }
}
