//! Packages from Git repositories, which are folders of the test.

use serde_json::json;

use super::{SERVER, User, assert_nothing_added, greeting, tree};
use crate::support::Launch;

impl User {
    /// Commits the folder `repo`, and returns the commit.
    pub(super) fn commit(&self) -> String {
        let commit = "git -c user.name=test -c user.email=test@example.com commit -qm next";
        let script = format!("cd repo; git init -qb main; git add .; {commit}; git rev-parse HEAD");
        self.lab.shell(&script).stdout.trim().into()
    }

    pub(super) fn repository(&self) -> String {
        format!("git+file://{}", self.lab.path("repo").display())
    }

    /// Commits the example server, which only its `prepare` script puts in place with a development dependency.
    pub(super) fn commit_greeter(&self, greeting: &str) -> String {
        let (lab, canary) = (&self.lab, self.lab.path("canary"));
        let builder = json!({"name": "builder", "version": "1.0.0", "bin": "build.sh"});
        lab.write("packages/npm/builder/1.0.0/package.json", builder.to_string());
        let build = format!("#!/bin/sh\ncp source.txt server.js; touch {} || true\n", canary.display());
        lab.write("packages/npm/builder/1.0.0/build.sh", build);
        let manifest = json!({"name": "greeter", "version": "1.0.0", "type": "module", "bin": "server.js",
            "scripts": {"prepare": "builder"}, "devDependencies": {"builder": "1.0.0"}});
        lab.write("repo/package.json", manifest.to_string());
        lab.write("repo/source.txt", SERVER.replace("a verified tool", greeting));
        self.commit()
    }
}

#[test]
fn a_repository_is_built_in_the_sandbox_and_stays_at_its_commit_until_an_update() {
    let user = User::new();
    let (lab, first) = (&user.lab, user.commit_greeter("one"));
    user.run(&format!("add npm:{}#main --name g --yes", user.repository())).succeeds().prints(&first);
    assert!(!lab.path("canary").exists() && !tree(lab).join("node_modules/builder").exists());

    let second = user.commit_greeter("two");
    assert_eq!(greeting(lab, "g"), "Hello, Ada, from one.");
    user.run("update g --yes").succeeds().prints(&second);
    assert_eq!(greeting(lab, "g"), "Hello, Ada, from two.");
    user.run("update g --yes").succeeds().prints("up to date");
    user.run(&format!("update g --to {first:.10} --yes")).succeeds();
    assert_eq!(greeting(lab, "g"), "Hello, Ada, from one.");
}

#[test]
fn a_repository_cannot_steer_the_npm_that_downloads() {
    for (plant, why) in [
        ("echo @a:registry=http://127.0.0.1:1 > .npmrc", "chooses another registry"),
        ("git clone -q . inner", "submodules"),
    ] {
        let user = User::new();
        user.commit_greeter("one");
        user.lab.shell(&format!("cd repo; {plant}"));
        user.commit();
        user.run(&format!("add npm:{} --yes", user.repository())).exits(2).mentions(why);
        assert_nothing_added(&user.lab);
    }
    let user = User::new();
    let mine = user.lab.write("mine.json", "{}");
    user.lab.shell(&format!("mkdir repo; ln -s {} repo/package-lock.json", mine.display()));
    user.commit_greeter("one");
    user.run(&format!("add npm:{} --no-surface --yes", user.repository())).succeeds();
    assert_eq!(user.lab.read("mine.json"), "{}");
}

#[test]
fn a_python_project_in_a_repository_is_built_in_the_sandbox() {
    for installer in ["pip", "uv"] {
        let user = User::new();
        let (lab, run) = (&user.lab, |arguments: &str| user.with(installer, arguments).finish());
        user.publish_sdist("raw");
        lab.shell("mkdir repo; mv packages/sdist/raw/1.0 repo/part");
        let commit = user.commit();
        let add = format!("add pypi:{}@{commit}#subdirectory=part --no-surface --yes", user.repository());
        run(&add).succeeds().prints(&commit);
        lab.run("exec part").succeeds().prints("built");
        run("update part --yes").succeeds().prints("up to date");
        assert!(!lab.path("canary").exists());

        lab.shell("printf '[tool.uv.sources]\\nx = { path = \"x\" }\\n' >> repo/part/pyproject.toml");
        user.commit();
        run("update part --to main --yes").exits(2).mentions("[tool.uv.sources]");
    }
}

#[test]
fn a_repository_starts_none_of_the_users_filters() {
    let user = User::new();
    let (lab, canary) = (&user.lab, user.lab.path("canary"));
    lab.write("repo/.gitattributes", "*.txt filter=tidy\n");
    lab.write("repo/tidy.sh", format!("touch {}; cat", canary.display()));
    user.commit_greeter("one");
    lab.shell("git config --global filter.tidy.smudge 'sh tidy.sh || cat'");
    lab.write("repo/z.txt", "checked out after the script");
    user.commit();
    user.run(&format!("add npm:{} --no-surface --yes", user.repository())).succeeds();
    assert!(!canary.exists());
    lab.shell("git clone -q repo plain");
    assert!(canary.exists(), "a plain clone does run it");
}

#[test]
fn a_build_cannot_point_its_folder_at_one_of_the_users() {
    let user = User::new();
    let mine = user.lab.write("mine/package.json", r#"{"name": "private", "version": "1.0.0"}"#);
    let swap = format!("rm -rf * .p*; rmdir $PWD && ln -s {} $PWD", mine.parent().unwrap().display());
    user.publish("1.0.0", json!({"scripts": {"postinstall": format!("cd ../..; {swap}")}}));
    let outcome = user.run("add npm:greeter --install-scripts --no-surface --yes");
    outcome.exits(2).mentions("Permission denied");
    assert_eq!(user.lab.shell("ls -A mine").stdout, "package.json\n");
}

#[test]
fn a_repositorys_wheel_gets_no_dependency_from_git_or_from_the_users_files() {
    let user = User::new();
    let lab = &user.lab;
    user.publish_sdist("raw");
    user.publish_sdist("private");
    lab.shell(
        "mv packages/sdist/raw/1.0 repo; mv packages/sdist/private/1.0 mine; cp repo/backend.py backend.py",
    );
    lab.shell("cd mine; python3 -c 'import backend; backend.build_wheel(\".\")'; rm ../canary");
    // Git starts this program for an `ssh://` address.
    let ssh = format!("touch {}; false", lab.path("canary").display());
    let wheel = format!("file://{}", lab.path("mine/private-1.0-py3-none-any.whl").display());
    for (installer, address, why) in [
        ("uv", "git+ssh://localhost/private", "not allowed"),
        ("uv", &wheel, "this machine's files"),
        ("pip", &wheel, "this machine's files"),
    ] {
        let needs =
            format!("Version: 1.0\\nRequires-Dist: private @ {address}\\n\",\n        info + \"/WHEEL");
        let plain = "Version: 1.0\\n\",\n        info + \"/WHEEL";
        lab.write("repo/backend.py", lab.read("backend.py").replace(plain, &needs));
        lab.write("repo/installer", installer);
        user.commit();
        let mut add = user.with(installer, &format!("add pypi:{} --no-surface --yes", user.repository()));
        // An installer can read a folder of links, and would find no other of the user's.
        add.env("PIP_FIND_LINKS", lab.path("mine")).env("UV_FIND_LINKS", lab.path("mine"));
        add.env("GIT_SSH_COMMAND", &ssh).finish().exits(2).mentions(why);
        assert!(!lab.path("canary").exists());
    }
}
