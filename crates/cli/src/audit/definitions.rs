//! Turns the policy crate's checks of definitions into findings.

use mcp_verify_policy::inspect::{self, Concern};

use super::{Finding, Subject};
use crate::tool::surface::Definitions;

/// Checks servers together, as one conversation would hold them. `place` completes each finding.
pub fn check(servers: &mut [(Subject, Definitions)], place: impl Fn(&Subject, Finding) -> Finding) {
    let named: Vec<_> = servers.iter().map(|(subject, surface)| (subject.name.as_str(), surface)).collect();
    for concern in inspect::definitions(&named) {
        if let Some((subject, _)) = servers.iter_mut().find(|(subject, _)| subject.name == concern.server) {
            subject.findings.push(place(subject, concern.into()));
        }
    }
}

impl From<Concern> for Finding {
    fn from(concern: Concern) -> Self {
        Self {
            item: Some(concern.item),
            field: Some(concern.field).filter(|field| !field.is_empty()),
            ..Self::new(concern.code, concern.severity, concern.message, concern.fix)
        }
    }
}
