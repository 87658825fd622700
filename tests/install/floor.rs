//! Packages under the administrator's floor.

use serde_json::json;

use super::{User, assert_nothing_added, greet, tree};
use crate::support::floor::{FLOOR, under_floor};
use crate::support::{Launch, Outcome, Rpc};

impl User {
    #[track_caller]
    fn run_under(&self, floor: &str, arguments: &str) -> Outcome {
        self.lab.write(FLOOR, floor);
        under_floor(&self.lab, &self.command(arguments)).finish()
    }
}

/// A floor that allows these entries, and the test's registries.
fn allowing(entries: &str) -> String {
    format!("allow = ['registry:http://127.0.0.1:*', 'registry:http://localhost:*', {entries}]")
}

#[test]
fn a_source_that_the_floor_refuses_is_not_downloaded() {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    for (floor, source, words) in [
        (allowing("'npm:other'"), "npm:greeter --name other", "npm:greeter is not under `allow`"),
        (allowing("'npm:greeter'"), "npm:greeter --with other@1", "npm:other is not under `allow`"),
        (allowing("'npm:*'") + "\ndeny = ['npm:greeter']", "npm:greeter", "`deny` has \"npm:greeter\""),
        ("deny = ['pypi:a-b']".into(), "pypi:A__b[all]==1", "`deny` has \"pypi:a-b\""),
    ] {
        user.run_under(&floor, &format!("add {source} --yes")).exits(2).mentions(words).omits("installing");
        assert_nothing_added(&user.lab);
    }
}

#[test]
fn an_allowed_name_is_not_taken_from_another_registry() {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.publish_wheel("1.0", "");
    for (floor, source, words) in [
        ("allow = ['npm:greeter']", "npm:greeter", "registry:http://127.0.0.1"),
        ("allow = ['pypi:teller']", "pypi:teller", "ask for \"registry:http://localhost"),
        ("network_deny = ['localhost']", "npm:greeter", "`network_deny` has \"localhost\""),
    ] {
        user.run_under(floor, &format!("add {source} --no-surface --yes")).exits(2).mentions(words);
        assert_nothing_added(&user.lab);
    }
}

#[test]
fn an_installed_package_is_known_by_its_signed_files_and_not_by_its_record() {
    let user = User::new();
    let (lab, floor) = (&user.lab, allowing("'npm:greeter', 'pypi:Teller'"));
    user.publish("1.0.0", json!({}));
    user.publish_wheel("1.0", "");
    user.run_under(&floor, "add npm:greeter --yes").succeeds();
    user.run_under(&floor, "add pypi:teller --no-surface --yes").succeeds();
    user.run_under(&floor, "exec teller").succeeds().prints("teller 1.0");
    let mut server = Rpc::initialized(under_floor(lab, &lab.command("run greeter")));
    assert_eq!(greet(&mut server), "Hello, Ada, from 1.0.0.");

    let other = allowing("'npm:other'");
    user.run_under(&other, "run greeter").exits(126).mentions("npm:greeter is not under `allow`");
    user.run_under(&other, "update greeter --yes").mentions("not under `allow`").omits("installing");
    lab.replace(tree(lab).with_file_name("install.json"), "\"name\": \"greeter\"", "\"name\": \"other\"");
    user.run_under(&other, "run greeter").exits(126).mentions("not under `allow`");
    user.run_under("deny = ['npm:greeter']", "run greeter").exits(126).mentions("`deny` has");
    user.run_under(&other, "remove greeter --yes").succeeds();
}

#[test]
fn a_repository_does_not_pass_for_the_package_that_it_names() {
    let user = User::new();
    user.commit_greeter("one");
    user.run(&format!("add npm:{} --name greeter --yes", user.repository())).succeeds();
    let record = tree(&user.lab).with_file_name("install.json");
    let mut claim: serde_json::Value = serde_json::from_str(&user.lab.read(&record)).unwrap();
    claim["source"] = json!({"npm": {"name": "greeter", "version": null}});
    user.lab.write(record, claim.to_string());
    user.run_under("allow = ['npm:greeter']", "check").exits(1).mentions("repo is not under `allow`");
    user.run_under("deny = ['npm:greeter']", "check").exits(1).mentions("`deny` has");
    user.run_under(&format!("allow = ['{}']", user.lab.path("repo").display()), "check").succeeds();
}

