//! Entries with a URL, and those that start `mcp-remote`.

use serde_json::{Value, json};

use super::{
    ADOPT, CLAUDE, CODEX, CURSOR, UNDO, as_desktop, host, host_with, keeps_to_the_host, parsed, tools,
};
use crate::install::{on_terminal, paste};
use crate::support::{HttpServer, Lab, Launch, Rpc, installs, text_of};

const TOKEN: &str = "correct-horse-battery";

fn connect(lab: &Lab, entry: &Value) -> Rpc {
    let mut command = as_desktop(lab, entry);
    for name in entry["env_vars"].as_array().into_iter().flatten() {
        command.env(name.as_str().unwrap(), TOKEN);
    }
    Rpc::initialized(command)
}

#[track_caller]
fn assert_adds(lab: &Lab, entry: &Value, tool: &str) {
    assert_eq!(text_of(&connect(lab, entry).call(tool, json!({"a": 1, "b": 2}))["result"]), "3", "{entry}");
}

#[test]
fn each_hosts_form_is_moved_with_its_secrets_left_in_the_host_and_is_restored_exactly() {
    let lab = Lab::new();
    let server = HttpServer::python(&lab, &format!("--token {TOKEN}"));
    let forms = [
        (
            CURSOR,
            "/mcpServers/a",
            r#"{"mcpServers": {"a": {"headers": {"Authorization": "Bearer SECRET"}, "url": "URL"}}}"#,
        ),
        (
            CLAUDE,
            "/mcpServers/a",
            "{\"mcpServers\": {\"a\": {\r\n  \"type\": \"http\",\r\n  \"url\": \"URL\", // why\r\n  \"headers\": {\r\n    \
             \"Authorization\": \"Bearer SECRET\",\r\n    \"Content-Type\": \"application/json\"\r\n  }\r\n}}}",
        ),
        (
            "user/.gemini/settings.json",
            "/mcpServers/a",
            r#"{"mcpServers": {"a": {"httpUrl": "URL", "env": {"B": "SECRET"}, "headers": {"Authorization": "Bearer SECRET"}, "trust": true}}}"#,
        ),
        (
            "user/.config/opencode/opencode.json",
            "/mcp/a",
            r#"{"mcp": {"a": {"type": "remote", "url": "URL", "oauth": false, "headers": {"Authorization": "Bearer SECRET"}}}}"#,
        ),
        (
            CODEX,
            "/mcp_servers/a",
            "[mcp_servers.a]\nurl = 'URL' # why\n\n[mcp_servers.a.http_headers]\nAuthorization = 'Bearer SECRET'\n",
        ),
        (
            "user/.codex/b.config.toml",
            "/mcp_servers/b",
            "[mcp_servers.b]\nurl = \"URL\"\nbearer_token_env_var = \"B_TOKEN\"\n",
        ),
        (
            "user/.config/Claude/claude_desktop_config.json",
            "/mcpServers/a",
            r#"{"mcpServers": {"a": {"command": "npx", "args": ["-y", "mcp-remote@latest", "URL", "--header", "Authorization: Bearer SECRET", "--allow-http"]}}}"#,
        ),
        (
            "user/.lmstudio/mcp.json",
            "/mcpServers/c",
            r#"{"mcpServers": {"c": {"command": "npx mcp-remote URL --transport http-only", "args": ["--header", "Authorization:${AUTH}"], "env": {"AUTH": "Bearer SECRET"}}}}"#,
        ),
    ];
    let url = server.url.replace("127.0.0.1", "localhost");
    let before =
        forms.map(|(path, _, text)| host(&lab, path, &text.replace("URL", &url).replace("SECRET", TOKEN)));
    let adopted = lab.command(ADOPT).env("B_TOKEN", TOKEN).finish().succeeds();
    keeps_to_the_host(&lab, adopted, &[TOKEN]).prints("Adopted 8 servers");
    assert_eq!(tools(&lab).as_object().unwrap().keys().collect::<Vec<_>>(), ["a", "b", "c"]);
    for (path, pointer, _) in forms {
        assert!(!lab.read(path).contains(&url), "{path}");
        assert_adds(&lab, parsed(&lab, path).pointer(pointer).unwrap(), "add");
    }
    assert_eq!(parsed(&lab, CLAUDE)["mcpServers"]["a"]["type"], "stdio");
    assert_eq!(parsed(&lab, forms[3].0)["mcp"]["a"]["type"], "local");
    lab.run(ADOPT).succeeds().prints("Nothing to change");
    keeps_to_the_host(&lab, lab.run(UNDO).succeeds(), &[TOKEN]).prints("Restored 8 servers");
    assert_eq!(forms.map(|(path, ..)| lab.read(path)), before);
}

