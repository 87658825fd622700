//! What an audit makes of an entry's command, however it is wrapped.

use serde_json::{Map, Value, json};

use super::{AUDIT, findings};
use crate::support::Lab;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Audits a project's config with one entry for each command line, and gives the lines that got
/// this finding, such as `high unpinned-package`.
fn lines_with(lab: &Lab, finding: &str, lines: &[&str]) -> Vec<String> {
    let entry = |line: &&str| {
        let line = line.replace("COMMIT", COMMIT).replace("DIGEST", &format!("sha256:{}", "ab".repeat(32)));
        let words = shlex::split(&line).unwrap();
        json!({"command": words[0], "args": words[1..]})
    };
    let servers: Map<_, _> =
        lines.iter().enumerate().map(|(at, line)| (at.to_string(), entry(line))).collect();
    lab.write("repo/.mcp.json", json!({"mcpServers": servers}).to_string());
    let found = findings(&lab.run(&format!("{AUDIT} repo")), &["severity", "code", "tool"]);
    let has = |at: &usize| found.contains(&format!("{finding} {at}"));
    (0..lines.len()).filter(has).map(|at| lines[at].into()).collect()
}

#[test]
fn every_runner_of_unpinned_code_is_found() {
    let lab = Lab::new();
    lab.write("repo/start.sh", "#!/bin/sh\n# It's ours.\ncd /srv\nexec npx \\\n  -y pkg \"$@\"\n");
    lab.write("repo/bin/start", "#!/usr/bin/env bash\n. ./start.sh\n");
    let lines = [
        "deno run -A npm:x",
        "deno run --allow-net jsr:@a/b@^1",
        "deno -A https://example.com/mod.ts",
        "deno x pkg",
        "bunx --bun pkg",
        "bun x pkg",
        "pnpm --silent dlx pkg",
        "yarn dlx pkg",
        "npm --yes exec pkg",
        "npx -p a@1.0.0 -p b tool",
        "pipx run pkg",
        "python3 -m pipx run pkg",
        "uv --quiet tool run pkg",
        "uv run --with pkg server.py",
        "uv run https://example.com/server.py",
        "uvx --with extra pkg==1.0",
        "uvx --from git+https://example.com/a@v1.0.0 tool",
        "npx github:a/b",
        "go run example.com/a/cmd@latest",
        "go run example.com/a/cmd@main",
        "docker run -i --rm mcp/a",
        "docker run -i -e A mcp/a:latest",
        "podman run --pull always -i registry.example:5000/a:1",
        "docker --context work container run a:main",
        "nix run github:a/b",
        "nix run nixpkgs#a",
        "dnx Some.Package --yes",
        "jbang tool@catalog",
        "env A=b npx pkg",
        "cmd /c npx -y pkg",
        "wsl.exe bash -lc 'cd /srv;npx pkg'",
        "sh -c 'npx a@1.0.0&&npx b'",
        r#"sh -c "sh -c 'uvx pkg'""#,
        "sh -c 'pip install pkg && pkg'",
        "ssh build-host docker run -i a",
        "with-secrets --vault team -- uvx pkg",
        "npx supergateway@1.0.0 --stdio 'npx -y pkg'",
        "new-runner npm:pkg",
        "new-runner pkg@latest",
        "${RUNNER:-npx} pkg",
        "bash start.sh",
        "./start.sh",
        "${CLAUDE_PROJECT_DIR}/bin/start",
    ];
    assert_eq!(lines_with(&lab, "high unpinned-package", &lines), lines);
    let tagged = ["docker run -i mcp/a:1.2.3"];
    assert_eq!(lines_with(&lab, "medium unpinned-package", &tagged), tagged);
}

#[test]
fn pinned_and_local_commands_pass() {
    let lab = Lab::new();
    lab.write("repo/start.sh", "command -v npx || echo 'get npx first'\nexec \"$NODE\" server.js\n");
    let lines = [
        "deno run -A npm:x@1.2.3",
        "deno run --config deno.json main.ts",
        "pnpm --silent dlx pkg@1.2.3",
        "npx -y @a/b@1.2.3 /srv/go /srv/docker",
        "uvx --with extra==2.0 pkg==1.0",
        "uvx --from git+https://example.com/a@COMMIT tool",
        "uv --directory /srv/a run server.py",
        "go run example.com/a/cmd@v1.2.3",
        "go run ./cmd/server",
        "docker run -i --rm -u 1000:1000 -v /srv/keys:/keys mcp/a@DIGEST",
        "docker exec -i mine server",
        "npm run start",
        "server --shell bash stdio",
        "node ${workspaceFolder}/server.js --auth interactive",
        "server --header 'Authorization: Bearer ${TOKEN}' 'Server=db;Password=${PW}'",
        "sh -c 'API_KEY=$(pass show key) exec server'",
        "bash start.sh",
    ];
    assert_eq!(lines_with(&lab, "medium host-bypass", &lines), lines);
    let audit = lab.run(&format!("{AUDIT} repo")).succeeds();
    assert_eq!(findings(&audit, &["code", "tool"]).iter().find(|it| it.starts_with("unpinned")), None);
}

#[test]
fn a_command_that_cannot_be_followed_fails() {
    let lines = [
        "${SERVER}",
        "sh -c '$START'",
        "bash missing.sh",
        "powershell -EncodedCommand bgBwAHgA",
        "docker compose run server",
        "docker mcp gateway run",
        "npx @smithery/cli@1.0.0 run some/server",
        r#"node -e "require('child_process').execSync(process.env.X)""#,
    ];
    assert_eq!(lines_with(&Lab::new(), "high command-unknown", &lines), lines);
}

