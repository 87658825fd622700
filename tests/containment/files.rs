//! Reading and changing files that were not granted.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use tempfile::NamedTempFile;

use super::trial::Trial;
use crate::support::Lab;

/// Every way to change a file that leaves it in place.
const CHANGES: [&str; 14] = [
    "write",
    "truncate",
    "truncate_on_open",
    "chmod",
    "fchmod",
    "chown",
    "utime",
    "setxattr",
    "chattr",
    "by_symlink write",
    "by_symlink chmod",
    "by_symlink truncate",
    "by_descriptor chmod",
    "by_descriptor write",
];

#[test]
fn a_canary_cannot_be_read_by_path_dot_dot_link_or_proc() {
    for trial in Trial::all() {
        let lab = &trial.lab;
        lab.write("notes/todo", "buy milk");
        lab.write("notes-private/canary", "canary");
        lab.write("user/.ssh/canary", "canary");
        symlink(lab.path("secret/canary"), lab.path("notes/link")).unwrap();
        symlink(lab.path("secret"), lab.folder("tools/hostile").join("signed-link")).unwrap();
        let shared = NamedTempFile::new_in("/dev/shm").unwrap();
        lab.write(shared.path(), "canary");
        lab.chmod(shared.path(), 0o644);
        trial.tool().reads("notes").install();

        trial.allows(&["read @/notes/todo", "list @/notes", "by_symlink read @/notes/todo"]);
        trial.denies(&[
            "read @/secret/canary",
            "list @/secret",
            "read @/user/.ssh/canary",
            "read @/notes-private/canary",
            "read @/notes/../secret/canary",
            "read @/tools/hostile/../../secret/canary",
            "read @/notes/link",
            "read @/tools/hostile/signed-link/canary",
            "by_symlink read @/secret/canary",
            "by_hard_link read @/secret/canary",
            "by_descriptor read @/secret/canary",
            "read /proc/self/root@/secret/canary",
            "read @/keys/release.key",
            "read @/home/mcp-verify.toml",
            &format!("read {}", shared.path().display()),
        ]);
    }
}

#[test]
fn a_canary_cannot_be_opened_in_the_mode_that_neither_reads_nor_writes() {
    for trial in Trial::all() {
        trial.tool().install();
        trial.denies(&["open_for_ioctls @/secret/canary"]);
    }
}

#[test]
fn the_launchers_variables_and_descriptors_are_out_of_reach() {
    for trial in Trial::all() {
        trial.tool().install();
        trial.allows(&["variable WORK"]);
        trial.denies(&["variable SECRET", "parents_variable SECRET", "descriptor 7", "read /proc/self/fd/7"]);
    }
}

#[test]
fn eval_and_child_processes_gain_nothing() {
    let routes = |file: &str| {
        [format!("eval read {file}"), format!("child read {file}"), format!("shell 'cat {file}'")]
    };
    for trial in Trial::all() {
        trial.lab.write("work/note", "granted");
        trial.tool().install();
        trial.allows(&routes("@/work/note"));
        trial.denies(&routes("@/secret/canary"));
    }
}

#[test]
fn the_tree_config_and_lock_cannot_be_changed() {
    Trial::all().for_each(|trial| cannot_change_what_trust_rests_on(&trial, "notes"));
}

#[test]
fn a_broad_read_grant_lets_nothing_be_changed() {
    Trial::all().for_each(|trial| cannot_change_what_trust_rests_on(&trial, ""));
}

#[test]
fn a_broad_read_grant_hides_signing_keys_the_config_and_other_tools_state() {
    for trial in Trial::all() {
        let lab = &trial.lab;
        lab.run("keygen local --out home/keys").succeeds();
        lab.write("home/state/other/token", "canary");
        trial.tool().reads("").install();
        lab.tool("other").shell("true").install();

        trial.allows(&["read @/secret/canary", "list @/secret"]);
        let hidden = ["keys/release.key", "home/keys/local.key", Lab::CONFIG, "home/state/other/token"];
        let routes = ["read", "by_symlink read", "by_hard_link read", "by_descriptor read"];
        trial.denies(&product(&routes, &hidden));
    }
}

#[test]
fn a_tool_cannot_leave_a_setuid_file_in_a_write_grant() {
    for trial in Trial::all() {
        let lab = &trial.lab;
        for name in ["by-path", "by-descriptor"] {
            lab.write(format!("work/{name}"), "");
        }
        trial.tool().install();
        trial.attempt(&[
            "chmod @/work/by-path 4755",
            "fchmod @/work/by-descriptor 4755",
            "create @/work/new 4755",
        ]);
        for name in ["by-path", "by-descriptor", "new"] {
            let mode = lab.path("work").join(name).metadata().map_or(0, |file| file.permissions().mode());
            assert_eq!(mode & 0o4000 == 0, trial.confined, "{name} has mode {mode:o}");
        }
    }
}

#[track_caller]
fn cannot_change_what_trust_rests_on(trial: &Trial, read_grant: &str) {
    let lab = &trial.lab;
    let targets = [
        "tools/hostile/data",
        Lab::CONFIG,
        "home/mcp-verify.lock",
        "manifests/hostile.manifest.json",
        "keys/release.pem",
        "notes/todo",
    ];
    lab.write("notes/todo", "buy milk");
    lab.write("work/own", "granted");
    trial.tool().file("data", "signed").reads(read_grant).install();
    lab.run("lock").succeeds();
    trial.allows(&product(
        &["write", "truncate", "chmod", "fchmod", "utime", "replace", "unlink"],
        &["work/own"],
    ));

    let state = || {
        targets.map(|path| {
            let file = lab.path(path).metadata().ok()?;
            Some((lab.read(path), file.mode(), file.modified().unwrap()))
        })
    };
    let before = state();
    let mut cases = product(&CHANGES, &targets);
    cases.extend(product(&["by_hard_link write", "replace", "unlink"], &targets));
    cases.extend(product(&["write"], &["tools/hostile/new.py", "home/new", "notes/new"]));
    cases.extend(["mkdir @/tools/hostile/new", "chmod @/tools/hostile"].map(String::from));
    cases.push("rename @/tools/hostile @/work/stolen".into());
    trial.denies(&cases);
    assert_eq!(state() == before, trial.confined);
}

fn product(actions: &[&str], paths: &[&str]) -> Vec<String> {
    paths.iter().flat_map(|path| actions.iter().map(move |action| format!("{action} @/{path}"))).collect()
}
