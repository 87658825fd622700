//! A server that is already running is stopped when it loses its trust.

use serde_json::json;

use super::{Host, assert_fails, lab, seen};
use crate::support::floor::{FLOOR, under_floor};
use crate::support::{Era, HttpServer, Lab, Launch, installs, text_of};

const OPEN: &str = "unlisted = 'observe'";
const MANIFEST: &str = "manifests/a.manifest.json";

/// Makes a change while `a` and `b` run. It must stop `a` alone, for a reason with these words.
#[track_caller]
fn assert_stops(lab: &Lab, mut host: Host, change: impl FnOnce(), words: &str) {
    host.passes(&["a__read", "b__read"]);
    change();
    assert_fails(&host.call("a__read", json!({})), words);
    host.passes(&["b__read"]);
    host.finish().mentions("a is being stopped");
    assert_eq!((seen(lab, "a", "tools/call").len(), seen(lab, "b", "start").len()), (1, 1));
}

fn sign_a(lab: &Lab, key: &str, version: &str, out: &str) {
    let flags = format!("--key keys/{key}.key --name a --version {version} --out {out}");
    lab.run(&format!("sign tools/a {flags} -- python3 main.py")).succeeds();
}

#[test]
fn each_kind_of_revocation_in_the_config_stops_it() {
    for kind in ["version", "manifest", "manifest's file", "key"] {
        let lab = lab(&["b", "a"], OPEN);
        lab.run("keygen own --out keys").succeeds();
        sign_a(&lab, "own", "1.0.0", MANIFEST);
        lab.replace(Lab::CONFIG, "[keys]", "[keys]\nown = '../keys/own.pem'");
        lab.replace(
            Lab::CONFIG,
            "a.manifest.json\"\nsigners = [\"release\"]",
            "a.manifest.json\"\nsigners = ['own']",
        );
        let line = match kind {
            "version" => "versions = ['a@*']".into(),
            "manifest" => format!("digests = [{}]", lab.check("a").json()["tools"][0]["digest"]),
            "key" => "keys = ['own']".into(),
            _ => format!("digests = ['{:.64}']", lab.openssl(&format!("dgst -sha256 -r {MANIFEST}")).stdout),
        };
        let host = Host::new(&lab, "serve", Era::Legacy);
        assert_stops(&lab, host, || lab.configure(&format!("[revoked]\n{line}")), "revoked");
    }
}

#[test]
fn under_run_the_connection_ends_with_the_refusal() {
    let lab = lab(&["a"], "");
    let mut host = Host::new(&lab, "run a", Era::Modern);
    assert_eq!(text_of(&host.call("read", json!({}))["result"]), "a read");
    lab.configure("[revoked]\nversions = ['a@*']");
    host.rpc.process.outcome().exits(126).mentions("a is being stopped").mentions("revoked");
}

#[test]
fn a_lock_that_pins_another_release_stops_it() {
    let lab = lab(&["a", "b"], OPEN);
    lab.run("lock").succeeds();
    let digest = lab.check("a").json()["tools"][0]["digest"].as_str().unwrap().to_owned();
    let repin = || lab.replace("home/mcp-verify.lock", &digest, &"0".repeat(64));
    assert_stops(&lab, Host::new(&lab, "serve", Era::Legacy), repin, "lock-mismatch");
}

#[test]
fn a_fetched_revocation_stops_it() {
    let lab = lab(&["a", "b"], OPEN);
    lab.run("keygen index --out keys").succeeds();
    lab.replace(Lab::CONFIG, "[keys]", "[keys]\nindex = '../keys/index.pem'");
    let publish = "publish --registry site --key keys/index.key";
    lab.run(&format!("{publish} {MANIFEST}")).succeeds();
    let mut site = lab.program(installs::python(), "-u -m http.server 0 --bind 127.0.0.1").start();
    let port = site.line().split(' ').skip_while(|word| *word != "port").nth(1).unwrap().to_owned();
    lab.configure(&format!("[registry]\nurl = 'http://127.0.0.1:{port}/site'\nsigners = ['index']"));
    lab.run("fetch a").succeeds();
    lab.run(&format!("{publish} --revoke a@=1.0.0")).succeeds();
    let fetch = || _ = lab.run("fetch a").exits(1);
    assert_stops(&lab, Host::new(&lab, "serve", Era::Legacy), fetch, "revoked");
}

/// A host under a floor that follows the lab's file as long as that is rewritten in place.
fn under_changing_floor(lab: &Lab) -> Host {
    lab.write(FLOOR, "");
    lab.chmod(FLOOR, 0o644);
    lab.write("etc.sh", format!("mount --bind {FLOOR} /{FLOOR}"));
    Host::of(under_floor(lab, &lab.command("serve")), Era::Legacy, json!({}))
}

#[test]
fn the_floor_stops_it_even_while_the_config_is_broken() {
    for (more_config, words) in [("", "revoked"), ("broken = [", "is not running")] {
        let lab = lab(&["a", "b"], OPEN);
        let change = || {
            lab.configure(more_config);
            lab.write(FLOOR, "[revoked]\nversions = ['a@*']");
        };
        assert_stops(&lab, under_changing_floor(&lab), change, words);
    }
}

#[test]
fn a_path_that_the_floor_comes_to_deny_is_taken_from_it() {
    let lab = lab(&["a"], OPEN);
    let note = json!({"read": lab.write("notes/private/todo", "buy milk")});
    lab.run("grant a --read notes").succeeds();
    let mut host = under_changing_floor(&lab);
    assert_eq!(text_of(&host.call("a__read", note.clone())["result"]), "buy milk");
    lab.write(FLOOR, format!("path_deny = ['{}']", lab.path("notes/private").display()));
    assert_fails(&host.call("a__read", note), "it went wrong");
}

#[test]
fn a_replaced_release_runs_on_until_it_is_revoked_and_then_gives_way() {
    let lab = lab(&["a"], OPEN);
    lab.run("lock").succeeds();
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    host.passes(&["a__read"]);
    sign_a(&lab, "release", "1.0.1", "manifests/next.json");
    lab.replace(Lab::CONFIG, MANIFEST, "manifests/next.json");
    lab.run("lock a").succeeds();
    for (revoked, starts) in [("", 1), ("[revoked]\nversions = ['a@=1.0.0']", 2)] {
        lab.configure(revoked);
        host.passes(&["a__read"]);
        assert_eq!(seen(&lab, "a", "start").len(), starts);
    }
}

#[test]
fn a_waiver_that_is_taken_back_restarts_it() {
    let lab = lab(&["a"], OPEN);
    lab.configure("waive = ['seccomp']");
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    host.passes(&["a__read"]);
    lab.replace(Lab::CONFIG, "waive = ['seccomp']", "");
    host.passes(&["a__read"]);
    assert_eq!(seen(&lab, "a", "start").len(), 2);
}

#[test]
fn a_remote_server_is_left_when_it_is_revoked_or_removed() {
    for is_removed in [false, true] {
        let lab = lab(&["b"], OPEN);
        let (server, without) = (HttpServer::python(&lab, ""), lab.read(Lab::CONFIG));
        server.install(&lab, "far", "");
        let mut host = Host::new(&lab, "serve", Era::Legacy);
        let mut add = || host.call("far__add", json!({"a": 1, "b": 2}));
        assert_eq!(text_of(&add()["result"]), "3");
        if is_removed {
            lab.write(Lab::CONFIG, without);
        } else {
            lab.configure("[revoked]\nversions = ['far@*']");
        }
        assert_fails(&add(), if is_removed { "has no tool far" } else { "revoked" });
    }
}
