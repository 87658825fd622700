use serde_json::{Value, json};

use super::{fingerprint, keygen, refused};
use crate::install::{SERVER, User, assert_nothing_added, greeting};
use crate::support::{Lab, Launch, Outcome, installs};

const ADD: &str = "add npm:greeter --signer keys/release.pem --yes";

impl User {
    /// Writes the publisher's folder, `source`.
    fn develop(&self, version: &str, more: Value) {
        let mut settings =
            json!({"name": "greeter", "version": version, "type": "module", "bin": "server.js"});
        settings.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.lab.write("source/package.json", format!("{settings:#}\n"));
        self.lab.write("source/server.js", SERVER.replace("a verified tool", version));
    }

    fn sign_source(&self, key: &str, flags: &str) -> Outcome {
        let mut sign = self.lab.command(&format!("sign . --key ../keys/{key}.key {flags}"));
        sign.current_dir(self.lab.path("source")).finish()
    }

    /// Packs the folder with npm, and gives the registry what the archive holds.
    fn ship(&self, version: &str) {
        self.lab.shell(&format!(
            "cd source; npm pack --ignore-scripts --pack-destination ..; cd ..; mkdir -p packages/npm/greeter/{version}
             tar -xzf greeter-{version}.tgz --strip-components 1 -C packages/npm/greeter/{version}"
        ));
    }

    /// Signs a version and gives the registry the whole folder, which is quicker than packing it.
    fn release(&self, version: &str, key: &str, flags: &str) {
        self.develop(version, json!({}));
        self.sign_source(key, flags).succeeds();
        self.lab
            .shell(&format!("mkdir -p packages/npm/greeter; cp -R source packages/npm/greeter/{version}"));
    }

    fn publish_library(&self, version: &str) {
        let settings = json!({"name": "library", "version": version});
        self.lab.write(format!("packages/npm/library/{version}/package.json"), settings.to_string());
    }
}

#[test]
fn a_package_that_is_signed_in_its_folder_and_packed_is_added_whatever_npm_does_to_its_files() {
    let user = User::new();
    let lab = &user.lab;
    user.publish_library("1.0.0");
    let settings = json!({
        "files": ["server.js", "templates", "templates/.gitignore"],
        "dependencies": {"library": "^1", "inner": "1.0.0"}, "bundleDependencies": ["inner"],
    });
    user.develop("1.0.0", settings);
    let server = lab.read("source/server.js").replace("#!/usr/bin/env node\n", "");
    lab.write("source/server.js", format!("#!/usr/bin/env node\r\n{server}"));
    let inner = json!({"name": "inner", "version": "1.0.0", "bin": "./cli.js"});
    lab.write("source/node_modules/inner/package.json", inner.to_string());
    for file in
        ["node_modules/inner/cli.js", "node_modules/tester/index.js", "templates/.gitignore", "test.js"]
    {
        lab.write(format!("source/{file}"), "\n");
    }
    for file in ["package-lock.json", "node_modules/.package-lock.json"] {
        lab.write(format!("source/{file}"), "{\"lockfileVersion\": 3, \"packages\": {}}");
    }
    user.sign_source("release", "--name greeter --version 1.0.0 --expires 180d -- node server.js")
        .succeeds()
        .mentions("added mcp-verify.manifest.json to `files`");
    assert!(
        lab.read("source/package.json").contains(".gitignore\",\n    \"mcp-verify.manifest.json\"\n  ],")
    );
    user.ship("1.0.0");

    let signed = format!("key {} signed the 5 files of greeter 1.0.0, until", fingerprint(lab, "release"));
    user.run(ADD).succeeds().prints(&signed).prints("does not cover its dependencies (1 package here)");
    assert_eq!(greeting(lab, "greeter"), "Hello, Ada, from 1.0.0.");

    // The same manifest serves `check`, on what a plain npm installs.
    lab.write("plain/package.json", "{}");
    let registry =
        format!("install --no-audit --registry http://127.0.0.1:{} ../greeter-1.0.0.tgz", user.port);
    lab.program(installs::require("npm"), &registry).current_dir(lab.path("plain")).finish().succeeds();
    let folder = "plain/node_modules/greeter";
    lab.run(&format!("check {folder} --manifest {folder}/mcp-verify.manifest.json --key keys/release.pem"))
        .succeeds();
}

