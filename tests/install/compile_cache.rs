//! The compile caches that `add` makes, with a Node that is new enough to have one.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{User, empty_home, greeting, tree};
use crate::support::{Lab, Launch, Outcome, Rpc, installs};

/// Has Node say on standard error what it makes of each entry of its cache.
const TRACE: &str = "--env NODE_DEBUG_NATIVE=COMPILE_CACHE";

fn node_22() -> PathBuf {
    installs::conda_prefix("nodejs", "22.22.3").join("bin/node")
}

fn cache_of(tree: &Path) -> PathBuf {
    tree.with_file_name("compile-cache")
}

/// The names of the modules whose bytecode came from the cache.
fn cached(outcome: &Outcome) -> Vec<&str> {
    let paths = outcome.stderr.lines().filter_map(|line| Some(line.split_once(" was accepted,")?.0));
    let mut names: Vec<_> = paths.filter_map(|path| path.rsplit('/').next()).collect();
    names.sort();
    names
}

impl User {
    /// Publishes `greeter` with these files. The first is its program.
    fn publish_files(&self, files: &[(&str, &str)]) {
        self.publish("1.0.0", json!({"bin": files[0].0}));
        for (name, text) in files {
            self.lab.write(format!("packages/npm/greeter/1.0.0/{name}"), text);
        }
    }

    fn add_on_node_22(&self, flags: &str) -> Outcome {
        let mut add = self.command(&format!("add npm:greeter --yes {flags}"));
        add.arg("--runtime").arg(node_22()).finish().succeeds()
    }
}

#[test]
fn modules_of_both_kinds_are_compiled_without_running_and_a_launch_uses_them() {
    let user = User::new();
    user.publish_files(&[
        ("main.js", "import a from './a.cjs'; console.log(a, (await import('./c.js')).c); process.exit(3);"),
        ("a.cjs", "module.exports = require('./b.cjs') + 1;"),
        ("b.cjs", "module.exports = 1; process.on('exit', () => { process.exitCode = 3; });"),
        ("c.js", "export const c = import.meta.filename.split('/').pop();"),
    ]);
    // Had a module run while it was compiled, Node would have ended with status 3 and left no cache.
    user.add_on_node_22(&format!("--no-surface {TRACE}")).omits("warning");
    let outcome = user.run("exec greeter").exits(3).prints("2 c.js");
    assert_eq!(cached(&outcome), ["a.cjs", "b.cjs", "c.js", "main.js"]);

    // Only a seal holds the cache.
    user.lab.replace(
        Lab::CONFIG,
        "[tools.greeter]",
        "[tools.greeter.sandbox]\nwaive = ['seal']\n[tools.greeter]",
    );
    assert!(cached(&user.run("exec greeter").exits(3).prints("2 c.js")).is_empty());
}

#[test]
fn any_account_can_read_the_cache_under_a_strict_umask() {
    let user = User::new();
    let main = "import fs from 'node:fs';
        const options = { recursive: true, withFileTypes: true };
        const files = fs.readdirSync(process.env.NODE_COMPILE_CACHE, options).filter((it) => it.isFile());
        console.log(new Set(files.map((it) => fs.statSync(`${it.parentPath}/${it.name}`).mode.toString(8))));";
    user.publish_files(&[("main.js", main)]);
    user.add_on_node_22("--no-surface");
    let mut launch = user.lab.program("sh", r#"-c 'umask 077; exec "$0" exec greeter'"#);
    launch.arg(user.lab.command("").get_program()).finish().succeeds().prints("{ '100644' }");
}

#[test]
fn what_the_cache_lacks_still_runs_and_nothing_is_reported() {
    let user = User::new();
    let main = "import { execFileSync } from 'node:child_process';
        const late = `${import.meta.dirname}/late.js`;
        await import(late);
        for (const options of [[], ['--max-old-space-size=99']]) {
            execFileSync(process.execPath, [...options, late], { stdio: 'inherit' });
        }";
    user.publish_files(&[
        ("main.js", main),
        ("late.js", "console.log('late', 'NODE_COMPILE_CACHE' in process.env);"),
    ]);
    user.add_on_node_22("--no-surface");
    let outcome = user.run("exec greeter").succeeds();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), (&*"late true\n".repeat(3), ""));
    user.run("check").succeeds();
}

