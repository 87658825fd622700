//! The config that the session is given. `conversation` states what it means, in other terms.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_verify_policy::context::Quota;
use mcp_verify_policy::contract::Schema;
use mcp_verify_policy::routes::Routes;
use mcp_verify_policy::sanitize::{HiddenText, Sanitizer, Secrets};
use mcp_verify_policy::surface::Surface;
use serde_json::{Value, json};

use super::script::Setup;
use crate::{Contract, Recording, Routing, Rules, Standby};

pub const NAMES: [&str; 3] = ["a", "b", "c"];
pub const SOURCE_TOKENS: u64 = 2000;
pub const TIMEOUT: Duration = Duration::from_secs(20);
/// Of a server's [`tools`], the host may see only these.
pub const SHOWN_TOOLS: [&str; 3] = ["look", "send", "typed"];

pub fn tools() -> Vec<Value> {
    let input = json!({"type": "object", "properties": {"count": {"type": "integer"}}});
    let tool = |name| json!({"name": name, "description": "It is a tool.", "inputSchema": input});
    let mut tools = ["look", "send", "typed", "hidden", "unpinned"].map(tool);
    // A list with an output schema in it waits for a job.
    tools[2]["outputSchema"] = json!({"type": "object"});
    tools.into()
}

pub fn routing(setup: &Setup) -> Routing {
    Routing {
        routes: Routes::new(["a::b::*".parse().unwrap()], ["*::*::send".parse().unwrap()], setup.unlisted),
        quota: Quota::new(None, setup.has_quota.then_some(SOURCE_TOKENS)),
        questions: Some("/questions".into()),
        ..Routing::default()
    }
}

pub fn rules(setup: &Setup, has_extra: bool, recording: Option<Recording>) -> Box<Rules> {
    let pin = |tool: Value| (format!("tool:{}", tool["name"].as_str().unwrap()), tool);
    let pins: BTreeMap<_, _> =
        tools().into_iter().filter(|tool| tool["name"] != "unpinned").map(pin).collect();
    let input = Schema::compile(&json!({"properties": {"count": {"maximum": 9}}}), false).unwrap();
    let standby = recording.map(|recording| Standby {
        recording,
        pinned: pins.keys().cloned().collect(),
        pins_digest: String::new(),
        has_no_data: false,
    });
    let blocking = setup.blocks.then(|| Sanitizer::new(HiddenText::Block, Secrets::Block));
    Box::new(Rules {
        surface: Surface::pinned(&pins),
        standby,
        deny: vec!["hidden".into()],
        contracts: [("look".into(), Contract { input: Some(input), output: None })].into(),
        paths: vec!["*/path".parse().unwrap()],
        folders: ["/granted"].into_iter().chain(has_extra.then_some("/extra")).map(Into::into).collect(),
        sanitizer: blocking.unwrap_or_default(),
        timeout: setup.has_timeout.then_some(TIMEOUT),
        turn_limit: setup.turn_limit,
        ..Rules::default()
    })
}
