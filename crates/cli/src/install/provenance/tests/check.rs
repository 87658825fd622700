//! Whole checks of a release, under a config and its lock.

use std::fs;

use anyhow::Result;
use mcp_verify_verifier::Digest;
use serde_json::{Value, json};
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, SIGSTORE_STAGING_TRUSTED_ROOT};
use tempfile::TempDir;

use super::fetch::{Server, WHEEL, file, packument};
use super::formats::pypi_provenance;
use super::{CONDA_HASH, INTEGRITY, RELEASE, alter, on_github, real_build, sigstore_data};
use crate::base::home::Home;
use crate::base::status::Refused;
use crate::config::lockfile::Lock;
use crate::config::{Config, Origin, Release, Resolved, ToolName};
use crate::install::provenance::{Check, Provenance, require_checkable};
use crate::store::{Options, Recipe, Source};

const ATTESTATIONS: &str = "/-/npm/v1/attestations/sigstore@2.0.0";
const TOOL: &str = "[tools.tool]\nurl = 'https://tool.example/mcp'\n";

/// A home whose lock pins version 1 of `tool`.
struct User {
    config: Config,
    tool: ToolName,
    folder: TempDir,
}

impl User {
    fn new(config: &str, origin: Option<Origin>, packages: &[Resolved]) -> Self {
        let (folder, tool) = (TempDir::new().unwrap(), ToolName::try_from("tool".to_owned()).unwrap());
        let home = Home::locate(Some(&folder.path().join("mcp-verify.toml")), Some(folder.path())).unwrap();
        let packages =
            packages.iter().enumerate().map(|(place, it)| (place.to_string(), it.clone())).collect();
        let (mut config, mut lock) = (Config::parse(home, config).unwrap(), Lock::default());
        lock.installs
            .insert(tool.clone(), Release { version: "1".into(), origin, packages, ..Release::default() });
        config.lock = Some(lock);
        Self { config, tool, folder }
    }

    fn pinning(origin: Option<&Origin>) -> Self {
        Self::new(TOOL, origin.cloned(), &[])
    }

    fn check<'a>(&'a self, named: Option<&'a str>) -> Check<'a> {
        Check::new(&self.config, &self.tool, named)
    }
}

fn package(name: &str, version: &str, hash: Option<&str>) -> Resolved {
    Resolved { name: name.into(), version: version.into(), hash: hash.map(Into::into), ..Resolved::default() }
}

fn sigstore() -> Resolved {
    package("sigstore", "2.0.0", Some(&format!("sha512-{INTEGRITY}")))
}

fn attesting_registry() -> Server {
    let server = Server::start();
    server.serve("/sigstore", 200, packument("2.0.0", ""));
    server.serve(ATTESTATIONS, 200, sigstore_data::npm_attestations());
    server
}

fn another_origin() -> Origin {
    on_github("a/b", "release.yml", "refs/tags/v1").origin
}

fn verdict(outcome: Result<Provenance>) -> &'static str {
    match outcome {
        Ok(Provenance::Verified(build)) => {
            assert_eq!(build.origin, real_build().origin);
            "verified"
        }
        Ok(Provenance::Unknown(_)) => "unknown",
        Err(cause) if cause.is::<Refused>() => "refused",
        Err(_) => "error",
    }
}

