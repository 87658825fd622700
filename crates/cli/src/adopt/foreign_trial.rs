//! Asks before a local entry that someone else wrote is started with anything of the person's.
//!
//! The trial launch comes before `adopt` asks whether to change anything, and a no does not undo what it did.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, ensure};
use mcp_verify_sandbox::real_path;

use super::access::excludes_home;
use crate::base::{canonical, terminal};
use crate::hosts::{Location, Scope};
use crate::tool::grants::{Grant, Kind};

pub struct ForeignTrial<'a> {
    /// The folder whose author wrote the entry, and which its server may use without a question.
    project: Option<&'a Path>,
}

impl<'a> ForeignTrial<'a> {
    pub fn new(location: &'a Location) -> Self {
        let project =
            if let Scope::Project(folder) = &location.scope { Some(folder.as_path()) } else { None };
        Self { project: project.filter(|folder| excludes_home(folder)) }
    }

    /// Fails unless the server would get nothing of the person's, or they agree.
    pub fn confirm(&self, entry: &str, grants: &[Grant], own_variables: &BTreeSet<String>) -> Result<()> {
        let is_in_project = |grant: &&Grant| {
            // The project's author may have put a link on the way to a path that does not exist yet.
            let real =
                real_path(grant.value.as_ref()).filter(|_| matches!(grant.kind, Kind::Read | Kind::Write));
            real.zip(self.project).is_some_and(|(real, project)| real.starts_with(canonical(project)))
        };
        let mut given: Vec<_> =
            grants.iter().filter(|grant| !is_in_project(grant)).map(Grant::to_string).collect();
        let may_be_secret = |name: &&String| !["HOME", "PATH"].contains(&name.as_str());
        given.extend(own_variables.iter().filter(may_be_secret).map(|name| format!("your {name}")));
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
