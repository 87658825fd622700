//! The parts of the cool-down that all kinds of source share.

use anyhow::Result;

use super::Task;
use crate::config::{Packages, Resolved};
use crate::hosts::Registry;
use crate::install::ages::{CoolDown, Package, Reader, Rule, Version};
use crate::store::Source;

/// Builds run code before there is a tree to judge.
pub(super) const UNCHECKED_BUILD: &str = "a Python build runs packages whose ages cannot be checked first";

impl Task<'_> {
    pub(super) fn age_rule(&self) -> Result<Option<Rule>> {
        Rule::new(self.config, self.options, self.locked.is_some())
    }

    /// The version that an update starts from.
    pub(super) fn pinned_version(&self, registry: Registry) -> Option<Version> {
        Version::parse(registry, self.options.updates.as_deref()?)
    }

    /// Under the administrator's `min_age`, refuses a source that would run code of unknown age.
    pub(super) fn refuse_unknown_age(&self, source: &Source) -> Result<()> {
        let why = match source {
            Source::Git(_) => "the age of a repository's code is unknown",
            Source::Pypi { .. } if self.options.install_scripts => UNCHECKED_BUILD,
            _ => return Ok(()),
        };
        self.age_rule()?.map_or(Ok(()), |rule| rule.refuse_under_floor(why))
    }

    /// Holds the packages that were installed from a lock to the administrator's `min_age`.
    pub(super) fn check_locked_ages(
        &self,
        reader: Reader<'_>,
        registry: Registry,
        packages: &Packages,
    ) -> Result<()> {
        let Some(rule) = self.age_rule()? else { return Ok(()) };
        let package =
            |it: &Resolved| Package::new(&it.name, Version::parse(registry, &it.version), it.hash.clone());
        let installed = packages.values().filter(|it| it.files.is_some() && !it.bundled);
        CoolDown::new(rule, reader).judge(&installed.map(package).collect::<Vec<_>>()).notes().map(drop)
    }
}
