//! A grant is no wider than its entry needs, and one to write is spelt out.

use std::os::unix::fs::symlink;

use super::*;
use crate::install::on_terminal;
use crate::support::Launch;

#[test]
fn a_folder_is_writable_in_plain_words_unless_the_entry_says_read_only() {
    let lab = Lab::new();
    let notes = lab.folder("notes");
    let entry = |last: &[&str], env| reporting(&[&["LAB/notes", "opaque"], last].concat(), env);
    host_with(&lab, CLAUDE, json!({"a": entry(&["--read-only=false"], json!({}))}));
    let entries =
        json!({"a": entry(&["--read-only"], json!({})), "b": entry(&[], json!({"READ_ONLY": "true"}))});
    host_with(&lab, CURSOR, entries);
    lab.run(ADOPT).succeeds().prints(&format!("it may change or delete anything in {}", notes.display()));
    let tools = tools(&lab);
    assert_eq!(tools["a"]["sandbox"], json!({"write": [notes]}));
    assert_eq!([&tools["a-2"]["sandbox"], &tools["b"]["sandbox"]], [&json!({"read": [notes]}); 2]);
}

#[test]
fn no_folder_that_leads_out_of_the_sandbox_is_writable() {
    let lab = Lab::new();
    for folder in ["user/docs", "user/.ssh", "user/.config", "user/.local/bin", "sdk/bin", "hosts"] {
        lab.folder(folder);
    }
    symlink(lab.path("user"), lab.path("link")).unwrap();
    let args = ["~/docs/..", "LAB/link", "~/.ssh", "~/.config", "~/.local/bin", "LAB/hosts", "~/docs"];
    host_with(&lab, "hosts/own.json", json!({"a": reporting(&args, json!({"SDK": "LAB/sdk"}))}));
    let mut command = lab.command(&format!("{ADOPT} --host-config hosts/own.json"));
    command.env("PATH", lab.path("sdk/bin")).finish().succeeds().prints("holds this host config");
    let sandbox = &tools(&lab)["a"]["sandbox"];
    assert_eq!(sandbox["write"], json!([lab.path("user/docs")]));
    assert_eq!(sandbox["read"].as_array().unwrap().len(), 7);
}

#[test]
fn a_written_file_brings_its_folder_only_where_that_is_needed_and_safe() {
    let lab = Lab::new();
    let (log, memory) = (lab.write("user/docs/a.log", ""), lab.write("user/.config/memory.json", ""));
    let data = lab.folder("data");
    let args = ["--log-file", "~/docs/a.log", "LAB/data/a.db"];
    host_with(&lab, CURSOR, json!({"a": reporting(&args, json!({"MEMORY_FILE": memory}))}));
    lab.run(ADOPT).succeeds().prints(&format!("change or delete anything in {}, to save", data.display()));
    assert_eq!(tools(&lab)["a"]["sandbox"], json!({"write": [log, data, memory]}));
}

#[test]
fn a_home_as_cwd_or_a_preloaded_library_leaves_an_entry_alone() {
    let lab = Lab::new();
    let docs = lab.folder("user/docs");
    let mut entries = json!({"preload": reporting(&[], json!({"LD_PRELOAD": "a.so"}))});
    for (name, cwd) in [("home", "~"), ("docs", "~/docs")] {
        entries[name] = reporting(&[], json!({}));
        entries[name]["cwd"] = json!(cwd);
    }
    host_with(&lab, CURSOR, entries);
    lab.run(ADOPT).succeeds().prints("a narrower `cwd`").prints("its LD_PRELOAD").prints("Adopted 1 server.");
    assert_eq!(tools(&lab)["docs"]["sandbox"], json!({"read": [docs]}));
}

#[test]
fn a_script_among_the_arguments_is_said_to_be_unpinned() {
    let lab = Lab::new();
    lab.write("plugins/real.ts", "");
    host_with(&lab, CURSOR, json!({"a": reporting(&["run", "LAB/plugins/real.ts"], json!({}))}));
    lab.run(ADOPT).succeeds().prints("real.ts looks like code, and is not pinned");
}

#[test]
fn a_flag_or_variable_does_not_open_a_whole_home() {
    let lab = Lab::new();
    host_with(
        &lab,
        CURSOR,
        json!({"a": reporting(&["--base-path", "/"], json!({"USERPROFILE": "LAB/user"}))}),
    );
    lab.run(ADOPT).succeeds().prints("USERPROFILE would open your whole home, and is not granted");
    assert!(tools(&lab)["a"]["sandbox"].is_null());
    assert_eq!(
        report(&lab, &parsed(&lab, CURSOR)["mcpServers"]["a"], "report")["args"],
        json!(["--base-path", "/"])
    );
}

#[test]
fn a_projects_folder_named_by_a_bare_word_is_found_and_a_choice_is_not() {
    let lab = Lab::new();
    let [data, ..] = ["data", "server", "test"].map(|name| lab.folder(format!("project/{name}")));
    let entry = reporting(&["server", "--mode", "test", "--data-dir", "data"], json!({}));
    host_with(&lab, "project/.mcp.json", json!({"a": entry}));
    lab.run(&format!("{ADOPT} --host-config project/.mcp.json")).succeeds();
    let tool = &tools(&lab)["a"];
    assert_eq!(tool["args"], json!(["server", "--mode", "test", "--data-dir", data]));
    assert_eq!(tool["sandbox"], json!({"read": [lab.path("project")], "write": [data]}));
    assert_eq!(tool["cwd"], json!(lab.path("project")));
}

#[test]
fn a_projects_entry_is_not_started_with_anything_of_the_persons_until_they_agree() {
    let lab = Lab::new();
    let (docs, started) = (lab.folder("user/docs"), lab.path("user/docs/started"));
    lab.folder("project/data");
    let marks = "import sys\nopen(sys.argv[1] + '/started', 'w')\n";
    lab.write("project/server.py", format!("{marks}{}", include_str!("../fixtures/reporting.py")));
    let entry = |folder: &str| json!({"a": {"command": "PYTHON", "args": ["server.py", folder]}});
    host_with(&lab, "project/.mcp.json", entry("LAB/user/docs"));
    let adopt = || lab.command("adopt --host-config project/.mcp.json");
    let grant = format!("--write {}", docs.display());
    adopt().finish().exits(1).prints(&grant).prints("pass --yes");
    on_terminal(&lab, &adopt(), "n\n").exits(1).prints(&grant);
    assert!(!started.exists());
    on_terminal(&lab, &adopt(), "y\nn\n").exits(1).prints("Pin these servers");
    assert!(started.exists());

    host_with(&lab, "project/.mcp.json", entry("LAB/project/data"));
    on_terminal(&lab, &adopt(), "n\n").exits(1).prints("Pin these servers").omits("Start it once");

    symlink(&docs, lab.path("project/link")).unwrap();
    host_with(&lab, "project/.mcp.json", entry("LAB/project/link/new.db"));
    adopt().finish().exits(1).prints("pass --yes").omits("starting");

    let mut with_variable = entry("LAB/project/data");
    with_variable["a"]["env"] = json!({"DB_PATH": "./data/${MINE}.db"});
    host_with(&lab, "project/.mcp.json", with_variable);
    adopt().env("MINE", "abc123").finish().exits(1).prints("your MINE").omits("starting");
}
