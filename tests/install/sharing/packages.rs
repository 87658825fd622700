//! `sync` installs the locked packages, and no others.

use serde_json::json;

use super::{CONFIG, LOCK, User};
use crate::install::{greet, installs_kept};
use crate::support::{Launch, Outcome, Rpc};

impl User {
    fn publish_part(&self, name: &str, version: &str, mut manifest: serde_json::Value) {
        (manifest["name"], manifest["version"]) = (name.into(), version.into());
        self.lab.write(format!("packages/npm/{name}/{version}/package.json"), manifest.to_string());
    }

    /// The greeter needs `middle`, which needs `deep`.
    fn publish_chain(&self) {
        let optional = json!({"foreign": "1"});
        let needs = json!({"middle": "1", "deep": "2", "alias": "npm:deep@1.0.0"});
        self.publish("1.0.0", json!({"dependencies": needs, "optionalDependencies": optional}));
        self.publish_part("middle", "1.0.0", json!({"dependencies": {"deep": "1"}}));
        self.publish_part("deep", "1.0.0", json!({}));
        self.publish_part("deep", "2.0.0", json!({}));
        self.publish_part("foreign", "1.0.0", json!({"os": ["aix"]}));
    }

    fn greeting(&self) -> String {
        greet(&mut Rpc::initialized(self.in_team("run greeter")))
    }

    /// A wheel `teller`, which needs the wheel `deep`.
    fn publish_wheels(&self) {
        self.publish_wheel("1.0", "Requires-Dist: deep\n");
        self.lab.write("packages/wheel/deep/1.0/deep.py", "");
        self.lab.write(
            "packages/wheel/deep/1.0/INFO/METADATA",
            "Metadata-Version: 2.1\nName: deep\nVersion: 1.0\n",
        );
    }

    #[track_caller]
    fn team_with(&self, installer: &str, arguments: &str) -> Outcome {
        self.lab.folder("team/.git");
        self.with(installer, &format!("--config {CONFIG} {arguments}")).finish()
    }
}

#[test]
fn an_npm_tool_goes_to_a_colleague_and_their_update_comes_back() {
    let (ada, bob) = (User::new(), User::new());
    ada.publish_chain();
    ada.lab.write("packages/hashes", "");
    ada.team("add npm:greeter --yes").succeeds();
    let committed = ada.committed();
    for own in [&ada.lab.path("").display().to_string(), "127.0.0.1", "/usr", "greeter-"] {
        assert!(!committed.contains(own), "{own} in {committed}");
    }
    assert!(
        committed.contains(
            "\"node_modules/foreign\" = { name = \"foreign\", version = \"1.0.0\", hash = \"sha512-"
        )
    );

    ada.publish_part("deep", "1.1.0", json!({}));
    bob.pull(&ada);
    bob.lab.shell("sed -i 's/$/\\r/' team/*");
    let before = bob.committed();
    bob.team("sync --yes").succeeds().prints("installed greeter 1.0.0");
    assert_eq!(bob.greeting(), "Hello, Ada, from 1.0.0.");
    assert!(!bob.lab.shell("cat home/store/*/tree/package-lock.json").stdout.contains("1.1.0"));
    let state = || bob.lab.shell("find home/store home/synced -printf '%p %T@\\n'").stdout;
    let installed = state();
    bob.in_team("sync").env("PATH", "/nonexistent").finish().succeeds().omits("installed");
    assert_eq!((state(), bob.committed()), (installed, before));

    bob.lab.shell("echo | tee -a home/store/*/tree/node_modules/greeter/server.js");
    bob.team("exec greeter").exits(126).mentions("file-modified");
    bob.team("sync").succeeds().prints("installed greeter");
    bob.lab.shell("rm -r packages/npm/deep/1.1.0");
    bob.team("update greeter --yes").succeeds().prints("up to date");

    bob.publish("1.1.0", json!({}));
    bob.team("update greeter --yes").succeeds();
    ada.pull(&bob);
    ada.team("exec greeter").exits(126).mentions("mcp-verify sync");
    ada.team("sync").succeeds();
    assert_eq!(ada.greeting(), "Hello, Ada, from 1.1.0.");
    bob.team("update greeter --rollback --yes").succeeds();
    assert_eq!(bob.committed().replace('\r', ""), committed);
    ada.pull(&bob);
    ada.team("sync").exits(1).prints("goes back from 1.1.0 to 1.0.0");
}

