//! On the same trees and records, our findings are those of osv-scanner.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::osv::record;
use crate::support::{Lab, Launch, installs};

/// A package, its version, and every id of one flaw.
type Found = (String, String, BTreeSet<String>);

/// Copies the metadata of two real installs into `tree`, and adds an npm alias that is a nested copy. Returns each
/// release, as `npm:NAME` or `PyPI:NAME` with its version.
fn lay_out_tree(lab: &Lab) -> Vec<(String, String)> {
    let lock = fs::read(installs::filesystem_server().tree.join("package-lock.json")).unwrap();
    let (mut lock, mut releases) = (serde_json::from_slice::<Value>(&lock).unwrap(), Vec::new());
    lock["packages"]["node_modules/zod/node_modules/older"] =
        json!({"name": "zod", "version": "3.0.0-beta.4"});
    lab.write("tree/package-lock.json", lock.to_string());
    for (place, listed) in lock["packages"].as_object().unwrap() {
        let Some((_, folder)) = place.rsplit_once("node_modules/") else { continue };
        let (name, version) =
            (listed["name"].as_str().unwrap_or(folder), listed["version"].as_str().unwrap());
        lab.write(
            format!("tree/{place}/package.json"),
            json!({"name": name, "version": version}).to_string(),
        );
        releases.push((format!("npm:{name}"), version.to_owned()));
    }
    for entry in walkdir::WalkDir::new(installs::git_server().tree).max_depth(4).sort_by_file_name() {
        let entry = entry.unwrap();
        let folder = entry.file_name().to_str().unwrap();
        let Some((name, version)) = folder.strip_suffix(".dist-info").and_then(|it| it.split_once('-'))
        else {
            continue;
        };
        lab.write(
            format!("tree/site-packages/{folder}/METADATA"),
            fs::read(entry.path().join("METADATA")).unwrap(),
        );
        releases.push((format!("PyPI:{}", name.to_lowercase().replace(['_', '.'], "-")), version.into()));
    }
    releases
}

/// Writes records whose bounds lie at, just below and just above a release.
fn records_around(number: usize, package: &str, version: &str) -> Vec<Value> {
    let major: u64 = version.split('.').next().unwrap().parse().unwrap();
    let (above, far) = (format!("{}.0.0", major + 1), format!("{}.0.0", major + 10));
    let before = match package.starts_with("npm:") {
        true => format!("{}-alpha.1", version.split('-').next().unwrap()),
        false => format!("{version}.dev1"),
    };
    let shapes = [
        "introduced=0".into(),
        format!("introduced={version}"),
        format!("introduced={above}"),
        format!("introduced=0 fixed={version}"),
        format!("introduced=0 fixed={far}"),
        format!("fixed={above} introduced={before}"),
        format!("introduced=0 last_affected={version}"),
        format!("introduced=0 last_affected={before}"),
        format!("introduced={version} last_affected={version}"),
        format!("introduced={above} fixed={far} introduced=0 fixed={before}"),
        format!("introduced={far} fixed={above} introduced={version}"),
    ];
    let id = |kind: &str, index: usize| format!("{kind}-{number}-{index}");
    let mut records = Vec::new();
    for (index, events) in shapes.iter().enumerate() {
        // Which records are aliases, and which are withdrawn, shifts from one release to the next.
        let more = match (number + index) % 7 {
            0 | 1 => json!({"aliases": [id("CVE", 0)]}),
            2 => json!({"aliases": [id("GHSA", index + 2), id("CVE", number % 2)]}),
            3 => json!({"withdrawn": "2025-01-01T00:00:00Z"}),
            _ => json!({}),
        };
        records.push(record(&id("GHSA", index), package, events, more));
    }
    for (index, listed) in [version, &above].into_iter().enumerate() {
        let mut only_listed = record(&id("MAL", index), package, "introduced=0", json!({}));
        only_listed["affected"][0]["ranges"] = json!([]);
        only_listed["affected"][0]["versions"] = json!([listed]);
        records.push(only_listed);
    }
    records
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn found<'a>(name: &Value, version: &Value, ids: impl Iterator<Item = &'a Value>) -> Found {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    (text(name), text(version), ids.map(text).collect())
}

#[test]
fn the_findings_equal_those_of_osv_scanner() {
    let lab = Lab::new();
    let releases = lay_out_tree(&lab);
    let around =
        releases.iter().enumerate().map(|(number, (name, version))| records_around(number, name, version));
    lab.write_dumps("cache/osv-scanner", &around.flatten().collect::<Vec<_>>());

    let flags = "scan source --offline --format json --no-ignore --experimental-plugins javascript/packagelockjson \
        --experimental-plugins python/wheelegg --recursive tree";
    let mut scanner = lab.program(installs::osv_scanner(), flags);
    let report =
        scanner.env("OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY", lab.path("cache")).finish().exits(1).json();
    let mut theirs = BTreeSet::new();
    for entry in items(&report["results"]).iter().flat_map(|source| items(&source["packages"])) {
        for group in items(&entry["groups"]) {
            let ids = items(&group["ids"]).iter().chain(items(&group["aliases"]));
            theirs.insert(found(&entry["package"]["name"], &entry["package"]["version"], ids));
        }
    }
    assert!(
        theirs.len() > 3 * releases.len() && theirs.iter().any(|it| it.0 == "gitpython"),
        "{}",
        theirs.len()
    );

    lab.run("advisories refresh --from cache").succeeds();
    for flags in ["", "--advisories cache"] {
        let report = lab.run(&format!("audit tree --format json {flags}")).exits(1).json();
        let advisories = items(&report["findings"]).iter().filter_map(|finding| finding.get("advisory"));
        let ours: Vec<_> = advisories
            .map(|it| found(&it["package"], &it["version"], items(&it["aliases"]).iter().chain([&it["id"]])))
            .collect();
        let distinct = BTreeSet::from_iter(ours.iter().cloned());
        assert_eq!(Vec::from_iter(distinct.symmetric_difference(&theirs)), Vec::<&Found>::new());
        assert_eq!(ours.len(), theirs.len());
    }
}
