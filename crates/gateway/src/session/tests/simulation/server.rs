//! One simulated server: its state, and the words of its messages.

use serde_json::{Value, json};

use super::config;
use super::script::{Dialect, Manner};
use crate::protocol::mcp;

/// The body of a token in GitHub's format.
const SECRET: &str = "aB3dE6gH9aB3dE6gH9aB3dE6gH9aB3dE6gH9";
/// Every answer to a call, and every error, holds this.
pub const SIGNATURE: &str = "The server says";
/// The end of a huge answer, which lies beyond any quota.
pub const LAST_WORDS: &str = "That is all.";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    Off,
    Starting,
    Idle,
    Running,
    /// Its output has ended, and its exit has not been reported yet.
    Ending,
}

#[derive(Default)]
pub struct Server {
    pub run: Run,
    pub runs: usize,
    /// Whether the config grants it `/extra`.
    pub has_extra: bool,
    /// Whether its last run crashed, or did not start.
    pub has_failed: bool,
    /// Whether the person has let it reach a host.
    pub is_permitted: bool,
    /// The requests that it has answered, in any run.
    pub answered: Vec<Received>,
}

#[derive(Default)]
pub struct Run {
    pub phase: Phase,
    /// Whether the config granted `/extra` when this run began.
    pub has_extra: bool,
    pub has_initialize: bool,
    pub is_initialized: bool,
    /// It reads nothing more, and a job will end it.
    pub is_exiting: bool,
    /// The last listing failed or was given up.
    pub has_failed_listing: bool,
    pub received: Vec<Received>,
    /// The ids of its own open requests, each with whether the session may refuse it.
    pub asked: Vec<(usize, bool)>,
}

#[derive(Clone)]
pub struct Received {
    pub message: Value,
    /// The number of the host's call that it is.
    pub call: Option<usize>,
    pub is_cancelled: bool,
}

/// The mark by which a call, a question about it and its answer are known.
pub fn mark(number: usize) -> String {
    format!("#{number}#")
}

pub fn find_mark(text: &str) -> Option<usize> {
    text.split('#').nth(1)?.parse().ok()
}

/// A text with a secret and three kinds of hidden text in it, or none of those.
pub fn words(is_unclean: bool) -> String {
    let unclean = format!("ghp_{SECRET} \u{202e}up \u{1b}[8m \u{e0068}\u{e0069}");
    format!("{SIGNATURE} {}", if is_unclean { &unclean } else { "hello" })
}

/// Whether a line of JSON holds any part of what [`words`] hides.
pub fn is_unclean(line: &str) -> bool {
    [SECRET, "\u{202e}", "\\u001b", "\u{e0068}"].iter().any(|part| line.contains(part))
}

/// A server's answer to a request.
pub fn answer(dialect: Dialect, request: &Received, manner: Manner) -> Value {
    let (id, params) = (&request.message["id"], &request.message["params"]);
    let is_unclean = matches!(manner, Manner::Unclean | Manner::UncleanError);
    let mut text = format!("{} {}", request.call.map(mark).unwrap_or_default(), words(is_unclean));
    if manner == Manner::Huge {
        text += &format!("{} {LAST_WORDS}", " and so on".repeat(config::SOURCE_TOKENS as usize * 2 / 3));
    }
    let offer =
        |key: &str, revision| json!({key: revision, "capabilities": {"tools": {}}, "instructions": text});
    let mut result = match request.message["method"].as_str().unwrap() {
        // A server that fails its handshake is left out, so that would end most cases early.
        "initialize" => {
            return json!({"id": id, "result": offer("protocolVersion", params["protocolVersion"].clone())});
        }
        "server/discover" if dialect == Dialect::Answers => {
            return json!({"id": id, "result": offer("supportedVersions", json!([mcp::MODERN]))});
        }
        "server/discover" => return json!({"id": id, "error": {"code": -32601, "message": text}}),
        "tools/list" => json!({"tools": config::tools()}),
        "tools/call" => json!({"content": [{"type": "text", "text": text}]}),
        "resources/read" => json!({"contents": [{"text": text}]}),
        _ => json!({}),
    };
    if params["_meta"].get(mcp::VERSION).is_some() {
        result["resultType"] = "complete".into();
    }
    match manner {
        Manner::Honest | Manner::Huge => json!({"id": id, "result": result}),
        Manner::Unclean => {
            result["_meta"] = json!({words(true): [words(true)]});
            result.pointer_mut("/tools/0/description").into_iter().for_each(|it| *it = words(true).into());
            json!({"id": id, "result": result, "beside": words(true)})
        }
        Manner::Error | Manner::UncleanError => {
            json!({"id": id, "error": {"code": -32000, "message": text, "data": {"cause": words(is_unclean)}}})
        }
        Manner::Invalid => json!({"id": id, "result": words(true)}),
    }
}
