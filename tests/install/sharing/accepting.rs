//! What a pull may change by itself, and what waits for `sync`.

use serde_json::json;

use super::{CONFIG, LOCK, User};
use crate::install::on_terminal;
use crate::support::{Rpc, installs, quoted, text_of};

const READER: &str = r#"
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    try:
        text = open(request["params"]["arguments"]["path"]).read()
    except (KeyError, OSError):
        text = "refused"
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}},
        "tools/list": {"tools": [{"name": "read", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": text}]},
    }.get(request["method"])
    if "id" in request:
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"#;

pub fn synced_pair() -> (User, User) {
    let (ada, bob) = (User::new(), User::new());
    ada.add_script("one");
    bob.pull(&ada);
    bob.team("sync --yes").succeeds();
    (ada, bob)
}

pub fn append(user: &User, toml: &str) {
    user.lab.write(CONFIG, format!("{}\n{toml}\n", user.lab.read(CONFIG)));
}

#[test]
fn a_pulled_grant_waits_for_sync_and_ones_own_does_not() {
    let (ada, bob) = synced_pair();
    ada.lab.folder("user/notes");
    bob.lab.folder("user/notes");
    ada.team("grant echo --read user/notes").succeeds();
    ada.team("exec echo").succeeds();
    bob.pull(&ada);
    bob.team("exec echo").exits(126).mentions("tools.echo.sandbox.read").mentions("mcp-verify sync --config");
    // A grant of one's own accepts no other.
    bob.team("grant echo --pass-env MINE").succeeds();
    bob.team("sync")
        .exits(1)
        .prints("+ tools.echo.sandbox.read: \"~/notes\"")
        .omits("MINE")
        .mentions("--yes");
    on_terminal(&bob.lab, &bob.in_team("sync"), "n\n").exits(1);
    bob.team("check").exits(1).prints("not-synced");
    on_terminal(&bob.lab, &bob.in_team("sync"), "y\n").succeeds();
    bob.team("exec echo").succeeds();

    ada.pull(&bob);
    ada.team("exec echo").exits(126).mentions("tools.echo.pass_env");
    ada.team("grant echo --revoke --read user/notes --pass-env MINE").succeeds();
    bob.pull(&ada);
    bob.team("exec echo").succeeds();
}

#[test]
fn a_pulled_alert_or_its_changed_script_does_not_run_before_it_is_accepted() {
    let (_, bob) = synced_pair();
    let script = |mark: &str| {
        bob.lab.write("team/alert.sh", format!("#!/bin/sh\ntouch {}\n", quoted(bob.lab.path(mark))));
        bob.lab.chmod("team/alert.sh", 0o755);
    };
    script("first");
    append(&bob, "[[log.alert]]\non = 'hash-mismatch'\ncommand = ['./alert.sh']");
    bob.team("sync --yes").succeeds().prints("outside the sandbox");
    script("second");
    bob.lab.replace("team/echo/main.sh", "one", "two");
    bob.team("exec echo").exits(126).mentions("log.alert");
    // This check logs tampering whether or not the config is accepted.
    let manifest = bob.lab.shell("ls home/store/*/manifest.json").stdout;
    let tamper = format!("check team/echo --manifest {} --key home/keys/local/local.pem", manifest.trim());
    bob.team(&tamper).exits(1);
    assert!(!bob.lab.path("second").exists());
    bob.team("sync --yes").exits(1);
    assert!(bob.lab.path("second").exists());
}

#[test]
fn a_remote_server_is_shown_and_not_contacted() {
    let (ada, bob) = synced_pair();
    ada.team(&format!("add http://127.0.0.1:{}/mcp --name docs --no-surface --yes", ada.port)).succeeds();
    ada.team("check").succeeds();
    bob.pull(&ada);
    bob.team("check").exits(1).prints("ok: echo").prints("not-synced");
    bob.team("sync --yes").succeeds().prints("+ tools.docs.url").prints("ok: docs");
}

#[test]
fn a_revocation_by_digest_holds_on_another_machine_at_once() {
    let (ada, bob) = synced_pair();
    let digest = bob.team("check --format json").json()["tools"][0]["digest"].to_string();
    assert!(ada.lab.read(LOCK).contains(&digest));
    append(&ada, &format!("[revoked]\ndigests = [{digest}]"));
    ada.team("exec echo").exits(126).mentions("revoked");
    bob.pull(&ada);
    bob.lab.shell("rm -r home");
    bob.team("sync --yes").exits(1).prints("is revoked");
}

#[test]
fn a_running_server_gets_a_pulled_grant_only_after_sync() {
    let ada = User::new();
    ada.lab.write("team/reader/server.py", READER);
    let note = ada.lab.write("user/notes/todo", "buy milk");
    ada.team(&format!("add team/reader --runtime {} --yes", quoted(installs::python()))).succeeds();
    let mut server = Rpc::initialized(ada.in_team("run reader"));
    let mut read = || text_of(&server.call("read", json!({"path": note}))["result"]);
    assert!(read().contains("refused"));
    append(&ada, "[tools.reader.sandbox]\nread = ['~/notes']");
    assert!(read().contains("refused"));
    ada.team("sync --yes").succeeds();
    assert_eq!(read(), "buy milk");
}

#[test]
fn a_running_release_is_stopped_by_its_digest_in_the_lock_after_an_update_has_replaced_it() {
    let ada = User::new();
    ada.lab.write("team/reader/server.py", READER);
    ada.team(&format!("add team/reader --runtime {} --yes", quoted(installs::python()))).succeeds();
    let digest = ada.team("check --format json").json()["tools"][0]["digest"].to_string();
    let mut server = Rpc::initialized(ada.in_team("run reader"));
    let mut read = || text_of(&server.call("read", json!({}))["result"]);
    assert_eq!(read(), "refused");

    ada.lab.write("team/reader/server.py", READER.replace("refused", "denied"));
    ada.team("update reader --yes").succeeds();
    assert_eq!(read(), "refused");
    append(&ada, &format!("[revoked]\ndigests = [{digest}]"));
    assert_eq!(read(), "denied");
}