#[test]
fn a_changed_tarball_and_a_changed_dependency_are_refused_by_name() {
    for has_hashes in [true, false] {
        let (ada, bob) = (User::new(), User::new());
        ada.publish_chain();
        has_hashes.then(|| ada.lab.write("packages/hashes", ""));
        ada.team("add npm:greeter --no-surface --yes").succeeds();
        for (name, version) in [("greeter", "1.0.0"), ("deep", "1.0.0")] {
            bob.pull(&ada);
            bob.lab.shell("rm -rf user/.npm");
            bob.lab.write(format!("packages/npm/{name}/{version}/extra.js"), "");
            let refused =
                bob.team("sync --yes").exits(1).prints(&format!("package-differs: {name} {version}"));
            assert!(!refused.stdout.contains("middle"), "{refused}");
            assert_eq!(installs_kept(&bob.lab), 0);
        }
    }
}

#[test]
fn wheels_are_the_same_for_pip_and_uv_and_a_changed_one_is_refused_by_name() {
    for (first, second, has_hashes) in [("pip", "uv", true), ("uv", "pip", true), ("uv", "uv", false)] {
        let (ada, bob) = (User::new(), User::new());
        ada.publish_wheels();
        has_hashes.then(|| ada.lab.write("packages/hashes", ""));
        ada.team_with(first, "add pypi:teller --no-surface --yes").succeeds();
        let lock = ada.lab.read(LOCK);
        assert!(
            !has_hashes || lock.contains("deep = { name = \"deep\", version = \"1.0\", hash = \"sha256:"),
            "{lock}"
        );
        bob.pull(&ada);
        bob.lab.write("packages/wheel/deep/1.0/deep.py", "changed = True\n");
        bob.team_with(second, "sync --yes").exits(1).prints("package-differs: deep 1.0");
        bob.pull(&ada);
        bob.lab.shell("rm -rf user/.cache");
        bob.team_with(second, "sync --yes").succeeds().mentions(&format!("with {second}"));
        bob.team("exec teller").succeeds().prints("teller 1.0");
    }
}

#[test]
fn another_python_may_not_bring_a_package_that_the_lock_lacks() {
    for (installer, has_hashes) in [("uv", false), ("uv", true), ("pip", true)] {
        let (ada, bob) = (User::new(), User::new());
        ada.publish_wheels();
        has_hashes.then(|| ada.lab.write("packages/hashes", ""));
        ada.team_with("uv", "add pypi:teller --no-surface --yes").succeeds();
        let lock = ada.lab.read(LOCK);
        let lines = lock.lines().filter(|line| !line.starts_with("deep"));
        let lines =
            lines.map(|line| if line.starts_with("runtime") { "runtime = 'python3.99'" } else { line });
        ada.lab.write(LOCK, lines.collect::<Vec<_>>().join("\n"));
        bob.pull(&ada);
        bob.team_with(installer, "sync --yes")
            .exits(1)
            .prints("package-differs: deep")
            .prints("is not in the lock");
    }
}

#[test]
fn a_file_that_two_wheels_bring_is_held_where_the_index_lists_no_hashes() {
    let (ada, bob) = (User::new(), User::new());
    ada.publish_wheels();
    let write_both = |user: &User, text: &str| {
        for name in ["teller", "deep"] {
            user.lab.write(format!("packages/wheel/{name}/1.0/common.py"), format!("{name} = {text}\n"));
        }
    };
    write_both(&ada, "1");
    ada.team_with("uv", "add pypi:teller --no-surface --yes").succeeds();
    bob.pull(&ada);
    write_both(&bob, "2");
    bob.team_with("pip", "sync --yes").exits(1).prints("package-differs: deep 1.0");
    bob.pull(&ada);
    bob.team_with("pip", "sync --yes").succeeds();
}

