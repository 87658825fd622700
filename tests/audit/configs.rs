//! Where an audit finds hosts' configs, and that it never passes one which it did not understand.

use std::process::Command;

use super::{AUDIT, findings};
use crate::support::{Lab, Launch};

const ENTRY: &str = r#"{"command": "npx", "args": ["-y", "pkg"]}"#;
const USUAL: &str = r#"{"mcpServers": {"a": ENTRY}}"#;
const UNPINNED: [&str; 2] = ["host-bypass a", "unpinned-package a"];

/// A user's configs, each with one server named `a`.
const PLACES: &[(&str, &str)] = &[
    ("user/.copilot/mcp-config.json", USUAL),
    ("copilot/mcp-config.json", USUAL),
    ("user/.config/Code/User/profiles/-5f3a/mcp.json", r#"{"servers": {"a": ENTRY}}"#),
    ("xdg/VSCodium/User/settings.json", r#"{"mcp": {"servers": {"a": ENTRY}}}"#),
    ("xdg/zed/settings.json", r#"{"context_servers": {"a": ENTRY}}"#),
    (
        "xdg/opencode/opencode.json",
        r#"{"mcp": {"timeout": {"request": 9}, "servers": {"a": {"command": ["npx", "pkg"]}}}}"#,
    ),
    ("user/.config/amp/settings.json", r#"{"amp.mcpServers": {"a": ENTRY}}"#),
    ("user/.codex/work.config.toml", "[mcp_servers.a]\ncommand = 'npx pkg'"),
    ("user/.vibe/config.toml", "[[mcp_servers]]\nname = 'a'\ncommand = 'npx pkg'"),
    ("gemini/.gemini/settings.json", USUAL),
    ("user/.gemini/extensions/one/gemini-extension.json", USUAL),
    ("user/.claude/plugins/cache/market/one/1.0.0/.mcp.json", r#"{"a": ENTRY}"#),
    ("user/.kiro/settings/mcp.json", USUAL),
    ("user/.continue/config.yaml", "mcpServers:\n  - name: a\n    command: npx\n    args: [pkg]\n"),
    (
        "xdg/goose/config.yaml",
        "extensions:\n  own: {type: builtin}\n  a:\n    cmd: npx\n    args:\n    - pkg\n",
    ),
];

fn relocated(lab: &Lab, arguments: &str) -> Command {
    let mut command = lab.command(arguments);
    let variables = [("XDG_CONFIG_HOME", "xdg"), ("COPILOT_HOME", "copilot"), ("GEMINI_CLI_HOME", "gemini")];
    command.envs(variables.map(|(name, folder)| (name, lab.path(folder))));
    command
}

fn write(lab: &Lab, path: &str, shape: &str) {
    lab.write(path, shape.replace("ENTRY", ENTRY));
}

#[track_caller]
fn failing(lab: &Lab, arguments: &str) -> Vec<String> {
    findings(&lab.run(&format!("{AUDIT} {arguments}")).exits(1), &["code", "tool"])
}

#[test]
fn each_hosts_config_is_found() {
    let lab = Lab::new();
    for (path, shape) in PLACES {
        write(&lab, path, shape);
        assert_eq!(
            findings(&relocated(&lab, AUDIT).finish().exits(1), &["code", "tool"]),
            UNPINNED,
            "{path}"
        );
        std::fs::remove_file(lab.path(path)).unwrap();
    }
}

#[test]
fn no_write_grant_covers_a_place_where_a_host_looks() {
    let launch = |folder: &str| {
        let lab = Lab::new();
        lab.folder(folder);
        lab.tool("notes").shell("echo ran").writes(folder).install();
        relocated(&lab, "exec notes").finish()
    };
    for (path, _) in PLACES {
        launch(path.rsplit_once('/').unwrap().0).exits(126).mentions("would let the tool change");
    }
    launch("user/.codex/worktrees/one").succeeds().prints("ran");
}

#[test]
fn adopt_finds_the_newer_places_and_shapes() {
    let lab = Lab::new();
    for (path, shape) in &PLACES[..7] {
        let remote = r#"{"url": "https://mcp.example", "enabled": false}"#;
        lab.write(path, shape.replace("ENTRY", remote).replace(r#"{"command": ["npx", "pkg"]}"#, remote));
    }
    let plan = relocated(&lab, "adopt --yes").finish().succeeds();
    assert_eq!(plan.stdout.matches("\na (line 1) is left alone").count(), 7, "{plan}");
}

#[test]
fn a_config_that_cannot_be_read_fails_the_audit() {
    let lab = Lab::new();
    let text = USUAL.replace("ENTRY", ENTRY);
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        ([b"\xff\xfe", &utf16[..]].concat(), "save it as UTF-8"),
        (utf16, "save it as UTF-8"),
        (text[..30].into(), "line 1"),
        (format!("// ours\u{2028}{text}").into(), "line break"),
        (br#"{"mcpServers": {"a": {"run": "npx pkg"}}}"#.into(), "neither a command nor a URL"),
        (br#"{"mcp-server-list": {"a": "npx pkg"}}"#.into(), "no table of servers"),
    ] {
        lab.write("user/.cursor/mcp.json", bytes);
        lab.run("audit").exits(1).prints("host-config-unreadable").prints(cause);
    }
    lab.write("user/.cursor/mcp.json", "{}");
    lab.command_as_plain_user("audit").finish().succeeds();
    lab.chmod("user/.cursor", 0o000);
    lab.command_as_plain_user("audit").finish().exits(1).mentions("permission denied");
    lab.chmod("user/.cursor", 0o700);
}

#[test]
fn a_file_that_is_named_is_audited_as_the_config_that_it_is() {
    let lab = Lab::new();
    for (path, shape) in [
        (".mcp.json", USUAL),
        ("saved/servers.json.bak", USUAL),
        ("saved/servers", USUAL),
        ("saved/flat.json", r#"{"a": ENTRY}"#),
        ("saved/team.code-workspace", r#"{"settings": {"mcp": {"servers": {"a": ENTRY}}}}"#),
    ] {
        write(&lab, path, shape);
        assert_eq!(failing(&lab, path), UNPINNED, "{path}");
    }
    lab.write("other.json", r#"{"tools": []}"#);
    assert_eq!(failing(&lab, "other.json"), ["host-config-unreadable"]);
    lab.write("server.mcpb", "PK");
    lab.run("audit server.mcpb").exits(1).prints("unpack it");
}

#[test]
fn configs_are_found_throughout_a_monorepo() {
    let lab = Lab::new();
    let paths = ["mono/pkg/a/.mcp.json", "mono/pkg/b/.cursor/mcp.json", "mono/tools/mcp.json"];
    paths.iter().for_each(|path| write(&lab, path, USUAL));
    write(&lab, "mono/node_modules/dependency/.mcp.json", USUAL);
    let found = findings(&lab.run(&format!("{AUDIT} mono")).exits(1), &["severity", "path"]);
    assert_eq!(found[..3], paths.map(|path| format!("high {path}")));
    assert_eq!(found.len(), 6);

    lab.folder("mono/.git");
    for (folder, configs) in [("mono", 3), ("mono/pkg/a/src", 1)] {
        let audit = lab.command(AUDIT).current_dir(lab.folder(folder)).finish().exits(1);
        assert_eq!(findings(&audit, &["code"]).len(), 2 * configs, "{audit}");
    }
}

#[test]
fn an_entry_is_turned_off_only_where_its_host_honours_that() {
    let lab = Lab::new();
    let shape = r#"{"mcpServers": {"a": {"command": "npx pkg", "disabled": true}}}"#;
    write(&lab, "repo/.cursor/mcp.json", shape);
    lab.run("audit repo").succeeds();
    write(&lab, "repo/.mcp.json", shape);
    assert_eq!(failing(&lab, "repo"), UNPINNED);

    let codex = |line| format!("[mcp_servers.a]\ncommand = 'npx pkg'\n{line}\n");
    write(&lab, "off/.codex/config.toml", &codex("enabled = false"));
    lab.run("audit off").succeeds();
    for (folder, file, text) in [
        ("code", ".vscode/mcp.json", shape.replace("mcpServers", "servers")),
        ("roo", ".roo/mcp.json", shape.replace(r#""disabled": true"#, r#""enabled": false"#)),
        ("codex", ".codex/config.toml", codex("disabled = true")),
    ] {
        write(&lab, &format!("{folder}/{file}"), &text);
        assert_eq!(failing(&lab, folder), UNPINNED, "{file}");
    }
}

#[test]
fn settings_that_start_no_server_pass() {
    let lab = Lab::new();
    lab.write(
        "user/.claude.json",
        r#"{"projects": {"/p": {"mcpServers": {}, "disabledMcpServers": ["a"]}}}"#,
    );
    lab.write(
        "user/.gemini/settings.json",
        r#"{"mcp": {"excluded": ["a"]}, "hooks": [{"command": "npx a"}]}"#,
    );
    lab.write(
        "user/.config/Code/User/mcp.json",
        r#"{"inputs": [{"command": "editor.pick"}], "servers": {}}"#,
    );
    lab.write("user/.config/zed/settings.json", r#"{"context_servers": {"a": {"settings": {}}}}"#);
    lab.write("user/.continue/config.yaml", "defaults: &usual {a: 1}\nmodels:\n  - <<: *usual\n");
    assert_eq!(findings(&lab.run(AUDIT).succeeds(), &["code", "tool"]), ["host-bypass a"]);
}
