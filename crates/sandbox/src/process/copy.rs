//! A copy of a tool on disk, for where it cannot be sealed in memory. It lies among the scratch folders,
//! which no grant shows, and is removed when the last launch that uses it ends.
//!
//! ```text
//! scratch/NAME/code/PATH/OF/THE/TREE
//! ```
//!
//! The tree keeps its own path below `code`, so a path in the copy is a prefix and then the original path.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use mcp_verify_verifier::{Content, Digest, VerifiedTool};

use super::folders::hand_over;
use super::scratch;
use crate::Profile;
use crate::relocation::Relocation;

const CODE: &str = "code";

pub struct DiskCopy {
    outer: PathBuf,
    /// The folder, with a shared lock that keeps it from being removed.
    pub folder: File,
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
        // The second round is for a copy that its last launch was just removing.
        for _ in 0..2 {
            if fs::rename(&self.outer, &usual).is_ok() {
                self.outer = usual;
                return Ok(self);
            }
            if let Some(other) = Self::join(usual.clone(), tool) {
                return Ok(other);
            }
        }
        Ok(self)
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
