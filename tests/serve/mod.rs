//! `serve`: many servers behind one endpoint, with routes, consent and quotas.

mod consent;
mod conversations;
mod eras;
mod failures;
mod forgery;
mod grants;
mod host;
mod lists;
mod names;
mod quotas;
mod real;
mod remapping;
mod revoking;
mod routes;
mod secrets;
mod spelling;
mod standby;
mod turns;
mod views;

use host::{ERAS, Host};
use serde_json::{Value, json};

use crate::support::{Lab, Tool, quoted};

/// A lab of marionettes, with these lines under `[routes]`.
fn lab(servers: &[&str], routes: &str) -> Lab {
    let lab = Lab::new();
    lab.configure(&format!("[routes]\n{routes}"));
    servers.iter().for_each(|name| marionette(&lab, name, json!({})).install());
    lab
}

/// See `fixtures/marionette.py` for its traits, and for the orders that a call can give it.
fn marionette<'a>(lab: &'a Lab, name: &str, traits: Value) -> Tool<'a> {
    let folder = lab.path("stage").join(name);
    lab.write(folder.join("traits.json"), traits.to_string());
    let tool = lab.tool(name).python(include_str!("../fixtures/marionette.py"));
    tool.set(&format!("args = ['{name}', {}]", quoted(&folder))).writes(folder)
}

/// The messages of one method that a server has been sent. `"start"` counts its lives, and
/// `Value::Null` finds responses.
fn seen(lab: &Lab, server: &str, method: impl Into<Value>) -> Vec<Value> {
    let (method, lines) = (method.into(), lab.read(format!("stage/{server}/seen.jsonl")));
    let messages = lines.lines().flat_map(serde_json::from_str::<Value>);
    messages.filter(|message| message["method"] == method).collect()
}

/// One field of each of the log's lines of one event.
fn logged(lab: &Lab, event: &str, field: &str) -> Value {
    let lines = lab.run(&format!("log show --event {event} --format json")).succeeds().stdout;
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[field].take()).collect()
}

fn each(items: &Value, field: &str) -> Value {
    items
        .as_array()
        .unwrap_or_else(|| panic!("no list: {items}"))
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

fn yes(scope: &str) -> Value {
    json!({"action": "accept", "content": {"scope": scope}})
}

fn no() -> Value {
    json!({"action": "decline"})
}

/// A response must be a failed result or an error, in words that hold these.
#[track_caller]
fn assert_fails(response: &Value, words: &str) {
    let failed =
        response["result"]["content"][0]["text"].as_str().filter(|_| response["result"]["isError"] == true);
    let why = failed.or(response["error"]["message"].as_str());
    assert!(why.is_some_and(|why| why.contains(words)), "expected a failure with {words:?}: {response}");
}