#[test]
fn recorded_imports_are_used_and_the_program_meets_no_trace_of_them() {
    let user = User::new();
    let main = "import word from '#word'; import data from './data.json' with { type: 'json' };
        import { createRequire, register } from 'node:module';
        register('./loader.js', import.meta.url);
        const modules = Object.keys(createRequire(import.meta.url).cache).filter((it) => it.endsWith('.cjs'));
        console.log(word, data, (await import('#word')).default,
            process.env.NODE_OPTIONS, process.execArgv, modules);";
    let loader = "export const resolve = (name, context, next) => next(name === '#word' ? './hooked.js' : name, context);";
    let words = ["plain", "other", "hooked"].map(|word| format!("export default '{word}';"));
    user.publish_files(&[
        ("main.js", main),
        ("loader.js", loader),
        ("data.json", "7"),
        ("lib/plain.js", &words[0]),
        ("other.js", &words[1]),
        ("hooked.js", &words[2]),
    ]);
    // Node warns of the double slash whenever it resolves this itself.
    let imports = json!({"#word": {"other": "./other.js", "default": "./lib//plain.js"}});
    user.publish("1.0.0", json!({"bin": "main.js", "imports": imports}));
    user.add_on_node_22("--no-surface");
    let expected = "plain 7 hooked --no-global-search-paths [] []";
    user.run("exec greeter").succeeds().prints(expected).omits("DEP0166");

    let set = |from: &str, to: &str| user.lab.replace(Lab::CONFIG, from, to);
    set("[tools.greeter]", "[tools.greeter]\nenv.NODE_OPTIONS = '--conditions=other'");
    user.run("exec greeter").succeeds().prints("other 7 hooked");
    set("env.NODE_OPTIONS = '--conditions=other'", "");
    fs::remove_file(cache_of(&tree(&user.lab))).unwrap();
    user.run("exec greeter").succeeds().prints(expected).mentions("DEP0166");
}

#[test]
fn a_changed_cache_refuses_the_launch_until_update_replaces_it() {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.add_on_node_22("");
    user.run("update greeter --yes").succeeds().prints("is up to date");

    let cache = cache_of(&tree(&user.lab));
    let mut bytes = fs::read(&cache).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&cache, bytes).unwrap();
    user.run("exec greeter").exits(126).mentions("compile-cache is not what was signed");
    user.run("check").exits(1).mentions("compile-cache is not what was signed");

    user.run("update greeter --yes").succeeds().prints("a fresh copy of what was pinned");
    assert!(greeting(&user.lab, "greeter").contains("1.0.0"));
    fs::remove_file(cache_of(&tree(&user.lab))).unwrap();
    assert!(greeting(&user.lab, "greeter").contains("1.0.0"));
}

#[test]
fn a_cache_is_no_part_of_the_digest_and_one_that_another_key_signed_is_not_used() {
    let [ours, theirs] = [User::new(), User::new()];
    for user in [&ours, &theirs] {
        user.publish_files(&[("main.js", "console.log('NODE_COMPILE_CACHE' in process.env);")]);
    }
    ours.add_on_node_22("--no-surface");
    // One index serves both, since npm writes its address into the tree.
    let mut add = ours.command("add npm:greeter --yes --no-surface --runtime");
    add.arg(node_22()).env("MCP_VERIFY_HOME", theirs.lab.path("home")).finish().succeeds();
    let digest = |user: &User| user.run("check --format json").json()["tools"][0]["digest"].clone();
    assert!(digest(&ours).is_string());
    assert_eq!(digest(&ours), digest(&theirs));

    ours.run("exec greeter").succeeds().prints("true");
    for name in ["compile-cache", "compile-cache.manifest.json"] {
        fs::copy(tree(&theirs.lab).with_file_name(name), tree(&ours.lab).with_file_name(name)).unwrap();
    }
    ours.run("exec greeter").succeeds().prints("false");
}

#[test]
fn a_package_that_cannot_be_compiled_is_added_without_a_cache() {
    let user = User::new();
    user.publish_files(&[("main.js", "console.log('ran');")]);
    // This Node is the real one, except that it fails when it is asked to compile.
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = --version ] && exec echo v22.22.3\n[ \"$1\" = --expose-internals ] && exit 9\n\
         [ \"$2\" = process.execPath ] && exec echo \"$0\"\nexec {} \"$@\"\n",
        installs::require("node").display()
    );
    let node = user.lab.write("runtime/bin/node", script);
    user.lab.chmod("runtime/bin/node", 0o755);
    let mut add = user.command("add npm:greeter --yes --no-surface --runtime");
    add.arg(node).finish().succeeds().mentions("has no compile cache");
    assert!(!cache_of(&tree(&user.lab)).exists());
    user.run("exec greeter").succeeds().prints("ran");
}

#[test]
fn the_filesystem_server_answers_from_its_cache_as_it_does_bare() {
    let lab = empty_home();
    let note = lab.write("notes/today.txt", "buy milk");
    let source = "npm:@modelcontextprotocol/server-filesystem@2026.8.31";
    let mut add = lab.online(&format!("add {source} --read notes --yes --runtime"));
    add.arg(node_22()).arg("--").arg(lab.path("notes")).finish().succeeds();
    let mut bare = lab.program(node_22(), "");
    let program = "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";
    bare.arg(tree(&lab).join(program)).arg(lab.path("notes"));
    let [bare, ours] = [bare, lab.command("run filesystem")].map(|command| {
        let mut server = Rpc::initialized(command);
        let calls = ["read_text_file", "list_directory"].map(|tool| server.call(tool, json!({"path": note})));
        (server.request("tools/list", json!({})), calls)
    });
    assert_eq!(ours, bare);
    assert!(bare.1[0].to_string().contains("buy milk"));

    lab.replace(
        Lab::CONFIG,
        "[tools.filesystem]",
        "[tools.filesystem]\nenv.NODE_DEBUG_NATIVE = 'COMPILE_CACHE'",
    );
    let traced = lab.run("exec filesystem").succeeds().omits(".js was not initialized").omits("was rejected");
    assert!(cached(&traced).len() > 200);
}
