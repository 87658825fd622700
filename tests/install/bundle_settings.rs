//! What a bundle's server is really started with.

use serde_json::{Value, json};

use super::empty_home;
use crate::support::{Lab, Launch, Outcome, installs};

/// Packs a bundle that prints its arguments in brackets on one line, and then its environment.
fn pack(lab: &Lab, mut launch: Value, settings: Value) {
    let more = launch["args"].as_array().cloned().unwrap_or_default();
    launch["command"] = "sh".into();
    launch["args"] = [json!("${__dirname}${/}main.sh")].into_iter().chain(more).collect();
    let manifest = json!({
        "manifest_version": "0.3", "name": "echo", "version": "1.0.0",
        "server": {"type": "binary", "mcp_config": launch}, "user_config": settings,
    });
    lab.write("manifest.json", manifest.to_string());
    lab.write("main.sh", "printf '[%s]' \"$@\"; echo; env");
    lab.program(installs::python(), "-m zipfile --create echo.mcpb manifest.json main.sh")
        .finish()
        .succeeds();
}

fn add(lab: &Lab, more: &str) -> Outcome {
    lab.run(&format!("add echo.mcpb --no-surface --yes {more}")).succeeds()
}

/// What the server printed, with `TREE` and `USER` for its tree and the person's home.
fn started_with(lab: &Lab) -> Vec<String> {
    let printed = lab.run("exec echo").succeeds().stdout;
    let [tree, user] = [super::tree(lab), lab.path("user")].map(|path| path.display().to_string());
    printed.replace(&tree, "TREE").replace(&user, "USER").lines().map(Into::into).collect()
}

#[test]
fn each_variable_of_a_bundle_is_set() {
    let lab = empty_home();
    let launch = json!({
        "env": {
            "HOMEASSISTANT_URL": "http://ha.local:8123", "NODE_RED_URL": "http://red.local/",
            "PATHFINDER": "a.b", "LD_BASE_URL": "https://ld.example/", "PYTHON_API": "v1.2",
            "PORT": 8080, "SHARED": "general", "DATA": "${user_config.data}", "QUIET": "${user_config.quiet}",
            "PYTHONPATH": "server/lib:${__dirname}/vendor", "NODE_OPTIONS": "--require ${__dirname}/hook.js",
        },
        "platform_overrides": {"linux": {"env": {"SHARED": "linux"}}},
    });
    pack(&lab, launch, json!({"data": {"default": "${DOCUMENTS}/notes"}, "quiet": {"default": false}}));
    let added = add(&lab, "");
    let variables = started_with(&lab);
    for expected in [
        "HOMEASSISTANT_URL=http://ha.local:8123",
        "NODE_RED_URL=http://red.local/",
        "PATHFINDER=a.b",
        "LD_BASE_URL=https://ld.example/",
        "PYTHON_API=v1.2",
        "PORT=8080",
        "SHARED=linux",
        "DATA=USER/Documents/notes",
        "QUIET=false",
        "PYTHONPATH=TREE/server/lib:TREE/vendor",
        "NODE_OPTIONS=--require TREE/hook.js --no-global-search-paths",
    ] {
        assert!(variables.contains(&expected.into()), "no {expected} in {variables:?}");
    }
    added.prints("only with --read or --write");
}

#[test]
fn a_variable_that_would_load_unsigned_code_is_left_out_and_named() {
    let env = json!({
        "PYTHONPATH": "${state}", "NODE_PATH": "${__dirname}-other", "LD_PRELOAD": "${__dirname}/a.so /tmp/b.so",
        "BASH_ENV": "/tmp/rc", "PATH": "../bin", "PYTHONNOUSERSITE": "",
    });
    let lab = empty_home();
    pack(&lab, json!({"env": env}), json!({}));
    let added = add(&lab, "");
    for name in env.as_object().unwrap().keys() {
        assert!(!lab.read(Lab::CONFIG).contains(name), "{name}");
        assert!(added.stdout.contains(&format!("the bundle's {name}=")), "{added}");
    }
}

#[test]
fn no_argument_of_a_bundle_is_lost_to_a_setting_before_it() {
    let settings = json!({
        "t": {"default": ["a", "b c"], "multiple": true}, "db": {"required": true}, "wait": {"default": 30},
        "dirs": {"default": ["${HOME}/Desktop"], "multiple": true},
    });
    let named = json!(["--db", "${user_config.db}", "--wait", "${user_config.wait}", "--read-only"]);
    for (args, given, expected) in [
        (json!(["${user_config.t}", "--read-only"]), "", "[a][b c][--read-only]"),
        (json!(["${user_config.t}", "--read-only"]), "-- x y", "[x][y][--read-only]"),
        (json!(["${user_config.t}", "--read-only"]), "-- --debug", "[a][b c][--read-only][--debug]"),
        (json!(["${user_config.dirs}"]), "", "[USER/Desktop]"),
        (named.clone(), "", "[--wait][30][--read-only]"),
        (named.clone(), "-- x", "[--db][x][--wait][30][--read-only]"),
        (named, "-- --read-only --wait=5 --db x", "[--db][x][--wait=5][--read-only]"),
        (json!(["--read-only", "${user_config.db}"]), "-- x", "[--read-only][x]"),
        (json!(["--read-only", "${user_config.db}"]), "", "[--read-only]"),
        (json!(["--read-only", "${user_config.read_only}", "serve"]), "", "[serve]"),
        (json!(["--db=${user_config.db}", "serve"]), "-- x serve", "[--db=x][serve]"),
        (json!(["--port", 80, "file://${__dirname}/main.sh"]), "", "[--port][80][file://TREE/main.sh]"),
    ] {
        let lab = empty_home();
        pack(&lab, json!({"args": args}), settings.clone());
        add(&lab, given);
        assert_eq!(started_with(&lab)[0], expected, "{args} {given}");
        lab.run("update echo --yes").succeeds().prints("up to date");
    }
}

#[test]
fn the_sha256sum_of_a_bundle_revokes_it_before_and_after_it_is_installed() {
    let lab = empty_home();
    pack(&lab, json!({}), json!({}));
    add(&lab, "");
    lab.configure(&format!(
        "[revoked]\ndigests = ['{}']",
        &lab.openssl("dgst -sha256 -r echo.mcpb").stdout[..64]
    ));
    lab.check("echo").finds(&["revoked"]);
    lab.run("add echo.mcpb --name again --no-surface --yes").exits(2).mentions("is revoked");
}
