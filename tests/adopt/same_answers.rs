//! Real servers, used unconfined and then adopted with default settings, give the same answers.

use super::*;
use crate::support::{Launch, list};

const PROJECT: &str = "project/.mcp.json";

/// Starts the entry `a` of a config in the folder `project`, with the person's `PATH` and zone.
fn answers(lab: &Lab, config: &str, steps: &[Value]) -> Vec<Value> {
    let entry = as_desktop(lab, &parsed(lab, config)["mcpServers"]["a"]);
    let person = person(lab, "");
    let mut command = Command::new(entry.get_program());
    command.args(entry.get_args()).current_dir(lab.folder("project"));
    command.envs(person.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Client::new(Sdk::TypeScript1, Era::Legacy).run(&command, steps).results
}

fn person(lab: &Lab, arguments: &str) -> Command {
    let mut command = lab.online(arguments);
    let path = format!("{}:{}", installs::uv().with_file_name("").display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).env("TZ", "Asia/Tokyo").env("UV_PYTHON", installs::python());
    // npx runs packages from its cache, where the servers save. Only the downloads are shared with other tests.
    let (cache, shared) = (lab.folder("user/.npm"), std::path::Path::new(env!("CARGO_TARGET_TMPDIR")));
    std::fs::create_dir_all(shared.join("installs/npm-cache/_cacache")).unwrap();
    if !cache.join("_cacache").exists() {
        std::os::unix::fs::symlink(shared.join("installs/npm-cache/_cacache"), cache.join("_cacache"))
            .unwrap();
    }
    command.env("npm_config_cache", cache).env("UV_CACHE_DIR", shared.join("installs/uv-cache"));
    command
}

/// Gives the answers, which are equal before and after.
#[track_caller]
fn same_when_adopted(lab: &Lab, config: &str, steps: &[Value]) -> Vec<Value> {
    let before = answers(lab, config, steps);
    person(lab, &format!("{ADOPT} --host-config {config}")).finish().succeeds().prints("Adopted 1 server.");
    assert_eq!(answers(lab, config, steps), before);
    before
}

fn entry(lab: &Lab, config: &str, command: &str) {
    let words: Vec<_> = command.split(' ').collect();
    host_with(lab, config, json!({"a": {"command": words[0], "args": words[1..]}}));
}

#[test]
fn the_memory_server_keeps_its_notes_through_adopt_and_undo() {
    let lab = Lab::new();
    entry(&lab, CURSOR, "npx -y @modelcontextprotocol/server-memory");
    let save = |name: &str| {
        let entities = json!({"entities": [{"name": name, "entityType": "person", "observations": []}]});
        text_of(&answers(&lab, CURSOR, &[call("create_entities", entities)])[0]);
    };
    let read = [call("read_graph", json!({}))];
    save("Ada");
    assert!(text_of(&same_when_adopted(&lab, CURSOR, &read)[0]).contains("Ada"));
    save("Grace");
    lab.run(UNDO).succeeds();
    let graph = text_of(&answers(&lab, CURSOR, &read)[0]);
    assert!(graph.contains("Ada") && graph.contains("Grace"), "{graph}");
}

#[test]
fn the_git_server_commits_as_the_person_in_their_zone() {
    let lab = Lab::new();
    lab.write("user/.gitconfig", "[user]\nname = Ada Lovelace\nemail = ada@example.com\n");
    lab.write("user/.config/git/ignore", "*.private\n");
    lab.shell("git init -q repo; cd repo; git commit -q --allow-empty -m first; touch a.private draft");
    entry(&lab, CURSOR, "uvx mcp-server-git==2026.10.19 --repository LAB/repo");
    let step = |tool, mut arguments: Value| {
        arguments["repo_path"] = json!(lab.path("repo"));
        call(tool, arguments)
    };
    let commit = |file: &str| {
        lab.write(format!("repo/{file}"), "text");
        let steps = [step("git_add", json!({"files": [file]})), step("git_commit", json!({"message": file}))];
        text_of(&answers(&lab, CURSOR, &steps)[1]);
        lab.shell("git -C repo log -1 --date=format:%z '--format=%an %ae %ad %cn %ce %cd'").stdout
    };
    let before = commit("one");
    assert!(before.starts_with("Ada Lovelace ada@example.com +0900"), "{before}");
    let status =
        same_when_adopted(&lab, CURSOR, &[step("git_status", json!({})), step("git_log", json!({}))]);
    assert!(text_of(&status[0]).contains("draft"));
    assert_eq!(commit("two"), before);
}

#[test]
fn the_git_server_of_a_project_commits_in_it() {
    let lab = Lab::new();
    lab.shell("git init -q project; touch project/draft");
    host_with(
        &lab,
        PROJECT,
        json!({"a": {"command": installs::git_server().tree.join("bin/mcp-server-git")}}),
    );
    lab.run(&format!("{ADOPT} --host-config {PROJECT}")).succeeds();
    let steps = [
        call("git_add", json!({"repo_path": ".", "files": ["draft"]})),
        call("git_commit", json!({"repo_path": ".", "message": "first"})),
    ];
    text_of(&answers(&lab, PROJECT, &steps)[1]);
    lab.shell("git -C project log --name-only").prints("draft");
}

#[test]
fn the_time_server_knows_the_local_zone() {
    let lab = Lab::new();
    entry(&lab, CURSOR, "uvx mcp-server-time==2026.10.19");
    let noon = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "UTC"});
    let results = same_when_adopted(&lab, CURSOR, &[list("tools"), call("convert_time", noon)]);
    assert!(results[0].to_string().contains("Use 'Asia/Tokyo'"), "{}", results[0]);
}

#[test]
fn the_filesystem_server_finds_a_folder_below_the_home_by_its_short_name() {
    let lab = Lab::new();
    lab.write("user/notes/a.txt", "hello");
    entry(&lab, CURSOR, "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 ~/notes");
    let steps = [
        call("list_allowed_directories", json!({})),
        call("read_text_file", json!({"path": lab.path("user/notes/a.txt")})),
        call("read_text_file", json!({"path": "~/notes/a.txt"})),
        call("list_directory", json!({"path": lab.path("user/notes")})),
    ];
    assert_eq!(text_of(&same_when_adopted(&lab, CURSOR, &steps)[2]), "hello");
}

#[test]
fn the_shadcn_server_finds_its_project() {
    let lab = Lab::new();
    let components = json!({
        "style": "new-york", "rsc": false, "tsx": true,
        "tailwind": {"config": "", "css": "app.css", "baseColor": "neutral", "cssVariables": true},
        "aliases": {"components": "@/components", "utils": "@/lib/utils"},
        "registries": {"@acme": "http://127.0.0.1:1/{name}.json"},
    });
    lab.write("project/components.json", components.to_string());
    lab.write("project/tsconfig.json", r#"{"compilerOptions": {"baseUrl": ".", "paths": {"@/*": ["./*"]}}}"#);
    // The package is large, so it is installed before a client starts to wait for its answer.
    let (person, mut install) = (person(&lab, ""), lab.program("npx", "-y shadcn@4.24.1 --version"));
    install.envs(person.get_envs().filter_map(|(name, value)| Some((name, value?)))).finish().succeeds();
    entry(&lab, PROJECT, "npx -y shadcn@4.24.1 mcp");
    let results = same_when_adopted(&lab, PROJECT, &[call("get_project_registries", json!({}))]);
    assert!(text_of(&results[0]).contains("@acme"), "{}", results[0]);
}
