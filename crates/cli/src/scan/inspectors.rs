//! Runs the searches on the very bytes that the verifier hashes, so that no file is read twice.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mcp_verify_verifier::{Code, Finding, Inspector};

use super::files::{self, FileName, MAX_BYTES};
use super::{Blocklist, Hint, Match};
use crate::base::{line_of, writers};

/// The length of a native program's magic number.
const HEAD_BYTES: usize = 4;

/// Refuses a tool whose files hold what its config blocks.
#[derive(Debug, Default)]
pub struct Blocker(pub Blocklist);

/// Collects every hint for `audit`, and refuses what a launch would refuse.
#[derive(Debug, Default)]
pub struct Collector {
    blocker: Blocker,
    seen: Mutex<BTreeMap<String, FileFacts>>,
}

#[derive(Debug)]
pub struct FileFacts {
    pub matches: Vec<Match>,
    pub writers: Vec<String>,
}

impl Inspector for Blocker {
    fn wanted(&self, path: &str) -> usize {
        match self.0.covers(path) {
            true if self.0.block_matching.is_empty() => wanted(path),
            true => MAX_BYTES,
            false => 0,
        }
    }

    fn inspect(&self, path: &str, metadata: Option<&Metadata>, bytes: &[u8]) -> Vec<Finding> {
        let Self(rules) = self;
        if !rules.covers(path) {
            return Vec::new();
        }
        let is_whole = is_whole(metadata, bytes);
        let mut matches = FileName::new(path).matches(bytes, is_whole, &|hint| rules.block.contains(&hint));
        // A file too large to search is refused only if a rule depends on content. With patterns, that is
        // reported below.
        let by_content =
            |hint: &Hint| !matches!(hint, Hint::PthFile | Hint::NativeModule | Hint::SuspiciousName);
        let has_patterns = !rules.block_matching.is_empty();
        matches.retain(|found| {
            found.hint != Hint::Unscanned || !has_patterns && rules.block.iter().any(by_content)
        });
        matches.extend((has_patterns && !is_whole).then(files::too_large));
        let hints = matches.iter().map(|found| {
            let line = found.line.map(|line| format!(" on line {line}")).unwrap_or_default();
            format!("it {}{line} ({})", found.what, found.hint)
        });
        let patterns = rules.block_matching.iter().filter_map(|pattern| {
            let line = line_of(bytes, pattern.0.find(bytes)?.start());
            Some(format!("it matches `{}` on line {line}", pattern.0))
        });
        hints.chain(patterns).map(|message| Finding::new(Code::PatternBlocked, message)).collect()
    }
}

impl Collector {
    pub fn new(rules: Blocklist) -> Self {
        Self { blocker: Blocker(rules), ..Self::default() }
    }

    pub fn seen(&self) -> MutexGuard<'_, BTreeMap<String, FileFacts>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inspector for Collector {
    fn wanted(&self, path: &str) -> usize {
        wanted(path).max(self.blocker.wanted(path))
    }

    fn inspect(&self, path: &str, metadata: Option<&Metadata>, bytes: &[u8]) -> Vec<Finding> {
        let matches = FileName::new(path).matches(bytes, is_whole(metadata, bytes), &|_| true);
        let writers = metadata.map(writers::of).unwrap_or_default();
        if !matches.is_empty() || !writers.is_empty() {
            self.seen().insert(path.into(), FileFacts { matches, writers });
        }
        self.blocker.inspect(path, metadata, bytes)
    }
}

fn wanted(path: &str) -> usize {
    if FileName::new(path).is_read_whole() { MAX_BYTES } else { HEAD_BYTES }
}

fn is_whole(metadata: Option<&Metadata>, bytes: &[u8]) -> bool {
    metadata.is_none_or(|metadata| metadata.len() == bytes.len() as u64)
}