#[test]
fn sign_refuses_a_package_that_could_not_be_added_or_would_ship_its_key() {
    let user = User::new();
    let lab = &user.lab;
    user.develop("1.0.0", json!({"bin": "dist/index.js", "scripts": {"prepare": "touch ../canary"}}));
    user.sign_source("release", "").exits(2).mentions("dist/index.js; build the package first");
    lab.write("source/dist/index.js", "");
    user.sign_source("release", "--version 2.0.0").exits(2).mentions("own version is 1.0.0");
    lab.write("source/.npmignore", "*.manifest.json\n");
    user.sign_source("release", "").exits(2).mentions("npm would leave mcp-verify.manifest.json out");
    lab.write("source/.npmignore", "");
    lab.write("source/release.key", lab.read("keys/release.key"));
    user.sign_source("release", "").exits(2).mentions("ship its own signing key, as release.key");
    assert!(!lab.path("source/mcp-verify.manifest.json").exists());
    lab.write("source/.npmignore", "*.key\n");
    user.sign_source("release", "").succeeds().mentions("npm runs the script prepare after this");
    assert!(!lab.path("canary").exists());
}

#[test]
fn a_release_that_the_publisher_did_not_sign_is_refused_before_any_of_it_runs() {
    let user = User::new();
    let lab = &user.lab;
    user.develop("1.0.0", json!({"scripts": {"postinstall": "true"}}));
    user.sign_source("release", "").succeeds();
    let serve = |name: &str, change: &str| {
        lab.shell(&format!(
            "rm -rf packages user/.npm; mkdir -p packages/npm/{name}; cp -R source packages/npm/{name}/1.0.0
             cd packages/npm/{name}/1.0.0; {change}"
        ));
        user.run(&format!("add npm:{name} --signer keys/release.pem --install-scripts --yes"))
    };
    refused(serve("greeter", "rm mcp-verify.manifest.json"), "it is unsigned");
    refused(
        serve("other", "sed -i s/greeter/other/ package.json"),
        "name-mismatch: the manifest is for greeter",
    );
    let change =
        "echo >> server.js; mkdir -p node_modules/zod node_modules/.bin; touch more.js node_modules/.bin/node
                  echo '{\"name\": \"zod\", \"version\": \"1.0.0\"}' > node_modules/zod/package.json";
    refused(serve("greeter", change), "file-modified: server.js")
        .mentions("file-added: more.js")
        .mentions("file-added: node_modules/.bin/node")
        .mentions("file-added: node_modules/zod/package.json");
    assert_nothing_added(lab);
    lab.run("log show --event verification").succeeds().prints("file-modified");
    serve("greeter", "true").succeeds().prints("install scripts of greeter ran");
}

#[test]
fn a_dependency_that_npm_nests_in_the_package_is_not_taken_for_an_added_file() {
    let user = User::new();
    ["1.0.0", "2.0.0"].iter().for_each(|version| user.publish_library(version));
    user.develop("1.0.0", json!({"dependencies": {"library": "^1"}}));
    user.sign_source("release", "").succeeds();
    user.lab.shell("mkdir -p packages/npm/greeter; cp -R source packages/npm/greeter/1.0.0");
    user.run(&format!("{ADD} --with library@2")).succeeds().prints("(2 packages here)");
    assert!(crate::install::tree(&user.lab).join("node_modules/greeter/node_modules/library").exists());
}

