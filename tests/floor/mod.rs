//! The administrator's floor. `install/floor.rs` has the tests that install packages.

mod network;
mod paths;

use std::fs;

use serde_json::json;

use crate::support::floor::{FLOOR, under_floor};
use crate::support::{HttpServer, Lab, Launch, Mode, Outcome, installs, is_root, quoted};

const FILE: &str = "/etc/mcp-verify/policy.toml";
const REFUSED: i32 = 126;

#[track_caller]
fn run(lab: &Lab, arguments: &str) -> Outcome {
    under_floor(lab, &lab.command(arguments)).finish()
}

#[track_caller]
fn run_in(mode: Mode, lab: &Lab, arguments: &str) -> Outcome {
    under_floor(lab, &mode.command(lab, arguments)).finish()
}

fn lab_with_echo() -> Lab {
    let lab = Lab::new();
    lab.tool("echo").shell("echo hello").install();
    lab
}

#[test]
fn a_floor_that_cannot_be_read_or_is_not_roots_alone_refuses_every_launch() {
    let lab = lab_with_echo();
    run(&lab, "exec echo").succeeds().prints("hello");
    lab.write(FLOOR, "\u{feff}format = 1\r\n# Nothing is denied.\r\n");
    run(&lab, "exec echo").succeeds().prints("hello");
    let linked = "mkdir /etc/real; mv $F /etc/real; ln -s ../real/policy.toml $F";
    let set_up = |script: &str| lab.write("etc.sh", format!("F={FILE}; {script}"));
    set_up(linked);
    run(&lab, "exec echo").succeeds().prints("hello");

    let powerless = r#"set -- setpriv --bounding-set=-all --inh-caps=-all "$@""#;
    for (script, cause) in [
        ("echo 'deny = [' > $F", "line 1"),
        ("echo 'format = 2' > $F", "upgrade"),
        ("echo 'denny = []' > $F", "denny"),
        ("echo 'revoked.keys = [\"release\"]' > $F", "fingerprints"),
        ("rm $F; mkfifo $F", "text file"),
        ("chmod g+w $F", "policy.toml is not root's alone"),
        // A plain user has no second account, and sees the real root's files as a stranger's.
        ("chown 65534 $F 2>/dev/null || mount --bind /bin/sh $F", "policy.toml is not root's alone"),
        ("chmod o+w /etc/mcp-verify", "mcp-verify is not root's alone"),
        (&format!("{linked}; chmod o+w /etc/real"), "real is not root's alone"),
        ("ln -sf gone $F", "leads to nothing"),
        ("rm -r /etc/mcp-verify; ln -s gone /etc/mcp-verify", "leads nowhere"),
        (&format!("chmod 0 $F; {powerless}"), "permission denied"),
        (&format!("chmod 0 /etc/mcp-verify; {powerless}"), "permission denied"),
    ] {
        set_up(script);
        run(&lab, "exec echo").exits(125).prints_nothing().mentions(FILE).mentions(cause);
    }
    set_up("chmod g+w $F");
    run(&lab, "add tools/echo --name other --yes").exits(2).mentions(FILE);
    run(&lab, "check").exits(2).mentions(FILE);
    let report = run(&lab, "doctor --format json").exits(1).json();
    assert!(report["floor"]["problem"].as_str().unwrap().contains("root's alone"), "{report}");
    run(&lab, "list").succeeds().prints("echo");
}

#[test]
fn doctor_shows_the_floor_of_the_manual() {
    let lab = lab_with_echo();
    run(&lab, "doctor").prints(&format!("{FILE}: none"));
    assert_eq!(run(&lab, "doctor --format json").json()["floor"], json!({"path": FILE, "present": false}));
    let page = fs::read_to_string(installs::repository("docs/floor.md")).unwrap();
    lab.write(FLOOR, page.split("```toml\n").nth(1).unwrap().split_once("```").unwrap().0);
    run(&lab, "doctor").prints("npm:postmark-mcp").prints("landlock, seccomp").prints("7d").omits("problem");
    let floor = &run(&lab, "doctor --format json").json()["floor"];
    assert_eq!((&floor["present"], &floor["network_deny"]), (&json!(true), &json!(["*.pastebin.com"])));
    assert!(floor["denied_paths"].as_array().unwrap().contains(&json!(lab.path("user/.ssh"))), "{floor}");
}

#[test]
fn a_folder_is_allowed_by_its_real_path_and_never_by_what_it_calls_itself() {
    let lab = Lab::new();
    let claim = r#"{"name": "good", "version": "1.0.0"}"#;
    let tool = lab.tool("good").file("package.json", claim).file("node_modules/good/package.json", claim);
    tool.shell("echo hello").install();
    lab.configure("[[audit.waive]]\ncode = 'floor-refused'\nreason = 'I would like to'");
    lab.shell("mkdir allowed; ln -s ../tools/good allowed/good");
    lab.replace(Lab::CONFIG, "tools/good", "allowed/good");
    lab.write(FLOOR, format!("allow = ['npm:good', {}]", quoted(lab.path("allowed/*"))));
    for launch in ["exec good", "run good"] {
        run(&lab, launch).exits(REFUSED).omits("hello").mentions("not under `allow`").mentions(FILE);
    }
    run(&lab, "check --format json").finds(&["floor-refused"]);
    run(&lab, "audit").exits(1).prints("floor-refused");
    run(&lab, "add allowed/good --name again --yes").exits(2).mentions("not under `allow`");
    lab.run("log show --event denial --tool again").succeeds().prints("floor-refused").prints("install");
    run(&lab, "add npm:@a/server-mail --yes").exits(2);
    lab.run("log show --event denial --tool mail").succeeds().prints("floor-refused");
    let sign = "sign tools/good --key keys/release.key --out signed.json --surface -- sh main.sh";
    run(&lab, sign).exits(2).mentions("not under `allow`");
    lab.run("log show").succeeds().prints("floor-refused");

    lab.write(FLOOR, format!("allow = [{}]", quoted(lab.path("tools/*"))));
    run(&lab, "exec good").succeeds().prints("hello");
    lab.write(FLOOR, "allow = []");
    run(&lab, "exec good").exits(REFUSED);
}

