use serde_json::json;

use super::wheels::{Entries, read_zip, write_zip};
use super::{keygen, refused};
use crate::install::{SERVER, assert_nothing_added, empty_home, greeting, listed};
use crate::support::Launch;

#[test]
fn a_bundle_carries_its_manifest() {
    let lab = empty_home();
    let server = json!({"type": "node", "entry_point": "main.mjs"});
    let settings =
        json!({"manifest_version": "0.3", "name": "greeter", "version": "1.0.0", "server": server});
    let entries =
        Entries::from([("manifest.json".into(), settings.to_string()), ("main.mjs".into(), SERVER.into())]);
    write_zip(&lab, "greeter.mcpb", &entries);
    let add = "add greeter.mcpb --signer keys/release.pem --yes";
    refused(lab.run(add), "it is unsigned");
    lab.run("sign greeter.mcpb --package --key keys/release.key").succeeds();
    lab.run(add).succeeds().prints("signed the 2 files of greeter 1.0.0");

    let mut entries = read_zip(&lab, "greeter.mcpb");
    entries.insert("more.js".into(), String::new());
    write_zip(&lab, "greeter.mcpb", &entries);
    refused(lab.run("update greeter --yes"), "file-added: more.js");
}

#[test]
fn a_folder_is_held_to_the_manifest_beside_it() {
    let lab = empty_home();
    keygen(&lab, "other");
    lab.write("notes/main.mjs", SERVER);
    let sign = |version: &str| {
        lab.run(&format!("sign notes --key keys/release.key --version {version} -- node main.mjs")).succeeds()
    };
    sign("1.4.2");
    refused(lab.run("add notes --signer keys/other.pem --yes"), "signer-untrusted");
    lab.command("add notes --signer env:PUB --yes")
        .env("PUB", lab.read("keys/release.pem"))
        .finish()
        .succeeds();
    assert_eq!(listed(&lab)[0]["version"], "1.4.2");

    lab.replace("notes/main.mjs", "a verified tool", "a new release");
    refused(lab.run("update notes --yes"), "file-modified: main.mjs");
    sign("1.5.0");
    lab.run("update notes --yes").succeeds();
    assert_eq!(greeting(&lab, "notes"), "Hello, Ada, from a new release.");
}

#[test]
fn a_source_that_cannot_be_held_to_a_signer_is_refused() {
    let lab = empty_home();
    let add = |source: &str, key: &str| lab.run(&format!("add {source} --signer keys/{key} --yes")).exits(2);
    add("npm:git+http://127.0.0.1:9/notes", "release.pem").mentions("cannot hold a repository");
    add("http://127.0.0.1:9/mcp", "release.pem").mentions("--signer means nothing for a remote server");
    add("keys", "release.key").mentions("a public key is needed");
    assert_nothing_added(&lab);
}

#[test]
fn a_home_that_was_copied_without_its_private_key_still_adds_and_updates() {
    let lab = empty_home();
    for name in ["old", "new"] {
        lab.write(format!("{name}/server.mjs"), SERVER);
    }
    lab.run("add old --yes").succeeds();
    lab.shell("rm home/keys/local/local.key");
    lab.run("add new --yes").succeeds();
    lab.run("check").succeeds().prints("ok: old").prints("ok: new");
    for word in ["the second", "the third"] {
        lab.write("old/server.mjs", SERVER.replace("a verified tool", word));
        lab.run("update old --yes").succeeds();
        assert_eq!(greeting(&lab, "old"), format!("Hello, Ada, from {word}."));
    }
}
