//! Asks before a local entry that someone else wrote is started with anything of the person's.
//!
//! The trial launch comes before `adopt` asks whether to change anything, and a no does not undo what it did.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, ensure};

use super::access::excludes_home;
use crate::base::{canonical, terminal};
use crate::hosts::{Local, Location, Scope, has_placeholder};
use crate::tool::grants::{Grant, Kind};

pub struct ForeignTrial<'a> {
    /// The folder whose author wrote the entry, and which its server may use without a question.
    project: Option<&'a Path>,
    has_placeholders: bool,
}

impl<'a> ForeignTrial<'a> {
    pub fn new(location: &'a Location, entry: &Local) -> Self {
        let project =
            if let Scope::Project(folder) = &location.scope { Some(folder.as_path()) } else { None };
        Self {
            project: project.filter(|folder| excludes_home(folder)),
            has_placeholders: entry.words.iter().any(|word| has_placeholder(word)),
        }
    }

    /// Fails unless the server would get nothing of the person's, or they agree.
    pub fn confirm(&self, entry: &str, grants: &[Grant]) -> Result<()> {
        let is_in_project = |grant: &&Grant| {
            matches!(grant.kind, Kind::Read | Kind::Write)
                && self.project.is_some_and(|project| canonical(&grant.value).starts_with(canonical(project)))
        };
        let mut given: Vec<_> =
            grants.iter().filter(|grant| !is_in_project(grant)).map(Grant::to_string).collect();
        given.extend(
            self.has_placeholders.then(|| "your values for the placeholders in its arguments".into()),
        );
        if given.is_empty() {
            return Ok(());
        }
        let given = given.join(", ");
        ensure!(
            io::stdin().is_terminal(),
            "to try it, `adopt` would start it with {given}; there is no terminal to ask on, so pass --yes to allow that"
        );
        let question = format!(
            "Someone else may have written the entry {entry}. Start it once, to try it, with {given}?"
        );
        ensure!(terminal::ask(&question)?, "you did not let it start");
        Ok(())
    }
}
