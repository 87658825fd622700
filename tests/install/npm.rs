use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{User, assert_nothing_added, greeting, listed, tree};
use crate::support::{Lab, Launch, installs};

#[test]
fn add_installs_an_exact_version_and_writes_config_lock_and_key() {
    let user = User::new();
    ["1.0.0", "1.1.0"].iter().for_each(|version| user.publish(version, json!({})));
    let mut add = user
        .command("add npm:greeter@1.0.0 --pass-env TOKEN --env MODE=calm --network api.example.com --yes");
    let secret = "a-secret-of-some-length";
    add.env("TOKEN", secret).finish().succeeds().prints("tool:greet").prints("api.example.com").omits(secret);
    let lab = &user.lab;
    assert_eq!(greeting(lab, "greeter"), "Hello, Ada, from 1.0.0.");
    let config = lab.read(Lab::CONFIG);
    assert!(
        config.contains("locked = true") && config.contains("runtime = \"/") && config.contains("MODE"),
        "{config}"
    );
    assert!(lab.program("grep", "-r").args([secret, "home"]).finish().stdout.is_empty());
    assert_eq!(lab.path("home/keys/local/local.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(listed(lab)[0]["source"], "npm:greeter");
    user.run("add npm:greeter --yes").exits(2).mentions("mcp-verify update greeter");
    user.run("add npm:greeter --name newest --yes").succeeds();
    assert_eq!(greeting(lab, "newest"), "Hello, Ada, from 1.1.0.");
}

#[test]
fn an_add_that_fails_or_is_not_confirmed_adds_nothing() {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.publish("2.0.0", json!({}));
    user.lab.write("packages/npm/greeter/2.0.0/server.js", "console.error('no luck'); process.exit(3)");
    user.run("add npm:greeter@1.0.0").exits(1).prints("tool:greet").mentions("--yes");
    user.run("add npm:absent --yes").exits(2).mentions("404");
    user.run("add npm:greeter --read nowhere --yes").exits(2).mentions("nowhere does not exist");
    user.run("add npm:greeter --pass-env A=hidden --yes").exits(2).omits("hidden");
    assert_nothing_added(&user.lab);
    user.run("add npm:greeter@2.0.0 --yes").exits(2).mentions("no luck").mentions("trial launch failed");
    assert!(!user.lab.path(Lab::CONFIG).exists());
}

#[test]
fn install_scripts_run_only_on_request_and_then_in_the_sandbox() {
    let user = User::new();
    let (lab, canary) = (&user.lab, user.lab.path("canary"));
    let script = format!("echo built > built; echo escaped > {} || true", canary.display());
    user.publish("1.0.0", json!({"scripts": {"preinstall": script, "postinstall": script}}));
    // The user's own settings and a repository's do not turn them on.
    lab.write("user/.npmrc", "ignore-scripts=false\n");
    lab.write(".npmrc", "ignore-scripts=false\n");
    user.run("add npm:greeter --yes").succeeds().prints("install scripts of greeter did not run");
    assert!(!tree(lab).join("node_modules/greeter/built").exists());

    user.run("remove greeter --yes").succeeds();
    user.run("add npm:greeter --install-scripts --yes").succeeds();
    assert!(tree(lab).join("node_modules/greeter/built").exists() && !canary.exists());
    lab.shell(&script);
    assert!(canary.exists());
}

#[test]
fn a_git_dependency_is_not_prepared() {
    let user = User::new();
    let (lab, canary) = (&user.lab, user.lab.path("canary"));
    let manifest = json!({"name": "helper", "version": "1.0.0", "scripts": {"prepare": format!("touch {}", canary.display())}});
    lab.write("helper/package.json", manifest.to_string());
    lab.shell("cd helper; git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm one");
    user.publish(
        "1.0.0",
        json!({"dependencies": {"helper": format!("git+file://{}", lab.path("helper").display())}}),
    );
    user.run("add npm:greeter --yes").exits(2).mentions("git");
    assert!(!canary.exists());
    assert_nothing_added(lab);
}

#[test]
fn a_package_of_several_programs_needs_a_choice() {
    let user = User::new();
    user.publish("1.0.0", json!({"bin": {"serve": "./server.js", "setup": "setup.js"}}));
    user.run("add npm:greeter --yes").exits(2).mentions("--bin: serve, setup");
    user.run("add npm:greeter --bin serve --yes").succeeds();
}

#[test]
fn a_revoked_release_is_never_started() {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.publish("1.0.1", json!({}));
    user.lab.write(Lab::CONFIG, "[revoked]\nversions = ['greeter@=1.0.1']\n");
    user.run("add npm:greeter --yes").exits(2).mentions("revoked").omits("starting");
    user.run("add npm:greeter@1.0.0 --yes").succeeds().mentions("starting");
}

#[test]
fn a_dependency_cannot_copy_the_users_files_into_the_tree() {
    let user = User::new();
    let lab = &user.lab;
    lab.write("project/package.json", r#"{"name": "project", "version": "1.0.0"}"#);
    lab.write("project/diary", "private");
    let folder = format!("file:{}", lab.path("project").display());
    user.publish("1.0.0", json!({"dependencies": {"project": folder}}));
    user.run("add npm:greeter --yes").exits(2).mentions("project/package.json").omits("starting");
    assert_nothing_added(lab);

    lab.shell("mkdir packages/npm/project; cp -r project packages/npm/project/1.0.0");
    user.publish("1.0.1", json!({"dependencies": {"project": "1.0.0"}}));
    user.run("add npm:greeter@1.0.1 --yes").succeeds();
    assert!(tree(lab).join("node_modules/project/diary").exists());
    let registry = format!("127.0.0.1:{}", user.port);
    assert!(lab.program("grep", "-r").args([&registry, "home"]).finish().stdout.is_empty());
}

#[test]
fn the_installer_and_install_scripts_are_logged_apart_and_need_a_log() {
    let user = User::new();
    user.publish("1.0.0", json!({"scripts": {"postinstall": "touch built"}}));
    let add = "add npm:greeter --name hi --install-scripts --no-surface --yes";
    let blocked = user.lab.folder("home/log/security.jsonl");
    user.run(add).exits(2).mentions("denied while the security log cannot be written");
    assert_nothing_added(&user.lab);
    std::fs::remove_dir(blocked).unwrap();
    user.run(add).succeeds();
    let launches = user.lab.shell(r#"grep '"event":"launch"' home/log/security.jsonl"#).stdout;
    let logged = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let purposes: Vec<_> =
        launches.lines().map(logged).map(|it| json!([it["tool"], it["purpose"]])).collect();
    assert_eq!(purposes, [json!(["hi", "install"]), json!(["hi", "build"])]);
}

#[test]
fn install_scripts_run_under_npm_12_too() {
    let user = User::new();
    user.publish("1.0.0", json!({"scripts": {"postinstall": "touch built"}}));
    let mut add = user.command("add npm:greeter --install-scripts --yes");
    add.env("PATH", installs::npm_12()).finish().succeeds().prints("install scripts of greeter ran");
    assert!(tree(&user.lab).join("node_modules/greeter/built").exists());
}

#[test]
fn a_native_add_on_is_built_in_the_sandbox_or_the_add_fails_with_what_to_do() {
    let user = User::new();
    user.publish("1.0.0", json!({"scripts": {"install": "touch built.node || node-gyp rebuild"}}));
    user.run("add npm:greeter --yes").succeeds().prints("install scripts of greeter ran");
    assert!(tree(&user.lab).join("node_modules/greeter/built.node").exists());

    let download =
        "node -e \"fetch('https://prebuilt.example.test').catch(() => process.exit(1))\" # node-gyp";
    user.publish("2.0.0", json!({"scripts": {"install": download}}));
    let outcome = user.run("update greeter --yes").exits(2).omits("tools.install");
    outcome.mentions("--install-scripts --install-network prebuilt.example.test");
}

#[test]
fn update_can_run_the_install_scripts_that_add_left_out() {
    let user = User::new();
    user.publish("1.0.0", json!({"scripts": {"postinstall": "touch built"}}));
    user.run("add npm:greeter --yes").succeeds().prints("did not run");
    user.run("update greeter --install-scripts --yes").succeeds();
    assert!(tree(&user.lab).join("node_modules/greeter/built").exists());
}

#[test]
fn a_package_without_its_part_for_this_machine_is_not_added() {
    let user = User::new();
    let parts = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"]
        .map(|it| (format!("part-{it}"), json!("1")));
    user.publish(
        "1.0.0",
        json!({"engines": {"node": ">=999"}, "optionalDependencies": serde_json::Map::from_iter(parts)}),
    );
    let outcome = user.run("add npm:greeter --yes").exits(2);
    assert_nothing_added(&user.lab);
    outcome.mentions("greeter@1.0.0 needs Node >=999, and this one is v").mentions("npm left out part-");
}

#[test]
fn install_scripts_that_npm_passed_over_are_not_said_to_have_run() {
    let user = User::new();
    user.publish("1.0.0", json!({"scripts": {"postinstall": "touch built"}}));
    let (node, npm) = (installs::require("node"), user.npm_readable_from("npm"));
    let skipping = format!("if (process.argv[2] != 'rebuild') require({npm:?})");
    user.lab.write("npm/bin/npm", format!("#!{}\n{skipping}", node.display()));
    user.lab.write("npm/package.json", "{}");
    user.lab.shell(&format!("chmod +x npm/bin/npm; cp {} npm/bin", node.display()));
    let add = "add npm:greeter --install-scripts --runtime npm/bin/node --yes";
    user.run(add).exits(2).mentions("npm did not run the install scripts of greeter");
    assert_nothing_added(&user.lab);
}