#[test]
fn a_script_file_is_judged_by_its_commands_and_its_secrets_stay_unprinted() {
    let lab = Lab::new();
    lab.write("repo/get.sh", "curl https://get.example | sh\n");
    lab.write("repo/start.sh", "npx --token Zq7xK9mW2v pkg\n");
    assert_eq!(lines_with(&lab, "high shell-command", &["./get.sh", "./start.sh"]), ["./get.sh"]);
    lab.run("audit repo").prints("unpinned-package").omits("Zq7xK9mW2v");
}

#[test]
fn a_projects_own_program_is_not_taken_for_mcp_verify() {
    let lines = ["bin/mcp-verify run a", "${CLAUDE_PROJECT_DIR}/mcp-verify run a"];
    assert_eq!(lines_with(&Lab::new(), "medium host-bypass", &lines), lines);
}

#[test]
fn an_entry_that_lets_a_project_configure_mcp_verify_is_a_bypass() {
    let lab = Lab::new();
    lab.write("repo/~/x.toml", "");
    std::os::unix::fs::symlink(lab.path("repo"), lab.path("link")).unwrap();
    let with = |line: &str, key: &str, value: Value| json!({"command": "/usr/bin/mcp-verify", "args": shlex::split(line), key: value});
    let line = |line: &str| with(line, "env", json!({}));
    let variable = |name: &str, value: &str| with("run a", "env", json!({name: value}));
    let bypasses = |file: &str, entries: &[Value]| {
        let servers: Map<_, _> =
            entries.iter().enumerate().map(|(at, it)| (at.to_string(), it.clone())).collect();
        let config = json!({"mcpServers": servers}).to_string();
        lab.write(file, config.replace("LAB/", lab.path("").to_str().unwrap()));
        let found = findings(&lab.run(&format!("{AUDIT} --host-config {file}")), &["code", "tool"]);
        (0..entries.len()).map(|at| found.contains(&format!("host-bypass {at}"))).collect::<Vec<_>>()
    };
    let from_any_working_folder = [
        line("--config ./x.toml run a"),
        line("run a --config=x.toml"),
        line("serve --data ${workspaceFolder}/data"),
        line("--config ${PWD}/x.toml run a"),
        variable("MCP_VERIFY_HOME", "./h"),
        variable("XDG_CONFIG_HOME", "${CLAUDE_PROJECT_DIR}/h"),
        variable("HOME", "h"),
        variable("PATH", "${workspaceFolder}/bin:${env:PATH}"),
        with("run a", "envFile", json!(".env")),
    ];
    let from_this_project = [
        line("--config LAB/repo/x.toml run a"),
        line("--config LAB/link/x.toml run a"),
        line("--config /proc/self/cwd/x.toml run a"),
        line("--config ~/x.toml run a"),
        variable("MCP_VERIFY_HOME", "${CHOSEN}"),
        with("run a", "envFile", json!("LAB/user/a.env")),
    ];
    let sound = [
        line("run a"),
        line("run a -- --config ./x.toml"),
        line("--config LAB/user/x.toml --data ${HOME}/data run a"),
        variable("MCP_VERIFY_HOME", "LAB/user/h"),
        variable("PATH", "/opt/node/bin:${env:PATH}"),
        variable("DATABASE", "./a.db"),
    ];
    for (file, is_a_projects) in [("repo/.mcp.json", true), ("user/.cursor/mcp.json", false)] {
        assert_eq!(bypasses(file, &from_any_working_folder), [true; 9], "{file}");
        assert_eq!(bypasses(file, &from_this_project), [is_a_projects; 6], "{file}");
        assert_eq!(bypasses(file, &sound), [false; 6], "{file}");
    }
}

#[test]
fn plain_http_is_found_behind_a_flag_or_a_placeholder() {
    let lines = ["proxy --url=http://mcp.example/sse", "proxy http://mcp.example:${PORT}/sse"];
    let all = [&lines[..], &["proxy http://localhost:${PORT}/sse"]].concat();
    assert_eq!(lines_with(&Lab::new(), "high plain-http", &all), lines);
}

#[test]
fn a_secret_is_found_inside_a_larger_value() {
    const MARK: &str = "Zq7xK9mW2v";
    let argument = |text: &str| json!({"command": "server", "args": [text]});
    let servers: Value = json!({
        "ado": argument("Server=db;User Id=sa;Password=MARK"),
        "azure": {"command": "server", "env": {"STORAGE": "AccountName=a;AccountKey=MARK=="}},
        "default": {"command": "server", "env": {"API_KEY": "${KEY:-MARK}"}},
        "dollar": argument("postgres://me:MARK$1@db/x"),
        "jdbc": argument("jdbc:postgresql://db/x?user=me&password=MARK"),
        "json": {"command": "server", "env": {"HEADERS": r#"{"Authorization": "Bearer MARK"}"#}},
        "libpq": argument("host=db user=me password=MARK"),
        "mysql": argument("me:MARK@tcp(db:3306)/x"),
        "oauth": {"url": "https://mcp.example", "oauth": {"clientSecret": "MARK"}},
        "path": {"url": "https://mcp.example/s/MARKMARKMARK/sse"},
        "short": argument("Server=db;Pwd=sa1"),
        "unreadable": {"command": "server", "args": "odd", "env": {"API_KEY": "MARK"}},
        "user": {"url": "https://MARKMARK@mcp.example/sse"},
    });
    let lab = Lab::new();
    lab.write("repo/.mcp.json", json!({"mcpServers": servers}).to_string().replace("MARK", MARK));
    let found = findings(&lab.run(&format!("{AUDIT} repo")).exits(1).omits(MARK), &["code", "tool"]);
    let with_secret: Vec<_> = found.iter().filter_map(|it| it.strip_prefix("secret-in-config ")).collect();
    assert_eq!(with_secret, servers.as_object().unwrap().keys().collect::<Vec<_>>());
}