#[test]
fn every_update_is_held_to_the_key_until_the_person_names_another() {
    let user = User::new();
    let (lab, update) = (&user.lab, |flags: &str| user.run(&format!("update greeter --yes {flags}")));
    let next = keygen(lab, "next");
    user.release("1.0.0", "release", "");
    user.run(ADD).succeeds();
    // The key is kept as itself, so its file may go.
    lab.shell("mv keys/release.pem keys/first.pem");

    user.publish("1.1.0", json!({}));
    refused(update(""), "it is unsigned");
    lab.shell("cp source/mcp-verify.manifest.json packages/npm/greeter/1.1.0; rm -r user/.npm || true");
    refused(update(""), "version-refused: the manifest is for version 1.0.0, not for 1.1.0");
    user.release("1.2.0", "release", "--expires 2020-01-01");
    refused(update(""), "expired: ");
    user.release("1.3.0", "next", "");
    refused(update(""), &format!("signer-untrusted: it claims the signer {next}"))
        .mentions("mcp-verify update greeter --signer");
    assert_eq!(greeting(lab, "greeter"), "Hello, Ada, from 1.0.0.");

    // Revoking the key stops what it signed, and leaves the way to the new key open.
    let first = fingerprint(lab, "first");
    lab.configure(&format!("\n[revoked]\nkeys = [\"{first}\"]"));
    lab.check("greeter").finds(&["revoked"]);
    refused(update("--to 1.0.0"), &format!("the signer {first} is revoked"));
    update("--signer keys/next.pem").succeeds().prints(&format!("publisher's key: {first} -> {next}"));
    assert_eq!(greeting(lab, "greeter"), "Hello, Ada, from 1.3.0.");
    refused(update("--rollback"), "signer-untrusted");
    refused(update("--rollback --signer keys/first.pem"), "is revoked");
    lab.replace(Lab::CONFIG, &format!("\"{first}\""), "");
    update("--rollback --signer keys/first.pem").succeeds();
    assert_eq!(greeting(lab, "greeter"), "Hello, Ada, from 1.0.0.");

    lab.replace(Lab::CONFIG, "[revoked]", "[revoked]\nversions = ['greeter@1.0.0']");
    refused(update("--to 1.0.0"), "revoked").mentions("Choose another release").omits("NEW.pem");
}

#[test]
fn a_release_with_two_signatures_lets_each_person_move_to_the_new_key_in_their_own_time() {
    let user = User::new();
    let next = keygen(&user.lab, "next");
    user.develop("1.0.0", json!({}));
    user.sign_source("release", "").succeeds();
    user.release("1.0.0", "next", "");
    user.run(ADD).succeeds();
    user.run("update greeter --signer keys/next.pem --yes").succeeds().prints(&format!("-> {next}"));
    user.release("1.1.0", "release", "");
    refused(user.run("update greeter --yes"), "signer-untrusted");
}

#[test]
fn the_key_travels_in_a_shared_lock_and_holds_a_colleagues_sync_and_update() {
    let (ada, bob) = (User::new(), User::new());
    let team = User::team;
    ada.release("1.0.0", "release", "");
    team(&ada, ADD).succeeds();
    assert!(ada.lab.read("team/mcp-verify.lock").contains("BEGIN PUBLIC KEY"));
    bob.lab.shell(&format!("cp -a {0}/team {0}/packages .", ada.lab.path("").display()));
    team(&bob, "sync --yes").succeeds();
    bob.publish("1.1.0", json!({}));
    refused(team(&bob, "update greeter --yes"), "it is unsigned");

    bob.lab.shell("rm -r home");
    let config = bob.lab.read("team/mcp-verify.toml");
    let revoked = format!("{config}\n[revoked]\nkeys = [\"{}\"]\n", fingerprint(&ada.lab, "release"));
    bob.lab.write("team/mcp-verify.toml", revoked);
    let outcome = team(&bob, "sync --yes").mentions("is revoked");
    assert!(!outcome.status.success(), "{outcome}");
}
