//! `lock` and `mcp-verify.lock`.

use crate::support::{Lab, Launch, installs, quoted};

const LOCK: &str = "home/mcp-verify.lock";

fn locked(tools: &[&str]) -> Lab {
    let lab = Lab::new();
    for tool in tools {
        lab.tool(tool).shell("echo ran").install();
    }
    lab.run("lock").succeeds();
    lab
}

fn sign_again(lab: &Lab, tool: &str, version: &str) {
    let options = format!("--key keys/release.key --version {version} --out manifests/{tool}.manifest.json");
    lab.run(&format!("sign tools/{tool} {options} -- sh main.sh")).succeeds();
}

#[test]
fn another_validly_signed_manifest_is_refused_until_it_is_locked() {
    let lab = locked(&["notes"]);
    for version in ["1.0.0", "1.1.0"] {
        lab.write("tools/notes/extra", version);
        sign_again(&lab, "notes", version);
        lab.check("notes").finds(&["lock-mismatch"]);
        lab.run("exec notes").exits(126).prints_nothing();
        lab.run("lock notes").succeeds();
        lab.run("exec notes").succeeds().prints("ran");
    }
}

#[test]
fn moving_backwards_takes_allow_downgrade() {
    let lab = locked(&["notes"]);
    let before = lab.read(LOCK);
    sign_again(&lab, "notes", "0.9.0");
    lab.check("notes").finds(&["lock-mismatch"]);
    lab.run("lock").exits(1).mentions("--allow-downgrade");
    assert_eq!(lab.read(LOCK), before);
    lab.run("lock --allow-downgrade").succeeds();
    lab.check("notes").succeeds();
}

#[test]
fn the_lock_is_sorted_and_stable_and_the_first_pins_every_tool() {
    let lab = Lab::new();
    lab.configure("# my comment");
    for tool in ["zeta", "alpha"] {
        lab.tool(tool).shell("true").install();
    }
    lab.run("lock zeta").succeeds();
    let lock = lab.read(LOCK);
    let tables: Vec<_> = lock.lines().filter(|line| line.starts_with('[')).collect();
    assert_eq!(tables, ["[tools.alpha]", "[tools.zeta]"]);
    lab.run("lock").succeeds();
    assert_eq!(lab.read(LOCK), lock);
    assert!(lab.read(Lab::CONFIG).contains("# my comment"));
    lab.write(LOCK, format!("\u{feff}{}", lock.replace('\n', "\r\n")));
    lab.run("check").succeeds();
}

#[test]
fn a_missing_or_damaged_lock_or_an_unpinned_tool_refuses() {
    let lab = locked(&["notes"]);
    lab.tool("later").shell("true").install();
    lab.check("later").finds(&["lock-mismatch"]);
    lab.check("notes").succeeds();
    lab.write(LOCK, "<<<<<<< ours");
    lab.run("exec notes").exits(125).mentions("mcp-verify.lock");
    lab.run("lock").exits(2).mentions("restore the lock, or delete it");
    lab.shell(&format!("rm {LOCK}"));
    lab.check("notes").finds(&["lock-mismatch"]);
    lab.run("lock").succeeds().mentions("made anew");
    lab.run("lock").succeeds().omits("warning");
}

#[test]
fn a_lock_that_is_not_in_force_draws_a_warning() {
    let lab = locked(&["notes"]);
    lab.replace(Lab::CONFIG, "locked = true", "");
    for command in ["check", "exec notes", "lock"] {
        lab.run(command).succeeds().mentions("not in force");
    }
    lab.run("check").succeeds().omits("warning");
}

#[test]
fn a_tampered_tool_is_not_locked() {
    let lab = locked(&["good", "bad"]);
    let before = lab.read(LOCK);
    sign_again(&lab, "good", "2.0.0");
    lab.write("tools/bad/main.sh", "changed");
    lab.run("lock").exits(1).mentions("main.sh");
    assert_eq!(lab.read(LOCK), before);
    lab.run("lock good").succeeds();
}

#[test]
fn concurrent_writers_lose_no_pin() {
    let tools = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let lab = locked(&tools);
    tools.iter().for_each(|tool| sign_again(&lab, tool, "2.0.0"));
    for writer in tools.map(|tool| lab.command("lock").arg(tool).start()) {
        writer.finish().succeeds();
    }
    lab.run("check").succeeds();
}

#[test]
fn a_pinned_runtime_must_keep_its_bytes() {
    let lab = Lab::new();
    let runtime = lab.folder("runtime").join("sh");
    std::fs::copy(installs::require("sh"), &runtime).unwrap();
    lab.tool("notes").shell("true").set(&format!("runtime = {}", quoted(&runtime))).install();
    lab.run("lock --runtime").succeeds().prints("runtime   pinned at");
    lab.run("lock").succeeds().omits("runtime");
    lab.check("notes").succeeds();
    lab.shell("echo >> runtime/sh");
    lab.check("notes").finds(&["runtime-mismatch"]);
    lab.run("exec notes").exits(126);
    lab.run("lock").succeeds().prints("runtime   changed");
    lab.check("notes").succeeds();
    lab.shell("echo >> runtime/sh");
    lab.check("notes").finds(&["runtime-mismatch"]);
    lab.run("lock --no-runtime").succeeds().prints("no longer pinned");
    lab.check("notes").succeeds();
}

#[test]
#[cfg(target_os = "linux")]
fn the_library_refuses_to_launch_with_a_runtime_that_is_not_pinned() {
    use mcp_verify_sandbox::{Error, Profile, Sandbox, Streams};
    use mcp_verify_verifier::{Code, Digest, Pin, PublicKey, Trust};

    let lab = locked(&["notes"]);
    let (tree, manifest) = (lab.path("tools/notes"), lab.path("manifests/notes.manifest.json"));
    let trust = Trust::new([PublicKey::load(&lab.path("keys/release.pem")).unwrap()]);
    let launch = |runtime| {
        let mut pin = Pin::of(&trust.verify(&tree, &manifest).unwrap());
        pin.runtime = Some(runtime);
        let tool = trust.clone().locked(Some(pin)).verify(&tree, &manifest).unwrap();
        let mut profile = Profile::new("notes", lab.path("state"), lab.path("scratch"));
        profile.runtime = Some(installs::require("sh"));
        Sandbox::new(profile).launch(&tool, &[], Streams::PipeAll).map(|running| running.wait().status)
    };
    let Err(Error::Refused(refusal)) = launch(Digest::of("another shell")) else {
        panic!("it was not refused")
    };
    assert_eq!(refusal.findings()[0].code, Code::RuntimeMismatch);
    assert_eq!(launch(Digest::of_file(&installs::require("sh")).unwrap()).unwrap(), 0);
}
