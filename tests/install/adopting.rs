//! `adopt` of packages: the same package from the same place, with its data.

use std::process::Command;

use serde_json::{Value, json};

use super::User;
use crate::support::{Launch, Outcome, Rpc, installs, text_of};

pub(super) const OWN: &str = "user/.cursor/mcp.json";
pub(super) const PROJECT: &str = "project/.mcp.json";

/// Each call adds a line to the file at `PLACE`, by way of a draft, and answers with the whole file.
const NODE_SERVER: &str = r#"#!/usr/bin/env node
const fs = require("fs"), os = require("os"), path = require("path");
const file = PLACE;
function note(text) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  const known = fs.readdirSync(path.dirname(file)).includes(path.basename(file));
  fs.writeFileSync(`${file}.draft`, (known ? fs.readFileSync(file, "utf8") : "") + text);
  fs.renameSync(`${file}.draft`, file);
  return fs.readFileSync(file, "utf8");
}
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: () => ({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "k", version: "1" } }),
    "tools/list": () => ({ tools: [{ name: "note", inputSchema: { type: "object" } }] }),
    "tools/call": () => ({ content: [{ type: "text", text: note(params.arguments.text) }] }),
  }[method]?.();
  const reply = result ? { result } : { error: { code: -32601, message: method } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
"#;

pub(super) const PYTHON_SERVER: &str = r#"
import json, pathlib, sqlite3, sys
def note(text):
    folder = pathlib.Path(__file__).resolve().parent / "data"
    folder.mkdir(exist_ok=True)
    with sqlite3.connect(folder / "notes.db") as notes:
        notes.execute("create table if not exists notes (text)")
        notes.execute("insert into notes values (?)", [text])
    (folder / "last.txt").write_text(text)
    assert sorted(file.name for file in folder.iterdir()) == ["last.txt", "notes.db"]
    assert folder in folder.parent.glob("*") and (folder / "last.txt").read_text() == text
    return "".join(row[0] for row in notes.execute("select text from notes"))
def main():
    for request in map(json.loads, sys.stdin):
        result = {
            "initialize": lambda: {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "k", "version": "1"}},
            "tools/list": lambda: {"tools": [{"name": "note", "inputSchema": {"type": "object"}}]},
            "tools/call": lambda: {"content": [{"type": "text", "text": note(request["params"]["arguments"]["text"])}]},
        }.get(request["method"])
        reply = {"result": result()} if result else {"error": {"code": -32601, "message": "unknown"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"#;

impl User {
    fn publish_keeper(&self, version: &str, place: &str) {
        let manifest = json!({"name": "keeper", "version": version, "bin": "server.js"});
        self.lab.write(format!("packages/npm/keeper/{version}/package.json"), manifest.to_string());
        self.lab
            .write(format!("packages/npm/keeper/{version}/server.js"), NODE_SERVER.replace("PLACE", place));
    }

    fn publish_python_keeper(&self, version: &str) {
        let write =
            |path: &str, text: &str| self.lab.write(format!("packages/wheel/keeper/{version}/{path}"), text);
        write("keeper/__init__.py", PYTHON_SERVER);
        write("INFO/METADATA", &format!("Metadata-Version: 2.1\nName: keeper\nVersion: {version}\n"));
        write("INFO/entry_points.txt", "[console_scripts]\nkeeper = keeper:main\n");
    }

    pub(super) fn configure(&self, config: &str, command: &str) {
        self.lab.write(config, json!({"mcpServers": {"a": {"command": command}}}).to_string());
    }

    pub(super) fn with_uv(&self, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        let folders =
            [installs::uv(), installs::python(), installs::require("node")].map(|it| it.with_file_name(""));
        command.env("PATH", std::env::join_paths(folders).unwrap());
        command
    }

    pub(super) fn adopt(&self, config: &str) -> Outcome {
        self.with_uv(&format!("adopt --yes --host-config {config}")).finish().succeeds()
    }

    /// Starts the entry as its host would, whether or not it is adopted, and saves a note.
    #[track_caller]
    pub(super) fn note(&self, config: &str, text: &str) -> String {
        let entry = &serde_json::from_str::<Value>(&self.lab.read(config)).unwrap()["mcpServers"]["a"];
        let mut words = shlex::split(entry["command"].as_str().unwrap()).unwrap();
        words
            .extend(entry["args"].as_array().into_iter().flatten().map(|word| word.as_str().unwrap().into()));
        let (mut command, person) = (Command::new(&words[0]), self.with_uv(""));
        command.args(&words[1..]).current_dir(self.lab.folder("project")).env_clear();
        command.envs(person.get_envs().filter_map(|(name, value)| Some((name, value?))));
        text_of(&Rpc::initialized(command).call("note", json!({"text": text}))["result"])
    }

    #[track_caller]
    fn keeps_notes(&self, config: &str, publish_next: impl Fn()) {
        assert_eq!(self.note(config, "1"), "1");
        self.adopt(config).prints("Adopted 1 server.");
        assert_eq!(self.note(config, "2"), "12");
        publish_next();
        self.with_uv("update a --yes").finish().succeeds().prints("updated a");
        assert_eq!(self.note(config, "3"), "123");
        self.run("adopt --undo --yes").succeeds();
        assert_eq!(self.note(config, "4"), "1234");
        self.adopt(config).prints("Adopted 1 server.");
        assert_eq!(self.note(config, "5"), "12345");
    }
}

#[test]
fn data_beside_the_code_in_the_home_or_in_the_project_survives_adopt_update_and_undo() {
    for (config, place) in [
        (OWN, r#"path.join(__dirname, "data", "notes.txt")"#),
        (OWN, r#"path.join(os.homedir(), ".config", "keeper", "notes.txt")"#),
        (OWN, r#"path.join(os.homedir(), ".keeper.txt")"#),
        (PROJECT, r#"path.resolve("notes.txt")"#),
    ] {
        let user = User::new();
        user.publish_keeper("1.0.0", place);
        user.configure(config, "npx -y keeper@1.0.0");
        user.keeps_notes(config, || user.publish_keeper("1.1.0", place));
    }
}

#[test]
fn a_database_in_uvs_cache_survives_adopt_update_and_undo() {
    let user = User::new();
    user.publish_python_keeper("1.0");
    user.configure(OWN, "uvx keeper==1.0");
    user.keeps_notes(OWN, || user.publish_python_keeper("1.1"));
}

#[test]
fn entries_that_shared_their_data_still_do_even_without_namespaces() {
    let user = User::new();
    user.publish_keeper("1.0.0", r#"path.join(__dirname, "notes.txt")"#);
    [OWN, PROJECT].iter().for_each(|config| user.configure(config, "npx -y keeper"));
    user.note(OWN, "1");
    user.adopt(OWN);
    user.lab.configure("[tools.a.sandbox]\nwaive = ['namespaces']");
    assert_eq!(user.note(OWN, "2"), "12");
    user.adopt(PROJECT).prints("shares its state folder");
    assert_eq!([user.note(PROJECT, "3"), user.note(OWN, "4")], ["123", "1234"]);
    user.run("remove a --purge --yes").exits(2).mentions("the same state folder");
    user.run("check").succeeds();
}

#[test]
fn data_that_cannot_be_kept_leaves_the_entry_alone() {
    for (place, why) in [
        (r#"path.join(os.homedir(), ".diary", "notes.txt")"#, "may be another program's"),
        (r#"path.resolve("notes.txt")"#, "only the host knows"),
        (r#"path.join(__dirname, "shipped.txt")"#, "is not as its package ships it"),
    ] {
        let user = User::new();
        user.publish_keeper("1.0.0", place);
        user.lab.write("packages/npm/keeper/1.0.0/shipped.txt", "");
        user.configure(OWN, "npx -y keeper");
        user.note(OWN, "1");
        user.adopt(OWN).prints(why).prints("Nothing to change");
    }
}

#[test]
fn a_projects_own_program_or_registry_is_not_exchanged_for_a_strangers() {
    for (file, text, why) in [
        ("project/node_modules/.bin/greeter", "", "is installed in"),
        ("project/node_modules/greeter/package.json", r#"{"version": "0.1.0"}"#, "is installed in"),
        ("project/package.json", r#"{"name": "own", "bin": {"greeter": "x.js"}}"#, "is installed in"),
        ("project/.npmrc", "@corp:registry=http://127.0.0.1:1/", "another `@corp:registry`"),
    ] {
        let user = User::new();
        user.publish("1.0.0", json!({}));
        user.lab.write("project/package.json", "{}");
        user.lab.write(file, text);
        user.configure(PROJECT, "npx greeter");
        user.adopt(PROJECT).prints(why).prints("Nothing to change");
    }
}

#[test]
fn a_workspace_is_held_to_the_registry_of_the_project_around_it() {
    let user = User::new();
    user.lab.write("project/package.json", r#"{"workspaces": ["part"]}"#);
    user.lab.write("project/.npmrc", "@corp:registry=http://127.0.0.1:1/");
    user.lab.write("project/part/package.json", r#"{"name": "part"}"#);
    user.configure("project/part/.mcp.json", "npx @corp/server");
    user.adopt("project/part/.mcp.json").prints("another `@corp:registry`");
}

#[test]
fn a_build_does_not_fall_back_to_the_public_index() {
    let user = User::new();
    let mut add = user.with_uv("add pypi:keeper --install-scripts --yes");
    add.env("PIP_INDEX_URL", format!("http://me:hunter2@localhost:{}/simple", user.port));
    add.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", user.port));
    add.finish().exits(2).mentions("one index that needs no password").omits("hunter2");
}

#[test]
fn a_global_install_is_what_gets_pinned() {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.publish("2.0.0", json!({}));
    user.lab.write("user/.npmrc", format!("prefix={}\n", user.lab.path("global").display()));
    user.lab.shell(&format!("npm install --global --registry http://127.0.0.1:{} greeter@1.0.0", user.port));
    user.configure(OWN, "npx greeter");
    user.adopt(OWN).prints("Adopted 1 server.");
    assert_eq!(super::greeting(&user.lab, "a"), "Hello, Ada, from 1.0.0.");
}

#[test]
fn npms_global_settings_choose_the_registry() {
    let user = User::new();
    user.publish("0.0.7", json!({}));
    // An npm that overlooked the setting would go to the public registry, and is stopped on the way.
    let own = format!("prefix={}\nfetch-retries=0\nnoproxy=127.0.0.1\n", user.lab.path("global").display());
    user.lab.write("user/.npmrc", format!("{own}https-proxy=http://127.0.0.1:{}\n", user.port));
    user.lab.write("global/etc/npmrc", format!("registry=http://127.0.0.1:{}\n", user.port));
    user.lab.run("add npm:greeter --yes").succeeds().prints("greeter 0.0.7");
}

#[test]
fn the_python_index_does_not_depend_on_which_installer_is_there() {
    for (file, text) in [
        ("user/.config/pip/pip.conf", "[global]\nindex-url = INDEX\n"),
        ("user/.config/uv/uv.toml", "[[index]]\nurl = 'INDEX'\ndefault = true\n"),
    ] {
        let user = User::new();
        user.publish_python_keeper("0.0.7");
        user.lab.write(file, text.replace("INDEX", &format!("http://localhost:{}/simple", user.port)));
        for (name, programs) in [("with", installs::uv()), ("without", installs::python())] {
            let mut add = user.lab.command(&format!("add pypi:keeper --name {name} --no-surface --yes"));
            let folders = [programs.with_file_name(""), installs::python().with_file_name("")];
            // An installer that overlooked the setting would go to the public index, and is stopped on the way.
            add.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", user.port));
            add.env("PATH", std::env::join_paths(folders).unwrap())
                .finish()
                .succeeds()
                .prints("keeper 0.0.7");
        }
    }
}

#[test]
fn a_server_is_not_granted_the_files_of_the_program_that_it_is_named_after() {
    for (package, place) in [
        ("nvim-mcp", ".config/nvim"),
        ("nvim", ".config/nvim"),
        ("ssh-mcp", ".ssh"),
        ("chrome-mcp", ".config/google-chrome"),
        ("git-mcp", ".git-credentials"),
    ] {
        let user = User::new();
        let write =
            |file: &str, text: String| user.lab.write(format!("packages/npm/{package}/1.0.0/{file}"), text);
        write("package.json", json!({"name": package, "version": "1.0.0", "bin": "server.js"}).to_string());
        write(
            "server.js",
            NODE_SERVER.replace("PLACE", &format!(r#"path.join(os.homedir(), "{place}", "a")"#)),
        );
        user.lab.write(format!("user/{place}/a"), "");
        user.configure(OWN, &format!("npx -y {package}"));
        user.adopt(OWN).prints("may be another program's").prints("Nothing to change");
    }
}

#[test]
fn undo_takes_data_out_of_the_sandbox_and_nothing_that_would_be_run() {
    let user = User::new();
    user.publish_keeper("1.0.0", r#"path.join(__dirname, "notes.txt")"#);
    for shipped in ["util.js", "user.db.js", "shipped.json"] {
        user.lab.write(format!("packages/npm/keeper/1.0.0/{shipped}"), "");
    }
    user.configure(OWN, "npx -y keeper");
    user.note(OWN, "1");
    user.adopt(OWN);
    user.lab.shell(
        "cd $(find home -name .saved-files); mkdir .git ../.keeper ../.keeperrc.d; echo kept > new.json; \
         echo kept > ../.keeper/a; for file in util user.db shipped.json a.mts .env .git/config opencode.json \
         ../.keeperrc.d/a; do echo planted > $file; done",
    );
    user.run("adopt --undo --yes").succeeds().prints("Other files that a saved are kept in");
    user.lab.shell("! grep -rl planted user && grep -rl kept user").prints("new.json").prints(".keeper/a");
    assert_eq!(user.note(OWN, "2"), "12");
}

#[test]
fn a_saved_file_does_not_pass_for_a_module_of_the_install() {
    let user = User::new();
    let place = r#"path.join(__dirname, "notes.txt");
        for (const name of fs.readdirSync(__dirname).filter((name) => name.startsWith("plugin"))) process.exit(3);
        if (fs.existsSync(path.join(__dirname, "plugin.js"))) process.exit(4)"#;
    user.publish_keeper("1.0.0", place);
    user.publish_python_keeper("1.0");
    let check = "import os\nhere = os.path.dirname(__file__)\n\
        assert 'plugin.py' not in os.listdir(here) and not os.path.exists(here + '/plugin.py')\n";
    user.lab.write("packages/wheel/keeper/1.0/keeper/__init__.py", format!("{check}{PYTHON_SERVER}"));
    for (config, command) in [(OWN, "npx -y keeper"), (PROJECT, "uvx keeper==1.0")] {
        user.configure(config, command);
        user.note(config, "1");
        user.adopt(config).prints("Adopted 1 server.");
        user.lab.shell(
            "for saved in $(find home -name .saved-files); do mkdir -p $saved/keeper; \
             touch $saved/plugin.js $saved/keeper/plugin.py; done",
        );
        assert_eq!(user.note(config, "2"), "12");
    }
}

#[test]
fn no_program_of_a_project_is_run_to_learn_its_registry() {
    let user = User::new();
    user.lab.write("project/.npmrc", "@corp:registry=http://127.0.0.1:1/");
    for program in ["node", "npm", "npx"] {
        let script = format!("#!/bin/sh\ntouch {}\n", user.lab.path("ran").display());
        user.lab.write(format!("project/bin/{program}"), script);
    }
    user.lab.shell("chmod +x project/bin/*");
    for (command, why) in
        [("npx greeter", "another `@corp:registry`"), ("./bin/npx greeter", "lies in its project")]
    {
        user.configure(PROJECT, command);
        let mut adopt = user.command(&format!("adopt --yes --host-config {PROJECT}"));
        adopt.env("PATH", format!("bin:{}", std::env::var("PATH").unwrap())).finish().prints(why);
        assert!(!user.lab.path("ran").exists());
    }
}
