//! A grant names a path, whatever file or folder is there at the moment.

use super::session::Session;
use crate::support::{Lab, Launch, Mode, quoted};

/// A shell whose commands have the lab as `$L`. It starts in its own tree.
fn shell(mode: Mode, lab: &Lab, read: &str, write: &str) -> Session {
    let tool = Session::tool(mode, lab).set(&format!("env = {{ L = {} }}", quoted(lab.path(""))));
    tool.reads(read).writes(write).install();
    Session::start(mode, lab, "tools/shell")
}

#[test]
fn a_granted_file_that_is_saved_by_rename_from_outside_is_read_and_appended_to() {
    for mode in Mode::all_kernels() {
        let lab = Lab::new();
        for name in ["seen", "kept", "other"] {
            lab.write(format!("notes/{name}"), "old\n");
        }
        let mut tool = shell(mode, &lab, "notes/seen", "notes/kept");
        for (old, new) in [("old", "newer"), ("newer", "the-newest")] {
            lab.shell(&format!("sed -i s/{old}/{new}/ notes/seen notes/kept notes/other"));
            assert_eq!(tool.run("stat -c %s $L/notes/seen"), (new.len() + 1).to_string());
            assert_eq!(tool.run("cat $L/notes/seen $L/notes/kept"), format!("{new} {new}"));
        }
        tool.run("echo added >>$L/notes/kept");
        assert_eq!(lab.read("notes/kept"), "the-newest\nadded\n");
        tool.is_refused("echo added >>$L/notes/seen");
        tool.is_refused("cat $L/notes/other");

        lab.shell("rm notes/seen");
        tool.is_refused("test -e $L/notes/seen");
        lab.shell("ln -s other notes/seen");
        tool.is_refused("cat $L/notes/seen");
        lab.shell("rm notes/seen; echo back >notes/seen");
        assert_eq!(tool.run("cat $L/notes/seen"), "back");
    }
}

#[test]
fn a_watch_and_the_rarer_lookups_see_at_once_that_a_granted_file_has_gone_or_is_back() {
    const SCRIPT: &str = r#"
import ctypes, os, sys
libc, path, room = ctypes.CDLL(None), os.fsencode(sys.argv[1]), ctypes.create_string_buffer(4096)
calls = {
    "watch": lambda: libc.inotify_add_watch(watcher, path, 2),
    "statfs": lambda: libc.statfs(path, room),
    "listxattr": lambda: libc.listxattr(path, room, 4096),
}
watcher = libc.inotify_init()
for name in sys.stdin:
    print(calls[name.strip()]() >= 0, flush=True)
"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        let path = lab.write("notes/seen", "");
        lab.tool("watcher").python(SCRIPT).reads("notes/seen").install();
        let mut tool = mode.command(&lab, "exec watcher --").arg(path).start();
        for call in ["watch", "statfs", "listxattr"] {
            for (change, is_found) in [("touch notes/seen", "True"), ("rm notes/seen", "False")] {
                lab.shell(change);
                tool.send(format!("{call}\n"));
                assert_eq!(tool.line(), is_found, "{call} after {change}");
            }
        }
        tool.finish().succeeds();
    }
}

#[test]
fn a_tool_saves_a_granted_file_by_rename_and_gets_nothing_else_beside_it() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.write("notes/kept", "old\n");
        lab.write("notes/theirs.tmp", "private\n");
        let mut tool = shell(mode, &lab, "empty", "notes/kept");
        tool.run("sed -i s/old/new/ $L/notes/kept");
        assert_eq!(lab.read("notes/kept"), "new\n");
        tool.run("cd $L/notes; echo again >kept.1.tmp && test -s kept.1.tmp && mv kept.1.tmp kept");
        assert_eq!(tool.run("cat $L/notes/kept"), "again");
        for command in [
            "echo x >other",
            "echo x >kept.py",
            "cat theirs.tmp",
            "echo x >theirs.tmp",
            "mv theirs.tmp kept",
            "mv kept other",
            "ln -s theirs.tmp kept-wal",
            "rm kept; ln -s theirs.tmp kept",
            "mkdir kept",
        ] {
            tool.is_refused(&format!("cd $L/notes; {command}"));
        }
        assert_eq!(lab.shell("ls -A notes").stdout, "theirs.tmp\n");
    }
}

