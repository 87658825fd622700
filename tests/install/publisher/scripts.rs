use serde_json::json;

use crate::install::{User, assert_nothing_added};

#[test]
fn a_dependencys_install_script_may_change_its_own_files_and_no_signed_one() {
    let user = User::new();
    let (lab, folder) = (&user.lab, "packages/npm/greeter/1.0.0");
    user.publish("1.0.0", json!({"dependencies": {"library": "^1"}}));
    lab.run(&format!("sign {folder} --package --key keys/release.key")).succeeds();
    let publish = |version: &str, script: &str| {
        // A script that seems to build an add-on runs unasked.
        let scripts = json!({"install": format!("{script} # node-gyp")});
        let settings = json!({"name": "library", "version": version, "scripts": scripts});
        lab.write(format!("packages/npm/library/{version}/package.json"), settings.to_string());
    };
    let add = "add npm:greeter --signer keys/release.pem --no-surface --yes";
    publish("1.0.0", "echo >> ../greeter/package.json; touch ../greeter/more.js");
    let outcome = user.run(add).exits(1).mentions("another package's install script");
    outcome.mentions("file-modified: package.json").mentions("file-added: more.js");
    assert_nothing_added(lab);

    // With another version at the top, npm nests the dependency in the signed package.
    lab.shell("rm -rf user/.npm");
    ["1.1.0", "2.0.0"].iter().for_each(|version| publish(version, "touch built.node"));
    user.run(&format!("{add} --with library@2")).succeeds().prints("scripts of library ran");
}
