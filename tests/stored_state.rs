//! What a home gathers in use must still take effect in every later release.
//!
//! `formats/2-state` is a lab that the binary wrote in `/tmp/lab`. Its tokens, its port and the path of Node were
//! then replaced, and its private key was deleted. Like the other folders there, it is never edited.

use mcp_verify_verifier::Digest;
use serde_json::{Value, json};

use crate::support::{HttpServer, Lab, Launch, Rpc, installs, text_of};

const LOCK: &str = "home/mcp-verify.lock";
const GREETER: &str = "home/store/greeter-7RYijA";
const EARLIER_NOTES: &str = "home/store/notes-S1EmnQ";
const CACHED_KEEPER: &str = "user/.npm/_npx/1e33570938120294/node_modules/keeper";

fn stored_lab() -> Lab {
    let lab = Lab::new();
    lab.shell("rm -r home");
    lab.program("cp", "-RP")
        .arg(installs::repository("tests/formats/2-state/."))
        .arg(".")
        .finish()
        .succeeds();
    let node = installs::conda_prefix("nodejs", "22.22.3").join("bin/node");
    lab.replace(Lab::CONFIG, "/tmp/lab/bin/node", node.to_str().unwrap());
    let files = lab.shell("grep -l /tmp/lab/ home/*/*.json home/store/*/install.json").stdout;
    files.lines().for_each(|file| lab.replace(file, "/tmp/lab/", lab.path("").to_str().unwrap()));
    lab.write("user/diary", "the diary");
    lab
}