#[test]
fn an_install_script_cannot_make_a_package_pass_for_a_repository() {
    let user = User::new();
    let script = "echo abc https://a.test/allowed > ../../git-commit.txt";
    user.publish("1.0.0", json!({"scripts": {"postinstall": script}}));
    let outcome = user.run("add npm:greeter --install-scripts --no-surface --yes");
    outcome.exits(2).mentions("would pass for a repository");
    assert_nothing_added(&user.lab);
    user.run("add npm:greeter --no-surface --yes").succeeds();
}

#[test]
fn a_denied_dependency_is_refused_under_an_alias_before_any_script_runs() {
    let user = User::new();
    user.lab.write("packages/npm/bad/1.0.0/package.json", r#"{"name": "bad", "version": "1.0.0"}"#);
    user.publish("1.0.0", json!({"dependencies": {"fine": "npm:bad@1"}, "scripts": {"install": "exit 7"}}));
    let outcome = user.run_under("deny = ['npm:bad']", "add npm:greeter --install-scripts --yes");
    outcome.exits(2).mentions("npm:bad (node_modules/fine) is denied");
    assert_nothing_added(&user.lab);
}

#[test]
fn no_variable_of_an_installer_brings_packages_past_the_allowed_ones() {
    let user = User::new();
    user.publish_wheel("1.0", "");
    let lab = &user.lab;
    lab.shell("mkdir -p allowed/wheels mine; echo other > more.txt");
    let [allowed, mine, more] =
        ["allowed/wheels", "mine", "more.txt"].map(|it| lab.path(it).display().to_string());
    lab.write(FLOOR, allowing(&format!("'pypi:teller', '{}'", lab.path("allowed/*").display())));
    let add = |variables: &[&str], value: &str| {
        let mut command = user.with("uv", "add pypi:teller --no-surface --yes");
        under_floor(lab, command.envs(variables.iter().map(|name| (name, value)))).finish()
    };
    let links = ["UV_FIND_LINKS", "PIP_FIND_LINKS"];
    for value in [mine.clone(), format!("{allowed},{mine}"), format!("file://{allowed}/%2e%2e/%2e%2e/mine")] {
        add(&links, &value).exits(2).mentions("`find-links`").mentions("mine is not under `allow`");
    }
    add(&["PIP_REQUIREMENT"], &more).exits(2).mentions("`requirement` adds packages past `allow`");
    assert_nothing_added(lab);
    add(&links, &allowed).succeeds();
}

#[test]
fn sync_installs_nothing_that_the_floor_refuses() {
    let (user, sync) = (User::new(), "--config team/mcp-verify.toml sync --yes");
    user.publish("1.0.0", json!({}));
    user.lab.write("team/notes/diary", "");
    user.run("--config team/mcp-verify.toml add npm:greeter --read team/notes --yes").succeeds();
    user.lab.shell("rm -r home");
    for (floor, words) in [
        (allowing("'npm:other'"), "npm:greeter is not under `allow`"),
        ("allow = ['npm:greeter']".into(), "ask for \"registry:http://127.0.0.1"),
        ("deny = ['npm:greeter']".into(), "`deny` has"),
        (format!("path_deny = ['{}']", user.lab.path("team/notes").display()), "`path_deny` has"),
        ("revoked.versions = ['greeter@1']".into(), "revoked"),
    ] {
        let outcome = user.run_under(&floor, sync);
        assert!(!outcome.status.success(), "{outcome}");
        outcome.mentions(words).omits("unreadable");
        assert_eq!(super::installs_kept(&user.lab), 0, "{floor}");
    }
    user.run_under(&allowing("'npm:greeter'"), sync).succeeds();
    user.run_under("deny = ['npm:greeter']", sync).exits(1).mentions("`deny` has");
}
