//! The cool-down. A release's publish time is in a file beside its folder, which the loopback registry serves.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{User, assert_nothing_added, listed, tree};
use crate::support::floor::{FLOOR, under_floor};
use crate::support::{Lab, Launch, Outcome};

const OLD: i64 = 240;

impl User {
    fn date(&self, release: &str, hours_ago: i64) {
        let time = Timestamp::now() - SignedDuration::from_hours(hours_ago);
        self.lab.write(format!("packages/{release}.time"), format!("{time:.3}"));
    }

    fn publish_aged(&self, name: &str, version: &str, hours_ago: i64, mut manifest: Value) {
        self.date(&format!("npm/{name}/{version}"), hours_ago);
        if name == "greeter" {
            return self.publish(version, manifest);
        }
        (manifest["name"], manifest["version"]) = (json!(name), json!(version));
        self.lab.write(format!("packages/npm/{name}/{version}/package.json"), manifest.to_string());
    }

    fn publish_aged_wheel(&self, name: &str, version: &str, hours_ago: i64, requires: &[&str]) {
        self.date(&format!("wheel/{name}/{version}"), hours_ago);
        let requires: String = requires.iter().map(|it| format!("Requires-Dist: {it}\n")).collect();
        if name == "teller" {
            return self.publish_wheel(version, &requires);
        }
        let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}");
        self.lab.write(format!("packages/wheel/{name}/{version}/INFO/METADATA"), metadata);
    }

    /// Runs a command that needs no trial launch and no answer.
    #[track_caller]
    fn add(&self, arguments: &str) -> Outcome {
        self.run(&format!("add {arguments} --no-surface --yes"))
    }
}

fn npm_versions<const N: usize>(lab: &Lab, names: [&str; N]) -> [String; N] {
    let root = tree(lab);
    names.map(|name| {
        let manifest = std::fs::read(root.join(format!("node_modules/{name}/package.json"))).unwrap();
        serde_json::from_slice::<Value>(&manifest).unwrap()["version"].as_str().unwrap().into()
    })
}

fn wheels(lab: &Lab) -> String {
    let script = format!("cd {}/lib/*/site-packages; echo *.dist-info", tree(lab).display());
    lab.shell(&script).stdout.trim().replace(".dist-info", "")
}

#[test]
fn npm_passes_over_young_versions_and_update_never_goes_down_for_them() {
    let user = User::new();
    for (version, hours) in [("1.0.0", OLD), ("1.1.0", 5)] {
        user.publish_aged("greeter", version, hours, json!({"dependencies": {"helper": "^1"}}));
        user.publish_aged("helper", version, hours, json!({}));
    }
    user.publish_aged("helper", "2.0.0", 1, json!({}));
    // npm would exempt these from our cutoff too.
    user.lab.write("user/.npmrc", "min-release-age-exclude[]=helper\n");
    let passed_over =
        "passed over as younger than min_age (3d): greeter 1.1.0 (5 hours old), helper 1.1.0 (5 hours";
    user.add("npm:greeter").succeeds().prints(passed_over).omits("2.0.0");
    assert_eq!(npm_versions(&user.lab, ["greeter", "helper"]), ["1.0.0", "1.0.0"]);
    user.run("update greeter --yes").succeeds().prints("1.0.0 is up to date").prints(passed_over);

    user.run("update greeter --min-age 4h --yes")
        .succeeds()
        .prints("no package is younger than min_age (4h)");
    assert_eq!(npm_versions(&user.lab, ["greeter", "helper"]), ["1.1.0", "1.1.0"]);
    user.publish_aged("greeter", "1.2.0", 2, json!({}));
    user.run("update greeter --yes").succeeds().prints("greeter 1.2.0 (2 hours old)");
    assert_eq!(listed(&user.lab)[0]["version"], "1.1.0");
}

#[test]
fn a_named_npm_version_brings_only_the_young_dependencies_that_it_needs() {
    let user = User::new();
    let dependencies = json!({"pinned": "1.1.0", "sibling": "^1.1.0", "other": "npm:stranger@^1"});
    let manifest = json!({"dependencies": dependencies, "optionalDependencies": {"extra": "^1"}});
    user.publish_aged("greeter", "1.1.0", 10, manifest);
    for name in ["pinned", "sibling", "stranger", "extra"] {
        user.publish_aged(name, "1.0.0", OLD, json!({}));
        user.publish_aged(name, "1.1.0", 10, json!({}));
    }
    user.publish_aged("sibling", "1.2.0", 2, json!({}));
    let outcome = user.add("npm:greeter@1.1.0").succeeds().prints("greeter 1.1.0 (10 hours old) is younger");
    outcome.prints("published with them: pinned 1.1.0 (10 hours old), sibling 1.1.0").prints("sibling 1.2.0");
    let versions = npm_versions(&user.lab, ["pinned", "sibling", "other", "extra"]);
    assert_eq!(versions, ["1.1.0", "1.1.0", "1.0.0", "1.0.0"]);
}

