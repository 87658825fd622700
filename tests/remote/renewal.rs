//! Refresh tokens, which work once: several copies, kills, a full disk and a provider that refuses.

use std::thread;

use serde_json::json;

use super::{assert_fails, greet, signed_in, token_file, turn};
use crate::support::{HttpServer, Lab, Launch, Rpc, installs, text_of};

#[track_caller]
fn assert_works(lab: &Lab) {
    text_of(&Rpc::initialized(lab.command("run far")).call("echo", json!({}))["result"]);
}

fn refreshes(server: HttpServer) -> usize {
    server.finish().iter().filter(|request| request["grant_type"] == "refresh_token").count()
}

fn make_due(lab: &Lab) {
    let mut login: serde_json::Value = serde_json::from_str(&lab.read(token_file(lab))).unwrap();
    login["tokens"]["renew_at"] = 1.into();
    lab.write(token_file(lab), login.to_string());
}

#[test]
fn five_copies_spend_one_refresh_token_once() {
    let (lab, server) = signed_in();
    let mut copies = [(); 5].map(|()| Rpc::initialized(lab.command("run far")));
    let mut call_all = || {
        thread::scope(|scope| {
            for copy in &mut copies {
                scope.spawn(|| text_of(&copy.call("echo", json!({}))["result"]));
            }
        })
    };
    make_due(&lab);
    call_all();
    turn(&lab, json!({"expired": 2}));
    call_all();
    assert_eq!(refreshes(server), 2);
}

#[test]
fn a_provider_that_fails_or_refuses_gives_a_clear_message_and_costs_no_token() {
    let (lab, server) = signed_in();
    let mut rpc = Rpc::initialized(lab.command("run far"));
    let before = lab.read(token_file(&lab));
    for (fault, advice) in [
        ("drop", "try again later"),
        ("busy", "try again later"),
        ("limit", "try again later"),
        ("redirect", "try again later"),
        ("refuse", "its sign-in has ended; run `mcp-verify login far"),
    ] {
        turn(&lab, json!({"expired": 1, "token": fault}));
        assert_fails(&rpc.call("echo", json!({})), advice);
        assert_eq!(lab.read(token_file(&lab)), before);
    }
    turn(&lab, json!({"expired": 1}));
    text_of(&rpc.call("echo", json!({}))["result"]);
    rpc.finish().mentions("invalid_grant").omits("refresh-");
    assert!(server.finish().iter().all(|request| request["path"] == "/token"));
}

#[test]
fn a_lifetime_in_quotes_or_a_list_of_scopes_loses_no_token() {
    let (lab, server) = signed_in();
    for tokens in [json!({"expires_in": "3600"}), json!({"expires_in": 3599.5, "scope": ["read"]})] {
        turn(&lab, json!({"tokens": tokens}));
        make_due(&lab);
        assert_works(&lab);
        assert!(!lab.read(token_file(&lab)).contains(r#""renew_at":null"#));
    }
    assert_eq!(refreshes(server), 2);
}

#[test]
fn a_full_disk_shows_before_the_refresh_token_is_spent() {
    let (lab, server) = signed_in();
    make_due(&lab);
    let script = "cp -a home/logins kept; mount -t tmpfs -o size=32k none home/logins; cp -a kept/* home/logins; exec $0 run far";
    let mut full = lab.program(installs::require("unshare"), "--map-root-user --mount sh -ec");
    full.arg(script).arg(lab.command("").get_program());
    let mut rpc = Rpc::start(full);
    assert_fails(&greet(&mut rpc), "free some space");
    rpc.finish().mentions("No space left");
    assert_works(&lab);
    assert_eq!(refreshes(server), 1);
}

#[test]
fn a_kill_at_each_step_of_a_renewal_leaves_a_working_sign_in_or_names_login() {
    let (lab, _server) = signed_in();
    let draft = token_file(&lab).with_extension("draft");
    // The draft is written twice: to take the room, and then with the new tokens.
    for (call, nth, survives) in [
        ("write", 1, true),
        ("fsync", 1, true),
        ("ftruncate", 1, true),
        ("fsync", 2, true),
        ("write", 2, false),
    ] {
        make_due(&lab);
        let mut strace = lab
            .program(installs::strace(), &format!("-f -o trace -e inject={call}:signal=KILL:when={nth} -P"));
        let killed =
            strace.arg(&draft).arg(lab.command("").get_program()).args(["approve", "far", "--yes"]).finish();
        assert!(lab.read("trace").contains("killed by SIGKILL"), "{call} {nth}: {killed}");
        if survives {
            assert_works(&lab);
        } else {
            assert_fails(&greet(&mut Rpc::start(lab.command("run far"))), "run `mcp-verify login far");
        }
    }
    lab.with_browser("login far").finish().succeeds();
    assert_works(&lab);
}
