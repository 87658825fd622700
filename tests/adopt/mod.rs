//! `adopt`. A test plays the host too: it reads the rewritten entry, and starts it as a desktop would.

mod crashes;
mod forms;
mod gateway;
mod grants;
mod host_rules;
mod personal;
mod placeholders;
mod races;
mod real_servers;
mod remote;
mod same_answers;
mod secrets;
mod undoing;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Client, Era, Lab, Outcome, Sdk, call, installs, text_of};

const CURSOR: &str = "user/.cursor/mcp.json";
const CODEX: &str = "user/.codex/config.toml";
const CLAUDE: &str = "user/.claude.json";
const ADOPT: &str = "adopt --yes";
const UNDO: &str = "adopt --undo --yes";

/// Writes a host's config. `PYTHON SERVER` starts the reporting fixture, and `LAB` is the lab's root.
fn host(lab: &Lab, path: &str, text: &str) -> String {
    let server = lab.write("server/reporting.py", include_str!("../fixtures/reporting.py"));
    let text = text
        .replace("PYTHON", installs::python().to_str().unwrap())
        .replace("SERVER", server.to_str().unwrap())
        .replace("LAB", lab.path("").to_str().unwrap().trim_end_matches('/'));
    lab.write(path, &text);
    text
}

/// A config with these entries, as an editor would save it.
fn host_with(lab: &Lab, path: &str, entries: Value) -> String {
    host(lab, path, &format!("{:#}\n", json!({"mcpServers": entries})))
}

fn reporting(args: &[&str], env: Value) -> Value {
    json!({"command": "PYTHON", "args": ([&["SERVER"], args].concat()), "env": env})
}

/// A config as its host reads it.
fn parsed(lab: &Lab, path: &str) -> Value {
    let text = lab.read(path);
    let text = text.trim_start_matches('\u{feff}');
    if path.ends_with(".toml") {
        let document: toml::Table = text.parse().unwrap();
        return serde_json::to_value(document).unwrap();
    }
    jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default()).unwrap()
}

/// An entry's command with a desktop's environment: a home, and a `PATH` that holds no runtime.
fn as_desktop(lab: &Lab, entry: &Value) -> Command {
    let texts = |value: &Value| -> Vec<String> {
        let items = value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
        items.iter().filter_map(Value::as_str).map(Into::into).collect()
    };
    let words = [texts(&entry["command"]), texts(&entry["args"])].concat();
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .current_dir("/")
        .env_clear()
        .env("HOME", lab.path("user"))
        .env("PATH", lab.folder("empty"));
    let variables = [&entry["env"], &entry["environment"]].into_iter().filter_map(Value::as_object).flatten();
    command.envs(variables.map(|(name, value)| (name, value.as_str().unwrap())));
    command
}

fn ask(lab: &Lab, entry: &Value, steps: &[Value]) -> Vec<Value> {
    assert_eq!(as_desktop(lab, entry).get_program(), env!("CARGO_BIN_EXE_mcp-verify"));
    Client::new(Sdk::TypeScript1, Era::Legacy).run(&as_desktop(lab, entry), steps).results
}

/// The `args`, `env` and `cwd` that the reporting fixture got.
fn report(lab: &Lab, entry: &Value, tool: &str) -> Value {
    let text = text_of(&ask(lab, entry, &[call(tool, json!({}))])[0]);
    serde_json::from_slice(&base16ct::mixed::decode_vec(text).unwrap()).unwrap()
}

fn tools(lab: &Lab) -> Value {
    parsed(lab, Lab::CONFIG)["tools"].take()
}

/// Neither the output nor any file of ours holds these.
#[track_caller]
fn keeps_to_the_host(lab: &Lab, outcome: Outcome, secrets: &[&str]) -> Outcome {
    secrets.iter().fold(outcome, |outcome, secret| {
        lab.shell(&format!("! grep -rF -- '{secret}' home"));
        outcome.omits(secret)
    })
}
