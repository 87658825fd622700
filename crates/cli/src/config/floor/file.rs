//! Reads the floor's file, provided that nobody but root could have written it or put it there.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;

/// This has room for some tens of thousands of denied packages.
const MAX_MIB: u64 = 2;

const ROOT: u32 = 0;

/// Returns `None` only if there is certainly no file. A link that leads nowhere is a floor that has gone astray.
pub fn read(path: &Path) -> Result<Option<String>> {
    read_trusted(path, &|found| is_controlled_by(ROOT, found))
}

/// Reads a file if it and everything on the way to it is trusted.
pub(super) fn read_trusted(path: &Path, is_trusted: &dyn Fn(&Metadata) -> bool) -> Result<Option<String>> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let folder = path.parent().unwrap_or(path);
            ensure!(!folder.is_symlink() || folder.exists(), "the link {} leads nowhere", folder.display());
            return Ok(None);
        }
        found => found.context("it cannot be read; let everybody enter its folder, with chmod 755")?,
    };
    // This fails on a loop of links, which the next step would follow for ever.
    path.metadata().context("it is a link that leads to nothing readable")?;
    require_trusted(path, is_trusted)?;
    Ok(Some(files::read_text(path, MAX_MIB).context("it must be a text file that everybody may read")?))
}

/// Checks a file, the folders above it, and all that its links lead through. Whoever can write `/` can replace
/// this program too, so that folder is left out.
fn require_trusted(path: &Path, is_trusted: &dyn Fn(&Metadata) -> bool) -> Result<()> {
    for (step, folder) in path.ancestors().zip(path.ancestors().skip(1)) {
        let found = step.symlink_metadata().with_context(|| format!("cannot read {}", step.display()))?;
        ensure!(
            is_trusted(&found),
            "{0} is not root's alone; as root, run: chown -h root {0} && chmod go-w {0}",
            step.display()
        );
        if found.is_symlink() {
            require_trusted(&folder.canonicalize()?.join(step.read_link()?), is_trusted)?;
        }
    }
    Ok(())
}

/// Others can add a name to a sticky folder, such as Nix's store, but cannot replace the owner's. An access
/// list that lets somebody write shows in the group's bits.
#[cfg(unix)]
pub(super) fn is_controlled_by(owner: u32, found: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    let is_sticky = found.is_dir() && found.mode() & 0o1000 != 0;
    found.uid() == owner && (found.is_symlink() || is_sticky || found.mode() & 0o022 == 0)
}

#[cfg(not(unix))]
fn is_controlled_by(_: u32, _: &Metadata) -> bool {
    false
}