#[test]
fn each_answer_of_a_registry_is_judged_by_the_pin_and_the_flag() {
    let (server, real) = (attesting_registry(), sigstore_data::npm_attestations());
    let (npm, mut altered) = (server.npm(), real.clone());
    alter(&mut altered["attestations"][1]["bundle"]["dsseEnvelope"]["payload"]);
    let [new, same, other] = [None, Some(&real_build().origin), Some(&another_origin())].map(User::pinning);
    let checks = [
        new.check(None),
        same.check(None),
        same.check(Some("none")),
        other.check(None),
        other.check(Some(RELEASE)),
    ];
    for (status, body, expected) in [
        (200, real, ["verified", "verified", "verified", "refused", "verified"]),
        (200, altered, ["refused"; 5]),
        (200, json!({"attestations": []}), ["unknown", "refused", "unknown", "refused", "refused"]),
        (404, Value::Null, ["unknown", "refused", "unknown", "refused", "refused"]),
        (503, Value::Null, ["error", "error", "unknown", "error", "error"]),
    ] {
        server.serve(ATTESTATIONS, status, body);
        assert_eq!(
            checks.each_ref().map(|check| verdict(check.npm(&npm, &sigstore()))),
            expected,
            "{status}"
        );
    }
    let error = checks[0].npm(&npm, &sigstore()).unwrap_err().to_string();
    assert!(error.contains("sigstore") && error.contains("--origin none"), "{error}");
}

#[test]
fn only_a_lone_sha512_hash_identifies_a_tarball() {
    let (npm, user) = (attesting_registry().npm(), User::pinning(None));
    for (hash, expected) in [
        (Some(format!("sha512-{INTEGRITY}")), "verified"),
        (Some(format!("sha512-{}", INTEGRITY.replace('R', "S"))), "refused"),
        (Some(format!("sha512-{INTEGRITY} sha512-{INTEGRITY}")), "unknown"),
        (Some(format!("sha1-{INTEGRITY}")), "unknown"),
        (None, "unknown"),
    ] {
        assert_eq!(verdict(user.check(None).npm(&npm, &Resolved { hash, ..sigstore() })), expected);
    }
}

