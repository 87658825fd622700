mod walk;

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Head, Reader};
use walk::Walk;

/// What [`verify`] found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether there are no findings.
    pub ok: bool,
    /// How many lines were read.
    pub lines: u64,
    /// How many lines before them were pruned.
    pub pruned: u64,
    /// The last line. Kept somewhere else, it lets a later run expose truncation.
    pub head: Option<Head>,
    /// Whether the log ends in an unfinished line, as after a crash. That is no finding.
    pub torn: bool,
    /// How many lines wait beside the log for its lock. The chain does not cover them yet.
    pub deferred: usize,
    /// The first hundred faults in lines, and every fault in the log as a whole.
    pub findings: Vec<Finding>,
}

/// One fault in the log.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The kind of fault.
    pub code: Fault,
    /// The fault in words for a person.
    pub message: String,
    /// The file in which it shows.
    pub path: PathBuf,
    /// The line of that file, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
}

/// What kind of fault a finding is. The names are stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fault {
    /// A line does not match its hash, or is not a line of the log at all.
    LineEdited,
    /// Lines are absent, and were not pruned.
    LineRemoved,
    /// A line is out of order, or repeated.
    LineReordered,
    /// A line does not follow from the one before, so one of them was rewritten with a new hash.
    ChainBroken,
    /// Lines are absent from between files, or a file is.
    FileRemoved,
    /// A writer found that the log had been deleted, cut or replaced.
    Gap,
    /// The given head is not in the log.
    HeadMissing,
    /// The given head has been pruned, so it can no longer be checked.
    HeadPruned,
}

/// Checks the chain of the log in `folder`, and that it still holds an `earlier` head.
///
/// # Errors
///
/// Fails when the log cannot be read or has a newer format, or there is neither a log nor a head.
pub fn verify(folder: &Path, earlier: Option<Head>) -> io::Result<Verdict> {
    let mut reader = Reader::open(folder)?;
    let mut walk = Walk::new(earlier);
    let mut torn = false;
    while !torn && let Some(line) = reader.next_line()? {
        torn = line.is_torn;
        if !torn {
            walk.step(&reader.path(), &line);
        }
    }
    let verdict = Verdict { torn, deferred: reader.deferred(), ..walk.finish(folder, reader.has_current()) };
    if verdict.lines == 0 && verdict.ok {
        let message = format!("there is no log in {}", folder.display());
        return Err(io::Error::new(io::ErrorKind::NotFound, message));
    }
    Ok(verdict)
}
