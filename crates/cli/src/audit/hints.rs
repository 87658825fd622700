use std::collections::BTreeMap;

use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::{Manifest, Owners};

use super::Finding;
use crate::base::terminal::count;
use crate::scan::Collector;

/// One finding for each kind of hint in each package, at its first file. A rare hint, and a file
/// of no package, stands alone.
pub fn findings(manifest: &Manifest, collector: &Collector) -> Vec<(String, Finding)> {
    let (owners, seen) = (Owners::new(manifest.packages()), collector.seen());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (path, seen) in seen.iter() {
        for sign in &seen.signs {
            let package = owners.of(path);
            let alone = (package.is_none() || sign.severity > Severity::Low).then_some(path);
            groups.entry((sign.hint, package, alone)).or_default().push((path, sign));
        }
    }
    let summaries = groups.into_iter().map(|((hint, package, _), files)| {
        let (path, sign) = files[0];
        let mut message = format!("it {}", sign.what);
        if let Some(package) = package {
            message += &match files.len() - 1 {
                0 => format!(" (in {package})"),
                more => format!(" (in {package}, with {})", count(more, "more such file")),
            };
        }
        let finding = Finding {
            hint: true,
            is_routine: sign.severity == Severity::Low && files.iter().all(|(path, _)| is_installed(path)),
            line: sign.line,
            package: package.map(|package| package.name.clone()),
            ..Finding::new(hint, sign.severity, message, hint.fix())
        };
        (path.clone(), finding)
    });
    summaries.collect()
}

/// Whether npm or pip put a file there, as opposed to the tool's own author or its user.
fn is_installed(path: &str) -> bool {
    path.split('/').any(|name| ["node_modules", "site-packages"].contains(&name))
}
