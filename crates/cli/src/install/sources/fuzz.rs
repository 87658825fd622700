//! The fuzz targets for a lock's installs, from which `sync` writes its installers' input, for the files and
//! the output of those installers, and for the start of a package's program.

use std::collections::BTreeMap;

use super::locked::faults_in;
use super::npm::resolved::locked_entries;
use super::npm::{command_of_script, wrong_node};
use super::pypi::resolved::{Wheels, requirements};
use super::pypi::settings::ini_section;
use crate::config::lockfile::Lock;
use crate::config::{Release, Resolved};
use crate::install::installer::{SHOWN_LINES, last_lines};
use crate::install::registries::netrc;

pub fn seeds() -> Vec<Vec<u8>> {
    let python = format!(
        "format = 2\n[installs.a.packages]\na = {{ name = 'a', version = '1.0', hash = 'sha256:{}' }}",
        "0".repeat(64)
    );
    vec![include_bytes!("../../../../../tests/formats/2/team/mcp-verify.lock").into(), python.into()]
}

/// A lock reads back as it is written, and none gives an installer an option, an address or a path that leaves the tree.
pub fn lock(input: &[u8]) -> Option<()> {
    let lock = Lock::parse("mcp-verify.lock".as_ref(), str::from_utf8(input).ok()?).ok()?;
    assert!(Lock::parse("mcp-verify.lock".as_ref(), &toml::to_string(&lock).unwrap()).unwrap() == lock);
    for release in lock.installs.values() {
        _ = (release.digest(), release.terms());
        for line in requirements(&release.packages, &BTreeMap::new(), true).unwrap_or_default() {
            let mut words = line.split(char::is_whitespace);
            assert!(
                words.next().is_some_and(|it| !it.starts_with('-') && !it.contains(['/', ':', '@', ';']))
            );
            assert!(words.all(|word| word.starts_with("--hash=sha256:")));
        }
        for (place, entry) in locked_entries(release, "greeter").unwrap_or_default() {
            assert!(!place.starts_with('/') && place.split('/').all(|part| part != ".."));
            assert!(!entry["version"].as_str().unwrap_or_default().contains(['/', ':']));
        }
    }
    Some(())
}

pub fn installer_seeds() -> Vec<Vec<u8>> {
    let pylock =
        format!("[[packages]]\nwheels = [{{ url = 'a/b%2B.whl#c', hashes.sha256 = '{}' }}]", "0".repeat(64));
    let pip =
        "\u{feff}; a\n[global]\n--Index_URL: https://a.test\nfind-links =\n  a\n  b\n[install]\nno-index = 1";
    let netrc =
        "machine a.test login a password \"b \\\"c\"\n# d\nmachine b.test password e\ndefault login f";
    vec![pylock.into(), pip.into(), netrc.into()]
}

/// Reads the input as a `pylock.toml`, a `pip.conf` and a `.netrc`. Line ends make no difference to pip's settings,
/// and the passwords that are kept for an installer are kept again.
pub fn installer_files(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let settings = ini_section(text, "global");
    assert_eq!(ini_section(&text.replace('\n', "\r\n"), "global"), settings);
    let logins = netrc::entries_where(text, |host| host == "a.test");
    assert_eq!(netrc::entries_where(&logins, |host| host == "a.test"), logins);
    (Wheels::from_pylock(text).is_ok() || !settings.is_empty() || !logins.is_empty()).then_some(())
}

/// What npm says of a package that needs another Node.
fn engine_warning(package: &str) -> String {
    format!(
        "npm warn package: '{package}',\nnpm warn required: {{ node: '>=99' }},\nnpm warn current: {{ node: 'v22.0.0' }}\n"
    )
}

pub fn output_seeds() -> Vec<Vec<u8>> {
    let uv = "error: In `--require-hashes` mode, all must be pinned, but found: `b-c`\r\n\u{1b}[2J\rerror: d";
    vec![uv.into(), engine_warning("b@1.0.0").repeat(10).into()]
}

/// Takes what an installer printed, which can quote a package. It is shown as marked lines that cannot act on a
/// terminal, and it hides neither a hash of the lock's nor the warning about the tool's own package.
pub fn installer_output(input: &[u8]) -> Option<()> {
    let page = last_lines(input);
    let shown: Vec<_> = page.text().split_terminator('\n').collect();
    assert!(shown.len() <= SHOWN_LINES && shown.is_empty() == input.is_empty());
    assert!(shown.iter().all(|line| line.starts_with("  |") && !line.contains(char::is_control)));

    let (text, hash) = (String::from_utf8_lossy(input), "5".repeat(64));
    let package = Resolved {
        name: "a".into(),
        version: "1".into(),
        hash: Some(format!("sha256:{hash}")),
        ..Resolved::default()
    };
    let release = Release { packages: [("a".into(), package)].into(), ..Release::default() };
    assert!(faults_in(&format!("{text}{hash}"), &release)[0].starts_with("a 1 is served"));
    for fault in faults_in(&text, &Release::default()) {
        let name = fault.strip_suffix(" is not in the lock").unwrap();
        assert!(text.contains(name) && !name.contains(char::is_whitespace));
    }

    let warnings = [engine_warning("a@1.0.0"), engine_warning("ab@2.0.0"), text.into()].concat();
    assert!(wrong_node(&warnings, "ab@2").unwrap().starts_with("ab@2.0.0 needs Node >=99,"));
    Some(())
}

pub fn program_seeds() -> Vec<Vec<u8>> {
    ["#!/usr/bin/env -S node --import /a/b.mjs\r\nc", "#!/a/bun", "#!/bin/sh\nnode"].map(Vec::from).into()
}

/// Takes the start of a program. It starts itself, or Node or Bun does, with whole words of its first line.
pub fn program(start: &[u8]) -> Option<()> {
    let (command, text) = (command_of_script(start, "a.js"), String::from_utf8_lossy(start));
    let (program, before) = command.split_last().unwrap();
    assert_eq!(program, "a.js");
    if let [runtime, options @ ..] = before {
        let written: Vec<_> = text.split('\n').next()?.split_ascii_whitespace().map(String::from).collect();
        assert!(["node", "bun"].contains(&runtime.as_str()) && written.ends_with(options));
    }
    Some(())
}
