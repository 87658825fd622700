//! `grant`, for a tool that is in the config.

use super::*;
use crate::support::quoted;

fn with_tool() -> Lab {
    let lab = Lab::new();
    lab.tool("cat").shell("cat \"$@\"").install();
    lab
}

#[test]
fn the_command_that_a_refusal_prints_can_be_pasted_and_revoked() {
    let lab = with_tool();
    let file = lab.write("it's $(touch made) a \"file\"", "the text");
    let read = || lab.command("exec cat --explain --").arg(&file).finish();
    let refused = read().omits("the text");
    let line = refused.stderr.lines().find(|line| line.contains("may not read") && line.contains("made"));
    let command = line.unwrap().split_once("run: ").unwrap().1;

    paste(&lab, command).succeeds().prints("granted cat --read");
    read().succeeds().prints("the text");
    assert!(!lab.path("made").exists());
    let config = lab.read(Lab::CONFIG);
    paste(&lab, command).succeeds().prints("already has");
    assert_eq!(lab.read(Lab::CONFIG), config);

    paste(&lab, &format!("{command} --revoke")).succeeds().prints("revoked");
    read().omits("the text");
    let logged = lab.run("log show --event approval --format json").succeeds().stdout;
    let logged: Vec<Value> = logged.lines().map(|line| line.parse().unwrap()).collect();
    let grants = json!([{"kind": "read", "value": file}]);
    assert_eq!((logged.len(), &logged[0]["granted"], &logged[1]["revoked"]), (2, &grants, &grants));
}

#[test]
fn the_config_keeps_its_comments_and_layout() {
    let lab = with_tool();
    let keys = lab.read(Lab::CONFIG).split("[tools").next().unwrap().to_owned();
    let settings = "path = 'a'\nmanifest = 'b'\nsigners = ['release']";
    for (before, after) in [
        (
            "[tools.a.sandbox]\nnetwork = ['a.test'] # why\n",
            "[tools.a.sandbox]\nnetwork = ['a.test', \"b.test\"] # why\n",
        ),
        (
            "[tools.a.sandbox]\nnetwork = [\n  # first\n  'a.test', # why\n]\n",
            "[tools.a.sandbox]\nnetwork = [\n  # first\n  'a.test', # why\n  \"b.test\",\n]\n",
        ),
        (
            "sandbox.network = [\n  'a.test' # why\n]\n",
            "sandbox.network = [\n  'a.test', # why\n  \"b.test\"\n]\n",
        ),
        ("sandbox = { network = [] }\n", "sandbox = { network = [\"b.test\"] }\n"),
        ("\n# The log.\n[log]\n", "\n[tools.a.sandbox]\nnetwork = [\"b.test\"]\n\n# The log.\n[log]\n"),
    ] {
        let saved =
            |rest: &str| format!("\u{feff}{keys}[tools.a] # mine\n{settings}\n{rest}").replace('\n', "\r\n");
        lab.write(Lab::CONFIG, saved(before));
        lab.run("grant a --network HTTPS://B.test:443").succeeds();
        assert_eq!(lab.read(Lab::CONFIG), saved(after));
        lab.run("grant a --network b.test --revoke").succeeds();
        let config = lab.read(Lab::CONFIG);
        assert!(
            !config.contains("b.test") && config.matches('#').count() == saved(before).matches('#').count()
        );
    }
}

#[test]
fn what_a_launch_would_refuse_changes_nothing() {
    let lab = with_tool();
    let config = lab.read(Lab::CONFIG);
    lab.folder("project");
    for (flags, why) in [
        ("--write home", "trust rests on"),
        ("--write tools/cat", "trust rests on"),
        ("--write project/.envrc", "runs unasked"),
        ("--read home/mcp-verify.toml", "no tool may read"),
        ("--read missing", "missing"),
        ("--socket project", "is not a socket"),
        ("--socket project/db.sock --write project", "lies in the `write` grant"),
        ("--private other.test", "does not grant this name"),
        ("--pass-env TOKEN=s3cret", "takes a variable's name"),
    ] {
        lab.run(&format!("grant cat --network a.test {flags}")).exits(2).mentions(why).omits("s3cret");
        assert_eq!(lab.read(Lab::CONFIG), config);
    }
    lab.run("grant dog --network a.test").exits(2).mentions("has no tool dog");
    lab.run("grant cat --write project").succeeds().omits("warning");
}

#[test]
fn a_grant_that_amounts_to_everything_is_given_with_a_warning() {
    let lab = with_tool();
    lab.folder("user/.ssh");
    lab.shell("ln -s user/.ssh innocent");
    let _sockets =
        ["docker.sock", "bus"].map(|name| std::os::unix::net::UnixListener::bind(lab.path(name)).unwrap());
    for flags in ["--read innocent", "--read ~", "--socket docker.sock", "--socket bus", "--network *"] {
        lab.run(&format!("grant cat {flags}")).succeeds().prints("granted").prints("amounts to everything");
    }
    lab.run("grant cat --pass-env TOKEN").succeeds().prints("the host's entry").omits("everything");
}

#[test]
fn revoking_says_when_a_wider_grant_remains() {
    let lab = with_tool();
    lab.folder("notes/old");
    lab.run("grant cat --write notes --network nas.test --private nas.test").succeeds();
    lab.run("grant cat --read notes/old --revoke").exits(1).prints("still has");
    lab.run("grant cat --network nas.test --revoke").succeeds().prints("revoked cat --private nas.test");
    assert!(lab.read(Lab::CONFIG).contains(&quoted(lab.path("notes"))));
}

#[test]
fn with_no_flag_it_lists_and_offers_what_was_refused() {
    let lab = Lab::new();
    let listeners = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
    let source =
        format!("for (const port of {ports:?}) await fetch(`http://localhost:${{port}}`).catch(() => {{}});");
    lab.tool("caller").node(&format!("(async () => {{ {source} }})();")).install();
    lab.run("exec caller").succeeds();
    let refused = || lab.run("grant caller --format json").succeeds().json()["refused"].clone();
    let has_port =
        |row: &Value, port: u16| row["value"].as_str().unwrap().ends_with(&format!("localhost:{port}"));
    assert!(has_port(&refused()[0], ports[0]) && has_port(&refused()[1], ports[1]));

    let config = lab.read(Lab::CONFIG);
    lab.run("grant caller").succeeds().prints("mcp-verify grant caller --network");
    assert_eq!(lab.read(Lab::CONFIG), config);
    on_terminal(&lab, &lab.command("grant caller"), "y\nn\n").succeeds();
    assert!(has_port(&refused()[0], ports[1]) && refused()[1].is_null());
}

#[test]
fn revoking_the_last_grant_leaves_no_empty_list_or_table() {
    let lab = Lab::new();
    lab.configure("[tools.a]\npath = 'a'\nmanifest = 'b'\nsigners = ['release']");
    let before = lab.read(Lab::CONFIG);
    lab.run("grant a --network a.test --pass-env TOKEN").succeeds();
    lab.run("grant a --network a.test --pass-env TOKEN --revoke").succeeds();
    assert_eq!(lab.read(Lab::CONFIG), before);
}
