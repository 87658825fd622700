//! Which installers and runtimes are started outside the sandbox.

use std::path::Path;

use serde_json::json;

use super::{SERVER, User, greeting};
use crate::support::{Launch, Outcome, installs};

impl User {
    /// Writes a program that leaves the file `ran` if it is unconfined, and then becomes `real`.
    fn plant(&self, path: &str, real: &Path) {
        let (mark, real) = (self.lab.path("ran"), real.display());
        self.lab.write(path, format!("#!/bin/sh\n/bin/touch {}\nexec {real} \"$@\"\n", mark.display()));
        self.lab.chmod(path, 0o755);
    }

    fn has_run(&self) -> bool {
        std::fs::remove_file(self.lab.path("ran")).is_ok()
    }

    fn run_with_first_on_path(&self, folder: &str, arguments: &str) -> Outcome {
        let (first, uv) = (self.lab.path(folder), installs::uv().with_file_name(""));
        let path = format!("{}:{}:{}", first.display(), uv.display(), std::env::var("PATH").unwrap());
        self.command(arguments).env("PATH", path).finish()
    }
}

#[test]
fn no_installer_or_runtime_is_started_from_a_place_that_a_tool_can_write() {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.publish_wheel("1.0", "");
    user.plant("shared/bin/node", &installs::require("node"));
    user.plant("shared/bin/npm", &installs::require("npm"));
    user.plant("shared/bin/python3", &installs::python());
    user.plant("shared/bin/uv", &installs::uv());
    user.lab.shell("mkdir links && ln -s ../shared/bin/node ../shared/bin/uv links");
    user.lab.write("writer.mjs", SERVER);
    user.run_with_first_on_path("shared/bin", "add writer.mjs --name reader --no-surface --yes").succeeds();
    assert!(user.has_run(), "a program that no tool can write is used");

    user.run("add writer.mjs --write shared --no-surface --yes").succeeds();
    for (folder, arguments) in [
        ("shared/bin", "add npm:greeter --no-surface --yes"),
        ("shared/bin", "add pypi:teller --no-surface --yes"),
        ("links", "update greeter --yes"),
        ("links", "update teller --yes"),
    ] {
        user.run_with_first_on_path(folder, arguments).succeeds();
        assert!(!user.has_run(), "{arguments}");
    }
    user.run("add npm:greeter --name b --runtime links/node --yes").exits(2).mentions("a tool can write");
    assert!(!user.has_run());
}

#[test]
fn an_interpreter_in_the_folder_that_is_added_is_not_started_unconfined() {
    let user = User::new();
    user.lab.write("project/server.mjs", SERVER);
    user.plant("project/bin/node", &installs::require("node"));
    user.plant("project/.venv/bin/python", &installs::python());
    user.lab.write("project/server.py", "");
    user.run("add project/server.py --runtime project/.venv/bin/python --no-surface").exits(1);
    assert!(!user.has_run());
    user.run_with_first_on_path("project/bin", "add project --yes").succeeds();
    assert!(!user.has_run());
    assert!(greeting(&user.lab, "project").starts_with("Hello"));
}

#[test]
fn adopt_starts_no_interpreter_of_a_project_unconfined_but_follows_a_link_out_of_it() {
    let user = User::new();
    user.publish_wheel("1.0", "");
    user.lab.write("repo/app/server.py", "");
    user.lab.write("repo/app/server.mjs", SERVER);
    user.lab.folder("repo/.git");
    user.plant("repo/app/bin/node", &installs::require("node"));
    user.plant("repo/.venv/bin/python", &installs::python());
    user.plant("other-program", "/bin/true".as_ref());
    let adopt = |command: &str| {
        let config = json!({"mcpServers": {"a": {"command": command}}});
        user.lab.write("repo/app/.mcp.json", config.to_string());
        let outcome = user.run_with_first_on_path("none", "adopt --host-config repo/app/.mcp.json");
        assert!(!user.has_run(), "{command}");
        outcome
    };
    adopt("../.venv/bin/python server.py").mentions("in the sandbox");
    adopt("./bin/node server.mjs").mentions("in the sandbox");
    adopt("uvx --python ../.venv/bin/python teller").prints("lies in its project");
    adopt("uvx --python ../../other-program teller").prints("the Python that it asks for");
    std::os::unix::fs::symlink(installs::python(), user.lab.path("repo/app/bin/python")).unwrap();
    adopt("uvx --python ./bin/python teller").mentions("installing teller");
}
