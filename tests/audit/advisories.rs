//! Known malware and vulnerabilities, and the local copy of their records.

use std::fs;

use serde_json::{Value, json};

use super::schemas::sarif_errors;
use super::{AUDIT, NONE, coded, findings};
use crate::support::osv::{self, record};
use crate::support::{Lab, Launch, installs};

const COPY: &str = "home/advisories/osv.index";

/// A lab with the tool `notes`, which holds npm and Python packages.
fn lab() -> Lab {
    let lab = Lab::new();
    let npm = |name: &str, version: &str| json!({"name": name, "version": version}).to_string();
    lab.tool("notes")
        .shell("true")
        .file("node_modules/parser/package.json", npm("parser", "1.2.0"))
        .file("node_modules/a/node_modules/renamed/package.json", npm("parser", "1.2.0"))
        .file("node_modules/@mail/send/package.json", npm("@mail/send", "1.0.16"))
        .file("lib/Yaml_Kit-5.3.dist-info/METADATA", "Name: Yaml_Kit\nVersion: 5.3\n")
        .install();
    lab
}

fn malware() -> Value {
    record("MAL-1", "npm:@mail/send", "introduced=1.0.16", json!({"aliases": ["GHSA-mail"]}))
}

#[test]
fn findings_name_the_advisory_and_the_fix_in_text_json_and_sarif() {
    let lab = lab();
    let low =
        json!({"aliases": ["CVE-1"], "summary": "Slow \u{1b}[2J", "database_specific": {"severity": "LOW"}});
    let score = json!([{"type": "CVSS_V3", "score": "CVSS:3.0/AV:N/AC:L/PR:N/UI:R/S:C/C:L/I:L/A:N"}]);
    lab.know(&[
        malware(),
        record("GHSA-a", "npm:parser", "introduced=0 fixed=1.2.1 introduced=2.0.0 fixed=2.0.5", low.clone()),
        record(
            "OSV-a",
            "npm:parser",
            "introduced=0 fixed=1.10.0",
            json!({"aliases": ["CVE-1"], "severity": score}),
        ),
        record(
            "GHSA-b",
            "npm:parser",
            "introduced=0",
            json!({"database_specific": low["database_specific"]}),
        ),
        record("GHSA-c", "npm:parser", "introduced=0", json!({"withdrawn": "2025-01-01T00:00:00Z"})),
        record("GHSA-d", "PyPI:parser", "introduced=0", json!({})),
        record("PYSEC-1", "PyPI:yaml.kit", "introduced=5.1b1 last_affected=5.3.0", json!({"aliases": null})),
    ]);
    lab.run("audit")
        .exits(1)
        .prints("high    known-malware  node_modules/@mail/send: @mail/send 1.0.16 is malware, MAL-1")
        .prints("parser 1.2.0 has GHSA-a (CVE-1, fixed in 1.10.0): Slow")
        .prints("yaml-kit 5.3 has PYSEC-1 (unrated, no fixed version is known)")
        .prints("days ago, refreshed today")
        .omits("\u{1b}");
    let expected = ["high yaml-kit", "low parser", "medium parser"];
    assert_eq!(coded(&lab, "known-vulnerability", &["severity", "package"]), expected);
    let report = lab.run(AUDIT).json();
    let found =
        report["findings"].as_array().unwrap().iter().find(|it| it["advisory"]["id"] == "GHSA-a").unwrap();
    assert_eq!((&found["tool"], &found["advisory"]["fixed"]), (&json!("notes"), &json!("1.10.0")));
    assert_eq!(found["advisory"]["aliases"], json!(["CVE-1", "OSV-a"]));
    assert_eq!(
        found["advisory"]["paths"],
        json!(["node_modules/a/node_modules/renamed", "node_modules/parser"])
    );
    assert_eq!(report["advisories"]["ecosystems"]["pypi"]["records"], 3);

    let sarif = lab.run("audit --format sarif").exits(1).json();
    assert_eq!(sarif_errors(&sarif), NONE);
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let known: Vec<_> = results.iter().filter(|it| it["properties"]["advisory"].is_object()).collect();
    let prints = known.iter().map(|it| it["partialFingerprints"].to_string());
    assert_eq!(std::collections::HashSet::<String>::from_iter(prints).len(), 4);
    assert_eq!(known[0]["ruleId"], "known-malware");
    let uri = &known[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert_eq!(uri, "tools/notes/node_modules/@mail/send/package.json");
}

#[test]
fn a_cvss_4_vector_rates_a_flaw_and_a_record_holds_until_the_time_of_its_withdrawal() {
    let lab = lab();
    let vector = "CVSS:4.0/AV:N/AC:L/AT:N/PR:H/UI:N/VC:L/VI:L/VA:N/SC:N/SI:N/SA:N";
    let more =
        json!({"severity": [{"type": "CVSS_V4", "score": vector}], "withdrawn": "9000-01-01T00:00:00Z"});
    lab.know(&[record("OSV-a", "npm:parser", "introduced=0", more)]);
    assert_eq!(coded(&lab, "known-vulnerability", &["severity", "package"]), ["medium parser"]);
}

#[test]
fn a_waiver_names_an_id_or_an_alias_and_covers_no_other() {
    let lab = lab();
    lab.waive_advisory("known-malware", "ghsa-MAIL", "");
    lab.run("audit").succeeds().omits("waiver-stale");
    lab.know(&[malware()]);
    lab.run("audit").succeeds().prints("waived  known-malware");
    let weakness = json!({"database_specific": {"cwe_ids": ["CWE-506"], "severity": "LOW"}});
    lab.know(&[record("GHSA-new", "npm:@mail/send", "introduced=0", weakness)]);
    lab.run("audit").exits(1).prints("high    known-malware").prints("ghsa-MAIL matches no finding");
    lab.replace(Lab::CONFIG, "advisory = 'ghsa-MAIL'", "");
    lab.run("audit").exits(2).mentions("must name its `advisory`");
}

#[test]
fn no_copy_is_said_and_a_damaged_or_partial_one_fails() {
    let lab = lab();
    lab.run("audit").succeeds().prints("were not checked").prints("advisories refresh");
    assert_eq!(lab.run(AUDIT).json()["advisories"]["checked"], false);
    lab.run("audit --format sarif").succeeds().prints("were not checked");

    // PyPI's dump also holds the records that it shares with npm.
    let mut shared = record("GHSA-both", "PyPI:absent", "introduced=0", json!({}));
    shared["affected"]
        .as_array_mut()
        .unwrap()
        .push(json!({"package": {"ecosystem": "npm", "name": "absent"}}));
    lab.write_dumps("partial", &[shared]);
    lab.run("advisories refresh --from partial/PyPI/all.zip").succeeds().mentions("no records for npm");
    lab.run("audit").exits(1).prints("advisories-incomplete  its npm packages were not checked");

    lab.know(&[]);
    lab.run("audit").succeeds().omits("not checked");
    let whole = fs::read(lab.path(COPY)).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() - 1], &[]] {
        lab.write(COPY, damaged);
        lab.run("audit notes").exits(1).prints("advisories-unreadable").prints("damaged");
    }
    lab.know(&[]);
    lab.run("audit").succeeds();
}

