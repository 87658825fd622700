//! Real hosts show why a call or a launch was refused, and the printed commands work within the same session.
//! `fixtures/hosts.py` is the model, and holds the checks.

use std::process::Command;

use super::machine::Machine;
use super::servers;
use crate::support::{Launch, installs};

const HOSTS: &str = "@openai/codex@0.177.3 @google/gemini-cli@0.72.0 opencode-ai@1.19.5";

#[test]
#[ignore = "installs three hosts; docs/architecture.md gives the command"]
fn real_hosts_show_refusals_and_go_on_after_the_printed_commands() {
    let hosts = installs::install_once("hosts", HOSTS.as_bytes(), |prefix| {
        let options = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"];
        installs::run(
            Command::new(installs::require("npm")).args(options).arg(prefix).args(HOSTS.split(' ')),
        );
    });
    let mut servers = servers();
    let (mut github, git) = (servers.remove("github").unwrap(), servers.remove("git").unwrap());
    github.conda.push("nodejs=22.22.3".into());
    // Gemini CLI rejects a result whose text is a JSON list, so the call asks for one issue.
    let issue = "https://api.github.com/repos/acme/shop/issues/7";
    github.pages = vec![(issue.into(), r#"{"title": "The cart is empty"}"#.into())];
    // Making a server's bare command downloads its package.
    Machine::start(&git).bare();
    let machine = Machine::start(&github);
    machine.bare();
    let run = |script: &str| {
        let mut command = machine.shell(script);
        command.env("VERIFY", env!("CARGO_BIN_EXE_mcp-verify")).env("MODULES", hosts.join("node_modules"));
        command
            .env("PYTHON", installs::python())
            .env("MODEL", installs::repository("tests/fixtures/hosts.py"));
        command.finish().succeeds()
    };
    let (github, git) = (&github.source, &git.source);
    run(&format!(r#""$VERIFY" add {github} --name github --pass-env GITHUB_PERSONAL_ACCESS_TOKEN --yes"#));
    run(&format!(r#""$VERIFY" add {git} --name git --yes; git init ~/shop"#));
    run(&format!(r#""$VERIFY" add {github} --name changed --yes"#));
    run("echo >> ~/.local/share/mcp-verify/store/changed-*/tree/node_modules/*/server-github/dist/index.js");
    for host in ["codex", "gemini", "opencode"] {
        for command in ["run", "serve"] {
            let session = run(&format!(r#""$PYTHON" -B "$MODEL" {host} "$MODULES" "$VERIFY" {command}"#));
            println!("== {host}, {command}\n{}", session.stdout);
            run(r#""$VERIFY" grant github --revoke --network api.github.com"#);
            run(r#""$VERIFY" grant git --revoke --read ~/shop"#);
        }
    }
}
