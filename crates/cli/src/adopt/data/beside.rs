//! Finds the files that an unconfined server has saved beside its code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_verifier::{Digest, files};
use walkdir::WalkDir;

use super::Origin;
use crate::base::text_file::starts_with;
use crate::install::{FileUse, OwnCode};
use crate::tool::saved_files;

/// What installers and runtimes leave among a package's files.
const GENERATED: &[&str] =
    &["node_modules", "__pycache__", "_virtualenv.py", "_virtualenv.pth", "pipx_shared.pth", ".lock"];

/// Compares a runner's cached copy of a package with the fresh install of the same version.
pub fn in_cache(cached: &Path, own: &OwnCode, used: &FileUse) -> Result<Option<Origin>> {
    let shipped = listed_by_wheels(cached)?;
    let is_own = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !GENERATED.iter().any(|it| entry.file_name() == *it)
    };
    let mut saved = BTreeSet::new();
    for entry in WalkDir::new(cached).into_iter().filter_entry(is_own) {
        let entry = entry?;
        let name = entry.path().strip_prefix(cached)?;
        let (fresh, shown) = (own.folder.join(name), entry.path().display());
        if entry.file_type().is_dir()
            || name.iter().any(|part| part.as_encoded_bytes().ends_with(b".dist-info"))
        {
            continue;
        }
        if fresh.symlink_metadata().is_err() && !shipped.contains(name) {
            ensure!(entry.file_type().is_file(), "{shown} is no regular file, and cannot be copied");
            ensure!(
                !shipped.is_empty() || !starts_with(entry.path(), b"SQLite format 3")?,
                "it keeps the database {shown} beside its code, where Node's SQLite could no longer open it"
            );
            ensure!(
                !saved_files::is_code(name),
                "{shown} is code that its package does not ship, so it cannot be pinned"
            );
            saved.insert(name.to_owned());
        } else if is_changed(entry.path(), &fresh, own)? {
            // Pinned files cannot change, so a package that rewrites one of its own cannot be adopted.
            bail!("{shown} is not as its package ships it, and the change would be lost");
        }
    }
    let is_wanted = !saved.is_empty() || used.saves_beside_itself();
    Ok(is_wanted.then(|| Origin { folder: cached.into(), files: saved }))
}

/// Fails if a tree that is pinned in place holds data, since that would be pinned too and become read-only.
pub fn in_place(own: &OwnCode, used: &FileUse) -> Result<Option<Origin>> {
    let mut existing = used.beside.iter().filter(|path| path.starts_with(&own.folder) && path.exists());
    if let Some(data) = existing.next().filter(|_| used.writes) {
        bail!(
            "it seems to save {} beside its code, which pinning would make read-only; \
             have it save in a folder of its own",
            data.display()
        );
    }
    Ok(used.saves_beside_itself().then(|| Origin { folder: own.folder.clone(), files: BTreeSet::new() }))
}

/// Whether one of the server's own files differs. Dependencies are ignored, since they may have new versions.
fn is_changed(cached: &Path, fresh: &Path, own: &OwnCode) -> Result<bool> {
    let is_comparable = fresh.starts_with(&own.code) && fresh.is_file() && cached.is_file();
    Ok(is_comparable && Digest::of_file(cached)? != Digest::of_file(fresh)?)
}

/// The files that the wheels in a `site-packages` brought. Any other folder has none.
fn listed_by_wheels(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut listed = BTreeSet::new();
    for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
        let record = entry?.path().join("RECORD");
        if record.parent().and_then(Path::extension).is_some_and(|it| it == "dist-info") && record.exists() {
            let text = files::read_text(&record, 16)?;
            listed.extend(
                text.lines().filter_map(|line| Some(line.rsplitn(3, ',').last()?.trim_matches('"').into())),
            );
        }
    }
    Ok(listed)
}
