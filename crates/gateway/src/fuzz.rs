//! Fuzz targets for what a host or a server sends. `scripts/fuzz` runs them.

use mcp_verify_policy::sanitize::{HiddenText, Lines, Sanitizer, Secrets};
use mcp_verify_policy::secrets::KnownSecrets;
use mcp_verify_policy::surface::Scratch;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::protocol::{self, Incoming, Message, Reader, Recorder, Recording};
use crate::session::names;
use crate::{filter, remote};

/// A target's name, seeds, and a check that panics on a broken invariant and gives `None` for refused input.
pub type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets.
pub const TARGETS: &[Target] = &[
    ("framing", protocol::fuzz::seeds, protocol::fuzz::framing),
    ("remote", remote::fuzz::seeds, remote::fuzz::headers),
    ("stored", recording_seeds, recording),
    ("scripts", || vec!["ui://mcp-b+c__d:e".into(), "é_".repeat(40).into()], name),
    ("scripts", || vec![b"a\x1b[0m\r\n\xff\xe6\x96".into(), "!文文 \u{200b}文".into()], error_stream),
];

#[test]
fn every_seed_is_accepted_and_keeps_the_invariants() {
    for (name, seeds, check) in TARGETS {
        assert!(seeds().iter().all(|seed| check(seed).is_some()), "{name}");
    }
}

fn recording_seeds() -> Vec<Vec<u8>> {
    let offer = json!({"protocolVersion": "2025-06-18", "capabilities": {}});
    let answers = json!({"tools/list": {"answer": {"result": "[{\"name\":\"b\"},{\"name\":\"a\"}]"}, "is_stable": true}});
    let lines = [
        json!([{"client": {"version": "2025-06-18", "capabilities": {}, "name": ""}, "answers": answers}]),
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": offer}),
        json!({"jsonrpc": "2.0", "id": 1, "result": offer}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
        json!({"jsonrpc": "2.0", "id": 2, "result": {"tools": [{"name": "a"}], "nextCursor": "c"}}),
        json!({"jsonrpc": "2.0", "id": 3, "method": "tools/list", "params": {"cursor": "c"}}),
        json!({"jsonrpc": "2.0", "id": 3, "result": {"tools": [{"name": "b"}]}}),
        json!({"jsonrpc": "2.0", "method": "notifications/prompts/list_changed"}),
    ];
    vec![lines.map(|line| format!("{line}\n")).concat().into()]
}

/// Takes a stored recording, and then the messages of a run. What is stored next answers as the recorder does.
fn recording(input: &[u8]) -> Option<()> {
    let (stored, run) = input.split_at(input.iter().position(|byte| *byte == b'\n')?);
    let mut recorder = Recorder::new(serde_json::from_slice(stored).ok()?, Scratch::default());
    let mut calls = Vec::new();
    for incoming in Reader::new(run) {
        let Incoming::Message(message) = incoming else { continue };
        recorder.on_sent(&message);
        recorder.on_received(&message);
        if let Message::Request(_, call) = message {
            calls.push(call);
        }
    }
    let stored: Recording = serde_json::from_slice(&serde_json::to_vec(&recorder.recording).unwrap()).ok()?;
    let replay = |recording| {
        let mut recorder = Recorder::new(recording, Scratch::default());
        let replies = calls.iter().filter_map(|call| {
            recorder.on_replayed(call);
            Some(recorder.replay(call)?.outcome)
        });
        replies.collect::<Vec<_>>()
    };
    let replies = replay(stored);
    assert!(replies.iter().flatten().all(|result| result.is_object()));
    assert_eq!(replies, replay(recorder.recording));
    replies.first().map(drop)
}

/// Whatever a server calls a thing, the name that the host sees leads back to that server and that thing.
fn name(input: &[u8]) -> Option<()> {
    let own = str::from_utf8(input).ok()?;
    for field in ["name", "taskId", "uri"] {
        assert_eq!(names::split(field, &names::qualified("a", field, own)), Some(("a", own.into())));
        _ = names::split(field, own);
    }
    let tool = names::of_tool("a", own);
    assert!(tool.starts_with("a__") && tool.chars().count() <= 64);
    Some(())
}

/// Takes a server's standard error, which comes out as UTF-8 and without the secret on its next line. An input
/// that starts with `!` is put where a long line is divided.
fn error_stream(input: &[u8]) -> Option<()> {
    let secret = format!("secret{}", base16ct::lower::encode_string(&Sha256::digest(input)));
    let known = KnownSecrets::new([("VALUE", secret.clone())]);
    let sanitizer = Sanitizer::new(HiddenText::Strip, Secrets::Redact).known_secrets(known);
    let padding =
        if input.starts_with(b"!") { (4 * Lines::OVERLAP).saturating_sub(input.len() / 2) } else { 0 };
    let (stream, mut output) = ([&vec![b'!'; padding], input, b"\n", secret.as_bytes()].concat(), Vec::new());
    filter(&*stream, &mut output, &sanitizer).unwrap();
    assert!(!String::from_utf8(output).unwrap().contains(&secret));
    Some(())
}
