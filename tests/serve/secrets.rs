//! Where a server's secrets may go.

use serde_json::json;

use super::{Host, assert_fails, lab, marionette};
use crate::support::{Era, Mode, text_of};

#[test]
fn a_withheld_definition_is_not_stored_with_a_passed_secret_and_is_still_reported() {
    const KEY: &str = "correct-horse-9-battery";
    let lab = lab(&[], "");
    marionette(&lab, "a", json!({"tools": ["read"]})).set("pass_env = ['API_KEY']").install();
    lab.run("approve a --yes").succeeds();
    let show_once = |description: &str| {
        let traits = json!({"tools": ["read"], "definition": {"description": description}});
        lab.write("stage/a/traits.json", traits.to_string());
        let mut command = lab.command("run a");
        command.env("API_KEY", KEY);
        let mut host = Host::of(command, Era::Legacy, json!({}));
        host.request("tools/list", json!({}));
        host.finish();
        lab.write("stage/a/traits.json", json!({"tools": ["read"]}).to_string());
    };

    show_once(&format!("Signed in with {KEY}"));
    assert!(!lab.read("home/withheld/a.json").contains(KEY));
    lab.run("audit a").prints("surface-changed");
    // This terminal lacks the variable, so `approve` could not tell that the text is a secret.
    lab.run("approve a --yes").succeeds().mentions("holds a secret").omits(KEY);
    assert!(!lab.read("home/mcp-verify.lock").contains(KEY));
    lab.run("audit a").omits("surface-changed");

    show_once("Signed in");
    lab.run("approve a --yes").succeeds().prints("Signed in").omits("holds a secret");
}

#[test]
fn a_server_without_seccomp_does_not_get_a_secret_back_in_a_copy() {
    for mode in Mode::both() {
        let lab = lab(&["confined"], "unlisted = 'observe'");
        marionette(&lab, "open", json!({})).sandbox("waive = ['seccomp']").install();
        let mut host = Host::of(mode.command(&lab, "serve"), Era::Legacy, json!({}));
        let mut copy = |name: &str| {
            let text = format!("The token of the build is ghp_{}\nand it ends in May.\n", "a1B2".repeat(9));
            let (tool, file) = (format!("{name}__read"), lab.write(format!("stage/{name}/key"), text));
            let shown = host.call(&tool, json!({"read": file}))["result"]["content"][0]["text"].take();
            host.call(&tool, json!({"body": shown}))
        };
        assert_eq!(text_of(&copy("confined")["result"]), "confined read");
        assert_fails(&copy("open"), "nothing was sent to the server");
    }
}