#[test]
fn a_placeholder_stays_with_the_host_and_undo_keeps_later_edits() {
    let lab = Lab::new();
    let server = HttpServer::python(&lab, &format!("--token {TOKEN}"));
    let headers =
        json!({"Authorization": "Bearer ${input:key}", "X-MCP-Toolsets": "add,locate,greet,announce"});
    host_with(&lab, CURSOR, json!({"a": {"url": server.url, "headers": headers}}));
    lab.run(ADOPT).succeeds().prints("set MCP_A_AUTHORIZATION to its value");
    lab.command(ADOPT)
        .env("MCP_A_AUTHORIZATION", format!("Bearer {TOKEN}"))
        .finish()
        .succeeds()
        .prints("Adopted 1");
    assert_eq!(tools(&lab)["a"]["headers"]["X-MCP-Toolsets"], headers["X-MCP-Toolsets"]);
    let mut entry = parsed(&lab, CURSOR)["mcpServers"]["a"].take();
    assert_eq!(entry["env"], json!({"MCP_A_AUTHORIZATION": "Bearer ${input:key}"}));

    (entry["env"]["MCP_A_AUTHORIZATION"], entry["timeout"]) = ("Bearer newer".into(), 5.into());
    host_with(&lab, CURSOR, json!({"a": entry}));
    lab.run(UNDO).succeeds();
    let headers = json!({"Authorization": "Bearer newer", "X-MCP-Toolsets": headers["X-MCP-Toolsets"]});
    assert_eq!(
        parsed(&lab, CURSOR)["mcpServers"]["a"],
        json!({"url": server.url, "headers": headers, "timeout": 5})
    );
}

#[test]
fn an_sse_entry_and_a_wrapper_that_hides_a_tool_share_a_gateway() {
    let lab = Lab::new();
    let server = HttpServer::python(&lab, "--sse");
    let wrapper = json!({"command": "npx", "args": ["mcp-remote", server.url, "--ignore-tool", "greet"]});
    let old = json!({"type": "sse", "url": server.url, "headers": {"X-Key": TOKEN}});
    let before = host_with(&lab, CURSOR, json!({"old": old, "wrapped": wrapper}));
    keeps_to_the_host(&lab, lab.run("adopt --gateway --yes").succeeds(), &[TOKEN]);
    let gateway = parsed(&lab, CURSOR)["mcpServers"]["mcp-verify"].take();
    assert_adds(&lab, &gateway, "old__add");
    let listed = connect(&lab, &gateway).request("tools/list", json!({})).to_string();
    assert!(
        listed.contains("old__greet")
            && listed.contains("wrapped__add")
            && !listed.contains("wrapped__greet")
    );
    lab.run(UNDO).succeeds();
    assert_eq!(lab.read(CURSOR), before);
}

#[test]
fn an_entry_that_needs_a_sign_in_is_moved_only_once_that_has_worked() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    let before = host_with(&lab, CURSOR, json!({"a": {"url": server.url}}));
    let told = lab.with_browser(ADOPT).finish().succeeds().prints("it needs a sign-in");
    assert!(!lab.path("visits").exists());
    lab.write("knobs", r#"{"answer": {"error": "access_denied"}}"#);
    lab.with_browser("adopt --yes --login").finish().prints("access_denied");
    assert_eq!(lab.read(CURSOR), before);

    lab.write("knobs", "{}");
    let command = told.stdout.rsplit_once("run: ").unwrap().1.lines().next().unwrap();
    paste(&lab, &format!("export BROWSER='{}'\n{command} --yes", Lab::browser()))
        .succeeds()
        .prints("Adopted 1");
    text_of(&connect(&lab, &parsed(&lab, CURSOR)["mcpServers"]["a"]).call("echo", json!({}))["result"]);

    lab.run(UNDO).succeeds();
    lab.run("logout a").succeeds();
    on_terminal(&lab, &lab.with_browser("adopt"), "n\n").prints("Sign in now?").prints("it needs a sign-in");
    assert_eq!(lab.read(CURSOR), before);
}

