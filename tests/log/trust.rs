//! Every command logs the failed verifications that it finds, and the changes of trust that it makes.

use serde_json::{Value, json};

use super::alerts::fired;
use super::parse;
use crate::support::Lab;

fn alerting_on(trigger: &str) -> Lab {
    let lab = Lab::new();
    lab.tool("echo").shell("echo hello").install();
    lab.configure(&format!(
        "[[log.alert]]\non = '{trigger}'\ncommand = ['/bin/sh', '-c', 'cat >> ../alerts']"
    ));
    lab
}

fn logged(lab: &Lab, event: &str) -> Vec<Value> {
    parse(&lab.run(&format!("log show --event {event} --format json")).succeeds().stdout)
}

fn refusals(lab: &Lab) -> Vec<Value> {
    logged(lab, "verification").into_iter().filter(|line| line["ok"] == false).collect()
}

#[test]
fn every_command_that_finds_a_changed_file_logs_it_once_and_alerts() {
    for command in [
        "audit",
        "audit echo",
        "lock",
        "check",
        "check tools/echo --manifest manifests/echo.manifest.json --key keys/release.pem",
        "exec echo",
        "approve echo --yes",
        "add other.sh --command 'sh other.sh' --no-surface --yes",
    ] {
        let lab = alerting_on("hash-mismatch");
        lab.write("other.sh", "true");
        lab.write("tools/echo/main.sh", "echo changed");
        assert!(!lab.run(command).status.success(), "{command}");
        let refusals = refusals(&lab);
        assert_eq!(refusals.len(), 1, "{command}");
        assert_eq!(refusals[0]["findings"], json!([{"code": "file-modified", "path": "main.sh"}]));
        assert_eq!(fired(&lab, 1), refusals, "{command}");
    }
}

#[test]
fn a_tree_that_was_changed_and_signed_by_a_stranger_is_a_hash_mismatch() {
    let lab = alerting_on("hash-mismatch");
    lab.write("tools/echo/main.sh", "echo changed");
    lab.run("keygen stranger").succeeds();
    lab.run("sign tools/echo --key stranger.key --out manifests/echo.manifest.json").succeeds();
    lab.run("exec echo").exits(126);
    assert!(lab.path("alerts").exists());
    assert_eq!(fired(&lab, 1)[0]["findings"][0]["code"], "signer-untrusted");
}

#[test]
fn a_launch_that_cannot_read_its_key_and_a_refused_remote_server_are_logged() {
    let lab = alerting_on("violations");
    lab.run("lock").succeeds();
    lab.configure("[tools.far]\nurl = 'https://far.invalid/mcp'");
    lab.run("audit far").exits(1);
    lab.shell("rm keys/release.pem");
    lab.run("exec echo").exits(125);
    let found = |line: &Value| json!([line["tool"], line["findings"][0]["code"]]);
    let found: Vec<_> = refusals(&lab).iter().map(found).collect();
    assert_eq!(found, [json!(["far", "lock-mismatch"]), json!(["echo", "unreadable"])]);
}

#[test]
fn locking_and_removing_are_logged_and_alert() {
    let lab = alerting_on("trust-change");
    lab.run("lock").succeeds();
    assert_eq!(fired(&lab, 1)[0]["tool"], "echo");
    lab.run("lock").succeeds().prints("unchanged");
    lab.run("sign tools/echo --key keys/release.key --version 2.0.0 --out manifests/echo.manifest.json")
        .succeeds();
    lab.run("lock").succeeds();
    lab.run("remove echo --yes").succeeds();
    let change = |line: &Value| json!([line["change"], line["previous"]["version"], line["pin"]["version"]]);
    assert_eq!(
        logged(&lab, "trust").iter().map(change).collect::<Value>(),
        json!([["pinned", null, "1.0.0"], ["pinned", "1.0.0", "2.0.0"], ["removed", "2.0.0", null]])
    );
}

#[test]
fn approvals_can_be_selected_and_forwarded() {
    let lab = Lab::new();
    let receiver = std::os::unix::net::UnixDatagram::bind(lab.path("syslog")).unwrap();
    receiver.set_nonblocking(true).unwrap();
    lab.configure(&format!(
        "[[log.syslog]]\nurl = 'unix://{}'\nevents = ['approval']",
        lab.path("syslog").display()
    ));
    lab.write("other.sh", "true");
    lab.run("add other.sh --command 'sh other.sh' --env TOKEN=hunter2 --no-surface --yes").succeeds();
    assert_eq!(logged(&lab, "approval").len(), 1);
    assert_eq!(logged(&lab, "trust")[0]["change"], "added");
    lab.run("log show").succeeds().omits("hunter2");
    let mut message = [0; 8192];
    let length = super::wait_for("a syslog message", || receiver.recv(&mut message).ok());
    assert!(String::from_utf8_lossy(&message[..length]).contains(r#""event":"approval""#));
}
