use std::collections::BTreeMap;

use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::{Manifest, Owners};

use super::Finding;
use crate::base::terminal::count;
use crate::scan::Collector;

/// Sums up the hints as one finding for each kind in each package, with the path of its first file. A rare
/// hint, or one in a file outside any package, gets a finding of its own.
pub fn findings(manifest: &Manifest, collector: &Collector) -> Vec<(String, Finding)> {
    let (owners, seen) = (Owners::new(manifest.packages()), collector.seen());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (path, seen) in seen.iter() {
        for found in &seen.matches {
            let package = owners.of(path);
            let alone = (package.is_none() || found.severity > Severity::Low).then_some(path);
            groups.entry((found.hint, package, alone)).or_default().push((path, found));
        }
    }
    let summaries = groups.into_iter().map(|((hint, package, _), files)| {
        let (path, found) = files[0];
        let mut message = format!("it {}", found.what);
        if let Some(package) = package {
            message += &match files.len() - 1 {
                0 => format!(" (in {package})"),
                more => format!(" (in {package}, with {})", count(more, "more such file")),
            };
        }
        let finding = Finding {
            hint: true,
            is_routine: found.severity == Severity::Low && files.iter().all(|(path, _)| is_installed(path)),
            line: found.line,
            package: package.map(|package| package.name.clone()),
            ..Finding::new(hint, found.severity, message, hint.fix())
        };
        (path.clone(), finding)
    });
    summaries.collect()
}

/// Whether npm or pip put a file there, as opposed to the tool's own author or its user.
fn is_installed(path: &str) -> bool {
    path.split('/').any(|name| ["node_modules", "site-packages"].contains(&name))
}
