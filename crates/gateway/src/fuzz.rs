//! Fuzz targets for what a host or a server sends. `scripts/fuzz` runs them.

use mcp_verify_policy::surface::Scratch;
use serde_json::json;

use crate::protocol::{self, Incoming, Message, Reader, Recorder, Recording};
use crate::remote;

/// A target's name, seeds, and a check that panics on a broken invariant and gives `None` for refused input.
pub type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets.
pub const TARGETS: &[Target] = &[
    ("framing", protocol::fuzz::seeds, protocol::fuzz::framing),
    ("remote", remote::fuzz::seeds, remote::fuzz::headers),
    ("stored", recording_seeds, recording),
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
