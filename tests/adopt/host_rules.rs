//! What a host forbade stays forbidden.

use super::*;

const GATHER: &str = "adopt --gateway --yes";
const GEMINI: &str = "user/.gemini/settings.json";

fn names(servers: &Value) -> Vec<&str> {
    servers.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_server_that_a_rule_names_keeps_its_name() {
    let claude = "user/.claude/settings.json";
    for (config, file, rule) in [
        (CLAUDE, claude, r#"{"permissions": {"deny": ["mcp__notes__drop_table", "Bash(free *)"]}}"#),
        (CLAUDE, claude, r#"{"permissions": {"ask": ["mcp__no*"]}}"#),
        (CLAUDE, claude, r#"{"hooks": {"PreToolUse": [{"matcher": "mcp__notes__.*"}]}}"#),
        (CLAUDE, ".claude/settings.local.json", r#"{"permissions": {"deny": ["mcp__notes"]}}"#),
        (
            CLAUDE,
            "user/.claude/agents/a.md",
            "---\nname: free\ndisallowedTools: Bash, mcp__notes__x\n---\nfree",
        ),
        (GEMINI, "user/.gemini/policies/a.toml", "[[rule]]\nmcpName = 'notes'\ndecision = 'deny'\n"),
        (GEMINI, "user/.gemini/mcp-server-enablement.json", r#"{"notes": {"enabled": false}}"#),
        (CURSOR, "user/.cursor/cli-config.json", r#"{"permissions": {"deny": ["Mcp(notes:*)"]}}"#),
    ] {
        let lab = Lab::new();
        let entry = reporting(&[], json!({}));
        host_with(&lab, config, json!({"free": entry, "notes": entry}));
        lab.write(file, rule);
        lab.run(GATHER).succeeds().prints("notes keeps its own entry").prints(file);
        assert_eq!(names(&parsed(&lab, config)["mcpServers"]), ["mcp-verify", "notes"], "{rule}");
    }
}

#[test]
fn lists_in_the_config_itself_still_apply() {
    let entry = reporting(&[], json!({}));
    for (config, key, rule, expected) in [
        (GEMINI, "mcp", json!({"excluded": ["notes"]}), ["mcp-verify", "notes"]),
        (GEMINI, "mcp", json!({"allowed": ["notes", "mcp-verify"]}), ["mcp-verify-2", "notes"]),
        (GEMINI, "tools", json!({"exclude": ["report"]}), ["free", "notes"]),
        (CLAUDE, "projects", json!({"/p": {"disabledMcpServers": ["notes"]}}), ["mcp-verify", "notes"]),
    ] {
        let lab = Lab::new();
        host(&lab, config, &json!({"mcpServers": {"free": entry, "notes": entry}, key: rule}).to_string());
        lab.run(GATHER).succeeds();
        assert_eq!(names(&parsed(&lab, config)["mcpServers"]), expected, "{rule}");
    }
}

#[test]
fn a_server_that_is_denied_by_its_command_keeps_that_command() {
    let lab = Lab::new();
    let before = host_with(&lab, CLAUDE, json!({"a": reporting(&[], json!({}))}));
    host(
        &lab,
        "user/.claude/settings.json",
        r#"{"deniedMcpServers": [{"serverCommand": ["PYTHON", "SERVER"]}]}"#,
    );
    lab.run(ADOPT).succeeds().prints("names its command");
    assert_eq!(lab.read(CLAUDE), before);
}

#[test]
fn no_scope_hides_another_or_stops_hiding_it() {
    let (lab, entry) = (Lab::new(), reporting(&[], json!({})));
    let local = lab.folder("project").to_str().unwrap().to_owned();
    let user = json!({"mcpServers": {"a": entry, "both": entry}, "projects": {&local: {"mcpServers": {"b": entry}}}});
    let before = [
        host(&lab, CLAUDE, &user.to_string()),
        host_with(&lab, "project/.mcp.json", json!({"c": entry, "both": entry})),
    ];
    lab.run(&format!("{GATHER} --host-config {CLAUDE} --host-config project/.mcp.json")).succeeds();
    let user = parsed(&lab, CLAUDE);
    assert_eq!(names(&user["mcpServers"]), ["mcp-verify", "both"]);
    assert_eq!(names(&user["projects"][&local]["mcpServers"]), ["mcp-verify-local"]);
    assert_eq!(names(&parsed(&lab, "project/.mcp.json")["mcpServers"]), ["mcp-verify-project", "both"]);
    lab.run(UNDO).succeeds();
    assert_eq!([lab.read(CLAUDE), lab.read("project/.mcp.json")], before);
}

#[test]
fn a_timeout_moves_to_the_gateway_and_rules_that_cannot_be_read_allow_none() {
    let lab = Lab::new();
    let timed = |seconds: u32| json!({"command": "PYTHON", "args": ["SERVER"], "timeout": seconds});
    let before = host_with(&lab, CLAUDE, json!({"a": timed(5), "b": timed(5), "c": timed(900)}));
    lab.write("user/.claude/settings.json", "{\"permissions\": ");
    lab.run(GATHER).exits(1).prints("the host's rules cannot be read");
    assert_eq!(names(&parsed(&lab, CLAUDE)["mcpServers"]), ["a", "b", "c"]);
    lab.write("user/.claude/settings.json", "{}");
    lab.run(GATHER).succeeds();
    let servers = &parsed(&lab, CLAUDE)["mcpServers"];
    assert_eq!((names(servers), &servers["mcp-verify"]["timeout"]), (vec!["mcp-verify", "c"], &json!(5)));
    lab.run(UNDO).succeeds();
    assert_eq!(lab.read(CLAUDE), before);
}
