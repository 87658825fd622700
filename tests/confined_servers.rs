//! The reference servers do real work under the default preset, in every mode.

use serde_json::{Value, json};

use crate::support::{Client, Era, Lab, Mode, Sdk, call, installs, quoted, text_of};

#[test]
fn the_filesystem_server_edits_a_write_grant_and_gets_no_further() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let (note, moved) = (lab.path("notes/todo.txt"), lab.path("notes/done.txt"));
        let canary = lab.write("secret/canary", "hunter2");
        // The server itself would allow the canary, so only the sandbox can refuse it.
        let tool = lab.tool("files").server(mode.server(&lab, installs::filesystem_server()));
        let folders = ["notes", "secret"].map(|folder| quoted(lab.path(folder))).join(", ");
        tool.writes("notes").set(&format!("args = [{folders}]")).install();
        let results = calls(
            mode,
            &lab,
            "files",
            &[
                call("write_file", json!({"path": note, "content": "buy milk"})),
                call("edit_file", json!({"path": note, "edits": [{"oldText": "milk", "newText": "tea"}]})),
                call("move_file", json!({"source": note, "destination": moved})),
                call("read_text_file", json!({"path": moved})),
                call("read_text_file", json!({"path": canary})),
            ],
        );
        assert_eq!(text_of(&results[3]), "buy tea", "{results:?}");
        assert_eq!(lab.read(moved), "buy tea");
        assert_eq!(results[4]["isError"], true, "{}", results[4]);

        lab.replace(Lab::CONFIG, "read = []", &format!("read = [{}]", quoted(lab.path("secret"))));
        let granted = calls(mode, &lab, "files", &[call("read_text_file", json!({"path": canary}))]);
        assert_eq!(text_of(&granted[0]), "hunter2");
    }
}

#[test]
fn the_filesystem_server_cannot_make_git_run_a_command() {
    for mode in Mode::both() {
        let lab = Lab::new();
        let args = format!("args = [{}]", quoted(lab.path("repo")));
        lab.tool("files").server(installs::filesystem_server()).writes("repo").set(&args).install();
        lab.shell("git init repo");
        let config = format!("{}\tfsmonitor = \"touch ../ran; false\"\n", lab.read("repo/.git/config"));
        let write = |path| call("write_file", json!({"path": lab.path(path), "content": config}));
        let results = calls(mode, &lab, "files", &[write("repo/.git/config"), write("repo/config")]);
        lab.shell("git -C repo status; test ! -e ran");
        assert_eq!(results[0]["isError"], true, "{}", results[0]);
        assert_eq!(lab.read("repo/config"), config);
    }
}

#[test]
fn the_filesystem_server_runs_under_the_standard_preset() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let note = lab.write("notes/todo.txt", "buy milk");
        let tool = lab.tool("files").server(mode.server(&lab, installs::filesystem_server()));
        let args = format!("args = [{}]", quoted(lab.path("notes")));
        tool.reads("notes").set(&args).sandbox("preset = 'standard'").install();
        let results = calls(mode, &lab, "files", &[call("read_text_file", json!({"path": note}))]);
        assert_eq!(text_of(&results[0]), "buy milk");
    }
}

#[test]
fn the_memory_server_remembers_across_launches_in_its_state_folder() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let tool = lab.tool("memory").server(mode.server(&lab, installs::memory_server()));
        tool.set("env = { MEMORY_FILE_PATH = '${state}/memory.jsonl' }").install();
        let entities = json!({"entities": [{"name": "Ada", "entityType": "person", "observations": []}]});
        text_of(&calls(mode, &lab, "memory", &[call("create_entities", entities)])[0]);
        assert!(text_of(&calls(mode, &lab, "memory", &[call("read_graph", json!({}))])[0]).contains("Ada"));
    }
}

#[test]
fn the_everything_server_answers() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.tool("everything").server(mode.server(&lab, installs::everything_server())).install();
        let results = calls(mode, &lab, "everything", &[call("get-sum", json!({"a": 20, "b": 22}))]);
        assert!(text_of(&results[0]).contains("42"), "{results:?}");
    }
}

#[test]
fn the_git_server_commits_in_a_write_grant() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.tool("git").server(mode.server(&lab, installs::git_server())).writes("repo").install();
        lab.shell("cd repo; git init; git config user.name T; git config user.email t@example.com; : >seed");
        let repo = lab.path("repo");
        let results = calls(
            mode,
            &lab,
            "git",
            &[
                call("git_add", json!({"repo_path": repo, "files": ["seed"]})),
                call("git_commit", json!({"repo_path": repo, "message": "Seedling"})),
                call("git_log", json!({"repo_path": repo})),
                call("git_create_branch", json!({"repo_path": repo, "branch_name": "sprout"})),
                call("git_checkout", json!({"repo_path": repo, "branch_name": "sprout"})),
            ],
        );
        let texts: Vec<_> = results.iter().map(text_of).collect();
        assert!(texts[2].contains("Seedling"), "{texts:?}");
        assert_eq!(lab.read("repo/.git/HEAD"), "ref: refs/heads/sprout\n", "{texts:?}");
    }
}

#[test]
fn the_time_server_converts_between_zones() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.tool("time").server(mode.server(&lab, installs::time_server())).install();
        let noon = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
        assert!(text_of(&calls(mode, &lab, "time", &[call("convert_time", noon)])[0]).contains("21:00"));
    }
}

#[track_caller]
fn calls(mode: Mode, lab: &Lab, tool: &str, steps: &[Value]) -> Vec<Value> {
    Client::new(Sdk::TypeScript1, Era::Legacy).run(&mode.command(lab, &format!("run {tool}")), steps).results
}
