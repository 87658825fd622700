//! `adopt --undo`.

use super::*;

#[test]
fn edits_made_since_are_kept() {
    let lab = Lab::new();
    let entry = reporting(&["stdio"], json!({}));
    host_with(&lab, CURSOR, json!({"edited": entry, "deleted": entry, "replaced": entry}));
    let mut expected = parsed(&lab, CURSOR);
    lab.run(ADOPT).succeeds();

    let mut now = parsed(&lab, CURSOR);
    now["mcpServers"]["edited"]["args"]
        .as_array_mut()
        .unwrap()
        .extend(["--explain", "--", "more"].map(Value::from));
    expected["mcpServers"]["edited"]["args"].as_array_mut().unwrap().push("more".into());
    for config in [&mut now, &mut expected] {
        config["theme"] = json!("dark");
        config["mcpServers"]["edited"]["env"]["NEW"] = json!("1");
        config["mcpServers"]["replaced"] = json!({"command": "other"});
        config["mcpServers"].as_object_mut().unwrap().remove("deleted");
    }
    lab.write(CURSOR, format!("// reformatted\n{now}"));
    lab.run("adopt --undo").exits(1).prints("edited starts").mentions("--yes");
    assert_eq!(parsed(&lab, CURSOR), now);
    lab.run(UNDO).succeeds().prints("Restored 1 server.");
    assert_eq!(parsed(&lab, CURSOR), expected);
    assert!(lab.read(CURSOR).starts_with("// reformatted\n"));
    lab.run(UNDO).succeeds().prints("Nothing to undo");
}

#[test]
fn a_named_config_is_undone_and_no_other() {
    let lab = Lab::new();
    let before = [CURSOR, CLAUDE].map(|path| host_with(&lab, path, json!({"a": reporting(&[], json!({}))})));
    lab.run(ADOPT).succeeds();
    let adopted = lab.read(CLAUDE);
    lab.run(&format!("{UNDO} --host-config {CURSOR}")).succeeds();
    assert_eq!([lab.read(CURSOR), lab.read(CLAUDE)], [before[0].clone(), adopted]);
    lab.run(UNDO).succeeds();
    assert_eq!(lab.read(CLAUDE), before[1]);
}

#[test]
fn no_tool_can_write_the_commands_that_undo_would_restore() {
    let lab = Lab::new();
    host_with(&lab, CURSOR, json!({"a": reporting(&[], json!({}))}));
    lab.run(ADOPT).succeeds();
    let (record, open) = (lab.path("home/adopted/undo.json"), lab.write("open/undo.json", ""));
    let before = lab.read(&record);
    for (name, file) in [("closed", &record), ("open", &open)] {
        lab.tool(name)
            .shell(&format!("echo x > {}", file.display()))
            .writes(file.parent().unwrap())
            .install();
        lab.run(&format!("lock {name}")).succeeds();
        assert_eq!(lab.run(&format!("exec {name}")).status.success(), name == "open");
    }
    assert_eq!((lab.read(record), lab.read(open)), (before, "x\n".into()));
}

#[test]
fn a_renamed_entry_is_not_touched_and_its_old_command_is_shown() {
    let lab = Lab::new();
    host_with(&lab, CURSOR, json!({"old": reporting(&["stdio"], json!({}))}));
    lab.run(ADOPT).succeeds();
    lab.replace(CURSOR, "\"old\":", "\"new\":");
    let renamed = lab.read(CURSOR);
    lab.run(UNDO).succeeds().prints("if you renamed it").prints("reporting.py stdio");
    assert_eq!(lab.read(CURSOR), renamed);
}

#[test]
fn a_command_gets_its_own_quotes_back() {
    let lab = Lab::new();
    let mut entry = reporting(&[], json!({}));
    entry["command"] = format!(" \"{}\"", entry["command"].as_str().unwrap()).into();
    let before = host_with(&lab, CURSOR, json!({"a": entry}));
    lab.run(ADOPT).succeeds();
    assert_ne!(lab.read(CURSOR), before);
    lab.run(UNDO).succeeds();
    assert_eq!(lab.read(CURSOR), before);
}

#[test]
fn a_server_that_runs_unconfined_again_is_logged() {
    let lab = Lab::new();
    host_with(&lab, CURSOR, json!({"a": reporting(&[], json!({}))}));
    lab.run(ADOPT).succeeds();
    lab.run(UNDO).succeeds();
    let line = lab.run("log show --last 1 --format json").succeeds().json();
    assert_eq!(json!([line["event"], line["tool"], line["change"]]), json!(["trust", "a", "released"]));
}

#[test]
fn remove_names_an_entry_that_still_starts_the_tool() {
    let lab = Lab::new();
    host_with(&lab, CURSOR, json!({"a": reporting(&[], json!({})), "b": reporting(&["b"], json!({}))}));
    lab.run(ADOPT).succeeds();
    lab.run("remove a --yes").succeeds().mentions("the entry a in").mentions(".cursor/mcp.json");
    lab.run(UNDO).succeeds();
    lab.run("remove b --yes").succeeds().omits("the entry");
}
