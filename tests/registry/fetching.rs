use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use super::{MANIFEST, Site};
use crate::support::Lab;

#[test]
fn a_release_is_published_fetched_upgraded_and_revoked() {
    let site = Site::new();
    site.lab.shell("rm -r manifests");
    site.fetch().succeeds().prints("fetched notes 1.0.0");
    site.lab.run("lock").succeeds();
    site.fetch().succeeds().prints("up to date").omits("lock");

    site.release("1.1.0");
    site.fetch().succeeds().prints("fetched notes 1.1.0").prints("pins 1.0.0").prints("lock notes`");
    site.fetch().succeeds().prints("up to date").prints("lock notes`");
    site.install("1.1.0");
    site.lab.check("notes").finds(&["lock-mismatch"]);
    site.lab.run("lock notes").succeeds();
    site.lab.run("exec notes").succeeds().prints("1.1.0");

    site.publish("--revoke notes@=1.1.0").succeeds();
    site.fetch()
        .succeeds()
        .prints("fetched notes 1.0.0")
        .mentions("1.1.0 is revoked")
        .prints("--allow-downgrade");
    site.lab.shell(&format!("cp releases/1.1.0.json {MANIFEST}"));
    site.lab.check("notes").finds(&["revoked"]);
    site.lab.run("exec notes").exits(126).prints_nothing();
}

#[test]
fn the_highest_version_that_meets_the_requirement_wins() {
    let site = Site::new();
    for version in ["1.10.0", "2.0.0", "1.11.0-rc.1", "1.9.0", "3.0.0-rc.1"] {
        site.release(version);
    }
    site.fetch().succeeds().prints("fetched notes 1.10.0");
    site.lab.replace(Lab::CONFIG, "^1", "^4");
    site.fetch().exits(1).mentions("no acceptable version of notes that meets ^4");
    site.lab.replace(Lab::CONFIG, "version = \"^4\"", "");
    site.fetch().succeeds().prints("fetched notes 2.0.0");
    site.release("2.0.post1");
    site.fetch().succeeds().prints("fetched notes 2.0.post1");
}

#[test]
fn a_later_manifest_than_the_registrys_is_kept() {
    let site = Site::new();
    site.lab.shell(&format!("cp {} {MANIFEST}", site.sign("1.5.0", "")));
    site.fetch().succeeds().prints("kept notes 1.5.0");
    assert_eq!(site.show(MANIFEST)["version"], "1.5.0");
}

#[test]
fn revocations_are_kept_when_they_leave_no_acceptable_version() {
    for kind in ["version", "manifest", "file", "key"] {
        let site = Site::new();
        let (shown, before) = (site.show(MANIFEST), site.lab.read(MANIFEST));
        let item = match kind {
            "version" => "notes@*",
            "manifest" => shown["digest"].as_str().unwrap(),
            "file" => shown["entries"][0]["sha256"].as_str().unwrap(),
            _ => shown["claimed_signers"][0].as_str().unwrap(),
        };
        site.publish(&format!("--revoke {item}")).succeeds();
        site.lab.check("notes").succeeds();
        site.fetch().exits(1).mentions("revoked");
        assert_eq!(site.lab.read(MANIFEST), before);
        site.lab.check("notes").exits(1).mentions("\"revoked\"");
    }
}

#[test]
fn a_later_index_cannot_take_a_revocation_back() {
    let site = Site::new();
    site.publish("--revoke notes@1.0.0").succeeds();
    site.fetch().exits(1);
    site.forge("index", |index| (index["counter"], index["revoked"]) = (json!(9), json!({})));
    site.fetch().exits(1).mentions("1.0.0 is revoked");
    site.lab.check("notes").finds(&["revoked"]);
}

#[test]
fn an_expired_release_gives_way_and_a_badly_signed_one_does_not() {
    let site = Site::new();
    site.publish(&site.sign("1.1.0", "--expires 2020-01-01")).succeeds();
    site.fetch().succeeds().prints("1.0.0 is up to date").mentions("1.1.0: the manifest expired");

    site.sign("1.2.0", "");
    site.lab
        .run("sign releases/1.2.0 --key keys/index.key --name notes --version 1.2.0 --out theirs.json")
        .succeeds();
    site.publish("theirs.json").succeeds();
    site.fetch().exits(1).mentions("signer-untrusted");
    assert_eq!(site.show(MANIFEST)["version"], "1.0.0");

    site.lab.run("countersign releases/1.2.0 --manifest theirs.json --key keys/release.key").succeeds();
    site.publish("theirs.json").succeeds();
    site.fetch().succeeds().prints("fetched notes 1.2.0");
}

