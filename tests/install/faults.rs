//! A kill or a full disk at each step. Every write ends in a sync, where strace strikes.

use super::{empty_home, installs_kept, listed};
use crate::support::{Lab, Launch, installs};

const FAULTS: [&str; 2] = ["signal=KILL", "error=ENOSPC"];

fn release(lab: &Lab, version: &str) {
    let manifest = serde_json::json!({
        "manifest_version": "0.3", "name": "echo", "version": version,
        "server": {"mcp_config": {"command": "sh", "args": ["main.sh"]}},
    });
    lab.write("manifest.json", manifest.to_string());
    lab.write("main.sh", format!("echo {version}"));
    lab.program(installs::python(), "-m zipfile --create echo.mcpb manifest.json main.sh")
        .finish()
        .succeeds();
}

/// The version that runs, which config, lock and store must agree on.
fn state(lab: &Lab) -> Option<String> {
    let version = listed(lab).first()?["version"].as_str().unwrap().to_owned();
    lab.run("exec echo").succeeds().prints(&version);
    Some(version)
}

/// Strikes `command` at its first sync, then its second, and so on, until it gets through.
fn strike_each_step(lab: &Lab, command: &str, before: Option<&str>, after: Option<&str>) {
    lab.shell("mkdir -p home; rm -rf saved; cp -a home saved");
    for fault in FAULTS {
        let mut seen = Vec::new();
        for step in 1.. {
            lab.shell("rm -rf home; cp -a saved home");
            let outcome = lab.run_with_fault(command, fault, step);
            if outcome.status.success() {
                break;
            }
            let found = state(lab);
            assert!([before, after].contains(&found.as_deref()), "{fault} at {step}: {found:?}\n{outcome}");
            if found.as_deref() == before {
                lab.run(command).succeeds();
                assert!(installs_kept(lab) <= usize::from(before.is_some()) + 1, "{fault} at {step}");
            }
            seen.push(found);
        }
        assert_eq!(state(lab).as_deref(), after);
        assert!(
            [before, after].iter().all(|side| seen.iter().any(|found| found.as_deref() == *side)),
            "{seen:?}"
        );
    }
}

#[test]
fn add_update_and_remove_happen_whole_or_not_at_all() {
    let lab = empty_home();
    release(&lab, "1.0.0");
    strike_each_step(&lab, "add echo.mcpb --no-surface --yes", None, Some("1.0.0"));
    release(&lab, "2.0.0");
    strike_each_step(&lab, "update echo --yes", Some("1.0.0"), Some("2.0.0"));
    strike_each_step(&lab, "remove echo --yes", Some("2.0.0"), None);
}

#[test]
fn a_kill_leaves_no_temporary_file_once_the_next_command_has_run() {
    let lab = empty_home();
    release(&lab, "1.0.0");
    let add = "add echo.mcpb --no-surface --yes";
    for step in 1.. {
        lab.shell("rm -rf home");
        if lab.run_with_fault(add, "signal=KILL", step).status.success() {
            assert!(step > 4, "too few faults struck");
            break;
        }
        if listed(&lab).is_empty() {
            lab.run(add).succeeds();
        }
        lab.shell("find home -name '.*' -o -name '*.next.*' -o -name '*.draft'").prints_nothing();
        assert!(lab.path("home/mcp-verify.lock").exists(), "at {step}");
    }
}

#[test]
fn a_draft_is_removed_only_when_its_writer_is_gone() {
    let lab = Lab::new();
    lab.tool("echo").shell("true").install();
    let [abandoned, in_use, foreign] = [".mcp-verify-a.draft", ".mcp-verify-b.draft", ".mcp-verify-backup"]
        .map(|name| lab.write(format!("home/{name}"), "text"));
    let writer = std::fs::File::open(&in_use).unwrap();
    writer.lock().unwrap();
    lab.run("lock").succeeds();
    assert_eq!([abandoned, in_use, foreign].map(|path| path.exists()), [false, true, true]);
}

#[test]
fn adds_at_the_same_time_all_land() {
    let lab = empty_home();
    release(&lab, "1.0.0");
    let add = |number| lab.command(&format!("add echo.mcpb --name echo-{number} --no-surface --yes")).start();
    (0..8).map(add).collect::<Vec<_>>().into_iter().for_each(|adding| _ = adding.finish().succeeds());
    assert_eq!(listed(&lab).len(), 8);
    lab.run("check").succeeds();
}
