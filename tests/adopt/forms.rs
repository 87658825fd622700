//! Configs as people and hosts save them.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::support::Launch;

const COMMENTED: &str = r#"// my servers
{
	"zoom": 1.50,
	"mcpServers": {
		"notes": { // the usual one
			"command": "PYTHON", /* system */
			"args": [
				"-u", // unbuffered
				"SERVER",
				"stdio",
			],
			"autoApprove": ["report"],
		},
	},
	"after": null,
}"#;

#[test]
fn comments_commas_a_bom_and_crlf_survive_and_a_second_run_changes_nothing() {
    let lab = Lab::new();
    let before = host(&lab, CURSOR, &format!("\u{feff}{}", COMMENTED.replace('\n', "\r\n")));
    lab.chmod(CURSOR, 0o600);
    lab.run(ADOPT).succeeds().prints("Adopted 1 server.");

    let after = lab.read(CURSOR);
    assert!(after.starts_with("\u{feff}// my servers\r\n{\r\n\t\"zoom\": 1.50,"), "{after}");
    assert!(after.ends_with(&before[before.find("\t\t\t],").unwrap()..]), "{after}");
    assert!(
        ["// the usual one", "/* system */", "// unbuffered"].iter().all(|it| after.contains(it)),
        "{after}"
    );
    assert!(!after.replace("\r\n", "").contains('\n'));
    assert_eq!(lab.path(CURSOR).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        report(&lab, &parsed(&lab, CURSOR)["mcpServers"]["notes"], "report")["args"],
        json!(["stdio"])
    );

    let config = lab.read(Lab::CONFIG);
    lab.run(ADOPT).succeeds().prints("behind mcp-verify already").prints("Nothing to change");
    assert_eq!((lab.read(CURSOR), lab.read(Lab::CONFIG)), (after, config));
    lab.run(UNDO).succeeds();
    assert_eq!(lab.read(CURSOR), before);
}

