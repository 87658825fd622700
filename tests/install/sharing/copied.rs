//! A personal config that was copied as it is, whose lock pins another machine's manifests.

use serde_json::json;

use super::{CONFIG, LOCK, User};

/// Gives Ada, who has added the greeter for herself, and Bob, who has a copy of her config and lock.
fn copied_pair() -> (User, User) {
    let (ada, bob) = (User::new(), User::new());
    ada.publish("1.0.0", json!({}));
    ada.run("add npm:greeter --no-surface --yes").succeeds();
    ada.lab.shell("mkdir team; cp home/mcp-verify.* team");
    bob.pull(&ada);
    (ada, bob)
}

#[test]
fn what_only_the_lock_says_is_shown_and_an_install_is_held_to_it() {
    let (ada, bob) = copied_pair();
    let first = bob.team("sync").exits(1).prints("+ installs.greeter.source: \"npm:greeter\"");
    first.prints("definitions: none are pinned").prints("in place of its path, manifest and signers");
    bob.team("sync --yes").succeeds();
    bob.team("update greeter").succeeds().prints("up to date");

    // The pin stays the same through these changes.
    bob.lab.replace(LOCK, "name = \"greeter\"", "name = \"other\"");
    bob.team("check").exits(1).mentions("not-synced");
    bob.pull(&ada);
    bob.team("check").succeeds();
    bob.lab.replace(LOCK, "npm:greeter", "npm:other");
    bob.team("sync").exits(1).prints("+ installs.greeter.source: \"npm:other\"");

    // A signer that is named like a local key, and is none, stays demanded.
    bob.pull(&ada);
    bob.lab.replace(CONFIG, "keys/local/local.pem", "release.pem");
    bob.team("sync --yes").exits(2).mentions("release.pem");
}

#[test]
fn a_revoked_pin_does_not_come_back_under_another_digest() {
    let (_, bob) = copied_pair();
    bob.team("sync --yes").succeeds();
    let digest = bob.team("check --format json").json()["tools"][0]["digest"].to_string();
    bob.lab.write(CONFIG, format!("{}\n[revoked]\ndigests = [{digest}]\n", bob.lab.read(CONFIG)));
    let is_revoked = |arguments: &str| {
        let outcome = bob.team(arguments).mentions("revoked");
        assert!(!outcome.status.success(), "{outcome}");
    };
    is_revoked("check");
    is_revoked("update greeter --yes");

    let lock = bob.lab.read(LOCK);
    bob.lab.replace(LOCK, &digest, &format!("\"{}\"", "a".repeat(64)));
    is_revoked("sync --yes");
    bob.lab.write(LOCK, lock);

    bob.publish("1.1.0", json!({}));
    bob.team("update greeter --yes").succeeds();
    is_revoked("update greeter --rollback --yes");
}

#[test]
fn a_lost_install_stops_no_other_tool_and_sync_brings_it_back() {
    let ada = User::new();
    ada.publish("1.0.0", json!({}));
    ada.lab.write("echo/main.sh", "echo one\n");
    ada.run("add echo --command 'sh main.sh' --no-surface --yes").succeeds();
    ada.run("add npm:greeter --no-surface --yes").succeeds();
    ada.run("add npm:greeter --name kept --no-surface --yes").succeeds();
    ada.lab.shell("rm -r home/store/greeter-*");
    ada.run("sync").exits(1).prints("installs.greeter.source");
    ada.run("exec echo").succeeds().prints("one");

    ada.run("sync --yes").succeeds().prints("installed greeter");
    ada.run("update kept").succeeds().prints("up to date");
}