#[test]
fn a_granted_database_is_created_with_its_journals() {
    const SCRIPT: &str = "
import sqlite3, sys
for journal in ('delete', 'wal'):
    database = sqlite3.connect(sys.argv[1])
    database.executescript(f'pragma journal_mode = {journal}; create table in_{journal} (text)')
    database.close()";
    for mode in Mode::all() {
        let lab = Lab::new();
        let database = lab.write("data/notes.db", "");
        lab.tool("store").python(SCRIPT).writes("data/notes.db").install();
        lab.shell("rm data/notes.db");
        mode.run(&lab, &format!("exec store -- {}", quoted(&database))).succeeds();
        lab.shell("grep -q in_delete data/notes.db; grep -q in_wal data/notes.db");
    }
}

#[test]
fn a_granted_folder_that_is_replaced_is_followed() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.write("site/seen/old", "");
        lab.write("site/kept/old", "");
        let mut tool = shell(mode, &lab, "site/seen", "site/kept");
        lab.shell(
            "mv site before; mkdir -p site/seen site/kept; echo new >site/seen/new; chmod 777 site/kept",
        );
        assert_eq!(tool.run("ls $L/site/seen; cat $L/site/seen/new"), "new new");
        assert_eq!(tool.run("cd $L/site/kept; echo made >made; ls; cat made"), "made made");
        assert_eq!(lab.read("site/kept/made"), "made\n");
        tool.is_refused("echo x >$L/site/seen/made");
        tool.is_refused("echo x >$L/before/kept/made");
    }
}

#[test]
fn a_folder_shared_entry_by_entry_shows_new_entries_and_hides_new_secrets() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.write("note", "old\n");
        let mut tool = shell(mode, &lab, "", "work");
        lab.shell(
            "sed -i s/old/new/ note; mkdir later home/keys; echo made >later/file; echo key >home/keys/a.key",
        );
        assert_eq!(tool.run("cat $L/note $L/later/file; ls $L | grep later"), "new made later");
        tool.is_refused("cat $L/home/keys/a.key");
        tool.is_refused("ls $L/home/keys");
        tool.is_refused(&format!("cat $L/{}", Lab::CONFIG));
    }
}

#[test]
fn a_granted_link_is_followed_when_saved_over_and_stops_the_tool_when_it_leads_elsewhere() {
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.shell("mkdir v1 v2 notes; ln -s v1 current; echo old >v1/real; ln -s ../v1/real notes/kept");
        let mut tool = shell(mode, &lab, "current", "notes/kept");
        tool.run("echo first >>$L/notes/kept");
        lab.shell("sed -i s/old/new/ notes/kept");
        assert_eq!(tool.run("echo second >>$L/notes/kept; cat $L/notes/kept"), "new first second");
        assert_eq!(lab.read("notes/kept"), "new\nfirst\nsecond\n");

        lab.shell("ln -sfT v2 current");
        tool.ends_with("cat $L/current/real").exits(137).mentions("current was replaced");
    }
}

#[test]
fn a_read_grant_on_the_root_lists_it() {
    for mode in Mode::both() {
        let lab = Lab::new();
        assert_eq!(shell(mode, &lab, "/", "work").run("ls / | grep -x usr"), "usr");
    }
}

#[test]
fn a_tool_starts_while_entries_of_its_grant_come_and_go() {
    for mode in Mode::all() {
        let lab = Lab::new();
        // The folder holds mcp-verify's home, so it is shared entry by entry.
        lab.write("kept", "steady");
        let script = format!("cat {}", lab.path("kept").display());
        lab.tool("reader").shell(&script).reads(lab.path("")).install();
        let mut launch = mode.command(&lab, "exec reader");
        let passing: Vec<_> = (0..20).map(|number| lab.path(format!("passing-{number}"))).collect();
        std::thread::scope(|scope| {
            let launches =
                scope.spawn(|| (0..10).for_each(|_| _ = launch.finish().succeeds().prints("steady")));
            while !launches.is_finished() {
                for change in [std::fs::create_dir, std::fs::remove_dir] {
                    passing.iter().for_each(|folder| change(folder).unwrap());
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            }
        });
    }
}
