//! The config, the lock and the reports.

use serde_json::{Value, json};

use super::{BEARER, LOCK, logged};
use crate::support::{HttpServer, Lab, Rpc, text_of};

/// Only for commands that reach no network.
const FAR: &str = "[tools.far]\nurl = 'https://remote.test/mcp'";

#[test]
fn a_key_that_would_mean_nothing_or_leak_is_a_config_error() {
    let lab = Lab::new();
    let fine = "[tools.far.sandbox]\npreset = 'standard'\ntimeout_ms = 9\nread = ['a']\nnetwork = ['a.test']";
    lab.write(Lab::CONFIG, format!("{FAR}\n{BEARER}\n{fine}"));
    lab.run("check").succeeds();
    for (more, cause) in [
        ("path = 'a'", "`path` means nothing"),
        ("manifest = 'a'", "`manifest`"),
        ("signers = ['release']", "`signers`"),
        ("version = '1.0.0'", "`version`"),
        ("eager = true", "`eager`"),
        ("args = ['a']", "`args`"),
        ("env = { A = 'hush' }", "`env`"),
        ("sandbox.memory_mb = 64", "`memory_mb`"),
        ("sandbox.require = ['seal']", "`require`"),
        ("headers = { A = 'hush ${TOKEN}' }", "add TOKEN to `pass_env`"),
        ("headers = { A = 'hush ${env:TOKEN}' }", "${NAME}"),
        ("headers = { A = \"hush\\r\\nB: c\" }", "line break"),
        ("headers = { 'A: hush' = '' }", "not one that HTTP allows"),
        ("headers = 'A: hush'", "a table"),
        ("headers = { a = 'hush', A = 'hush' }", "twice"),
        ("headers = { Host = 'hush' }", "transport"),
        ("headers = { MCP-Session-Id = 'hush' }", "transport"),
    ] {
        lab.write(Lab::CONFIG, format!("{FAR}\n{more}"));
        lab.run("check").exits(2).mentions(cause).omits("hush");
    }
    for (url, cause) in [
        ("http://remote.test/mcp", "HTTPS"),
        ("http://a.localhost/mcp", "127.0.0.1"),
        ("https://me:hush@remote.test/", "password"),
        ("https://remote.test/${TOKEN}/mcp", "`headers`"),
    ] {
        lab.write(Lab::CONFIG, format!("[tools.far]\nurl = '{url}'"));
        lab.run("check").exits(2).mentions(cause).omits("hush");
    }
}

#[test]
fn every_report_says_that_the_code_is_unverified() {
    let lab = Lab::new();
    lab.tool("near").shell("true").install();
    lab.configure(&format!("{FAR}\n{BEARER}"));
    lab.run("check near").succeeds().omits("unverified");
    lab.run("check far").succeeds().prints("https://remote.test").prints("code is unverified");
    let tools = lab.run("check --format json").succeeds().json()["tools"].clone();
    assert_eq!([&tools[0]["verified"], &tools[1]["verified"]], [false, true]);
    assert_eq!(tools[0]["remote"], "https://remote.test");
    let sarif = lab.run("check --format sarif").succeeds().json();
    assert_eq!(sarif["runs"][0]["results"][0]["ruleId"], "remote-unverified");
    lab.run("lock").succeeds().prints("code is unverified");
    lab.run("doctor").prints("far is remote").prints("TOKEN is unset");
    for line in logged(&lab, "verification") {
        assert_eq!(line["code"] == "unverified", line["tool"] == "far", "{line}");
    }
    lab.run("exec far").exits(125).mentions("remote server");
    lab.run("run far -- more").exits(125).mentions("no arguments");
}

#[test]
fn approved_definitions_hold_across_connections() {
    let lab = Lab::new();
    let server = HttpServer::hostile(&lab);
    server.install(&lab, "far", "");
    let call = || Rpc::initialized(lab.command("run far")).call("ok", json!({}));
    lab.run("check").succeeds().prints("no definition is pinned");
    lab.run("approve far --yes").succeeds().prints("endless_json");
    lab.run("check").succeeds().omits("no definition is pinned");
    text_of(&call()["result"]);

    lab.write("description", "Now it does more");
    let listing = || Rpc::initialized(lab.command("run far")).request("tools/list", json!({})).to_string();
    assert!(listing().contains("endless_json") && !listing().contains("Now it does more"));
    lab.run("approve far --yes").succeeds().prints("Now it does more");
    assert!(listing().contains("Now it does more"));
    text_of(&call()["result"]);
    assert_eq!(logged(&lab, "launch")[0]["code"], "unverified");
}

#[test]
fn another_url_is_refused_unasked_until_it_is_locked_which_drops_approvals() {
    let lab = Lab::new();
    let (first, second) = (HttpServer::hostile(&lab), HttpServer::hostile(&lab));
    first.install(&lab, "far", "");
    lab.run("approve far --yes").succeeds();
    lab.run("lock").succeeds().prints("unchanged");
    lab.write("url", &first.url);
    let digest = lab.openssl("dgst -sha256 -r url").stdout[..64].to_owned();
    assert!(lab.read(LOCK).contains(&digest) && lab.read(LOCK).contains("tool:ok"));

    lab.replace(Lab::CONFIG, &first.url, &second.url);
    lab.check("far").finds(&["lock-mismatch"]);
    lab.run("run far").exits(126).prints_nothing().mentions("another URL");
    lab.run("approve far --yes").exits(1);
    assert_eq!(second.finish(), [] as [Value; 0]);
    lab.run("lock far").succeeds().prints("mcp-verify approve far");
    lab.check("far").succeeds();
    assert!(!lab.read(LOCK).contains("tool:ok"));
}

#[test]
fn a_url_can_be_revoked_by_its_digest() {
    let lab = Lab::new();
    lab.configure(FAR);
    let digest = lab.check("far").succeeds().json()["tools"][0]["digest"].clone();
    lab.configure(&format!("[revoked]\ndigests = [{digest}]"));
    lab.check("far").finds(&["revoked"]);
    lab.run("lock").exits(1).mentions("revoked");
}

#[test]
fn a_verified_tool_does_not_quietly_become_a_remote_one() {
    let lab = Lab::new();
    lab.tool("far").shell("true").install();
    lab.run("lock").succeeds();
    lab.write(Lab::CONFIG, format!("locked = true\n{FAR}"));
    lab.check("far").finds(&["lock-mismatch"]);
    lab.run("lock").exits(1).mentions("--allow-downgrade");
    lab.run("lock --allow-downgrade").succeeds();
    lab.check("far").succeeds();
}
