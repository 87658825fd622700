//! The signed example that the README launches.

use std::process::Command;

use serde_json::json;

use crate::support::installs::repository;
use crate::support::{Client, Lab, Launch, Rpc, call, text_of};

const CONFIG: &str = "--config examples/mcp-verify.toml";

fn in_repository(lab: &Lab, arguments: &str) -> Command {
    let mut command = lab.command(&format!("{CONFIG} {arguments}"));
    command.current_dir(repository(""));
    command
}

#[test]
fn the_readme_command_verifies_and_launches_the_example() {
    let lab = Lab::new();
    let commands = crate::docs::commands("README.md");
    let mut launch =
        lab.command(commands.iter().find_map(|line| line.strip_prefix("cargo run -- ")).unwrap());
    launch
        .current_dir(repository(""))
        .env_remove("MCP_VERIFY_HOME")
        .finish()
        .succeeds()
        .prints("Hello, world");
}

#[test]
fn each_sdk_calls_the_example() {
    let lab = Lab::new();
    for client in Client::all() {
        let transcript =
            client.run(&in_repository(&lab, "run hello"), &[call("greet", json!({"name": "Ada"}))]);
        assert!(text_of(&transcript.results[0]).contains("Hello, Ada"), "{client:?}");
    }
}

#[test]
fn run_prints_only_the_servers_messages_and_ends_with_its_input() {
    let lab = Lab::new();
    let mut server = Rpc::initialized(in_repository(&lab, "run hello"));
    assert!(text_of(&server.call("greet", json!({"name": "文"}))["result"]).contains("Hello, 文"));
    assert!(server.unsolicited.is_empty(), "{:?}", server.unsolicited);
    server.finish().succeeds().prints_nothing();
}

#[test]
fn an_edited_example_is_refused_until_the_script_signs_it_again() {
    let lab = Lab::new();
    let folders = ["examples", "keys", "manifests", "scripts"].map(repository);
    lab.program("cp", "-R").args(folders).arg(".").finish().succeeds();
    lab.replace("examples/hello/server.js", "Hello", "Howdy");
    let greet = format!("{CONFIG} exec hello -- --greet");
    lab.run(&greet).exits(126).mentions("server.js");

    let mut script = lab.program("sh", "scripts/resign-example");
    script.env("MCP_VERIFY", lab.command("").get_program()).finish().succeeds();
    lab.run(&greet).succeeds().prints("Howdy, world");
}
