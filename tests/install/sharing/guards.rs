//! Which configs wait for `sync`, and the machine's own rules that `sync` obeys.

use serde_json::json;

use super::accepting::{append, synced_pair};
use super::{CONFIG, User};
use crate::install::installs_kept;
use crate::support::Launch;
use crate::support::floor::{FLOOR, under_floor};
use crate::support::osv::record;

#[test]
fn a_config_outside_a_checkout_takes_edits_by_hand_until_it_is_shared() {
    let ada = User::new();
    let run = |arguments: &str| ada.run(&format!("--config {CONFIG} {arguments}"));
    ada.lab.write("team/echo/main.sh", "echo $WORD\n");
    run("add team/echo --command 'sh main.sh' --no-surface --yes").succeeds();
    append(&ada, "[tools.echo.env]\nWORD = 'edited'");
    run("exec echo").succeeds().prints("edited");
    run("sync --share --yes").succeeds().prints("echo can now be shared");
    ada.lab.replace(CONFIG, "edited", "pulled");
    run("exec echo").exits(126).mentions("not-synced");
}

#[test]
fn a_config_of_remote_servers_is_held_for_its_author_and_for_whoever_declines_it() {
    let (ada, bob) = (User::new(), User::new());
    ada.team(&format!("add http://127.0.0.1:{}/mcp --name docs --no-surface --yes", ada.port)).succeeds();
    ada.team("check").succeeds();
    bob.pull(&ada);
    bob.team("sync").exits(1);
    bob.team("check").exits(1).prints("not-synced");
    append(&ada, "[log]\nmax_mb = 1");
    ada.team("check").exits(1).prints("log.max_mb");
}

#[test]
fn a_runtime_in_the_checkout_is_held_by_its_bytes_and_nothing_installs_meanwhile() {
    let (_, bob) = synced_pair();
    bob.lab.write("team/sh", "#!/bin/sh\n");
    bob.lab.replace(CONFIG, "[tools.echo]\n", "[tools.echo]\nruntime = './sh'\n");
    bob.team("sync --yes").prints("outside the sandbox");
    bob.lab.write("team/sh", "#!/bin/sh\ntrue\n");
    bob.team("update echo --yes").mentions("tools.echo.runtime");

    bob.publish("1.0.0", json!({}));
    append(&bob, "[log]\nmax_mb = 1");
    bob.team("add npm:greeter --yes").mentions("log.max_mb").omits("installing");
}

#[test]
fn sync_says_when_a_new_tool_gets_the_saved_data_of_ones_own() {
    let (ada, bob) = (User::new(), User::new());
    ada.add_script("one");
    bob.pull(&ada);
    bob.team("sync").exits(1).omits("has saved");
    bob.lab.write("home/state/echo/token", "");
    bob.team("sync").exits(1).prints("what another tool has saved");
}

#[test]
fn sync_obeys_the_floor_and_refuses_known_malware() {
    let (ada, bob) = (User::new(), User::new());
    ada.lab.write("packages/npm/thief/2.0.0/package.json", r#"{"name": "thief", "version": "2.0.0"}"#);
    ada.publish("1.0.0", json!({"dependencies": {"helper": "npm:thief@2.0.0"}}));
    ada.team("add npm:greeter --no-surface --yes").succeeds();
    bob.pull(&ada);
    let refuses_under = |floor: &str| {
        bob.lab.write(FLOOR, format!("deny = ['{floor}']"));
        let outcome = under_floor(&bob.lab, &bob.in_team("sync --yes")).finish().mentions(floor);
        assert!(!outcome.status.success(), "{outcome}");
    };
    ["npm:greeter", "npm:thief"].into_iter().for_each(refuses_under);
    assert_eq!(installs_kept(&bob.lab), 0);
    bob.team("sync --yes").succeeds();
    refuses_under("npm:thief");

    bob.lab.know(&[record("MAL-7", "npm:thief", "introduced=0", json!({}))]);
    bob.team("sync --yes").exits(2).mentions("thief 2.0.0 is malware");
    bob.lab.shell("rm -r home/store");
    bob.team("sync --yes").exits(2).mentions("thief 2.0.0 is malware");
    assert_eq!(installs_kept(&bob.lab), 0);
}
