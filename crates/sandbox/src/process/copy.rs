//! A copy of a tool on disk, for where it cannot be sealed in memory. It lies among the scratch folders,
//! which no grant shows, and is removed when the last launch that uses it ends.
//!
//! ```text
//! scratch/NAME/code/PATH/OF/THE/TREE
//! ```
//!
//! The tree keeps its own path below `code`, so a path in the copy is a prefix and then the original path.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use mcp_verify_verifier::{Content, Digest, VerifiedTool};

use super::folders::hand_over;
use super::scratch;
use crate::Profile;
use crate::view::View;

const CODE: &str = "code";

pub struct DiskCopy {
    outer: PathBuf,
    /// The folder, with a shared lock that keeps it from being removed.
    pub folder: File,
}

/// Where a tree's files are found when its copy cannot be mounted in its place.
#[derive(Clone, Debug)]
pub struct Relocation {
    pub tree: PathBuf,
    pub prefix: PathBuf,
}

impl DiskCopy {
    pub fn new(profile: &Profile) -> io::Result<Self> {
        let (outer, folder) = scratch::locked_folder(&profile.copies, profile)?;
        Ok(Self { outer, folder })
    }

    /// Moves the finished copy from the name that it was `written` under to its place.
    pub fn finish(mut self, written: &str, profile: &Profile, tool: &VerifiedTool) -> io::Result<Self> {
        let moved = self.relocation(tool.root());
        DirBuilder::new().mode(0o700).create(&moved.prefix)?;
        hand_over(&moved.prefix, profile)?;
        let tree = moved.path(tool.root());
        let above: Vec<_> = tree.ancestors().skip(1).take_while(|above| *above != moved.prefix).collect();
        for folder in above.into_iter().rev() {
            fs::create_dir(folder)?;
            fs::set_permissions(folder, fs::Permissions::from_mode(0o755))?;
        }
        fs::rename(self.outer.join(written), &tree)?;
        for entry in tool.manifest().entries() {
            // A link that names the tree by its full path would lead back to the files that can change.
            if let Content::Link(target) = &entry.content
                && let Ok(below) = Path::new(target).strip_prefix(tool.root())
            {
                let (link, up) = (tree.join(entry.path.as_str()), "../".repeat(entry.path.folders().count()));
                fs::remove_file(&link)?;
                symlink(Path::new(".").join(up).join(below), link)?;
            }
        }

        // Launches of one tool share a working folder, whose links lead into the copy, so they agree on its path.
        let key = format!("{:?}", (&profile.name, profile.account, tool.root(), tool.digest()));
        let usual = self.outer.with_file_name(format!("{:.12}", Digest::of(key)));
        if fs::rename(&self.outer, &usual).is_ok() {
            self.outer = usual;
            return Ok(self);
        }
        Ok(Self::join(usual, tool).unwrap_or(self))
    }

    /// Takes up the copy of another launch, if every byte of it still matches the manifest.
    fn join(outer: PathBuf, tool: &VerifiedTool) -> Option<Self> {
        let other = Self { folder: File::open(&outer).ok()?, outer };
        other.folder.lock_shared().ok()?;
        let is_in_place = other.folder.metadata().ok()?.ino() == other.outer.metadata().ok()?.ino();
        let tree = other.relocation(tool.root()).path(tool.root());
        (is_in_place && tool.manifest().compare(&tree).is_ok()).then_some(other)
    }

    pub fn relocation(&self, tree: &Path) -> Relocation {
        Relocation { tree: tree.into(), prefix: self.outer.join(CODE) }
    }

    /// Removes the copy unless a launcher still holds it.
    pub fn remove_if_unused(&self) {
        if let Some(_alone) = scratch::lock_if_unused(&self.outer) {
            let _ = fs::remove_dir_all(&self.outer);
        }
    }
}

impl Drop for DiskCopy {
    fn drop(&mut self) {
        let _ = self.folder.unlock();
        self.remove_if_unused();
    }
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

    /// Links what the view shows around the tree into the folders around the copy, so that `../data` means
    /// the same from both. A link opens nothing by itself.
    pub fn link_surroundings(&self, view: &View) {
        let shares = view.shares.iter().map(|(path, _)| path).chain(view.links.iter().map(|(link, _)| link));
        for place in shares.chain(view.grants.iter().map(|grant| &grant.path)) {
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
