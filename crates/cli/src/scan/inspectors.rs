//! The searches, run on the bytes that the verifier hashes.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mcp_verify_verifier::{Code, Finding, Inspector};

use super::files::{self, MAX_BYTES, Name};
use super::{Blocklist, Hint, Sign, line_of};
use crate::base::writers;

/// Enough for the magic number of a native program.
const HEAD_BYTES: usize = 4;

/// Refuses a tool whose files hold what its config blocks.
#[derive(Debug, Default)]
pub struct Blocker(pub Blocklist);

/// Keeps every hint, and refuses what a launch would.
#[derive(Debug, Default)]
pub struct Collector {
    blocker: Blocker,
    seen: Mutex<BTreeMap<String, Seen>>,
}

#[derive(Debug)]
pub struct Seen {
    pub signs: Vec<Sign>,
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
        let mut signs = Name::new(path).signs(bytes, is_whole, &|hint| rules.block.contains(&hint));
        // What was not searched may hold anything that its name and first bytes do not rule out.
        let by_content =
            |hint: &Hint| !matches!(hint, Hint::PthFile | Hint::NativeModule | Hint::SuspiciousName);
        let has_patterns = !rules.block_matching.is_empty();
        signs.retain(|sign| {
            sign.hint != Hint::Unscanned || !has_patterns && rules.block.iter().any(by_content)
        });
        signs.extend((has_patterns && !is_whole).then(files::too_large));
        let hints = signs.iter().map(|sign| {
            let line = sign.line.map(|line| format!(" on line {line}")).unwrap_or_default();
            format!("it {}{line} ({})", sign.what, sign.hint)
        });
        let matches = rules.block_matching.iter().filter_map(|pattern| {
            let line = line_of(bytes, pattern.0.find(bytes)?.start());
            Some(format!("it matches `{}` on line {line}", pattern.0))
        });
        hints.chain(matches).map(|message| Finding::new(Code::PatternBlocked, message)).collect()
    }
}

impl Collector {
    pub fn new(rules: Blocklist) -> Self {
        Self { blocker: Blocker(rules), ..Self::default() }
    }

    pub fn seen(&self) -> MutexGuard<'_, BTreeMap<String, Seen>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inspector for Collector {
    fn wanted(&self, path: &str) -> usize {
        wanted(path).max(self.blocker.wanted(path))
    }

    fn inspect(&self, path: &str, metadata: Option<&Metadata>, bytes: &[u8]) -> Vec<Finding> {
        let signs = Name::new(path).signs(bytes, is_whole(metadata, bytes), &|_| true);
        let writers = metadata.map(writers::of).unwrap_or_default();
        if !signs.is_empty() || !writers.is_empty() {
            self.seen().insert(path.into(), Seen { signs, writers });
        }
        self.blocker.inspect(path, metadata, bytes)
    }
}

fn wanted(path: &str) -> usize {
    if Name::new(path).is_read_whole() { MAX_BYTES } else { HEAD_BYTES }
}

fn is_whole(metadata: Option<&Metadata>, bytes: &[u8]) -> bool {
    metadata.is_none_or(|metadata| metadata.len() == bytes.len() as u64)
}