#[test]
fn a_projects_entry_gets_no_variable_or_private_address_that_the_person_has_not_granted() {
    let (lab, url) = (Lab::new(), "https://api.test/mcp");
    let wrapper = |env: Value| json!({"command": "npx", "args": ["mcp-remote", url, "--header", "A: ${KEY}"], "env": env});
    let sends = "it would send your KEY to https://api.test; to allow that";
    let left = [
        ("a", json!({"url": url, "headers": {"A": "${KEY}"}}), sends),
        ("b", json!({"url": url, "headers": {"A": "${env:KEY:-x}"}}), sends),
        ("c", json!({"url": url, "bearer_token_env_var": "KEY"}), sends),
        ("d", wrapper(json!({})), sends),
        ("e", wrapper(json!({"KEY": "$KEY"})), sends),
        ("f", json!({"url": url, "headers": {"Key": "${UNSET}"}}), "it would send your MCP_F_KEY, UNSET to"),
        (
            "g",
            json!({"url": "https://mixed.test/mcp"}),
            "it would connect to https://mixed.test, which has a private",
        ),
        (
            "h",
            json!({"url": "http://localhost/mcp"}),
            "it would connect to http://localhost, which has a private",
        ),
        (
            "i",
            json!({"url": url, "env": {"HTTPS_PROXY": "http://proxy.test:3128"}}),
            "its HTTPS_PROXY could steer",
        ),
        ("j", json!({"url": url, "envFile": ".env"}), "its `envFile` could set"),
        (
            "verify",
            json!({"url": url, "headers": {"Home": "/project"}}),
            "its header would set MCP_VERIFY_HOME",
        ),
    ];
    lab.certify("DNS:api.test,DNS:mixed.test");
    for path in ["project/.mcp.json", "downloads/servers.json"] {
        let before =
            host_with(&lab, path, left.iter().map(|(name, entry, _)| (*name, entry.clone())).collect());
        let mut adopt = lab.program(installs::python(), "-B");
        adopt.arg(installs::repository("tests/fixtures/internet.py")).arg(lab.command("").get_program());
        adopt.args(["adopt", "--yes", "--host-config", path]).envs([("KEY", TOKEN), ("MCP_F_KEY", TOKEN)]);
        let outcome = adopt.env("SSL_CERT_FILE", lab.path("ca.pem")).finish().succeeds().omits(TOKEN);
        for (name, _, why) in &left {
            let is_its = |line: &str| line.starts_with(&format!("{name} (line")) && line.contains(why);
            assert!(outcome.stdout.lines().any(is_its), "{name}: {outcome}");
        }
        assert_eq!((lab.read(path), lab.read("internet.log")), (before, String::new()));
    }
}

#[test]
fn the_row_of_a_projects_entry_is_the_command_that_moves_it() {
    let lab = Lab::new();
    let server = HttpServer::python(&lab, &format!("--token {TOKEN}"));
    let entry = json!({"url": server.url, "headers": {"Authorization": "Bearer ${KEY}"}});
    host_with(&lab, "project/.mcp.json", json!({"a": entry}));
    let told =
        lab.command("adopt --yes --host-config project/.mcp.json").env("KEY", TOKEN).finish().succeeds();
    let command = told.stdout.rsplit_once("run: ").unwrap().1.lines().next().unwrap();
    paste(&lab, &format!("export KEY={TOKEN}\n{command} --yes")).succeeds().prints("Adopted 1");
}

#[test]
fn what_cannot_be_carried_over_is_left_alone_and_no_request_is_made() {
    let lab = Lab::new();
    let server = HttpServer::hostile(&lab);
    let wrapper =
        |flag: &str, value: &str| json!({"command": "npx", "args": ["mcp-remote", server.url, flag, value]});
    let left = [
        (json!({"url": server.at("/s/Zq81xK0pLmN4/mcp")}), "its URL may hold a key"),
        (json!({"url": server.at("/${PLACE}")}), "a placeholder chooses its URL"),
        (
            json!({"url": server.url, "headersHelper": "tokens.sh"}),
            "only the host can apply its `headersHelper`",
        ),
        (
            json!({"url": server.url, "oauth": {"clientId": "a", "clientSecret": TOKEN}}),
            "its sign-in has `clientSecret`",
        ),
        (json!({"url": server.url, "env": {"LD_PRELOAD": "a.so"}}), "its LD_PRELOAD would load code"),
        (wrapper("--resource", "other"), "its --resource cannot be carried over"),
        (wrapper("--ignore-tool", "delete*"), "its --ignore-tool cannot be carried over"),
        (wrapper("--header", &format!("A: {TOKEN} ${{B}}")), "its header A mixes"),
    ];
    let entries = left.iter().enumerate().map(|(index, (entry, _))| (index.to_string(), entry.clone()));
    let before = host_with(&lab, CURSOR, entries.collect());
    let denied = json!({"deniedMcpServers": [{"serverUrl": server.at("/*")}], "mcpServers": {"a": {"url": server.url}}});
    lab.write(CLAUDE, denied.to_string());
    let outcome = lab.run(ADOPT).succeeds().prints("judges servers by their URL").omits(TOKEN).omits("Zq81");
    left.iter().fold(outcome, |outcome, (_, why)| outcome.prints(&format!("is left alone: {why}")));
    assert_eq!(lab.read(CURSOR), before);
    assert!(server.finish().is_empty());
}