#[test]
fn a_wheels_attestation_is_held_to_its_hash_and_its_name() {
    let (server, user) = (Server::start(), User::pinning(None));
    server.list(&[file(WHEEL, None, Some("/provenance"))]);
    server.serve("/provenance", 200, pypi_provenance(&[1]));
    let check = |hash: Option<String>| {
        let wheel = Resolved { wheel: Some(WHEEL.into()), ..package("a", "1", hash.as_deref()) };
        user.check(None).pypi(&server.python(false), &wheel)
    };
    // The statement is real, and is about a file with this hash and another name.
    for (hash, cause) in [(CONDA_HASH, "another package or version"), (&"0".repeat(64), "another file")] {
        let refusal = check(Some(format!("sha256:{hash}"))).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(verdict(check(None)), "unknown");
}

#[test]
fn the_configs_trusted_root_replaces_the_built_in_one() {
    let npm = attesting_registry().npm();
    let user = User::new("[install]\ntrusted_root = 'root.json'", None, &[]);
    assert_eq!(verdict(user.check(None).npm(&npm, &sigstore())), "error");
    for (root, expected) in [
        (SIGSTORE_PRODUCTION_TRUSTED_ROOT, "verified"),
        (SIGSTORE_STAGING_TRUSTED_ROOT, "refused"),
        ("[", "error"),
    ] {
        fs::write(user.folder.path().join("root.json"), root).unwrap();
        assert_eq!(verdict(user.check(None).npm(&npm, &sigstore())), expected);
    }
}

#[test]
fn only_the_very_file_that_was_verified_keeps_its_origin_without_an_attestation() {
    let with_files = |text, package| Resolved { files: Some(Digest::of(text)), ..package };
    let (hashed, bare) = (package("a", "1", Some("x")), package("a", "1", None));
    let built = with_files("x", bare.clone());
    for (locked, found, expected) in [
        (&hashed, hashed.clone(), "verified"),
        (&hashed, with_files("x", hashed.clone()), "verified"),
        (&hashed, package("a", "1", Some("y")), "refused"),
        (&hashed, package("b", "1", Some("x")), "refused"),
        (&hashed, bare.clone(), "refused"),
        (&package("a", "2", Some("x")), hashed.clone(), "refused"),
        // The pinned release can depend on another version of its own package, which nobody checked.
        (&package("a", "2", Some("x")), package("a", "2", Some("x")), "refused"),
        (&built, built.clone(), "verified"),
        (&built, with_files("x", hashed.clone()), "verified"),
        (&built, with_files("y", bare.clone()), "refused"),
        (&bare, bare.clone(), "refused"),
    ] {
        let user =
            User::new(TOOL, Some(real_build().origin), &[package("c", "1", Some("z")), locked.clone()]);
        assert_eq!(
            verdict(user.check(None).unknown(&found, "")),
            expected,
            "{} {}",
            json!(locked),
            json!(found)
        );
    }
    let locked = std::slice::from_ref(&hashed);
    assert_eq!(verdict(User::new(TOOL, None, locked).check(None).unknown(&hashed, "")), "unknown");
    let user = User::new(TOOL, Some(real_build().origin), locked);
    assert_eq!(verdict(user.check(Some("other")).unknown(&hashed, "")), "refused");
}

#[test]
fn a_rollback_is_judged_by_its_recorded_origin_and_only_a_refusal_is_logged() {
    let (real, other) = (real_build().origin, another_origin());
    for (pinned, named, recorded, expected) in [
        (None, None, None, "unknown"),
        (None, None, Some(&real), "verified"),
        (Some(&real), None, Some(&real), "verified"),
        (Some(&real), None, None, "refused"),
        (Some(&real), Some("none"), None, "unknown"),
        (Some(&other), None, Some(&real), "refused"),
        (Some(&other), Some(RELEASE), Some(&real), "verified"),
    ] {
        let user = User::pinning(pinned);
        assert_eq!(verdict(user.check(named).again("0.9", recorded)), expected, "{pinned:?} {named:?}");
        let log = fs::read_to_string(user.config.home.logs().join("security.jsonl")).unwrap_or_default();
        let is_logged =
            ["denial", r#""rule":"provenance""#, "tool 0.9 "].iter().all(|part| log.contains(part));
        assert_eq!(is_logged, expected == "refused", "{log}");
    }
}

#[test]
fn an_origin_is_demanded_by_the_flag_or_by_the_pin_of_a_tool_that_is_still_in_the_config() {
    let pinned = Some(real_build().origin);
    for (config, pinned, named, expected) in [
        (TOOL, &None, None, false),
        (TOOL, &None, Some(RELEASE), true),
        (TOOL, &pinned, None, true),
        (TOOL, &pinned, Some("none"), false),
        ("", &pinned, None, false),
    ] {
        assert_eq!(
            User::new(config, pinned.clone(), &[]).check(named).demands_origin(),
            expected,
            "{named:?}"
        );
    }
}

#[test]
fn a_wheel_is_looked_for_before_builds_if_the_index_lists_an_attested_one() {
    let (server, user) = (Server::start(), User::pinning(None));
    let python = server.python(false);
    let others = [file(WHEEL, None, None), file("a-1.tar.gz", None, Some("/provenance"))];
    let all = [&others[..], &[file(WHEEL, None, Some("/provenance"))]].concat();
    for (status, files, named, expected) in [
        (200, &all[..], None, Some(true)),
        (200, &all, Some(RELEASE), Some(true)),
        (200, &all, Some("none"), Some(false)),
        (200, &others, None, Some(false)),
        (403, &all, None, Some(false)),
        (503, &all, None, None),
        (503, &all, Some("none"), Some(false)),
    ] {
        server.serve("/a/", status, json!({"files": files}));
        assert_eq!(user.check(named).may_find_wheel(&python, "a").ok(), expected, "{status} {named:?}");
    }
}

#[test]
fn an_origin_can_be_named_only_for_a_package_of_a_registry() {
    for (source, is_package) in [("npm:a", true), ("pypi:a", true), ("npm:github:a/b", false), (".", false)] {
        let passes = [None, Some(RELEASE)].map(|origin| {
            let options = Options { origin: origin.map(Into::into), ..Options::default() };
            require_checkable(&Recipe { source: Source::parse(source).unwrap(), options }).is_ok()
        });
        assert_eq!(passes, [true, is_package], "{source}");
    }
}
