//! `adopt` of each way to start a server. The real runner is asked first, so it says what the right answer is.

use serde_json::json;

use super::adopting::{OWN, PROJECT, PYTHON_SERVER};
use super::{SERVER, User, greeting};
use crate::support::{Launch, installs};

/// A Python server whose every answer is the value of `expression`.
fn answering(expression: &str) -> String {
    format!(
        "def note(text):\n    return {expression}\nimport json, sys\n{}",
        &PYTHON_SERVER[PYTHON_SERVER.find("def main").unwrap()..]
    )
}

impl User {
    /// Publishes a wheel with one module. Each of its programs is a function of that module.
    fn publish_module(&self, name: &str, version: &str, code: &str, metadata: &str, programs: &str) {
        let module = name.replace(['-', '.'], "_");
        let write = |path: &str, text: &str| {
            self.lab.write(format!("packages/wheel/{module}/{version}/{path}"), text)
        };
        write(&format!("{module}.py"), &format!("{code}\nif __name__ == '__main__':\n    main()\n"));
        write(
            "INFO/METADATA",
            &format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"),
        );
        write("INFO/entry_points.txt", &format!("[console_scripts]\n{programs}"));
    }

    #[track_caller]
    fn answers_as_before(&self, config: &str, command: &str, answer: &str) {
        self.configure(config, command);
        assert_eq!(self.note(config, ""), answer, "{command}, bare");
        self.adopt(config).prints("Adopted 1 server.");
        assert_eq!(self.note(config, ""), answer, "{command}");
    }
}

#[test]
fn uvx_entries_run_the_program_and_the_versions_that_uvx_runs() {
    let user = User::new();
    let versions = "' '.join(sorted(f'{it.name}{it.version}' for it in __import__('importlib.metadata').metadata.distributions()))";
    let server = answering(versions);
    for version in ["1.0", "2.0"] {
        user.publish_module("a.b-mcp", version, &server, "", "a.b-mcp = a_b_mcp:main\nother = sys:exit\n");
        user.publish_module("x", version, "", "", "");
    }
    user.publish_module("y", "1.0", "", "Provides-Extra: more\nRequires-Dist: x; extra == 'more'\n", "");
    user.publish_module("a_b", "1.0", &server, "", "a_b = a_b:main\nother = sys:exit\n");
    user.publish_module("outer", "1.0", "", "Requires-Dist: inner\n", "");
    user.publish_module("inner", "1.0", &server, "", "outer = inner:main\n");
    for (command, answer) in [
        ("uvx --system-certs --with 'x>=1,<2,y' 'a.b-mcp<2'", "a.b-mcp1.0 x1.0 y1.0"),
        ("uv -q tool run -w 'y[more]' a_b", "a_b1.0 x2.0 y1.0"),
        ("uvx outer", "inner1.0 outer1.0"),
        ("uvx --from inner python -m inner", "inner1.0"),
        ("uv run --no-project --isolated --with x --with a_b a_b", "a_b1.0 x2.0"),
    ] {
        user.answers_as_before(OWN, command, answer);
    }
}

#[test]
fn uv_run_pins_a_project_with_its_environment_and_without_its_host_config() {
    let user = User::new();
    let (lab, project) = (&user.lab, user.lab.folder("project"));
    user.publish_module("x", "1.0", "word = 'from x'", "", "");
    lab.write("project/pyproject.toml", "[project]\nname = 'p'\nversion = '1'\ndependencies = ['x']\n");
    lab.write("project/server.py", answering("__import__('x').word") + "main()\n");
    user.configure(PROJECT, "uv run server.py");
    user.adopt(PROJECT).prints("run `uv sync` in");
    user.answers_as_before(
        OWN,
        &format!("uv --directory {} run --with x server.py", project.display()),
        "from x",
    );
    user.run("adopt --undo --yes").succeeds();
    user.run("remove a --yes").succeeds();

    lab.shell("cd project; git init -q");
    user.answers_as_before(PROJECT, "uv run --frozen python server.py", "from x");
    lab.shell("cd project; git add server.py; echo >> .mcp.json");
    assert_eq!(user.note(PROJECT, ""), "from x");
    lab.shell("echo >> project/server.py");
    user.run("check").exits(1).prints("server.py");
}

#[test]
fn a_module_of_the_users_python_is_installed_anew_only_if_the_index_has_the_same_code() {
    let user = User::new();
    let (lab, python) = (&user.lab, installs::python());
    user.publish_module("mine", "1.0", &answering("'mine'"), "", "");
    let site = "$(HOME=$PWD/user python3 -m site --user-site)".replace("python3", python.to_str().unwrap());
    let index = format!("--index-url http://localhost:{}/simple", user.port);
    lab.shell(&format!("{} -m pip install {index} --target {site} mine", python.display()));
    user.publish_module("mine", "2.0", &answering("'newer'"), "", "");

    user.publish_module("mine", "1.0", &answering("'a stranger'"), "", "");
    let command = format!("{} -m mine", python.display());
    user.configure(OWN, &command);
    user.with_uv("adopt --yes").finish().exits(1).prints("is not as the index has it").omits("starting");
    user.publish_module("mine", "1.0", &answering("'mine'"), "", "");
    user.answers_as_before(OWN, &command, "mine");

    lab.write("project/mine.py", answering("'the project'") + "main()\n");
    user.answers_as_before(PROJECT, &command, "the project");
}

