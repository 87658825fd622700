//! What a release stored must open in every later one. Each folder of `formats/` is a home that a
//! release wrote: never edit one, and add another when a format changes.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::log::wait_for;
use crate::support::{Lab, Launch, Rpc, installs};

fn stored_home() -> Lab {
    let lab = Lab::new();
    lab.shell("rm -r home");
    lab.program("cp", "-RP").arg(installs::repository("tests/formats/1")).arg("home").finish().succeeds();
    lab
}

/// Adds the other files that the same release stored. They were written by following its code, and not by its binary.
fn stored_home_with_state() -> Lab {
    let lab = stored_home();
    lab.shell("mv home/log/security.jsonl home/log/security.000001.jsonl");
    lab.program("cp", "-RP")
        .arg(installs::repository("tests/formats/1-state/."))
        .arg(".")
        .finish()
        .succeeds();
    lab
}

fn shared_home() -> Lab {
    let lab = Lab::new();
    lab.shell("rm -r home");
    lab.program("cp", "-RP").arg(installs::repository("tests/formats/2")).arg("home").finish().succeeds();
    // A record is named for the full path of its config.
    let digest = "$(printf %s \"$(pwd -P)/home/team/mcp-verify.toml\" | sha256sum | cut -c1-32)";
    lab.shell(&format!("mv home/synced/*.json home/synced/{digest}.json"));
    lab
}

#[test]
fn config_lock_manifests_and_installs_of_format_1_open() {
    let lab = stored_home();
    lab.run("check").succeeds().prints("notes 1.4.2").prints("echo 2.0.0").prints("docs");
    lab.run("exec notes -- --greet").succeeds().prints("hello from format 1");
    lab.run("exec echo").succeeds().prints("hello from the store");
    lab.run("list").succeeds().prints("echo.mcpb");
    // This description is in the lock's approvals, and not in the manifest.
    let listed = Rpc::initialized(lab.command("run notes")).request("tools/list", json!({}));
    assert_eq!(listed["result"]["tools"][0]["description"], "approved");

    let lock = lab.read("home/mcp-verify.lock");
    lab.run("lock").succeeds();
    assert_eq!(lab.read("home/mcp-verify.lock"), lock);
}

#[test]
fn a_shared_config_with_a_lock_of_format_2_opens_and_stays_synced() {
    let lab = shared_home();
    let run = |arguments: &str| lab.run(&format!("--config home/team/mcp-verify.toml {arguments}"));
    run("exec echo").succeeds().prints("hello from format 2");
    run("sync").succeeds().prints("ok: greeter 1.0.0").omits("installed");

    let lock = lab.read("home/team/mcp-verify.lock");
    run("lock").succeeds();
    assert_eq!(lab.read("home/team/mcp-verify.lock"), lock);
    lab.shell("sed -i 's/\"format\":1/\"format\":2/' home/synced/*.json");
    run("check").exits(2).mentions("upgrade mcp-verify");
}

#[test]
fn the_sources_release_pin_and_origin_of_a_shared_install_are_used() {
    let lab = shared_home();
    let run = |arguments: &str| lab.run(&format!("--config home/team/mcp-verify.toml {arguments}"));
    lab.replace("home/team/echo/main.sh", "format 2", "a change");
    run("update echo --full").exits(1).prints("-echo hello from format 2");

    // The stored home has no pin from another machine and no origin, so these two are written as they are stored.
    let pin = "7".repeat(64);
    lab.write("home/store/greeter-YF8CWQ/pin.sha256", &pin);
    run("check greeter").succeeds();
    lab.shell(&format!("printf '[revoked]\\ndigests = [\"{pin}\"]' >> home/team/mcp-verify.toml"));
    run("check greeter").exits(1).mentions("revoked");
    let origin = "[installs.greeter.origin]\nissuer = 'a'\nrepository = 'b'\nworkflow = 'c'\n\
        repository_id = '1'\nowner_id = '2'";
    lab.write("home/team/mcp-verify.lock", lab.read("home/team/mcp-verify.lock") + origin);
    run("list").prints("c in b via a");
}

#[test]
fn an_adoption_by_the_first_release_is_undone_to_the_byte() {
    let lab = stored_home_with_state();
    lab.replace("home/adopted/undo.json", "/tmp/lab/host.json", lab.path("host.json").to_str().unwrap());
    lab.run("adopt --undo --yes").succeeds().prints("Restored 2 servers");
    assert_eq!(lab.read("host.json"), lab.read("host.before.json"));
}

