//! A program that starts from the table of imports in its compile cache behaves as it does bare.

use std::fs;

use serde_json::json;

use super::{User, tree};
use crate::support::{Launch, installs};

/// Adds a package of these files, whose program is `main.js`, and expects the same output bare and launched.
/// Returns whether its cache has a table.
#[track_caller]
fn prints_as_bare(files: &[(&str, &str)], expected: &str) -> bool {
    let (user, node) = (User::new(), installs::conda_prefix("nodejs", "22.22.3").join("bin/node"));
    user.publish("1.0.0", json!({"bin": "main.js"}));
    for (name, text) in files {
        user.lab.write(format!("packages/npm/greeter/1.0.0/{name}"), text);
    }
    let mut add = user.command("add npm:greeter --yes --no-surface --runtime");
    add.arg(&node).finish().succeeds().omits("has no compile cache");

    let (tree, mut bare) = (tree(&user.lab), user.lab.program(&node, ""));
    assert_eq!(bare.arg(tree.join("node_modules/greeter/main.js")).finish().succeeds().stdout, expected);
    assert_eq!(user.run("exec greeter").succeeds().stdout, expected);
    let cache = fs::read(tree.with_file_name("compile-cache")).unwrap();
    String::from_utf8_lossy(&cache).lines().next().unwrap().contains("imports.json")
}

#[test]
fn a_name_that_node_uses_internally_leads_to_the_package_and_not_into_node() {
    let files = [
        ("main.js", "import './lib/user.js';"),
        (
            "lib/package.json",
            r#"{"name": "internal", "type": "module", "exports": {"./errors": "./own.js"}}"#,
        ),
        ("lib/user.js", "import word from 'internal/errors'; console.log(word);"),
        ("lib/own.js", "export default 'own';"),
    ];
    assert!(!prints_as_bare(&files, "own\n"));
}

#[test]
fn require_workers_and_children_resolve_by_their_own_conditions() {
    let main = "import word from 'dual'; import old from './old.cjs';
        import { fork } from 'node:child_process'; import { once } from 'node:events';
        import { createRequire } from 'node:module'; import { Worker } from 'node:worker_threads';
        const other = new URL('other.js', import.meta.url);
        const [fromWorker] = await once(new Worker(other), 'message');
        const [fromChild] = await once(fork(other, { execArgv: ['--conditions=child'] }), 'message');
        console.log(word, createRequire(import.meta.url)('dual'), old, fromWorker, fromChild);";
    let other = "import word from 'dual'; import { parentPort } from 'node:worker_threads';
        if (parentPort) parentPort.postMessage(word); else process.send(word);";
    let exports = json!({"child": "./child.cjs", "import": "./import.js", "require": "./require.cjs"});
    let files = [
        ("main.js", "import './lib/main.js';"),
        ("lib/package.json", &json!({"name": "dual", "type": "module", "exports": exports}).to_string()),
        ("lib/main.js", main),
        ("lib/other.js", other),
        ("lib/old.cjs", "module.exports = [require('./import.js').default, typeof require.cache].join();"),
        ("lib/import.js", "export default 'imported';"),
        ("lib/require.cjs", "module.exports = 'required';"),
        ("lib/child.cjs", "module.exports = 'child';"),
    ];
    assert!(prints_as_bare(&files, "imported required imported,object imported child\n"));
}