fn launches(lab: &Lab) -> usize {
    lab.read("home/log/security.jsonl").matches(r#""event":"launch""#).count()
}

#[test]
fn a_compile_cache_is_verified_and_given_to_any_node_although_its_install_has_moved() {
    let lab = stored_lab();
    lab.run("exec greeter").succeeds().prints("hello").prints("v22.22.3-x64-9ac5647c-0/imports.cjs");
    let node = installs::conda_prefix("nodejs", "22.22.3").join("bin/node");
    lab.replace(Lab::CONFIG, node.to_str().unwrap(), installs::require("node").to_str().unwrap());
    lab.run("exec greeter").succeeds().prints("hello");

    lab.shell(&format!("printf x | dd of={GREETER}/compile-cache bs=1 seek=600 conv=notrunc"));
    lab.run("exec greeter").exits(126).mentions("is not what was signed").omits("hello");
    lab.shell(&format!("rm {GREETER}/compile-cache"));
    lab.run("exec greeter").succeeds().prints("hello without a cache");
}

#[test]
fn a_sign_in_is_sent_renewed_widened_and_revoked() {
    const STORED: &str = "http://127.0.0.1:18732";
    let lab = stored_lab();
    lab.write("knobs", json!({"issued_earlier": ["stored-access", "stored-refresh"]}).to_string());
    let mut server = HttpServer::oauth(&lab);
    // The lock and the names of a sign-in's files hold the digest of the server's URL.
    let [old, new] = [&format!("{STORED}/mcp"), &server.url].map(|url| Digest::of(url).to_string());
    lab.shell(&format!("cd home/logins/far; for end in json challenge; do mv {old}.$end {new}.$end; done"));
    let login = format!("home/logins/far/{new}.json");
    lab.replace(LOCK, &old, &new);
    [Lab::CONFIG, &login].iter().for_each(|file| lab.replace(file, STORED, &server.at("")));
    let stored = lab.read(&login);
    let call = || text_of(&Rpc::initialized(lab.command("run far")).call("echo", json!({}))["result"]);

    assert!(call().starts_with("issued"));
    assert_eq!(lab.read(&login), stored);
    lab.write("knobs", json!({"expired": 1}).to_string());
    assert!(call().starts_with("issued"));
    let renewal = server.report(|_| true);
    let sent = ["refresh_token", "client_id", "resource"].map(|key| renewal[key].as_str().unwrap());
    assert_eq!(sent, ["stored-refresh", "registered", &server.url]);

    lab.with_browser("login far").finish().succeeds().mentions("for: read write");
    lab.write(&login, &stored);
    lab.run("logout far").succeeds();
    assert_eq!(server.report(|report| report["token"] == "stored-refresh")["path"], "/revocation");

    lab.write(&login, stored.replace("tokens", "novel"));
    let refusal = Rpc::start(lab.command("run far")).initialize().to_string();
    assert!(refusal.contains("sign-in cannot be read; run `mcp-verify login far"), "{refusal}");
}

#[test]
fn a_baseline_excuses_only_what_it_has_learned() {
    let lab = stored_lab();
    lab.run("baseline greeter").succeeds().prints("127.0.0.1").prints("64 KiB");
    lab.command("exec greeter").env("FILE", lab.path("user/diary")).finish().succeeds();
    lab.run("audit greeter").prints("greeter").omits("new-program").omits("new-refusal");
    lab.command("exec greeter").env("PROGRAM", "wc").finish().succeeds();
    lab.run("audit greeter").prints("new-program").prints("started wc");
}

#[test]
fn a_recording_answers_with_no_process_and_one_of_another_format_is_made_again() {
    let lab = stored_lab();
    lab.configure("[routes]\nallow = ['*::*::*']");
    let launches_after_listing = || {
        let mut host = Rpc::initialized(lab.command("serve notes"));
        assert_eq!(host.request("tools/list", json!({}))["result"]["tools"][0]["description"], "signed");
        host.finish().succeeds();
        launches(&lab)
    };
    assert_eq!(launches_after_listing(), 0);
    lab.replace("home/recordings/notes.json", r#""format":1"#, r#""format":2"#);
    assert_eq!(launches_after_listing(), 1);
    assert!(lab.read("home/recordings/notes.json").contains(r#""format":1"#));
}

#[test]
fn refused_grants_and_withheld_definitions_are_offered_and_a_pending_add_is_finished() {
    let lab = stored_lab();
    lab.run("grant greeter").mentions("user/diary");
    lab.run("approve notes --yes").succeeds().prints("approved 1 definition");
    assert!(lab.read(LOCK).contains(r#""description":"withheld""#));
    lab.run("grant waiting --read user/diary").succeeds().prints("added waiting");
    lab.run("check waiting").succeeds();
}

#[test]
fn a_file_without_a_version_is_ignored_if_it_has_another_form() {
    let lab = stored_lab();
    for file in ["refused/greeter.json", "withheld/notes.json", "pending/waiting.json"] {
        lab.write(format!("home/{file}"), r#"{"format": 2}"#);
    }
    lab.run("grant greeter").succeeds().omits("user/diary");
    lab.run("approve notes --yes").succeeds().prints("shows nothing that is not pinned");
    lab.run("grant waiting --read user/diary").exits(2).mentions("has no tool waiting");
    lab.run("add tools/waiting --command 'sh main.sh' --no-surface --yes").succeeds();
}

#[test]
fn an_install_is_still_held_to_its_bundle_and_its_publisher() {
    let lab = stored_lab();
    let manifest = format!("{EARLIER_NOTES}/publisher.manifest.json");
    lab.shell(&format!("mv {manifest} aside"));
    lab.run("update notes --rollback --yes").exits(1).mentions("the publisher's key");
    lab.shell(&format!("mv aside {manifest}"));
    lab.run("update notes --rollback --yes").succeeds();
    lab.run("check notes").succeeds().prints("notes 1.0.0");

    lab.configure(&format!(
        "[revoked]\ndigests = ['{}']",
        lab.read(format!("{EARLIER_NOTES}/bundle.sha256"))
    ));
    lab.check("notes").exits(1).prints("\"revoked\"");
}

#[test]
fn the_local_copy_of_advisories_is_matched_and_a_newer_one_is_refused() {
    let lab = stored_lab();
    lab.run("audit greeter").prints("TEST-greeter").prints("It greets too much");
    lab.run("audit keeper").prints("keeper").omits("TEST-");

    let newer = "import hashlib, io, zipfile
archive = io.BytesIO()
with zipfile.ZipFile(archive, 'w') as z: z.writestr('format', '2')
body = archive.getvalue()
open('home/advisories/osv.index', 'wb').write(body + hashlib.sha256(body).hexdigest().encode())";
    lab.program(installs::python(), "-c").arg(newer).finish().succeeds();
    let audit = lab.run("audit greeter").mentions("needs a newer mcp-verify");
    assert!(!audit.status.success(), "{audit}");
}

#[test]
fn undo_restores_a_local_and_a_remote_entry_and_returns_saved_files() {
    let lab = stored_lab();
    lab.write(format!("{CACHED_KEEPER}/notes.txt"), "saved before");
    lab.run("adopt --undo --yes").succeeds().prints("Restored 2 servers");
    assert_eq!(lab.read("host.json"), lab.read("host.before.json"));
    assert_eq!(lab.read(format!("{CACHED_KEEPER}/notes.txt")), "saved while adopted");

    // The modules that redirect saved files are not in the stored lab, since each release writes its own.
    lab.run("exec keeper -- again").succeeds();
    assert_eq!(lab.read("home/state/keeper/.saved-files/notes.txt"), "again");
}

#[test]
fn a_deferred_line_joins_the_log() {
    let lab = stored_lab();
    assert_eq!(lab.run("log verify --format json").succeeds().json()["deferred"], 1);
    lab.run("check notes").succeeds();
    lab.run("log verify").succeeds();
    let second: Value = lab.read("home/log/security.jsonl").lines().nth(1).unwrap().parse().unwrap();
    assert_eq!([&second["pid"], &second["deferred"]], [&json!(19484), &json!(true)]);
}

/// A gateway that is running can be of an earlier release than the command that answers it.
#[test]
fn a_question_is_shown_and_answered_by_the_name_that_its_gateway_looks_for() {
    let lab = stored_lab();
    for (flag, answered) in [("", "0a1b2c.once"), ("--conversation", "0a1b2c.conversation")] {
        lab.write("home/questions/0a1b2c", "Allow notes to call greeter?");
        lab.run(&format!("consent 0a1b2c --yes {flag}")).succeeds().prints("Allow notes to call greeter?");
        assert!(lab.path("home/questions").join(answered).exists());
    }
}

#[test]
fn a_newer_record_is_refused_with_the_advice_to_upgrade_and_is_left_as_it_is() {
    for (file, command) in [
        ("home/baselines/greeter.json", "baseline greeter --accept"),
        ("home/adopted/undo.json", "adopt --undo --yes"),
        ("home/adopted/data.json", "adopt --undo --yes"),
    ] {
        let lab = stored_lab();
        let mut record: Value = lab.read(file).parse().unwrap();
        record["format"] = 2.into();
        lab.write(file, record.to_string());
        lab.run(command).exits(2).mentions("upgrade mcp-verify");
        lab.run("exec greeter").succeeds();
        assert_eq!(lab.read(file), record.to_string());
    }
}
