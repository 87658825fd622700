//! The parts that a manifest is made of, and their limits.

use serde::{Deserialize, Serialize};

use crate::error::{excerpt, invalid};
use crate::{Digest, Error};

/// Paths and the targets of links are limited to Linux's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 4096;

/// The most entries in a manifest. This is a hundred times the largest server measured, and still fits in a
/// 128 MiB envelope.
pub(crate) const MAX_ENTRIES: usize = 500_000;

/// Whether a manifest covers a folder or one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Everything under a folder.
    Tree,
    /// One file, which sees none of its siblings.
    File,
}

/// A path inside a tree: relative, `/`-separated, with no empty, `.` or `..` part.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, derive_more::Display,
)]
#[serde(try_from = "String")]
pub struct TreePath(String);

impl TreePath {
    /// The path as it is signed.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The folders above it, outermost first.
    pub fn folders(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.match_indices('/').map(|(end, _)| &self.0[..end])
    }
}

impl TryFrom<String> for TreePath {
    type Error = Error;

    fn try_from(path: String) -> Result<Self, Error> {
        if path.len() > MAX_PATH_BYTES {
            return Err(invalid!("the path {} is longer than the limit of 4096 bytes", excerpt(&path)));
        }
        let foreign = cfg!(windows) && path.contains(['\\', ':']);
        let mut parts = path.as_bytes().split(|byte| *byte == b'/');
        if foreign || path.contains('\0') || parts.any(|part| matches!(part, b"" | b"." | b"..")) {
            return Err(invalid!("the path {path:?} must be relative, with no empty, `.` or `..` part"));
        }
        Ok(Self(path))
    }
}

/// One signed file or link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
#[non_exhaustive]
pub struct Entry {
    /// Where it is.
    pub path: TreePath,
    /// What is there.
    #[serde(flatten)]
    pub content: Content,
}

impl Entry {
    /// The length of a file. A link has none.
    pub(crate) fn size(&self) -> u64 {
        if let Content::File { size, .. } = self.content { size } else { 0 }
    }
}

/// What a signature says of one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Content {
    /// A symbolic link's target, as text.
    #[serde(rename = "link")]
    Link(String),
    /// A regular file.
    #[serde(untagged)]
    File {
        /// Its length in bytes.
        size: u64,
        /// The digest of those bytes.
        sha256: Digest,
        /// Whether its owner may execute it.
        executable: bool,
    },
}

/// An entry as it is read, before its fields are known to fit together.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    path: TreePath,
    size: Option<u64>,
    sha256: Option<Digest>,
    executable: Option<bool>,
    link: Option<String>,
}

impl TryFrom<Stored> for Entry {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self, Error> {
        let Stored { path, size, sha256, executable, link } = stored;
        let content = match (size, sha256, executable, link) {
            (Some(size), Some(sha256), Some(executable), None) => Content::File { size, sha256, executable },
            (.., Some(target)) if target.len() > MAX_PATH_BYTES => {
                return Err(invalid!(
                    "the link {:?} has a target longer than the limit of 4096 bytes",
                    path.0
                ));
            }
            (None, None, None, Some(target)) if !target.is_empty() && !target.contains('\0') => {
                Content::Link(target)
            }
            _ => return Err(invalid!("the entry {:?} needs size, sha256 and executable, or a link", path.0)),
        };
        Ok(Self { path, content })
    }
}

/// Checks a name or a version. The limit is npm's, which allows the longest names of any registry.
pub(crate) fn check_label(what: &str, label: &str) -> Result<(), Error> {
    if label.is_empty() || label.chars().count() > 214 || label.chars().any(char::is_control) {
        return Err(invalid!("a {what} is 1 to 214 characters with no control character"));
    }
    Ok(())
}
