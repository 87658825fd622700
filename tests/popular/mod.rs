//! Popular servers give through mcp-verify what they give bare, after one `add` and at most one `grant` that
//! mcp-verify printed. `servers.toml` lists them, and `machine.rs` is the computer that they run on.

mod hosts;
mod machine;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Launch, Mode, Rpc, installs};
use machine::Machine;

#[test]
fn a_handful_of_servers_answer_as_they_do_bare() {
    compare_all(|_, server| server.quick);
}

#[test]
#[ignore = "installs gigabytes; docs/architecture.md gives the command"]
fn every_server_answers_as_it_does_bare() {
    let chosen = std::env::var("SERVERS").ok();
    compare_all(|name, _| chosen.as_ref().is_none_or(|names| names.split(',').any(|chosen| chosen == name)));
}

/// A table of `servers.toml`, whose head explains the keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Server {
    quick: bool,
    source: String,
    args: String,
    env: BTreeMap<String, String>,
    secret: Option<String>,
    inject: bool,
    conda: Vec<String>,
    service: Option<Service>,
    setup: String,
    pages: Vec<(String, String)>,
    calls: Vec<(String, Value)>,
    answer: String,
    varies: Option<String>,
    grants: Vec<PrintedBy>,
}

#[derive(Deserialize)]
struct Service {
    command: String,
    ready: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum PrintedBy {
    Add,
    Failure,
}

fn servers() -> BTreeMap<String, Server> {
    toml::from_str(&std::fs::read_to_string(installs::repository("tests/popular/servers.toml")).unwrap())
        .unwrap()
}

/// Goes on after a failure, so that one run tells of every server in both modes.
fn compare_all(is_chosen: impl Fn(&str, &Server) -> bool) {
    let mut servers = servers();
    servers.retain(|name, server| is_chosen(name, server));
    assert!(!servers.is_empty(), "servers.toml has no such server");
    let mut failed = Vec::new();
    for (name, server) in &servers {
        println!("== {name}");
        let Ok(bare) = catch_unwind(|| bare_answers(server)) else {
            failed.push(format!("{name} bare"));
            continue;
        };
        for mode in Mode::both() {
            if catch_unwind(AssertUnwindSafe(|| compare(name, server, mode, &bare))).is_err() {
                failed
                    .push(format!("{name} {} namespaces", if mode.namespaces { "with" } else { "without" }));
            }
        }
    }
    assert!(failed.is_empty(), "these failed: {failed:#?}");
}

fn bare_answers(server: &Server) -> Vec<Value> {
    let machine = Machine::start(server);
    let answers = ask(&machine, server, machine.bare());
    let last = answers.last().unwrap().to_string();
    assert!(last.contains(&server.answer), "expected {:?} in {last}", server.answer);
    answers
}

fn compare(name: &str, server: &Server, mode: Mode, bare: &[Value]) {
    let machine = Machine::start(server);
    let variables = server.env.iter().map(|(variable, value)| format!(" --env {variable}={value}"));
    let flags: String =
        variables.chain(server.secret.iter().map(|name| format!(" --pass-env {name}"))).collect();
    let add = format!("add {} --name {name}{flags} --yes -- {}", server.source, server.args);
    let added = machine.mcp_verify(mode, &add).start().finish_slowly();
    // An `add` whose trial launch fails prints a `grant` that finishes its job.
    assert!(added.status.success() || matches!(server.grants[..], [PrintedBy::Add, ..]), "{added}");
    let ask = || ask(&machine, server, machine.mcp_verify(mode, &format!("run {name}")));
    for printed_by in &server.grants {
        let text = match printed_by {
            PrintedBy::Add => format!("{}{}", added.stdout, added.stderr),
            PrintedBy::Failure => ask().iter().map(strings).collect(),
        };
        let command = Regex::new(&format!("mcp-verify (grant {name} --[^`\n]+)")).unwrap();
        let command =
            command.captures_iter(&text).last().unwrap_or_else(|| panic!("no grant in:\n{text}\n{added}"));
        println!("{}", &command[0]);
        machine.mcp_verify(mode, &command[1]).finish().succeeds();
    }
    let compare = || {
        for (answer, bare) in ask().iter().zip(bare) {
            assert!(answer == bare, "got  {answer}\nbare {bare}\n{added}");
        }
    };
    compare();
    machine.end_learning(name);
    // The answers may differ now, since the first calls have had their effect, as a commit has.
    ask();
    let baseline = machine.mcp_verify(mode, &format!("baseline {name}")).finish().succeeds();
    println!("{}", baseline.stdout);
    baseline.prints("in force").omits("  new ");
    if server.inject {
        let audit = machine.mcp_verify(mode, &format!("audit {name}")).finish();
        let command = Regex::new(&format!("grant {name}( --credential [^ \n]+)+")).unwrap();
        let command = command.find(&audit.stdout).unwrap_or_else(|| panic!("no offer in {audit}")).as_str();
        println!("{command}");
        machine.mcp_verify(mode, command).finish().succeeds();
        compare();
    }
}

/// The names of the tools and then each call's response, or else the response that refused the handshake.
fn ask(machine: &Machine, server: &Server, command: Command) -> Vec<Value> {
    let mut rpc = Rpc::start(command);
    let greeting = rpc.initialize();
    if greeting["error"].is_object() {
        return vec![greeting];
    }
    let list = rpc.request("tools/list", json!({}));
    let tools = list["result"]["tools"].as_array().unwrap_or_else(|| panic!("no tools in {list}"));
    let mut answers = vec![tools.iter().map(|tool| tool["name"].clone()).collect()];
    for (tool, arguments) in &server.calls {
        let arguments = serde_json::from_str(&machine.expand(&arguments.to_string())).unwrap();
        let mut response = machine.abbreviate(&rpc.call(tool, arguments).to_string());
        if let Some(varies) = &server.varies {
            response = Regex::new(varies).unwrap().replace_all(&response, "0").into();
        }
        answers.push(serde_json::from_str(&response).unwrap());
    }
    answers
}

/// Every string in a value, each on a line of its own.
fn strings(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(strings).collect(),
        Value::Object(fields) => fields.values().map(strings).collect(),
        _ => String::new(),
    }
}
