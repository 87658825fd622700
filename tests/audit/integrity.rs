use jiff::{SignedDuration, Timestamp};

use super::tool_lists::poisoned;
use super::{AUDIT, NONE, coded, findings};
use crate::support::{Lab, quoted};

#[test]
fn what_check_refuses_is_high_and_the_changed_tree_is_still_searched() {
    let lab = Lab::new();
    lab.tool("notes").shell("true").file("gone.txt", "").install();
    lab.run(AUDIT).succeeds();
    lab.shell("cd tools/notes; rm gone.txt; echo false > main.sh; echo 'eval(x)' > new.js; mkfifo pipe");
    let found = findings(&lab.run(AUDIT).exits(1), &["severity", "code", "tool", "path"]);
    for expected in [
        "high file-missing notes gone.txt",
        "high file-modified notes main.sh",
        "high file-added notes new.js",
        "high special-file notes pipe",
        "low eval notes new.js",
    ] {
        assert!(found.contains(&expected.into()), "no {expected} in {found:?}");
    }
}

#[test]
fn a_broken_tool_hides_no_other() {
    let lab = Lab::new();
    for name in ["garbled", "gone", "keyless", "changed"] {
        lab.tool(name).shell("true").install();
    }
    lab.replace(Lab::CONFIG, "[keys]", "[keys]\nlost = \"lost.pem\"");
    lab.replace(
        Lab::CONFIG,
        "keyless.manifest.json\"\nsigners = [\"release",
        "keyless.manifest.json\"\nsigners = [\"lost",
    );
    lab.shell("echo '{' > manifests/garbled.manifest.json; rm -r tools/gone; echo > tools/changed/main.sh");
    let mut found = findings(&lab.run(AUDIT).exits(1), &["severity", "tool", "code"]);
    found.retain(|finding| finding.starts_with("high"));
    let expected =
        ["changed file-modified", "garbled manifest-invalid", "gone unreadable", "keyless unreadable"];
    assert_eq!(found, expected.map(|finding| format!("high {finding}")));
}

#[test]
fn a_manifest_close_to_its_expiry_is_named() {
    let lab = Lab::new();
    for (name, days) in [("soon", 3), ("later", 90), ("past", -1)] {
        let expiry = Timestamp::now() + SignedDuration::from_hours(24 * days);
        lab.tool(name).shell("true").sign_flags(&format!("--version 1.0.0 --expires {expiry:.0}")).install();
    }
    assert_eq!(coded(&lab, "expires-soon", &["severity", "tool"]), ["medium soon"]);
    assert_eq!(coded(&lab, "expired", &["severity", "tool"]), ["high past"]);
}

#[test]
fn only_a_link_that_leaves_the_tree_is_named() {
    let lab = Lab::new();
    let tool = lab.tool("notes").shell("true").file("pyvenv.cfg", "");
    lab.write("outside.js", "");
    lab.shell("cd tools/notes; mkdir bin; ln -s main.sh inner; ln -s ../../outside.js lib.js; ln -s ../lib.js bin/python");
    tool.install();
    assert_eq!(
        coded(&lab, "link-leaves-tree", &["severity", "path"]),
        ["medium bin/python", "medium lib.js"]
    );
}

#[test]
fn a_link_to_other_code_does_not_pass_as_the_interpreter() {
    let lab = Lab::new();
    let tool = lab.tool("notes").shell("true").file("pyvenv.cfg", "");
    lab.write("python3.12", "");
    lab.write("python-other", "");
    lab.shell(
        "mkdir tools/notes/bin; cd tools/notes/bin; ln -s ../../../python3.12 python; ln -s python python3.12; \
         ln -s ../../../python-other python3; ln -s ../../../missing python_helper.py",
    );
    tool.install();
    let mut found = coded(&lab, "link-leaves-tree", &["severity", "path"]);
    found.sort();
    assert_eq!(found, ["low bin/python", "medium bin/python3", "medium bin/python_helper.py"]);
}

#[test]
fn pinning_the_runtime_settles_the_link_to_the_interpreter() {
    let lab = Lab::new();
    let python = lab.folder("runtime").join("python3");
    std::fs::copy(crate::support::installs::require("sh"), &python).unwrap();
    let tool = lab.tool("notes").shell("true").file("pyvenv.cfg", "");
    lab.shell(&format!("mkdir tools/notes/bin; ln -s {} tools/notes/bin/python", python.display()));
    tool.command("bin/python main.sh").install();
    assert_eq!(coded(&lab, "link-leaves-tree", &["severity", "path"]), ["low bin/python"]);
    lab.run("lock --runtime").succeeds();
    assert_eq!(coded(&lab, "link-leaves-tree", &[]), NONE);
}

#[test]
fn what_others_can_write_is_named() {
    let lab = Lab::new();
    lab.tool("notes").shell("true").file("lib/a.js", "").install();
    assert_eq!(coded(&lab, "writable-by-others", &["path"]), NONE);
    let (root, key) = (lab.path("tools/notes"), lab.path("keys/release.pem"));
    for (path, mode, expected) in [
        ("tools/notes/lib/a.js", 0o644, "medium lib/a.js".to_owned()),
        ("tools/notes/lib", 0o755, "medium lib".to_owned()),
        ("tools", 0o755, format!("medium {}", root.display())),
        ("keys/release.pem", 0o644, format!("high {}", key.display())),
    ] {
        lab.chmod(path, mode | 0o002);
        assert_eq!(coded(&lab, "writable-by-others", &["severity", "path"]), [expected]);
        lab.chmod(path, mode);
    }
}

#[test]
fn a_missing_lock_and_a_remote_tool_are_said_to_be_so() {
    let lab = Lab::new();
    lab.configure("[tools.far]\nurl = \"https://mcp.example/mcp?api_key=s3cr3t-value\"");
    let audit = lab.run(AUDIT).succeeds().omits("s3cr3t");
    assert_eq!(
        findings(&audit, &["code"]),
        ["remote-unverified", "secret-in-config", "surface-unpinned", "unlocked"]
    );
    lab.run("lock").succeeds();
    assert_eq!(coded(&lab, "unlocked", &[]), NONE);
}

#[cfg(target_os = "linux")]
#[test]
fn pinned_definitions_are_checked_without_starting_their_server() {
    let lab = Lab::new();
    let server = format!(
        r#"import json, sys
open({}, "w")
for request in map(json.loads, sys.stdin):
    results = {{"initialize": {{"protocolVersion": "2025-06-18", "capabilities": {{"tools": {{}}}}}},
               "tools/list": {{"tools": [{}]}}}}
    if "id" in request:
        method = request["method"]
        answer = {{"result": results[method]}} if method in results else {{"error": {{"code": -32601, "message": "no"}}}}
        print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], **answer}}), flush=True)
"#,
        quoted(lab.path("out/started")),
        poisoned("clock"),
    );
    lab.tool("time").python(&server).writes("out").install();
    assert_eq!(coded(&lab, "surface-unpinned", &["severity", "tool"]), ["medium time"]);
    assert!(!lab.path("out/started").exists());

    lab.run("approve time --yes").succeeds();
    lab.shell("rm out/started");
    assert_eq!(coded(&lab, "surface-unpinned", &[]), NONE);
    assert_eq!(coded(&lab, "hidden-text", &["severity", "tool", "item"]), ["high time tool:clock"]);
    assert!(!lab.path("out/started").exists());
}