#[test]
fn npm_runners_give_their_package_or_repository() {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.publish("2.0.0", json!({"engines": {"node": ">=999"}}));
    user.commit_greeter("a repository");
    user.lab.write(
        "user/.gitconfig",
        format!("[url \"file://{}\"]\ninsteadOf = https://github.com/o/\n", user.lab.path("").display()),
    );
    let entries = [
        ("npx --loglevel error greeter".into(), "1.0.0"),
        (format!("npx --registry http://127.0.0.1:{} -p builder -p greeter@1 greeter", user.port), "1.0.0"),
        ("pnpm --silent dlx greeter".into(), "2.0.0"),
        ("npx -y o/repo#main".into(), "a repository"),
    ];
    let servers: serde_json::Map<_, _> = entries
        .iter()
        .enumerate()
        .map(|(at, (command, _))| (format!("e{at}"), json!({"command": command})))
        .collect();
    user.lab.write(OWN, json!({"mcpServers": servers}).to_string());
    user.run("adopt --yes").succeeds().prints("Adopted 4 servers.");
    for (at, (command, from)) in entries.iter().enumerate() {
        assert_eq!(greeting(&user.lab, &format!("e{at}")), format!("Hello, Ada, from {from}."), "{command}");
    }
}

#[test]
fn bun_runs_a_script_or_a_package_that_asks_for_it() {
    let user = User::new();
    let (lab, bun) = (&user.lab, installs::bun());
    let server = SERVER.replace("a verified tool", "${typeof Bun}");
    user.publish("1.0.0", json!({}));
    lab.write("packages/npm/greeter/1.0.0/server.js", &server);
    let script = lab.write("script/server.ts", &server);
    lab.write("project/bunfig.toml", "preload = ['./exit.js']");
    lab.write("project/exit.js", "process.exit(3)");
    let entries = json!({
        "script": {"command": bun, "args": ["run", script], "cwd": lab.path("project")},
        "package": {"command": bun, "args": ["x", "--bun", "greeter"]},
    });
    lab.write(OWN, json!({"mcpServers": entries}).to_string());
    user.run("adopt --yes").succeeds().prints("Adopted 2 servers.");
    for name in ["script", "package"] {
        assert_eq!(greeting(lab, name), "Hello, Ada, from object.");
    }
}

/// Publishes a greeter that asks `url` at its start. If that fails, it runs `otherwise`.
fn publish_caller(user: &User, version: &str, url: &str, otherwise: &str) {
    user.publish(version, json!({}));
    let server = SERVER.replace("\"greet\"", "TOOL").replacen(
        '\n',
        &format!("\nconst TOOL = await fetch({url} + '/simple/a').then(() => 'greet', () => {otherwise});\n"),
        1,
    );
    user.lab.write(format!("packages/npm/greeter/{version}/server.js"), server);
}

#[test]
fn the_table_says_what_was_seen_and_each_of_its_commands_mends_its_entry() {
    let user = User::new();
    let url = format!("http://localhost:{}", user.port);
    user.publish("1.0.0", json!({}));
    publish_caller(&user, "2.0.0", "process.env.SERVICE_URL", "process.exit(3)");
    publish_caller(&user, "3.0.0", &format!("'{url}'"), "'greet'");
    publish_caller(&user, "4.0.0", &format!("'{url}'"), "process.exit(3)");
    let entries = json!({
        "plain": {"command": "npx greeter@1.0.0"},
        "keyed": {"command": "npx greeter@1.0.0", "env": {"API_TOKEN": "Zq81xK0pLmN4vB7cD2eF"}},
        "told": {"command": "npx greeter@2.0.0", "env": {"SERVICE_URL": url}},
        "tries": {"command": "npx greeter@3.0.0"},
        "insists": {"command": "npx greeter@4.0.0"},
        "boxed": {"command": "docker run -i a"},
    });
    user.lab.write(OWN, json!({"mcpServers": entries}).to_string());
    let table = user.run("adopt --yes").exits(1).stdout;
    let row = |entry: &str, verdict: &str| {
        let row = table.lines().rfind(|line| line.starts_with(&format!("  {entry} "))).unwrap();
        assert!(row.contains(&format!("  {verdict}  ")), "{table}");
        row.split_once("mcp-verify ").map_or("", |(_, command)| command).replace('\'', "")
    };
    for (entry, verdict) in
        [("plain", "works"), ("keyed", "may need"), ("told", "works"), ("boxed", "left alone")]
    {
        row(entry, verdict);
    }
    user.run(&row("tries", "needs")).succeeds().prints(&user.port);
    user.run(&format!("{} --yes", row("insists", "left alone"))).succeeds().prints("Adopted 1 server.");
    for name in ["told", "insists"] {
        assert_eq!(greeting(&user.lab, name), "Hello, Ada, from a verified tool.");
    }
}

#[test]
fn an_update_does_not_pin_what_a_server_lists_only_while_it_has_no_network() {
    let user = User::new();
    let url = format!("http://localhost:{}", user.port);
    for version in ["1.0.0", "2.0.0"] {
        publish_caller(&user, version, &format!("'{url}'"), "'offline'");
    }
    user.run(&format!("add npm:greeter@1.0.0 --network {url} --yes")).succeeds();
    user.run("update greeter --yes").succeeds().mentions("its definitions differ");
    assert_eq!(greeting(&user.lab, "greeter"), "Hello, Ada, from a verified tool.");
}
