//! `add`, `update`, `list` and `remove`, with the real npm, pip and uv.

mod adopting;
mod ages;
mod baselines;
mod bundle_settings;
mod bundles;
mod compile_cache;
mod confinement;
mod faults;
mod floor;
mod folders;
mod git;
mod granting;
mod import_table;
mod malware;
mod npm;
mod programs;
mod proposing;
mod provenance;
mod publisher;
mod pypi;
mod real;
mod runners;
mod sharing;
mod updating;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Lab, Launch, Outcome, Rpc, Running, installs, text_of};

const SERVER: &str = include_str!("../../examples/hello/server.js");

/// A user with an empty home, and a package index on loopback.
struct User {
    lab: Lab,
    port: String,
    _index: Running,
}

impl User {
    fn new() -> Self {
        let lab = empty_home();
        let mut index = lab
            .program(installs::python(), "")
            .arg(installs::repository("tests/fixtures/package_index.py"))
            .start();
        Self { port: index.line().trim().into(), _index: index, lab }
    }

    /// Publishes the example server as `greeter`. Its greeting ends in its version.
    fn publish(&self, version: &str, more: Value) {
        let mut manifest =
            json!({"name": "greeter", "version": version, "type": "module", "bin": "server.js"});
        manifest.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let folder = format!("packages/npm/greeter/{version}");
        self.lab.write(format!("{folder}/package.json"), manifest.to_string());
        self.lab.write(format!("{folder}/server.js"), SERVER.replace("a verified tool", version));
    }

    fn command(&self, arguments: &str) -> Command {
        let (mut command, index) =
            (self.lab.command(arguments), format!("http://localhost:{}/simple", self.port));
        command.env("npm_config_registry", format!("http://127.0.0.1:{}", self.port));
        command
            .envs([("PIP_INDEX_URL", &index), ("UV_DEFAULT_INDEX", &index)])
            .env("PIP_CONFIG_FILE", "/dev/null");
        command
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Outcome {
        self.command(arguments).finish()
    }
}

fn empty_home() -> Lab {
    let lab = Lab::new();
    fs::remove_dir_all(lab.path("home")).unwrap();
    lab
}

#[track_caller]
fn greeting(lab: &Lab, name: &str) -> String {
    greet(&mut Rpc::initialized(lab.command(&format!("run {name}"))))
}

#[track_caller]
fn greet(server: &mut Rpc) -> String {
    text_of(&server.call("greet", json!({"name": "Ada"}))["result"])
}

/// Runs a printed command in a shell that does not know the lab's `MCP_VERIFY_HOME`.
pub fn paste(lab: &Lab, command: &str) -> Outcome {
    let script = format!("alias mcp-verify='\"$0\"'\n{command}");
    lab.program("sh", "-c")
        .args([&script, env!("CARGO_BIN_EXE_mcp-verify")])
        .env_remove("MCP_VERIFY_HOME")
        .finish()
}

/// Runs a command on a terminal, into which `answers` are typed.
pub fn on_terminal(lab: &Lab, command: &Command, answers: &str) -> Outcome {
    const TERMINAL: &str =
        "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let mut python = lab.program(installs::python(), "-c");
    python.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let terminal = python.arg(TERMINAL).arg(command.get_program()).args(command.get_args()).start();
    terminal.send(answers);
    terminal.finish()
}

fn listed(lab: &Lab) -> Vec<Value> {
    lab.run("list --format json").succeeds().json()["tools"].as_array().unwrap().clone()
}

/// The first tool's tree.
fn tree(lab: &Lab) -> PathBuf {
    listed(lab)[0]["path"].as_str().unwrap().into()
}

fn installs_kept(lab: &Lab) -> usize {
    fs::read_dir(lab.path("home/store")).map_or(0, Iterator::count)
}

#[track_caller]
fn assert_nothing_added(lab: &Lab) {
    assert!(!lab.path(Lab::CONFIG).exists() && !lab.path("home/mcp-verify.lock").exists());
    assert_eq!(installs_kept(lab), 0);
}
