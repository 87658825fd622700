//! The fuzz targets for a lock's installs, from which `sync` writes its installers' input, and for the files of
//! those installers.

use std::collections::BTreeMap;

use super::npm::resolved::locked_entries;
use super::pypi::resolved::{Wheels, requirements};
use super::pypi::settings::ini_section;
use crate::config::lockfile::Lock;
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