#[test]
fn where_nothing_is_old_enough_the_error_names_the_package_its_age_and_the_flag() {
    let user = User::new();
    let manifest = json!({"dependencies": {"helper": "*"}, "scripts": {"postinstall": "echo ran; exit 1"}});
    user.publish_aged("greeter", "1.0.0", 30, manifest);
    user.publish_aged("helper", "1.0.0", 3, json!({}));
    user.add("npm:greeter").exits(2).mentions("greeter 1.0.0 (30 hours old)").mentions("--min-age 0d");
    // The dependency came out long after the named version.
    let outcome = user.add("npm:greeter@1.0.0 --install-scripts").exits(2).omits("install scripts of");
    outcome.mentions("helper 1.0.0 (3 hours old)").mentions("--min-age 0d");
    user.add("npm:greeter --min-age 3").exits(2).mentions("such as 3d or 12h");
    assert_nothing_added(&user.lab);
    user.lab.write(Lab::CONFIG, "[install]\nmin_age = '0d'\n");
    user.add("npm:greeter").succeeds().omits("min_age");
}

#[test]
fn pip_and_uv_pass_over_young_versions_but_for_a_named_one_and_what_it_needs() {
    for installer in ["pip", "uv"] {
        let user = User::new();
        let (lab, run) =
            (&user.lab, |arguments: &str| user.with(installer, &format!("{arguments} --yes")).finish());
        lab.write("packages/hashes", "");
        user.publish_aged_wheel("teller", "1.0", OLD, &["other"]);
        let requires = ["pinned==1.1", "sibling (>=1.1)", "other", "other==1.1; extra == 'unused'"];
        user.publish_aged_wheel("teller", "1.1", 10, &requires);
        for name in ["pinned", "sibling", "other"] {
            user.publish_aged_wheel(name, "1.0", OLD, &[]);
            user.publish_aged_wheel(name, "1.1", 10, &[]);
        }
        user.publish_aged_wheel("sibling", "1.2", 2, &[]);
        run("add pypi:teller --no-surface")
            .succeeds()
            .prints("other 1.1 (10 hours old), teller 1.1 (10 hours");
        assert_eq!(wheels(lab), "other-1.0 teller-1.0");
        run("update teller --to 1.1").succeeds().prints("teller 1.1 (10 hours old) is younger");
        assert_eq!(wheels(lab), "other-1.0 pinned-1.1 sibling-1.1 teller-1.1");
        assert!(!lab.path("canary").exists());
        if installer == "uv" {
            run("update teller").succeeds().prints("teller 1.1 is up to date");
            user.publish_aged_wheel("teller", "2.0", OLD, &["sibling>=1.2"]);
            run("update teller --to 2.0")
                .exits(2)
                .mentions("sibling 1.2 (2 hours old)")
                .mentions("--min-age");
        }
    }
}

#[test]
fn a_local_version_has_an_age_and_meets_a_pin_and_a_yanked_one_is_no_older_choice() {
    for installer in ["pip", "uv"] {
        let user = User::new();
        user.lab.write("packages/hashes", "");
        user.publish_aged_wheel("teller", "1.0", 10, &["pinned\t==1.1", "sibling>=1"]);
        user.publish_aged_wheel("pinned", "1.1+cpu", 2, &[]);
        user.publish_aged_wheel("sibling", "1.0", OLD, &[]);
        user.lab.write("packages/wheel/sibling/1.0.yanked", "");
        user.publish_aged_wheel("sibling", "1.1", 10, &[]);
        let outcome = user.with(installer, "add pypi:teller==1.0 --no-surface --yes").finish().succeeds();
        outcome.prints("published with them: pinned 1.1+cpu (2 hours old), sibling 1.1 (10 hours old)");
    }
}

#[test]
fn a_young_package_cannot_make_its_own_age_unknown() {
    let user = User::new();
    let (lab, files) = (&user.lab, format!("http://127.0.0.1:{}/file", user.port));
    lab.write("packages/hashes", "");
    user.publish_aged("greeter", "1.0.0", OLD, json!({"dependencies": {"helper": "*"}}));
    let own = json!({"helper": format!("{files}/npm/helper/1.0.0/helper-1.0.0.tgz")});
    user.publish_aged("helper", "1.0.0", 3, json!({"dependencies": own}));
    user.add("npm:greeter").exits(2).mentions("helper 1.0.0 (3 hours old)");

    let own = format!("{files}/wheel/other/1.1/other-1.1-py3-none-any.whl");
    user.publish_aged_wheel("teller", "1.0", OLD, &["other"]);
    user.publish_aged_wheel("other", "1.1", 3, &[&format!("other @ {own} ; python_version < '2'")]);
    // This variable means nothing to pip, which goes online.
    let add = |installer| {
        user.with(installer, "add pypi:teller --no-surface --yes")
            .env("UV_OFFLINE", if installer == "pip" { "1" } else { "0" })
            .finish()
    };
    add("pip").exits(2).mentions("other 1.1 (3 hours old)");
    let origin = json!({"url": own, "archive_info": {}});
    lab.write("packages/wheel/other/1.1/INFO/direct_url.json", origin.to_string());
    add("uv").exits(2).mentions("the age of other cannot be checked");
    let older = "Metadata-Version: 2.1\nName: other\nVersion: 0.9\n";
    lab.shell("rm packages/wheel/other/1.1/INFO/direct_url.json");
    lab.write("packages/wheel/other/1.1/other-1.1.data/purelib/INFO/METADATA", older);
    add("pip").exits(2).mentions("the age of other cannot be checked");
    assert_nothing_added(lab);
}

