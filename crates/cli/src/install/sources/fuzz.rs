//! The fuzz target for a lock's installs, from which `sync` writes its installers' input.

use std::collections::BTreeMap;

use super::npm::resolved::locked_entries;
use super::pypi::resolved::requirements;
use crate::config::lockfile::Lock;

pub fn seeds() -> Vec<Vec<u8>> {
    let python = format!(
        "format = 2\n[installs.a.packages]\na = {{ name = 'a', version = '1.0', hash = 'sha256:{}' }}",
        "0".repeat(64)
    );
    vec![include_bytes!("../../../../../tests/formats/2/team/mcp-verify.lock").into(), python.into()]
}

/// No lock gives an installer an option, an address or a path that leaves the tree.
pub fn lock(input: &[u8]) -> Option<()> {
    let lock = Lock::parse("mcp-verify.lock".as_ref(), str::from_utf8(input).ok()?).ok()?;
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
