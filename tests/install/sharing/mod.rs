//! A config and its lock, shared between two people who each have a home, a checkout and a mirror.

mod accepting;
mod copied;
mod guards;
mod links;
mod packages;
mod walkthrough;

use std::process::Command;

use super::User;
use crate::support::{Launch, Outcome};

const CONFIG: &str = "team/mcp-verify.toml";
const LOCK: &str = "team/mcp-verify.lock";

impl User {
    fn in_team(&self, arguments: &str) -> Command {
        self.lab.folder("team/.git");
        self.command(&format!("--config {CONFIG} {arguments}"))
    }

    #[track_caller]
    pub(super) fn team(&self, arguments: &str) -> Outcome {
        self.in_team(arguments).finish()
    }

    /// Takes over the other's shared files, and mirrors their packages.
    pub(super) fn pull(&self, other: &Self) {
        other.lab.folder("packages");
        let from = other.lab.path("");
        self.lab.shell(&format!("rm -rf team packages; cp -a {0}/team {0}/packages .", from.display()));
    }

    fn committed(&self) -> String {
        self.lab.shell("cd team; find . -type f | sort | xargs tail -n +1").stdout
    }

    /// Adds a shell script that lies in the checkout, and prints `word`.
    #[track_caller]
    fn add_script(&self, word: &str) {
        self.lab.write("team/echo/main.sh", format!("echo {word} \"$@\"\n"));
        self.team("add team/echo --command 'sh main.sh' --no-surface --yes").succeeds();
    }
}

#[test]
fn a_folder_in_the_checkout_is_held_to_the_lock_and_one_elsewhere_is_named() {
    let (ada, bob) = (User::new(), User::new());
    ada.add_script("one");
    ada.lab.write("user/own/main.sh", "true\n");
    ada.team("add user/own --command 'sh main.sh' --no-surface --yes").succeeds();
    bob.pull(&ada);
    bob.lab.replace("team/echo/main.sh", "one", "two");
    bob.team("sync --yes")
        .exits(2)
        .mentions("./echo is not what was reviewed")
        .mentions("~/own, which is not on");
    bob.pull(&ada);
    bob.team("sync --yes").exits(2).prints("ok: echo");
    bob.team("exec echo").succeeds().prints("one");
}

#[test]
fn a_kill_leaves_a_tool_as_it_was_or_synced() {
    let (ada, bob) = (User::new(), User::new());
    ada.add_script("one");
    bob.pull(&ada);
    let mut seen = Vec::new();
    for step in 1.. {
        bob.lab.shell("rm -rf home");
        if bob
            .lab
            .run_with_fault(&format!("--config {CONFIG} sync --yes"), "signal=KILL", step)
            .status
            .success()
        {
            break;
        }
        let outcome = bob.team("exec echo");
        seen.push(outcome.status.success());
        _ = if outcome.status.success() { outcome.prints("one") } else { outcome.mentions("not-synced") };
        bob.team("sync --yes").succeeds();
        assert_eq!(super::installs_kept(&bob.lab), 1);
    }
    assert!(seen.contains(&true) && seen.contains(&false), "{seen:?}");
}

#[test]
fn a_grant_that_is_killed_never_leaves_its_tool_waiting_for_sync() {
    let ada = User::new();
    ada.add_script("one");
    ada.team("grant echo --pass-env A").succeeds();
    ada.lab.shell("mkdir saved; cp -a home team saved");
    for step in 1.. {
        ada.lab.shell("rm -r home team; cp -a saved/* .");
        let revoke = format!("--config {CONFIG} grant echo --revoke --pass-env A");
        let outcome = ada.lab.run_with_fault(&revoke, "signal=KILL", step);
        ada.team("exec echo").succeeds();
        if outcome.status.success() {
            assert!(step > 4, "too few faults struck");
            break;
        }
    }
}
