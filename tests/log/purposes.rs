//! Every way of starting a tool logs its verification, its launch and its exit, each with the purpose.

use super::{CURRENT, chain};
use crate::support::{HttpServer, Lab, Rpc, quoted};

const SERVER: &str = include_str!("../../examples/hello/server.js");
const SIGN: &str = "sign hello.mjs --key keys/release.key --surface -- node hello.mjs";

/// Asserts that since the last call, `tool` was started at least once, only for `purpose`, and that each
/// start has its three lines in order.
#[track_caller]
pub fn assert_started(lab: &Lab, tool: &str, purpose: &str) {
    let steps = ["verification", "launch", "exit"];
    let lines = chain(lab);
    let logged: Vec<_> = (lines.iter())
        .filter(|line| steps.iter().any(|step| line["event"] == *step))
        .map(|line| ["tool", "event", "purpose"].map(|key| line[key].as_str().unwrap_or_default()))
        .collect();
    let starts = (logged.len() / steps.len()).max(1);
    assert_eq!(logged, steps.map(|step| [tool, step, purpose]).repeat(starts));
    std::fs::remove_dir_all(lab.path("home/log")).unwrap();
}

fn with_server() -> Lab {
    let lab = Lab::new();
    lab.tool("echo").shell("echo hello").install();
    lab.write("hello.mjs", SERVER);
    lab
}

#[test]
fn a_local_tool_is_logged_whatever_command_starts_it() {
    let lab = with_server();
    lab.run("exec echo").succeeds();
    assert_started(&lab, "echo", "exec");
    lab.run(SIGN).succeeds();
    assert_started(&lab, "hello", "trial");
    lab.run("add hello.mjs --yes").succeeds();
    assert_started(&lab, "hello", "trial");
    lab.replace("hello.mjs", "Hello,", "Welcome,");
    lab.run("update hello").exits(1);
    // The changed file fails verification before the new version is tried.
    assert_eq!(chain(&lab).iter().filter(|line| line["ok"] == false).count(), 1);
    assert_eq!(chain(&lab).last().unwrap()["event"], "exit");
    lab.write("hello.mjs", SERVER);
    std::fs::remove_dir_all(lab.path("home/log")).unwrap();
    lab.run("approve hello").succeeds();
    assert_started(&lab, "hello", "trial");
    Rpc::initialized(lab.command("run hello")).finish().succeeds();
    assert_started(&lab, "hello", "serve");
}

#[test]
fn a_remote_server_is_logged_whatever_command_connects_to_it() {
    let lab = Lab::new();
    let server = HttpServer::hostile(&lab);
    lab.run(&format!("add {} --name far --yes", server.url)).succeeds();
    assert_started(&lab, "far", "trial");
    for command in ["approve far", "update far"] {
        lab.run(command).succeeds();
        assert_started(&lab, "far", "trial");
    }
    Rpc::initialized(lab.command("run far")).finish().succeeds();
    assert_started(&lab, "far", "serve");
}

#[test]
fn a_trial_that_fails_is_logged_too() {
    let lab = with_server();
    lab.write("broken.sh", "exit 3");
    lab.run("add broken.sh --command 'sh broken.sh' --yes").exits(2);
    assert_started(&lab, "broken", "trial");
}

#[test]
fn an_unwritable_log_refuses_a_trial_but_only_warns_a_publisher() {
    let lab = with_server();
    lab.folder(CURRENT);
    lab.run("add hello.mjs --yes").exits(2).mentions("denied while the security log cannot be written");
    let signed = lab.run(SIGN).succeeds().prints("1 tool");
    assert_eq!(signed.stderr.matches("the security log cannot be written").count(), 1);
    std::fs::remove_dir(lab.path(CURRENT)).unwrap();
    lab.run("add hello.mjs --yes").succeeds();
}

#[test]
fn a_signing_trial_refuses_a_grant_through_a_link_that_a_configured_tool_can_rewrite() {
    let lab = with_server();
    std::os::unix::fs::symlink(lab.folder("private"), lab.folder("shared").join("link")).unwrap();
    let sign = SIGN.replace("--surface", &format!("--surface --read {}", quoted(lab.path("shared/link"))));
    lab.run(&sign).succeeds();
    lab.tool("writer").shell("true").writes("shared").install();
    lab.run(&sign).exits(2).mentions("a link that a tool can rewrite");
    assert_eq!(chain(&lab).last().unwrap()["rule"], "launch");
}