#[test]
fn check_and_launches_never_connect_to_the_registry() {
    let mut site = Site::new();
    site.fetch().succeeds();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    site.point_at(&format!("http://{}", listener.local_addr().unwrap()));
    site.lab.configure("timeout_ms = 2000");
    site.lab.check("notes").succeeds();
    site.lab.run("exec notes").succeeds();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    site.fetch_storing_nothing().exits(2).mentions("timed out");
    listener.accept().unwrap();
}

#[test]
fn damaged_state_refuses_checks_launches_and_fetches() {
    let site = Site::new();
    site.fetch().succeeds();
    let intact = site.lab.read("home/registry/revoked.json");
    for damage in [": > revoked.json", "rm revoked.json", "echo '{\"format\": 2}' > revoked.json"] {
        site.lab.shell(&format!("cd home/registry; {damage}"));
        site.lab.run("check notes").exits(2).mentions("registry state is unreadable");
        site.lab.run("exec notes").exits(125).prints_nothing();
        site.fetch_storing_nothing().exits(2);
        site.lab.write("home/registry/revoked.json", &intact);
        site.lab.run("exec notes").succeeds();
    }
    site.lab.write("home/registry/seen.json", "{");
    site.fetch_storing_nothing().exits(2).mentions("seen.json");
}

#[test]
fn a_url_must_be_https_or_a_loopback_address() {
    let mut site = Site::new();
    site.lab.check("notes").succeeds();
    for (url, why) in [
        ("http://localhost.invalid/", "HTTPS"),
        ("http://127.0.0.1.invalid/", "HTTPS"),
        ("file:///srv/registry", "HTTPS"),
        ("https://me:hunter2@127.0.0.1/", "password"),
        ("site", "malformed"),
    ] {
        site.point_at(url);
        site.lab.run("check notes").exits(2).mentions(why).omits("hunter2");
    }
}

#[test]
fn one_key_cannot_serve_a_flat_tool_and_the_registry() {
    let site = Site::new();
    site.lab.configure("[tools.old]\npath = \"a\"\nmanifest = \"b\"\nflat = true\nsigners = [\"next\"]");
    site.fetch().succeeds();
    site.lab.run("fetch old").exits(2).mentions("flat");
    site.lab.shell("cp keys/index.pem keys/next.pem");
    site.fetch().exits(2).mentions("can forge an index");
}

#[test]
fn a_later_manifest_is_kept_where_versions_are_not_semver() {
    let site = Site::new();
    site.lab.replace(Lab::CONFIG, "version = \"^1\"", "");
    site.release("1.9");
    site.lab.shell(&format!("cp {} {MANIFEST}", site.sign("1.10", "")));
    site.fetch().succeeds().prints("kept notes 1.10");
}

#[test]
fn a_fetch_logs_what_it_changes_and_what_it_refuses() {
    let site = Site::new();
    site.publish(&format!("{} --revoke notes@1.0.0", site.sign("1.1.0", ""))).succeeds();
    site.fetch().succeeds();
    site.fetch().succeeds().prints("up to date");
    site.forge("next", |_| {});
    site.fetch().exits(1);
    let log = site.lab.run("log show --tool notes --format json").stdout;
    let lines: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.len(), 3, "{log}");
    assert_eq!(lines[0]["revoked"], json!(["notes@1.0.0"]));
    assert_eq!(json!([lines[1]["change"], lines[1]["version"]]), json!(["fetched", "1.1.0"]));
    assert_eq!(lines[2]["findings"][0]["code"], "signature-invalid");
}

#[test]
fn a_fetch_shows_the_difference_and_keeps_the_manifest_that_works() {
    let site = Site::new();
    for version in ["1.1.0", "1.2.0"] {
        site.release(version);
        site.fetch().succeeds().prints(&format!("notes 1.0.0 -> {version}")).prints("modified main.sh");
    }
    site.lab.shell(&format!("cp {MANIFEST}.previous {MANIFEST}"));
    site.lab.check("notes").succeeds();
}

#[test]
fn a_tool_that_add_signed_gets_the_revocations_and_keeps_its_manifest() {
    let site = Site::new();
    let lab = &site.lab;
    lab.run("add tools/notes --name mine --command 'sh main.sh' --no-surface --yes").succeeds();
    let manifest = || lab.shell("cat home/store/mine-*/manifest.json").stdout;
    let before = manifest();
    site.release("1.1.0");
    lab.run("fetch mine").succeeds().prints("ok: mine").prints("revocations were stored");

    let digest = lab.check("mine").json()["tools"][0]["digest"].to_string();
    site.publish(&format!("--allow-unmatched --revoke {digest}")).succeeds();
    lab.run("fetch mine").exits(1).prints("revoked");
    lab.run("exec mine").exits(126);
    assert_eq!(manifest(), before);
}