#[test]
fn a_registry_that_fails_to_give_its_times_stops_the_install() {
    let user = User::new();
    user.publish_aged_wheel("teller", "1.0", 5, &[]);
    let (port, _registry) = user.company("--busy");
    let (mut add, index) =
        (user.with("uv", "add pypi:teller --yes"), format!("http://localhost:{port}/simple"));
    add.env("UV_DEFAULT_INDEX", &index).env("PIP_INDEX_URL", &index);
    add.finish()
        .exits(2)
        .mentions("the age of teller cannot be checked")
        .mentions("503")
        .mentions("--min-age 0d");
}

#[test]
fn a_registry_with_no_times_serves_as_before_and_no_cool_down_is_claimed() {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.publish_wheel("1.0", "");
    for source in ["npm:greeter", "pypi:teller"] {
        let outcome = user.with("uv", &format!("add {source} --no-surface --yes")).finish().succeeds();
        outcome
            .prints("is unknown, so min_age could not be checked: the registry serves no publish times")
            .omits("younger");
    }
}

#[test]
fn no_flag_config_exact_version_or_unknown_age_loosens_the_floor() {
    let user = User::new();
    let lab = &user.lab;
    lab.write(FLOOR, "min_age = '7d'\n");
    lab.write(Lab::CONFIG, "[install]\nmin_age = '0d'\n");
    user.publish_aged("greeter", "1.0.0", OLD, json!({}));
    user.publish_aged("greeter", "1.1.0", 100, json!({}));
    user.publish_wheel("1.0", "");
    let add =
        |what: &str| under_floor(lab, &user.with("uv", &format!("add {what} --no-surface --yes"))).finish();
    let rule = "`min_age` has \"7d\" in the administrator's floor";
    add("npm:greeter@1.1.0 --min-age 0d").exits(2).mentions("greeter 1.1.0 (4 days old)").mentions(rule);
    add("pypi:teller").exits(2).mentions("the age of teller is unknown").mentions(rule);
    add("pypi:teller --install-scripts").exits(2).mentions("a Python build").mentions(rule);
    add("npm:greeter --min-age 1d").succeeds().prints("younger than min_age (7d): greeter 1.1.0");
    assert_eq!(listed(lab)[0]["version"], "1.0.0");
}

#[test]
fn sync_is_held_to_the_floors_age_and_to_no_other() {
    let user = User::new();
    user.publish_aged("greeter", "1.0.0", 5, json!({}));
    user.lab.folder("team/.git");
    user.lab.write("team/mcp-verify.toml", "");
    user.add("npm:greeter --min-age 0d --config team/mcp-verify.toml").succeeds();
    assert!(!user.lab.read("team/mcp-verify.lock").contains("min_age"));
    let mut sync = user.command("--config team/mcp-verify.toml sync --yes");
    sync.env("MCP_VERIFY_HOME", user.lab.path("colleague"));
    user.lab.write(FLOOR, "min_age = '12h'\n");
    let refused = under_floor(&user.lab, &sync).finish();
    refused.mentions("too young to install: greeter 1.0.0 (5 hours old)").mentions("administrator's floor");
    sync.finish().succeeds();
}

#[test]
fn times_are_read_with_the_credentials_of_a_private_registry() {
    let user = User::new();
    user.lab.write("packages/authorization", "Basic bWU6aHVudGVyMg==");
    user.publish_aged("greeter", "1.0.0", 5, json!({}));
    user.publish_aged_wheel("teller", "1.0", 5, &[]);
    user.lab.write("user/.npmrc", format!("//127.0.0.1:{}/:_auth=${{SECRET}}\n", user.port));
    user.lab.write("user/.netrc", "machine localhost user me password hunter2\n");
    for source in ["npm:greeter", "pypi:teller"] {
        let outcome = user.command(&format!("add {source} --yes")).env("SECRET", "bWU6aHVudGVyMg==").finish();
        outcome.exits(2).mentions("(5 hours old)").omits("hunter2").omits("bWU6");
    }
}
