//! Unpacks an untrusted ZIP file.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_verifier::TreePath;
use zip::ZipArchive;

/// Bundles that hold a whole runtime take some 300 MiB and 30,000 files.
pub const MAX_MIB: u64 = 1024;
const MAX_ENTRIES: usize = 200_000;
const MAX_LINK_BYTES: u64 = 4096;

/// Unpacks into a new folder. Links are made, and never followed.
pub fn extract(bundle: impl Read + Seek, root: &Path, limit_mib: u64) -> Result<()> {
    let mut archive = ZipArchive::new(bundle)?;
    ensure!(archive.len() <= MAX_ENTRIES, "it holds more than the limit of 200,000 entries");
    let too_large = || format!("it unpacks to more than the limit of {limit_mib} MiB");
    let mut room = limit_mib << 20;
    ensure!(archive.decompressed_size().unwrap_or(0) <= room.into(), too_large());
    fs::create_dir(root)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = entry.name()?.replace('\\', "/");
        let relative = name.trim_start_matches("./").trim_end_matches('/');
        if entry.is_dir() && relative.is_empty() {
            continue;
        }
        let path = place(root, relative)?;
        if entry.is_symlink() {
            let mut target = String::new();
            entry.take(MAX_LINK_BYTES).read_to_string(&mut target)?;
            ensure!(cfg!(unix), "its link {name} cannot be made on this system");
            #[cfg(unix)]
            std::os::unix::fs::symlink(&target, &path).with_context(|| name.clone())?;
        } else if !entry.is_dir() {
            let mut options = OpenOptions::new();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(
                &mut options,
                0o644 | entry.unix_mode().unwrap_or(0) & 0o111,
            );
            let mut file = options.write(true).create_new(true).open(&path).with_context(|| name.clone())?;
            // The sizes that an archive declares need not be true.
            let written =
                io::copy(&mut entry.by_ref().take(room + 1), &mut file).with_context(|| name.clone())?;
            room = room.checked_sub(written).with_context(too_large)?;
        }
    }
    Ok(())
}

/// Makes the folders above an entry, none of which may be a link.
fn place(root: &Path, name: &str) -> Result<PathBuf> {
    let Ok(path) = TreePath::try_from(name.to_owned()) else {
        bail!("its entry {name} is absolute or holds `..`");
    };
    for folder in path.folders() {
        match root.join(folder).symlink_metadata() {
            Ok(found) => ensure!(found.is_dir(), "its entry {name} lies below the link or file {folder}"),
            Err(_) => fs::create_dir(root.join(folder))?,
        }
    }
    Ok(root.join(path.as_str()))
}
