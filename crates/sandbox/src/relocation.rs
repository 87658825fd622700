//! Where a tree's files are found when its copy cannot be mounted in its place: at a prefix, and then their own path.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Relocation {
    pub tree: PathBuf,
    pub prefix: PathBuf,
}

impl Relocation {
    /// Where an absolute path lies below the prefix.
    pub fn path(&self, original: &Path) -> PathBuf {
        [self.prefix.as_os_str(), original.as_os_str()].join("".as_ref()).into()
    }

    /// Points each path in an argument or variable that lies in the tree at the copy.
    pub fn text(&self, text: &OsStr) -> OsString {
        const SEPARATORS: &[u8] = b"=:,; \"'";
        let (text, tree, mut result) = (text.as_bytes(), self.tree.as_os_str().as_bytes(), Vec::new());
        for (at, byte) in text.iter().enumerate() {
            let (before, rest) = text.split_at(at);
            let starts =
                before.last().is_none_or(|last| SEPARATORS.contains(last)) || before.ends_with(b"file://");
            let ends =
                |after: &[u8]| after.first().is_none_or(|next| *next == b'/' || SEPARATORS.contains(next));
            if starts && rest.strip_prefix(tree).is_some_and(ends) {
                result.extend(self.prefix.as_os_str().as_bytes());
            }
            result.push(*byte);
        }
        OsString::from_vec(result)
    }

    /// Links what the tool is shown around the tree into the folders around the copy, so that `../data` means
    /// the same from both. A link opens nothing by itself.
    pub fn link_surroundings<'a>(&self, shown: impl Iterator<Item = &'a PathBuf>) {
        for place in shown {
            let is_beside = |path: &&Path| path.parent().is_some_and(|folder| self.tree.starts_with(folder));
            if let Some(beside) = place.ancestors().find(is_beside).filter(|_| !place.starts_with(&self.tree))
            {
                // This fails for the folders that lead to the copy, and where another launch has made the link.
                let _ = symlink(beside, self.path(beside));
            }
        }
    }

    /// The real path of one that lies beside the copy.
    pub fn beside(&self, path: &Path) -> Option<PathBuf> {
        Some(Path::new("/").join(path.strip_prefix(&self.prefix).ok()?))
            .filter(|real| !real.starts_with(&self.tree))
    }
}