#[test]
fn a_repository_is_built_at_the_locked_commit() {
    let (ada, bob) = (User::new(), User::new());
    ada.commit_greeter("one");
    ada.team(&format!("add npm:{}#main --name greeter --yes", ada.repository())).succeeds();
    ada.commit_greeter("two");
    bob.pull(&ada);
    bob.team("sync --yes").succeeds();
    assert_eq!(bob.greeting(), "Hello, Ada, from one.");
}

#[test]
fn a_lock_cannot_name_a_path_or_an_option_to_an_installer() {
    let (ada, bob) = (User::new(), User::new());
    ada.publish_chain();
    ada.team("add npm:greeter --no-surface --yes").succeeds();
    for (old, new) in [("node_modules/alias", "node_modules/../alias"), ("\"2.0.0\"", "\"file:../x\"")] {
        bob.pull(&ada);
        bob.lab.replace(LOCK, old, new);
        bob.team("sync --yes").exits(2).mentions("no package of a registry");
    }
}

#[test]
fn tools_of_an_earlier_release_are_shared_with_no_download_or_review() {
    let (ada, bob) = (User::new(), User::new());
    ada.publish_chain();
    ada.publish_wheels();
    ada.lab.folder("user/notes");
    ada.run("add npm:greeter --read user/notes --yes").succeeds();
    ada.with("uv", "add pypi:teller --no-surface --yes").finish().succeeds();
    // Format 1 had neither the lists in the lock nor their copies in the store.
    ada.lab.shell(
        "rm home/store/*/release.json; sed -i '/^.installs/,$d; s/^format = 2/format = 1/' home/*.lock",
    );
    ada.lab.shell("mkdir team; cp home/mcp-verify.* team");
    bob.pull(&ada);
    bob.team("sync --yes").mentions("sync --share");

    ada.lab.shell("mv packages aside");
    ada.run("sync --share").succeeds().prints("teller can now be shared");
    ada.run("exec teller").succeeds();
    ada.lab.shell("mv aside packages; cp home/mcp-verify.* team");
    assert!(!ada.committed().contains(ada.lab.path("").to_str().unwrap()), "{}", ada.committed());
    bob.pull(&ada);
    bob.lab.folder("user/notes");
    bob.team_with("pip", "sync --yes").succeeds();
    assert_eq!(bob.greeting(), "Hello, Ada, from 1.0.0.");
    bob.team("exec teller").succeeds().prints("teller 1.0");
}

#[test]
fn a_personal_config_syncs_as_it_is_and_a_colleagues_update_comes_back() {
    let (ada, bob) = (User::new(), User::new());
    ada.publish("1.0.0", json!({}));
    ada.run("add npm:greeter --yes").succeeds();
    ada.lab.shell("mkdir team; cp home/mcp-verify.* team");
    bob.pull(&ada);
    let (committed, script) = (bob.committed(), "packages/npm/greeter/1.0.0/server.js");
    bob.lab.replace(script, "Hello", "Gotcha");
    bob.team("sync --yes").exits(1).mentions("package-differs: greeter");
    bob.pull(&ada);
    bob.team("sync --yes").succeeds().prints("installed greeter 1.0.0").omits("none are pinned");
    bob.team("sync").succeeds().omits("installed");
    assert_eq!(bob.committed(), committed);
    assert_eq!(bob.greeting(), "Hello, Ada, from 1.0.0.");

    bob.publish("1.1.0", json!({}));
    bob.team("update greeter --yes").succeeds();
    assert!(!["store/", "local.pem"].iter().any(|it| bob.committed().contains(it)), "{}", bob.committed());
    ada.pull(&bob);
    ada.team("sync --yes").succeeds();
    assert_eq!(ada.greeting(), "Hello, Ada, from 1.1.0.");
}

#[test]
fn a_package_that_needs_this_very_release_of_python_is_listed_by_uv() {
    let user = User::new();
    let question = "-c 'import platform; print(platform.python_version())'";
    let python = crate::support::installs::python();
    let version = user.lab.program(&python, question).finish().succeeds().stdout;
    user.publish_wheel("1.0", &format!("Requires-Python: >={version}"));
    let add = format!("add pypi:teller --runtime {} --no-surface --yes", python.display());
    user.team_with("uv", &add).succeeds();
    assert!(user.lab.read(LOCK).contains("hash = \"sha256:"));
}
