//! Edits the text of a host's config so that every other byte stays, and undoes those edits.
//!
//! Undoing a step first computes the config's earlier values, which works whatever was edited since. If the
//! recorded splices give those same values, they are used instead, and restore the original bytes.

mod layout;
mod merge_entries;
mod replace_connection;
mod rewrite_command;
mod splice;
#[cfg(test)]
mod tests;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use merge_entries::{GATEWAY, MergeEntries, MergePlan};
pub use replace_connection::{Conversion, Moved, ReplaceConnection};
pub use rewrite_command::RewriteCommand;

use crate::hosts::{CommandKind, Document, Local, Server};

/// One recorded change, with what is needed to undo it. It holds no secret and no comment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Run(RewriteCommand),
    Remote(ReplaceConnection),
    Serve(MergeEntries),
}

impl Step {
    /// The keys of the entry that it wrote.
    pub fn keys(&self) -> &[String] {
        match self {
            Self::Run(step) => &step.keys,
            Self::Remote(step) => &step.keys,
            Self::Serve(step) => &step.keys,
        }
    }

    /// The one tool that it made its entry start.
    pub fn tool(&self) -> Option<&String> {
        match self {
            Self::Run(step) => Some(&step.tool),
            Self::Remote(step) => Some(&step.tool),
            Self::Serve(_) => None,
        }
    }

    /// Undoes the step. Returns `None` if the entry is gone, or no longer starts what the step made it start.
    pub fn undo(&self, document: &Document) -> Result<Option<Document>> {
        match self {
            Self::Run(step) => step.undo(document),
            Self::Remote(step) => step.undo(document),
            Self::Serve(step) => step.undo(document),
        }
    }
}

/// An entry that starts mcp-verify.
pub struct GuardedEntry {
    pub local: Local,
    pub tools: Vec<String>,
    pub args_from: usize,
}

impl GuardedEntry {
    pub fn at(document: &Document, keys: &[String], subcommand: &str) -> Option<Self> {
        let Server::Local(local) = Server::of(document.at(keys)?) else { return None };
        let CommandKind::Guarded { command, tools, args_from } = CommandKind::of(&local.words) else {
            return None;
        };
        (command == subcommand).then_some(Self { local, tools, args_from })
    }
}