#[test]
fn named_records_are_a_folder_or_a_zip_and_are_read_whole_or_not_at_all() {
    let lab = lab();
    let known = |path: &str| {
        let found = findings(&lab.run(&format!("{AUDIT} --advisories {path}")), &["code", "package"]);
        Vec::from_iter(found.into_iter().filter(|it| it.starts_with("known") || it.starts_with("advisories")))
    };
    lab.write("one.zip", osv::zip([&malware()]));
    assert_eq!(known("one.zip"), ["advisories-incomplete", "known-malware @mail/send"]);
    lab.write("clone/osv/MAL-1.JSON", format!("\u{feff}{:#}\r\n", malware()));
    let yaml =
        "id: PYSEC-1\naffected:\n- package: {ecosystem: PyPI, name: yaml-kit}\n  versions: [5.30, 5.3.0]\n";
    lab.write("clone/vulns/PYSEC-1.yaml", yaml);
    lab.write("clone/settings.json", "{\"retries\": 3}");
    lab.write("clone/.github/broken.json", "{");
    assert_eq!(known("clone"), ["known-malware @mail/send", "known-vulnerability yaml-kit"]);
    let withdrawn = json!({"modified": "2025-02-01T00:00:00Z", "withdrawn": "2025-02-01T00:00:00Z"});
    lab.write("clone/later.json", record("MAL-1", "npm:@mail/send", "introduced=0", withdrawn).to_string());
    assert_eq!(known("clone"), ["known-vulnerability yaml-kit"]);

    lab.write("clone/cut.json", &malware().to_string()[..40]);
    lab.folder("empty");
    for (path, cause) in [("clone", "cut.json"), ("empty", "no OSV record"), ("typo", "typo")] {
        lab.run(&format!("audit --advisories {path}")).exits(2).mentions(cause);
    }
    assert!(!lab.path("home/advisories").exists());
}

