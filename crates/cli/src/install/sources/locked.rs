//! Holds what an installer delivered to what the lock says was reviewed.

use std::sync::LazyLock;

use anyhow::Error;
use regex::Regex;

use crate::base::regex;
use crate::config::{Packages, Release, Resolved};
use crate::install::confined::Failed;

/// The ways in which an install differs from the lock, each naming a package.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct Differs(pub Vec<String>);

/// Compares the packages that were installed with the reviewed ones. `is_other_build` says whether a package
/// came from another artifact that the lock allows, whose files nobody has seen.
pub(super) fn compare(
    release: &Release,
    installed: &Packages,
    is_other_build: impl Fn(&Resolved, &Resolved) -> bool,
) -> Result<(), Differs> {
    let mut faults = Vec::new();
    for (key, reviewed) in &release.packages {
        let fault = match installed.get(key).filter(|found| found.files.is_some()) {
            // npm leaves out an optional package that is not for this machine, and also one that fails its hash.
            None if reviewed.files.is_none() && (reviewed.optional || reviewed.bundled) => continue,
            None if reviewed.optional && (!release.is_for_this_platform() || !reviewed.libc.is_empty()) => {
                continue;
            }
            None => "was not installed; the registry lacks it, or serves other bytes",
            Some(found) if found.hash.as_ref().is_some_and(|hash| !is_allowed(reviewed, hash)) => {
                OTHER_ARTIFACT
            }
            Some(found) if found.version != reviewed.version => "was installed in another version",
            Some(found) if found.files == reviewed.files => continue,
            Some(found) if reviewed.hash.is_some() && is_other_build(reviewed, found) => continue,
            Some(_) => "has other files than those that were reviewed",
        };
        faults.push(format!("{} {} {fault}", reviewed.name, reviewed.version));
    }
    let unlisted = installed.iter().filter(|(key, _)| !release.packages.contains_key(*key));
    faults.extend(unlisted.map(|(_, it)| format!("{} {} is not in the lock", it.name, it.version)));
    if faults.is_empty() { Ok(()) } else { Err(Differs(faults)) }
}

/// Names the packages whose hashes a failed installer expected. Any other failure is passed on.
pub(super) fn explain(release: &Release, cause: Error) -> Error {
    let stderr = cause.downcast_ref::<Failed>().map(|failed| &*failed.stderr).unwrap_or_default();
    let faults = faults_in(stderr, release);
    if faults.is_empty() { cause } else { Differs(faults).into() }
}

pub(super) fn faults_in(stderr: &str, release: &Release) -> Vec<String> {
    static UNLISTED: LazyLock<Regex> = LazyLock::new(|| regex(UNPINNED));
    let is_quoted = |hash: &String| hash.len() > 16 && stderr.contains(hash.trim_start_matches("sha256:"));
    let named = release.packages.values().filter(|package| package.hashes().any(is_quoted));
    let mut faults: Vec<_> = named.map(|it| format!("{} {} {OTHER_ARTIFACT}", it.name, it.version)).collect();
    let unlisted = UNLISTED.captures(stderr).map(|found| format!("{} is not in the lock", &found[1]));
    faults.extend(unlisted);
    faults
}

/// Matches what newer and older releases of uv say of a dependency that has no line among the requirements.
const UNPINNED: &str =
    r"(?s)(?:no trusted hash was provided for|`--require-hashes` mode.*?found):\s+`([\w.-]+)";

const OTHER_ARTIFACT: &str = "is served with another hash than the lock's";

fn is_allowed(reviewed: &Resolved, hash: &String) -> bool {
    reviewed.hash.is_none() || reviewed.hashes().any(|allowed| allowed == hash)
}

#[cfg(test)]
mod tests {
    use mcp_verify_verifier::Digest;

    use super::*;

    #[test]
    fn only_an_optional_package_of_another_platform_may_be_absent() {
        let part = Resolved { files: Some(Digest::of("")), optional: true, ..Resolved::default() };
        for (platform, optional, passes) in [
            (Release::this_platform(), true, false),
            ("other".into(), true, true),
            ("other".into(), false, false),
        ] {
            let packages = Packages::from([("part".into(), Resolved { optional, ..part.clone() })]);
            let release = Release { platform, packages, ..Release::default() };
            assert_eq!(compare(&release, &Packages::new(), |_, _| true).is_ok(), passes);
        }
    }
}
