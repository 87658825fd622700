//! A checkout can bring symbolic links, which change what a config means without changing its text.

use super::accepting::{append, synced_pair};
use super::{CONFIG, User};

#[test]
fn a_granted_folder_that_becomes_a_link_waits_for_sync() {
    let (_, bob) = synced_pair();
    bob.lab.shell("mkdir -p team/notes user/private user/other");
    append(&bob, "[tools.echo.sandbox]\nread = ['notes/']");
    bob.team("sync --yes").succeeds();
    for target in ["private", "other"] {
        bob.lab.shell(&format!("rm -r team/notes; ln -s ../user/{target} team/notes"));
        bob.team("exec echo").exits(126).mentions("tools.echo.sandbox.read");
        bob.team("sync --yes").succeeds().prints("a link to").prints(&format!("user/{target})"));
        bob.team("exec echo").succeeds();
    }
}

#[test]
fn a_link_in_place_of_the_configs_folder_does_not_end_its_acceptance() {
    let (_, bob) = synced_pair();
    for folder in ["first", "second"] {
        bob.lab.write(
            format!("{folder}/mcp-verify.toml"),
            format!("tools.docs.url = 'http://127.0.0.1:{}'", bob.port),
        );
        bob.lab.shell(&format!("rm -r team; ln -s {folder} team"));
        bob.team("check").exits(1).prints("not-synced");
        bob.team("sync --yes").succeeds();
    }
}

#[test]
fn a_staged_lock_in_a_checkout_overwrites_nothing_through_a_link() {
    let bob = User::new();
    bob.lab.write(CONFIG, "locked = true\n");
    for (link, staged, text) in [
        ("../user/own.lock", "mcp-verify.lock", "format = 1\n"),
        ("../user/.profile", "mcp-verify.lock", "mine\n"),
        ("untracked", "untracked", "mine\n"),
    ] {
        let target = format!("team/{link}");
        bob.lab.write(&target, text);
        let staged = format!("{staged}.next.$(sha256sum mcp-verify.toml | cut -c1-32)");
        bob.lab.shell(&format!("cd team; ln -sf {link} mcp-verify.lock; echo 'format = 2' > {staged}"));
        for command in ["list", "sync --yes"] {
            bob.team(command);
            assert_eq!(bob.lab.read(&target), text);
        }
    }
}

#[test]
fn ones_own_linked_lock_stays_a_link() {
    let ada = User::new();
    ada.add_script("one");
    ada.lab.shell("mv team/mcp-verify.lock user/kept; ln -s ../user/kept team/mcp-verify.lock");
    ada.team("add team/echo --name second --command 'sh main.sh' --no-surface --yes").succeeds();
    assert!(ada.lab.path(super::LOCK).is_symlink() && ada.lab.read("user/kept").contains("[tools.second]"));
    ada.team("exec second").succeeds();
}
