//! The fuzz target for a line of the log.

use serde_json::{Value, json};

use crate::line::{self, Body, MAX_LINE};
use crate::{Entry, Event, Head};

/// A target's name, seeds, and a check that panics on a broken invariant and gives `None` for refused input.
pub type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets, which `scripts/fuzz` runs.
pub const TARGETS: &[Target] = &[("log", seeds, line)];

#[test]
fn every_seed_is_accepted_and_keeps_the_invariants() {
    for (name, seeds, check) in TARGETS {
        assert!(seeds().iter().all(|seed| check(seed).is_some()), "{name}");
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let long = json!({"list": vec!["é".repeat(40); 40]});
    vec![
        "files\n{\"seq\":0,\"hash\":\"\\\",\\\"prev\\\":\",\"a\":[1.0,null,\"\u{202e}😀\\n\"]}".into(),
        format!("\u{1b}\",\n{long}").into(),
        "a\n{\"b\":[[],{}]}".into(),
    ]
}

/// A tool's name, and an event's fields on the next line.
fn line(input: &[u8]) -> Option<()> {
    let (tool, fields) = str::from_utf8(input).ok()?.split_once('\n')?;
    let fields: Value = serde_json::from_str::<serde_json::Map<_, _>>(fields).ok()?.into();
    let previous = Head { seq: 6, hash: [7; 32] };
    let (mut text, head) = Body::new(Event::Call, tool, &fields).after(previous);
    assert!(text.len() <= MAX_LINE);
    assert!(text.strip_suffix(b"\n").unwrap().iter().all(|byte| (b' '..=b'~').contains(byte)));
    assert_eq!(line::link(&text), Some((previous, head)));

    let entry = Entry::parse(&text).expect("a line that was written can be read");
    assert_eq!((entry.seq, entry.pid, &*entry.event), (7, std::process::id().into(), "call"));
    assert!(tool.starts_with(&entry.tool) && line::is_event(&text, Event::Call));

    let at = input.len() % (text.len() - 1);
    text[at] ^= 1;
    assert_eq!(line::link(&text), None, "a changed line still fits the chain");
    Some(())
}