#[test]
fn a_private_project_is_not_the_registrys_package_of_its_name() {
    let lab = Lab::new();
    lab.know(&[malware()]);
    for (private, code) in [(false, 1), (true, 0)] {
        let manifest = json!({"name": "@mail/send", "version": "2.0.0", "private": private});
        lab.write("project/package.json", manifest.to_string());
        lab.run("audit project").exits(code);
    }
}

#[test]
fn a_refresh_asks_only_for_whole_dumps_and_a_failed_one_keeps_the_old_copy() {
    let lab = lab();
    lab.write_dumps("site/osv", &[malware()]);
    let mut mirror =
        lab.program(installs::python(), "-uIS -m http.server 0 --bind 127.0.0.1 -d site").start();
    let port = mirror.line().split(' ').nth(5).unwrap().to_owned();
    let refresh = |path: &str| lab.run(&format!("advisories refresh --from http://127.0.0.1:{port}/{path}"));
    refresh("osv/").succeeds().prints("2 npm records, 1 PyPI record");
    let (before, dump) = (fs::read(lab.path(COPY)).unwrap(), "site/osv/PyPI/all.zip");

    lab.write_dumps("site/osv", &[]);
    refresh("osv/npm/all.zip").exits(2).mentions("would lose its records for PyPI");
    let whole = fs::read(lab.path(dump)).unwrap();
    let mut edited = whole.clone();
    edited[whole.windows(6).position(|word| word == b"absent").unwrap()] ^= 2;
    for broken in [&whole[..whole.len() / 2], &edited, &osv::zip([]), b"<html>Sign in</html>"] {
        lab.write(dump, broken);
        refresh("osv").exits(2).mentions("not refreshed").mentions("PyPI");
    }
    fs::remove_file(lab.path(dump)).unwrap();
    refresh("osv").exits(2).mentions("404");
    lab.folder("unmounted");
    lab.write_dumps("dumps", &[]);
    lab.run("advisories refresh --from dumps --from unmounted").exits(2).mentions("unmounted holds no");
    assert!(fs::read(lab.path(COPY)).unwrap() == before);
    lab.run("audit").exits(1).prints("MAL-1");

    lab.write(dump, whole);
    refresh("osv").succeeds();
    lab.run("audit").succeeds();
}

#[test]
#[cfg(target_os = "linux")]
fn no_tool_may_write_the_copy() {
    let lab = Lab::new();
    lab.know(&[]);
    lab.folder("work");
    lab.tool("honest").shell("true").writes("work").install();
    lab.tool("thief").shell("true").writes("home/advisories").install();
    lab.run("exec honest").succeeds();
    lab.run("exec thief").exits(126).mentions("home/advisories");
}
