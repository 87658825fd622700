//! `path_deny`.

use std::os::unix::net::UnixListener;

use super::{FILE, FLOOR, REFUSED, run, run_in};
use crate::support::{Lab, Mode, NOBODY, quoted};

const RULE: &str = "`path_deny` has \"~/.ssh\"";

/// A lab in which every account's home is `real`, while `HOME` names another folder.
fn lab() -> Lab {
    let lab = Lab::new();
    let account = |uid| format!("u{uid}:x:{uid}:{uid}::{}:/bin/sh\n", lab.path("real").display());
    lab.write("etc/passwd", [0, NOBODY].map(account).concat());
    lab.write("real/.ssh/id", "hunter2");
    lab.write("real/notes", "buy milk");
    lab.shell("ln -s .ssh/id real/link; ln -s real/.ssh shortcut");
    lab.write(FLOOR, "path_deny = ['~/.ssh']");
    lab
}

#[test]
fn a_denied_path_stays_hidden_in_a_grant_of_its_parent_whatever_home_says() {
    for mode in Mode::all() {
        let lab = lab();
        let script = format!("cd {}; cat notes .ssh/id link || true", quoted(lab.path("real")));
        lab.tool("cat").shell(&script).reads("real").install();
        let outcome = run_in(mode, &lab, "exec cat").succeeds().prints("buy milk").omits("hunter2");
        outcome.mentions(RULE).mentions(FILE).omits("mcp-verify grant");
        mode.run(&lab, "exec cat").succeeds().prints("hunter2hunter2");
    }
}

#[test]
fn no_grant_or_working_folder_may_lead_to_a_denied_path() {
    let lab = lab();
    let _agent = UnixListener::bind(lab.path("real/.ssh/agent")).unwrap();
    lab.tool("echo").shell("echo hello").reads("real").install();
    let config = lab.read(Lab::CONFIG);
    for flags in ["--read real/.ssh/id", "--read shortcut", "--write real", "--socket shortcut/agent"] {
        run(&lab, &format!("grant echo {flags}")).exits(2).mentions(RULE);
        run(&lab, &format!("add tools/echo --name b --yes {flags}")).exits(2).mentions(RULE);
    }
    run(&lab, "add tools/echo --name b --yes --read real --cwd shortcut").exits(2).mentions(RULE);
    run(&lab, "add real --name b --yes --command 'sh notes'").exits(2).mentions(RULE);
    assert_eq!(lab.read(Lab::CONFIG), config);

    for (old, new) in [
        ("read = [", "read = ['../shortcut', "),
        ("write = [", "write = ['../real'"),
        ("write = [", "sockets = ['../shortcut/agent']\nwrite = ["),
        ("signers", "cwd = '../shortcut'\nsigners"),
    ] {
        lab.write(Lab::CONFIG, config.replace(old, new));
        run(&lab, "exec echo").exits(REFUSED).prints_nothing().mentions(RULE);
        run(&lab, "check --format json").finds(&["floor-refused"]);
        lab.run("exec echo").succeeds().prints("hello");
    }
}

#[test]
fn a_granted_socket_cannot_be_pointed_at_a_denied_one_after_the_launch() {
    use crate::support::Launch;
    use crate::support::floor::under_floor;

    let lab = lab();
    let _sockets = ["real/.ssh/agent", "plain"].map(|path| UnixListener::bind(lab.path(path)).unwrap());
    lab.shell("ln -s plain granted");
    let path = quoted(lab.path("granted"));
    let script = format!(
        "import socket, sys\nfor _ in sys.stdin: print(socket.socket(socket.AF_UNIX).connect_ex({path}), flush=True)"
    );
    lab.tool("dial").python(&script).sandbox(&format!("sockets = [{path}]")).install();
    let mut tool = under_floor(&lab, &lab.command("exec dial")).start();
    tool.send("\n");
    assert_eq!(tool.line().trim(), "0");
    lab.shell("ln -sf real/.ssh/agent granted");
    tool.send("\n");
    assert_eq!(tool.line().trim(), "13");
    tool.finish().mentions(RULE);
}

#[test]
fn an_account_that_the_password_file_lacks_is_asked_of_getent() {
    let lab = lab();
    lab.tool("echo").shell("echo hello").install();
    lab.shell("mv etc/passwd accounts; touch etc/passwd; echo 'passwd: files' > etc/nsswitch.conf");
    run(&lab, "exec echo").exits(125).mentions("knows no home");
    lab.write("getent", format!("#!/bin/sh\nexec /bin/cat {}\n", quoted(lab.path("accounts"))));
    lab.write("etc.sh", "chmod +x getent; mount --bind getent /usr/bin/getent");
    run(&lab, "grant echo --read real/.ssh").exits(2).mentions(RULE);
    lab.run("log show --event denial --tool echo").succeeds().prints("floor-refused");
}
