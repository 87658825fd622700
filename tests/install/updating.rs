use serde_json::json;

use super::{SERVER, User, greet, greeting, installs_kept, listed, tree};
use crate::support::{Lab, Rpc};

fn added() -> User {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.run("add npm:greeter --yes").succeeds();
    user
}

#[test]
fn update_shows_the_difference_and_switches_only_on_a_yes() {
    let user = added();
    let lab = &user.lab;
    user.run("update greeter").succeeds().prints("1.0.0 is up to date");
    user.publish("1.1.0", json!({}));
    lab.replace("packages/npm/greeter/1.1.0/server.js", "Greets someone", "Salutes someone");
    let before = lab.read(Lab::CONFIG);
    user.run("update greeter")
        .exits(1)
        .prints("1.0.0 -> 1.1.0")
        .prints("Salutes someone")
        .omits("return `Hello");
    user.run("update greeter --full")
        .exits(1)
        .prints("-  return `Hello, ${name}, from 1.0.0.`;")
        .prints("+  return `Hello, ${name}, from 1.1.0.`;");
    assert_eq!((lab.read(Lab::CONFIG), installs_kept(lab)), (before, 1));

    user.run("update greeter --yes").succeeds();
    assert_eq!(greeting(lab, "greeter"), "Hello, Ada, from 1.1.0.");
    user.run("update greeter --to 1.0.0 --yes").exits(1).mentions("--allow-downgrade");
    for version in ["1.0.0", "1.1.0"] {
        lab.run("update greeter --rollback --yes").succeeds();
        assert_eq!(greeting(lab, "greeter"), format!("Hello, Ada, from {version}."));
    }
}

#[test]
fn the_persons_own_settings_and_layout_survive() {
    let user = added();
    let lab = &user.lab;
    lab.replace(Lab::CONFIG, "/tree\"", "/tree\" # mine");
    lab.configure("[tools.greeter.guard]\n# careful\ndeny = ['other']");
    lab.write(Lab::CONFIG, format!("\u{feff}{}", lab.read(Lab::CONFIG).replace('\n', "\r\n")));
    let (before, old) = (lab.read(Lab::CONFIG), tree(lab));
    user.publish("1.1.0", json!({}));
    user.run("update greeter --yes").succeeds();
    let folder =
        |tree: &std::path::Path| tree.parent().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    assert_eq!(lab.read(Lab::CONFIG), before.replace(&folder(&old), &folder(&tree(lab))));
    lab.run("check").succeeds();
}

#[test]
fn an_install_is_kept_while_it_runs_and_goes_afterwards() {
    let user = added();
    let (lab, first) = (&user.lab, tree(&user.lab));
    let mut running = Rpc::initialized(lab.command("run greeter"));
    for version in ["1.1.0", "1.2.0"] {
        user.publish(version, json!({}));
        user.run("update greeter --yes").succeeds();
    }
    assert!(first.exists());
    assert_eq!(greet(&mut running), "Hello, Ada, from 1.0.0.");
    running.finish().succeeds();
    user.run("update greeter").succeeds();
    assert!(!first.exists());
    assert_eq!(installs_kept(lab), 2);
}

#[test]
fn update_mends_a_changed_install_and_never_signs_the_change() {
    let user = added();
    let lab = &user.lab;
    lab.replace(tree(lab).join("node_modules/greeter/server.js"), "Hello", "Obey");
    lab.run("check").exits(1).mentions("mcp-verify update greeter");
    user.run("update greeter --yes").succeeds().prints("fresh copy");
    assert_eq!(greeting(lab, "greeter"), "Hello, Ada, from 1.0.0.");
    lab.run("update greeter --rollback --yes").exits(2).mentions("file-modified");
}

#[test]
fn new_code_writes_nothing_before_the_yes() {
    let user = User::new();
    let lab = &user.lab;
    user.publish("1.0.0", json!({}));
    let out = lab.folder("out");
    user.run("add npm:greeter --write out --yes").succeeds();
    user.publish("1.1.0", json!({}));
    let write = format!("(await import('node:fs')).writeFileSync('{}/mark', '');\n{SERVER}", out.display());
    lab.write("packages/npm/greeter/1.1.0/server.js", write);
    user.run("update greeter")
        .exits(1)
        .mentions("without its write, network and socket grants")
        .prints("1.0.0 -> 1.1.0");
    assert!(!out.join("mark").exists());
    user.run("update greeter --yes").succeeds();
    assert!(out.join("mark").exists());
}

#[test]
fn only_what_the_local_key_alone_signs_is_signed_again() {
    let user = added();
    let lab = &user.lab;
    lab.replace(Lab::CONFIG, "[keys]", "[keys]\nrelease = '../keys/release.pem'");
    lab.replace(Lab::CONFIG, "signers = [\"local\"]", "signers = [\"local\", \"release\"]");
    user.publish("1.1.0", json!({}));
    let before = lab.read(Lab::CONFIG);
    user.run("update greeter --yes").exits(1).mentions("signed by local, release");
    assert_eq!(lab.read(Lab::CONFIG), before);
}

#[test]
fn remove_takes_config_lock_and_installs_and_keeps_saved_data() {
    let user = added();
    let lab = &user.lab;
    user.run("add npm:greeter --name other --yes").succeeds();
    let data = lab.write("home/state/greeter/data", "kept");
    lab.run("remove greeter").exits(1);
    lab.run("remove greeter --yes").succeeds().prints("state/greeter");
    assert!(data.exists() && !lab.read("home/mcp-verify.lock").contains("s.greeter"));
    assert_eq!((listed(lab).len(), installs_kept(lab)), (1, 1));
    lab.run("check").succeeds();

    user.run("add npm:greeter --yes").succeeds().prints("inherits the state folder");
    lab.run("remove greeter --purge --yes").succeeds();
    assert!(!data.exists());
}

#[test]
fn configs_that_share_a_store_leave_each_others_installs_alone() {
    let user = added();
    user.run("--config second/config.toml add npm:greeter --yes").succeeds();
    user.run("remove greeter --yes").succeeds();
    user.run("--config second/config.toml check").succeeds();
}

#[test]
fn an_install_that_another_tool_runs_from_is_kept() {
    let user = added();
    let lab = &user.lab;
    let folder = tree(lab).join("node_modules/greeter");
    lab.run(&format!("add {} --name other --yes", folder.display())).succeeds();
    lab.run("remove greeter --yes").succeeds();
    assert_eq!(greeting(lab, "other"), "Hello, Ada, from 1.0.0.");
}