#[test]
fn a_definition_that_the_first_release_withheld_can_be_approved() {
    let lab = stored_home_with_state();
    lab.run("approve notes --yes").succeeds().prints("shown only after a call");
    assert!(lab.read("home/mcp-verify.lock").contains("tool:later"));
}

#[test]
fn a_rotated_log_and_an_alerts_count_of_the_first_release_go_on() {
    let lab = stored_home_with_state();
    lab.configure(
        "[[log.alert]]\non = 'hash-mismatch'\ncount = 2\nwindow_ms = 3000000000000\n\
         command = ['/bin/sh', '-c', 'cat > alerted']",
    );
    // One event is stored for `notes`, and none for `echo`.
    for (tool, tree) in [("echo", "store/echo-ZLYWqG/tree"), ("notes", "tools/notes")] {
        assert!(!lab.path("home/alerted").exists());
        lab.write(format!("home/{tree}/added"), "");
        lab.check(tool).exits(1);
    }
    let line = || std::fs::read_to_string(lab.path("home/alerted")).ok().filter(|it| it.ends_with('\n'));
    assert!(wait_for("the alert", line).contains(r#""tool":"notes""#));
    assert_eq!(lab.run("log verify --format json").succeeds().json()["lines"], 9);
}

#[test]
fn a_lock_that_the_first_release_left_staged_comes_into_force() {
    let lab = stored_home();
    let lock = lab.read("home/mcp-verify.lock");
    lab.shell("cd home; mv mcp-verify.lock mcp-verify.lock.next.$(sha256sum mcp-verify.toml | cut -c1-32)");
    lab.run("check").succeeds();
    assert_eq!(lab.read("home/mcp-verify.lock"), lock);
}

#[test]
fn a_log_of_format_1_verifies_and_goes_on() {
    let lab = stored_home();
    let events = || lab.read("home/log/security.jsonl").lines().count();
    let before = events();
    lab.run("log verify").succeeds();
    lab.run("log show").succeeds().prints("approval");
    lab.run("exec echo").succeeds();
    lab.run("log verify").succeeds();
    assert_eq!(events(), before + 3);
}

#[test]
fn a_registry_index_of_format_1_is_fetched_and_stored_revocations_hold() {
    let lab = stored_home();
    lab.run("sign home/tools/notes --key keys/release.key --version 1.4.1 --out old.json -- ./main.sh")
        .succeeds();
    lab.replace(Lab::CONFIG, "[keys]", "[keys]\nother = '../keys/release.pem'");
    lab.configure(
        "[tools.old]\npath = 'tools/notes'\nmanifest = '../old.json'\npackage = 'notes'\nsigners = ['other']",
    );
    lab.check("old").exits(1).prints("\"revoked\"");

    let mut server =
        lab.program(installs::python(), "-u -m http.server 0 --bind 127.0.0.1 --directory home").start();
    let port = server.line().split(' ').skip_while(|word| *word != "port").nth(1).unwrap().to_owned();
    lab.replace(Lab::CONFIG, "18731", &port);
    lab.shell("rm home/manifests/notes.manifest.json");
    lab.run("fetch notes").succeeds();
    lab.run("check notes").succeeds();
}

#[test]
fn a_newer_format_is_refused_with_the_advice_to_upgrade() {
    for (file, old, new, command) in [
        ("mcp-verify.toml", "format = 1", "format = 2\nnovel = true", "check"),
        ("mcp-verify.lock", "format = 1", "format = 3\nnovel = true", "check"),
        ("log/security.jsonl", "\"format\":1", "\"format\":2", "log verify"),
        ("registry/revoked.json", "\"format\": 1", "\"format\": 2", "check"),
        ("store/echo-ZLYWqG/install.json", "\"format\": 1", "\"format\": 2", "update echo"),
    ] {
        let lab = stored_home();
        lab.replace(format!("home/{file}"), old, new);
        lab.run(command).exits(2).mentions("upgrade mcp-verify");
    }

    let lab = stored_home();
    let mut envelope: Value = serde_json::from_str(&lab.read("home/manifests/notes.manifest.json")).unwrap();
    let payload =
        String::from_utf8(BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap()).unwrap();
    envelope["payload"] = BASE64_STANDARD.encode(payload.replace("manifest:v1", "manifest:v2")).into();
    lab.write("newer.json", envelope.to_string());
    lab.run("show newer.json").exits(2).mentions("upgrade mcp-verify");
}
