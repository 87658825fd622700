use mcp_verify_policy::network::RefusedHost;
use mcp_verify_sandbox::Event;

use super::super::risk::Environment;
use super::*;

/// A machine with the user's home at `users/me`, which is also reached through `linked`.
fn machine() -> (Folder, Environment) {
    let folder = Folder::with("users/me/.ssh users/me/notes homes/other opt/app/bin/folder dotfiles/aws");
    folder.write("homes/file", "");
    for (link, target) in
        [("linked", "users/me"), ("users/me/.aws", "../../dotfiles/aws"), ("bin", "opt/app/bin")]
    {
        folder.link(link, target);
    }
    let environment = Environment {
        home: Some(folder.at("linked")),
        homes: vec!["/absent".into(), folder.at("homes")],
        programs: vec!["/absent/bin".into(), folder.at("bin")],
        agent: Some("/absent/unusual".into()),
    };
    (folder, environment)
}

#[test]
fn a_grant_that_leaves_little_of_the_sandbox_has_a_warning_that_says_why() {
    let (folder, environment) = machine();
    folder.write("docker.sock", "");
    folder.link("engine", "docker.sock");
    folder.link("podman.sock", "homes/file");
    for (why, grants) in [
        (
            "whole home",
            "read /, read $/users, read $/linked, write $/users/me, read $/homes, read $/homes/other",
        ),
        (
            "keep keys",
            "read $/linked/.ssh/new, write $/linked/.netrc, read $/linked/.config, read $/dotfiles",
        ),
        ("runs outside", "write /usr/absent, write $/linked/.local/bin, write $/linked/.config/autostart/a"),
        ("runs outside", "write $/bin, write $/opt/app, write $/bin/program"),
        (
            "container engine",
            "socket $/engine, socket $/podman.sock, network tcp://a.test:2375, network a.test:2376",
        ),
        ("key agent", "socket /absent/unusual, socket /absent/S.gpg-agent"),
        ("message bus", "socket /absent/bus"),
        ("type into", "socket /absent/.X11-unix/X0"),
        ("any public host", "network *"),
    ] {
        for grant in list_in(&folder, grants) {
            assert!(grant.warning_in(&environment).is_some_and(|warning| warning.contains(why)), "{grant}");
        }
    }
    let modest = "write $/linked/notes, read $/linked/.config/tool, read $/homes/file, read $/homes/other/notes, \
                  read $/bin, read /usr/absent, write $/bin/folder, write $/opt/new, socket /absent/db.sock, \
                  network *.a.test, network a.test:8443, private a.test, pass-env A, credential T=a.test";
    for grant in list_in(&folder, modest) {
        assert_eq!(grant.warning_in(&environment), None);
    }
}

#[test]
fn the_root_and_any_host_are_risks_in_every_environment() {
    let root = Path::new("/");
    assert!(write_risk(root).is_some() && !excludes_home(root) && grant("network *").warning().is_some());
    let bare = Environment { home: None, homes: Vec::new(), programs: Vec::new(), agent: None };
    assert!(bare.read_risk(root).is_some() && bare.read_risk("/absent".as_ref()).is_none());
}

#[test]
fn a_relative_entry_of_path_names_no_folder() {
    let risk = |entry: &str| {
        let environment =
            Environment { home: None, homes: Vec::new(), programs: vec![entry.into()], agent: None };
        environment.write_risk(entry.as_ref()).is_some()
    };
    assert!(risk("/absent/bin") && !risk("absent/bin"));
}

#[test]
fn a_refused_read_suggests_the_programs_folder_or_the_repository_unless_that_holds_keys() {
    let (folder, environment) = machine();
    folder.write("users/me/.git/HEAD", "");
    folder.write("users/me/project/.git/HEAD", "");
    for (file, suggested) in [
        (".tool/a/b", ".tool"),
        (".config/tool/a", ".config/tool"),
        ("project/src/a", "project"),
        ("project/.tool/a", "project"),
        ("notes/a", "notes/a"),
        (".local/state/a", ".local/state/a"),
        (".tool/bin/a", ".tool/bin/a"),
        (".ssh/config", ".ssh/config"),
        (".aws/config", ".aws/config"),
    ] {
        let wanted = Grant::wanted_in(&environment, &Event::Read(folder.at("linked").join(file)));
        assert_eq!(wanted, list_in(&folder, &format!("read $/linked/{suggested}")));
    }
    // With its keyrings elsewhere, `.local` holds no keys, and is still no one program's folder.
    folder.write("users/me/.local/share/a", "");
    folder.link("users/me/.local/share/keyrings", "../../../../dotfiles");
    assert_eq!(environment.settings_folder(&folder.at("linked/.local/share/a")), None);
}

#[test]
fn a_refused_write_suggests_the_nearest_folder_or_the_repository_unless_that_is_a_risk() {
    let (folder, environment) = machine();
    for file in ["notes/old", ".git/HEAD", "project/.git/refs/main", "project/src/old"] {
        folder.write(&format!("users/me/{file}"), "");
    }
    for (file, suggested) in [
        ("notes/old", "notes/old"),
        ("notes/new/a", "notes"),
        ("new/a/b", "new"),
        ("project/.git/refs/new", "project"),
        ("project/src/new", "project/src"),
        (".git/new", ".git"),
    ] {
        let wanted = Grant::wanted_in(&environment, &Event::Write(folder.at("users/me").join(file)));
        assert_eq!(wanted, list_in(&folder, &format!("write $/users/me/{suggested}")));
    }
}

#[test]
fn a_refused_connection_suggests_what_is_missing_if_that_can_be_shown() {
    let host = "nas".parse().unwrap();
    for (event, wanted) in [
        (Event::UnixSocket("/s".into()), "socket /s"),
        (Event::UnixSocket("/s\n".into()), ""),
        (
            Event::Network(RefusedHost::not_granted(None, &host, 22, true)),
            "network tcp://nas:22, private nas",
        ),
        (Event::Network(RefusedHost::private_address(&host, 22)), "private nas"),
        (Event::ReadOnly("/a".into()), ""),
    ] {
        assert_eq!(Grant::wanted_by(&event), list(wanted));
    }
}

#[test]
fn an_ordinary_folder_is_no_risk_on_this_machine_and_the_root_is_one() {
    let folder = Folder::with("notes");
    for (path, is_ordinary) in [(folder.at("notes"), true), ("/".into(), false)] {
        assert_eq!(crate::tool::grants::risk::write_risk(&path).is_none(), is_ordinary);
        assert_eq!(crate::tool::grants::risk::excludes_home(&path), is_ordinary);
        assert_eq!(Grant::path(Kind::Write, &path).unwrap().warning().is_none(), is_ordinary);
    }
}