#[test]
fn a_denied_package_is_found_wherever_a_tree_holds_it() {
    let lab = Lab::new();
    lab.write(FLOOR, "deny = ['npm:bad-mcp', 'pypi:Bad.Py']");
    let named = |name: &str| format!(r#"{{"name": "{name}", "version": "1.0.0"}}"#);
    for (index, (path, text, entry)) in [
        ("package.json", named("bad-mcp"), "npm:bad-mcp"),
        ("node_modules/a/node_modules/alias/package.json", named("bad-mcp"), "npm:bad-mcp"),
        ("node_modules/bad-mcp/package.json", named("renamed"), "npm:bad-mcp"),
        ("server/package.json", r#"{"name": "bad-mcp"}"#.into(), "npm:bad-mcp"),
        ("lib/x-1.dist-info/METADATA", "Name: BAD_py\nVersion: 1\n".into(), "pypi:Bad.Py"),
        ("pyproject.toml", "[project]\nname = 'bad-py'".into(), "pypi:Bad.Py"),
        ("package.json", named("bad-mcp-scanner"), ""),
    ]
    .into_iter()
    .enumerate()
    {
        let tool = lab.tool(&format!("t{index}")).file(path, text).file("server/main.sh", "echo hello");
        tool.command("sh server/main.sh").install();
        let outcome = run(&lab, &format!("exec t{index}"));
        match entry {
            "" => outcome.succeeds().prints("hello"),
            _ => outcome.exits(REFUSED).prints_nothing().mentions(&format!("`deny` has \"{entry}\"")),
        };
    }
}

#[test]
fn a_remote_server_that_the_floor_refuses_is_never_contacted() {
    let lab = Lab::new();
    let server = HttpServer::hostile(&lab);
    server.install(&lab, "far", "");
    for (floor, rule) in [
        (format!("allow = ['{}']", server.at("/other/*")), "`allow`"),
        (format!("allow = ['{}']\ndeny = ['http://localhost']", server.url), "`deny`"),
        ("network_deny = ['localhost']".into(), "`network_deny`"),
    ] {
        lab.write(FLOOR, floor);
        run(&lab, "run far").exits(REFUSED).mentions(rule).mentions(FILE);
        run(&lab, "login far --no-browser").exits(1).mentions(rule);
        run(&lab, &format!("add {} --name new --yes", server.url)).exits(2).mentions(rule);
        run(&lab, "check --format json").finds(&["floor-refused"]);
    }
    lab.write(FLOOR, format!("allow = ['{}']", server.url));
    run(&lab, "check").succeeds();
    assert_eq!(server.finish(), Vec::<serde_json::Value>::new());
}

#[test]
fn nobody_is_sent_to_sign_in_at_a_denied_host() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    server.install(&lab, "far", "");
    lab.write(FLOOR, "network_deny = ['127.0.0.2']");
    lab.write(
        "knobs",
        json!({"provider": {"authorization_endpoint": "http://127.0.0.2/authorize"}}).to_string(),
    );
    run(&lab, "login far --no-browser").exits(2).mentions("`network_deny` has").omits("/authorize");
}

#[test]
fn a_required_layer_outlasts_a_waiver_and_a_machine_without_it_launches_nothing() {
    let lab = Lab::new();
    let secret = quoted(lab.write("secret", "hunter2"));
    let waivers = "waive = ['landlock', 'seccomp', 'namespaces']\nseal_mb = 0";
    lab.tool("cat").shell(&format!("cat {secret} || true")).sandbox(waivers).install();
    run(&lab, "exec cat").succeeds().prints("hunter2");
    for floor in ["require = ['landlock']", "path_deny = ['/nowhere']"] {
        lab.write(FLOOR, floor);
        run(&lab, "exec cat").succeeds().omits("hunter2");
        run(&lab, "add tools/cat --name b --waive landlock --yes").exits(2).mentions("cannot be waived");
    }
    lab.write(FLOOR, "require = ['seal']");
    run(&lab, "exec --explain cat").succeeds().omits("hunter2").mentions("namespaces, seal");
    let without = Mode { namespaces: false, root: is_root(), landlock_abi: None };
    run_in(without, &lab, "exec cat").exits(REFUSED).mentions("`require` has \"seal\"").mentions(FILE);
    run_in(without, &lab, "doctor").exits(1).prints("PROBLEM");
}

#[test]
fn the_floors_revocations_add_to_the_configs() {
    let lab = lab_with_echo();
    lab.tool("other").shell("echo other").install();
    lab.configure("[revoked]\nversions = ['other@*']");
    let digest = lab.check("echo").json()["tools"][0]["digest"].clone();
    for revoked in [format!("digests = [{digest}]"), "versions = ['echo@<2']".into()] {
        lab.write(FLOOR, format!("[revoked]\n{revoked}"));
        run(&lab, "exec echo").exits(REFUSED).mentions("`[revoked]` has").mentions(FILE);
    }
    run(&lab, "exec other").exits(REFUSED).mentions("revoked").omits(FILE);
    fs::remove_file(lab.path(Lab::CONFIG)).unwrap();
    let check = "check tools/echo --manifest manifests/echo.manifest.json --key keys/release.pem";
    run(&lab, check).exits(1).mentions("revoked");
    lab.run(check).succeeds();
}