#[test]
fn each_hosts_own_shape_is_found_and_rewritten() {
    let lab = Lab::new();
    let entry = r#"{"command": "PYTHON", "args": ["SERVER"]}"#;
    let shapes = [
        (
            "user/.config/Claude/claude_desktop_config.json",
            "/mcpServers/a",
            r#"{"mcpServers": {"a": ENTRY}}"#,
        ),
        (CLAUDE, "/projects/~1p/mcpServers/a", r#"{"projects": {"/p": {"mcpServers": {"a": ENTRY}}}}"#),
        (
            "user/.config/Code/User/mcp.json",
            "/servers/a",
            r#"{"inputs": [], "servers": {"a": {"command": "PYTHON SERVER"}}}"#,
        ),
        ("user/.config/zed/settings.json", "/context_servers/a", r#"{"context_servers": {"a": ENTRY}}"#),
        (
            "user/.config/opencode/opencode.jsonc",
            "/mcp/a",
            r#"{"mcp": {"a": {"command": ["PYTHON", "SERVER"]}}}"#,
        ),
        (
            CODEX,
            "/mcp_servers/a",
            "model = 'x' # mine\n\n[mcp_servers.a]\ncommand = 'PYTHON'\nargs = ['SERVER']\n",
        ),
    ];
    let before = shapes.map(|(path, _, text)| host(&lab, path, &text.replace("ENTRY", entry)));
    lab.write("user/.config/goose/config.yaml", "extensions: {}\n");
    lab.run(ADOPT).succeeds().prints("Adopted 6 servers.").prints("is YAML, which is not handled");
    for (path, pointer, _) in shapes {
        assert_eq!(
            report(&lab, parsed(&lab, path).pointer(pointer).unwrap(), "report")["args"],
            json!([]),
            "{path}"
        );
    }
    lab.run(UNDO).succeeds();
    assert_eq!(shapes.map(|(path, ..)| lab.read(path)), before);
}

#[test]
fn one_name_in_two_hosts_is_one_tool_only_for_the_same_server() {
    let lab = Lab::new();
    let gemini = "user/.gemini/settings.json";
    for (path, mode) in [(CLAUDE, "stdio"), (CURSOR, "serve"), (gemini, "stdio")] {
        host_with(&lab, path, json!({"My Notes": reporting(&[mode], json!({}))}));
    }
    lab.run(ADOPT).succeeds();
    let names = || tools(&lab).as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(names(), ["my-notes", "my-notes-2"]);
    for (path, mode) in [(CLAUDE, "stdio"), (CURSOR, "serve"), (gemini, "stdio")] {
        assert_eq!(
            report(&lab, &parsed(&lab, path)["mcpServers"]["My Notes"], "report")["args"],
            json!([mode])
        );
    }
    lab.run(UNDO).succeeds();
    lab.run(ADOPT).succeeds().prints("Adopted 3 servers.");
    assert_eq!(names(), ["my-notes", "my-notes-2"]);
}

#[test]
fn entries_that_cannot_be_handled_are_reported_and_lose_no_other() {
    let lab = Lab::new();
    let left = [
        (json!({"command": "PYTHON", "args": ["SERVER"], "disabled": true}), "it is disabled"),
        (json!({"url": "http://127.0.0.1:1/mcp?token=a"}), "its URL may hold a key"),
        (json!({"command": "docker", "args": ["run", "-i", "mcp/a"]}), "it runs in a container"),
        (json!({"command": "sh", "args": ["-c", "a | b"]}), "it is a shell command"),
        (json!({"command": "npx -y ./folder"}), "its package is a folder"),
        (json!({"command": "npx --registry=http://127.0.0.1:1 a"}), "its `--registry` changes"),
        (
            json!({"command": "npx a", "env": {"npm_config_registry": "http://127.0.0.1:1"}}),
            "its npm_config_registry",
        ),
        (json!({"command": "PYTHON", "args": ["-m", "a"]}), "its module is not among"),
        (json!({"command": "PYTHON", "args": ["SERVER", "./data"]}), "only the host knows"),
        (json!({"command": "no-such-program"}), "its program was not found"),
        (json!({"command": "npx", "args": "a"}), "its `args` is not a list"),
        (json!(7), "it is not a table"),
    ];
    let mut entries: Value =
        left.iter().enumerate().map(|(index, (entry, _))| (index.to_string(), entry.clone())).collect();
    entries["good"] = reporting(&[], json!({}));
    host_with(&lab, CURSOR, entries);
    let mut before = parsed(&lab, CURSOR);
    let outcome =
        lab.run(ADOPT).succeeds().prints("Adopted 1 server. Left alone, and so not confined: 11 servers.");
    left.iter().fold(outcome, |outcome, (_, why)| outcome.prints(&format!("is left alone: {why}")));
    before["mcpServers"]["good"] = parsed(&lab, CURSOR)["mcpServers"]["good"].take();
    assert_eq!(parsed(&lab, CURSOR), before);
    report(&lab, &before["mcpServers"]["good"], "report");
}

#[test]
fn a_config_that_is_a_link_stays_one() {
    let lab = Lab::new();
    host_with(&lab, "dotfiles/mcp.json", json!({"a": reporting(&[], json!({}))}));
    let before = lab.read("dotfiles/mcp.json");
    symlink(lab.path("dotfiles/mcp.json"), lab.folder("user/.cursor").join("mcp.json")).unwrap();
    lab.run(ADOPT).succeeds();
    assert!(lab.path(CURSOR).is_symlink());
    report(&lab, &parsed(&lab, "dotfiles/mcp.json")["mcpServers"]["a"], "report");
    lab.run("adopt --undo --yes --host-config dotfiles/mcp.json").succeeds();
    assert_eq!(lab.read(CURSOR), before);
}

#[test]
fn a_projects_config_is_adopted_only_when_it_is_named() {
    let lab = Lab::new();
    let data = lab.folder("project/data");
    let before = host_with(&lab, "project/.mcp.json", json!({"a": reporting(&["./data"], json!({}))}));
    let in_project = |arguments| lab.command(arguments).current_dir(lab.path("project")).finish().succeeds();
    in_project(ADOPT).mentions("name it with --host-config").prints("Nothing to change");
    assert_eq!(lab.read("project/.mcp.json"), before);
    in_project("adopt --yes --host-config .mcp.json");
    assert_eq!(
        report(&lab, &parsed(&lab, "project/.mcp.json")["mcpServers"]["a"], "report")["args"],
        json!([data])
    );
}

#[test]
fn the_change_is_shown_and_nothing_is_written_without_a_yes() {
    let lab = Lab::new();
    let before = (host_with(&lab, CURSOR, json!({"a": reporting(&[], json!({}))})), lab.read(Lab::CONFIG));
    lab.run("adopt").exits(1).prints("reporting.py\n  + ").prints("mcp-verify run a").mentions("--yes");
    assert_eq!((lab.read(CURSOR), lab.read(Lab::CONFIG)), before);
    assert_eq!(lab.path("home/store").read_dir().unwrap().count(), 0);
}

#[test]
fn an_entry_finds_our_files_wherever_they_were_when_it_was_written() {
    for (variable, flag) in [(None, ""), (Some("XDG_DATA_HOME"), ""), (None, "--config elsewhere/tools.toml")]
    {
        let lab = Lab::new();
        host_with(&lab, CURSOR, json!({"a": reporting(&[], json!({}))}));
        let mut command = lab.command(&format!("{ADOPT} {flag}"));
        command
            .env_remove("MCP_VERIFY_HOME")
            .envs(variable.map(|name| (name, lab.path("data"))))
            .finish()
            .succeeds();
        let entry = &parsed(&lab, CURSOR)["mcpServers"]["a"];
        assert_eq!(entry["args"] == json!(["run", "a"]), variable.is_none() && flag.is_empty());
        report(&lab, entry, "report");
    }
}

#[test]
fn a_broken_config_is_named_with_its_line_and_stops_no_other() {
    let lab = Lab::new();
    lab.write(CLAUDE, "{\n\"mcpServers\": {\"a\": hunter2}}");
    host_with(&lab, CURSOR, json!({"a": reporting(&[], json!({}))}));
    lab.run(&format!("adopt --host-config {CLAUDE}"))
        .exits(2)
        .mentions(".claude.json: line 2")
        .omits("hunter2");
    lab.run("adopt --host-config missing.json").exits(2).mentions("no host config at");
    lab.run(ADOPT).exits(1).prints(".claude.json: line 2").prints("Adopted 1 server.");
}
