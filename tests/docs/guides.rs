//! The README and the guides for users, each from top to bottom on a machine that is set up as it describes.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::transcript::Transcript;
use super::{blocks, commands};
use crate::support::floor::{FLOOR, under_floor};
use crate::support::installs::{self, repository};
use crate::support::{Lab, Launch, Rpc};

/// A host's config with one server, which `npx -y` starts.
fn npx_entry(name: &str, package: &str) -> String {
    json!({"mcpServers": {name: {"command": "npx", "args": ["-y", package]}}}).to_string()
}

/// Starts the one entry of the host config that a page shows, and returns the names of its tools.
fn tools_of_shown_entry(lab: &Lab, page: &str) -> Vec<String> {
    let config = blocks(page, "json").concat().replace("/home/you", lab.path("user").to_str().unwrap());
    let config: Value = serde_json::from_str(&config).unwrap();
    let entry = config["mcpServers"].as_object().unwrap().values().next().unwrap();
    let mut command = lab.program(entry["command"].as_str().unwrap(), "");
    command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    command.env_remove("MCP_VERIFY_HOME");
    let listing = Rpc::initialized(command).request("tools/list", json!({}));
    let tools = listing["result"]["tools"].as_array().unwrap();
    tools.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

#[test]
fn the_readme_shows_what_happens() {
    let lab = Lab::outside_tmp();
    Transcript::of("README.md").run(&lab, &lab.online(""));
}

#[test]
fn getting_started_shows_what_happens() {
    let (lab, page) = (Lab::outside_tmp(), "docs/getting-started.md");
    lab.write("user/.cursor/mcp.json", npx_entry("memory", "@modelcontextprotocol/server-memory@2025.4.25"));
    Transcript::of(page).run(&lab, &lab.online(""));
    assert_eq!(lab.read("user/notes/hello.txt"), "Hello.");
    assert!(tools_of_shown_entry(&lab, page).contains(&"read_text_file".into()));
}

#[test]
fn the_publishers_guide_shows_what_happens() {
    let lab = Lab::outside_tmp();
    let server = fs::read(repository("examples/hello/server.js")).unwrap();
    for (folder, version) in [("user/greeter", "1.0.0"), ("packages/npm/greeter/1.0.1", "1.0.1")] {
        let settings = r#"{ "name": "greeter", "version": "V", "type": "module", "bin": "server.js" }"#;
        lab.write(format!("{folder}/package.json"), settings.replace('V', version) + "\n");
        lab.write(format!("{folder}/server.js"), &server);
    }
    let mut registry =
        lab.program(installs::python(), "").arg(repository("tests/fixtures/package_index.py")).start();
    let mut settings = lab.command("");
    settings.env("npm_config_registry", format!("http://127.0.0.1:{}", registry.line().trim()));
    settings
        .env("npm_config_update_notifier", "false")
        .env("PUBLISHED", lab.path("packages/npm/greeter/1.0.0"));

    // The registry on loopback takes no uploads, and serves what is in its folder.
    let upload = r#"mkdir "$PUBLISHED" && tar -xzf greeter-1.0.0.tgz --strip-components 1 -C "$PUBLISHED""#;
    Transcript::of("docs/publisher-guide.md")
        .replacing("npm publish greeter-1.0.0.tgz", upload)
        .run(&lab, &settings);
}

#[test]
fn the_security_leads_guide_shows_what_happens() {
    let (lab, page) = (Lab::outside_tmp(), "docs/security-lead-guide.md");
    lab.write("user/.gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    lab.write("user/team/.mcp.json", npx_entry("files", "@modelcontextprotocol/server-filesystem"));
    lab.write("user/team/docs/plan.txt", "Ship on Friday.\n");
    lab.shell("mkdir user/.ssh; cd user/team; git init -q; git add .; git commit -qm Start");
    lab.write_dumps("user/osv", &[]);

    // A test does not reach OSV, or write `/etc`. From the floor on, each command gets an `/etc` of its own.
    let wrapper = under_floor(&lab, &Command::new("env"));
    let words =
        [wrapper.get_program()].into_iter().chain(wrapper.get_args()).map(|word| word.to_str().unwrap());
    let install = format!(
        r#"install -D -m 644 ~/policy.toml ~/../{FLOOR}
        mcp-verify() {{ env -C ~/.. {} -C "$PWD" mcp-verify "$@"; }}"#,
        shlex::try_join(words).unwrap()
    );
    Transcript::of(page)
        .replacing("mcp-verify advisories refresh", "mcp-verify advisories refresh --from ~/osv")
        .replacing("sudo install -D -m 644 ~/policy.toml /etc/mcp-verify/policy.toml", &install)
        .run(&lab, &lab.online(""));
    let tools = tools_of_shown_entry(&lab, page);
    assert!(tools.contains(&"files__write_file".into()) && tools.contains(&"memory__read_graph".into()));
}

/// A guide's `sh` blocks are not run, so a command may be in one only if it is named here.
#[test]
fn only_commands_that_build_or_test_the_project_are_outside_a_transcript() {
    const NOT_RUN: [&str; 7] = [
        "cargo install --locked --path crates/cli",
        // `example.rs` runs the binary with these arguments.
        "cargo run -- --config examples/mcp-verify.toml exec hello -- --greet",
        "cargo test --workspace",
        "cargo test --workspace --test black-box -- docs::",
        "cargo fmt --all",
        "cargo clippy --workspace --all-targets",
        ".ci/run",
    ];
    let guides =
        ["getting-started", "publisher-guide", "security-lead-guide"].map(|it| format!("docs/{it}.md"));
    for page in guides.iter().map(String::as_str).chain(["README.md", "CONTRIBUTING.md"]) {
        for line in commands(page) {
            assert!(
                NOT_RUN.contains(&line.split(" #").next().unwrap().trim()),
                "no test runs {page}'s `{line}`"
            );
        }
    }
}
