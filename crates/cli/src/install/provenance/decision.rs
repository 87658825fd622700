//! Decides whether what a registry proves of a release is enough, given the lock and the person's word.

use serde::{Deserialize, Serialize};

use super::build::Build;
use crate::base::terminal::{self, Page};
use crate::config::Origin;

/// The value of `--origin` that accepts a release without provenance.
pub const NONE: &str = "none";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    Verified(Build),
    /// Nothing is proven, for this reason.
    Unknown(String),
}

impl Provenance {
    pub fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Verified(build) => Some(&build.origin),
            Self::Unknown(_) => None,
        }
    }

    pub fn describe(&self, page: &mut Page) {
        match self {
            Self::Verified(Build { origin, reference, commit }) => page
                .field("origin", format_args!("verified: {origin}"))
                .fields("built at", reference)
                .fields("commit", commit),
            Self::Unknown(why) => page.field("origin", format_args!("unknown: {why}")),
        };
    }
}

/// What a release is held to.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub pinned: Option<&'a Origin>,
    /// The value of `--origin`.
    pub named: Option<&'a str>,
}

impl Demand<'_> {
    /// Accepts a release that has no provenance, or says why not.
    pub fn unknown(self, why: String) -> Result<Provenance, String> {
        match (self.named, self.pinned) {
            (Some(NONE), _) | (None, None) => Ok(Provenance::Unknown(why)),
            (Some(named), _) => Err(format!("has no provenance to show that it is from {named}: {why}")),
            (None, Some(pinned)) => Err(format!(
                "has no provenance ({why}), and the pinned release is from {pinned}. A release that was \
                 published with a stolen token looks like this; to accept it and drop the pin, pass --origin {NONE}"
            )),
        }
    }

    /// Chooses the build to pin among those that were verified, or says why none will do.
    pub fn choose(self, builds: &[Build]) -> Result<Provenance, String> {
        let Some(first) = builds.first() else {
            return self.unknown("its registry serves no attestation of a build".into());
        };
        let named = self.named.filter(|named| *named != NONE);
        let is_wanted = |origin: &Origin| match (named, self.pinned) {
            (Some(named), _) => named == self.name_to_accept(origin) || named == origin.full_name(),
            (None, Some(pinned)) => origin == pinned,
            (None, None) => builds.iter().all(|other| other.origin == *origin),
        };
        if let Some(build) = builds.iter().find(|build| is_wanted(&build.origin)) {
            return Ok(Provenance::Verified(build.clone()));
        }
        let mut flags: Vec<_> = builds.iter().map(|build| self.name_to_accept(&build.origin)).collect();
        flags.dedup();
        let flags = flags.into_iter().map(|name| terminal::command_line(&["--origin".into(), name]));
        let (flags, found) = (flags.collect::<Vec<_>>().join(" or "), &first.origin);
        let problem = match (named, self.pinned) {
            _ if self.is_namesake(found) => format!(
                "is from another repository or owner than the pinned one, under the same name, {found}. \
                 Somebody may have taken over that name"
            ),
            (Some(named), _) => format!("is from {found}, and not from {named}"),
            (None, Some(pinned)) => format!("is from {found}, and the pinned origin is {pinned}"),
            (None, None) => "has attestations from several origins".into(),
        };
        Err(format!("{problem}; if you trust that origin, pass {flags}"))
    }

    /// A script that always passes the pinned name must not accept whoever takes that name over.
    fn name_to_accept(self, origin: &Origin) -> String {
        if self.is_namesake(origin) { origin.full_name() } else { origin.to_string() }
    }

    fn is_namesake(self, origin: &Origin) -> bool {
        self.pinned.is_some_and(|pinned| pinned != origin && pinned.to_string() == origin.to_string())
    }
}
