//! Reads and rewrites the packages that are ZIP files: wheels and bundles.

use std::fs;
use std::io::{BufReader, Cursor, Write};
use std::path::Path;

use anyhow::{Context, Result};
use mcp_verify_verifier::files;
use zip::write::SimpleFileOptions;
use zip::{DateTime, ZipArchive, ZipWriter};

use super::{Contents, MANIFEST};
use crate::base::{package, unzip};

pub(super) fn unpack(file: &Path, copy: &Path) -> Result<()> {
    let open = || unzip::extract(BufReader::new(files::open_regular(file)?), copy, unzip::MAX_MIB);
    open().with_context(|| format!("cannot sign {}", file.display()))
}

pub(super) fn bundle(copy: &Path) -> Result<Contents> {
    let declared = |field| {
        package::declared(copy, field)?
            .with_context(|| format!("the bundle's manifest.json has no `{field}`"))
    };
    let (name, version) = (declared("name")?, declared("version")?);
    Ok(Contents { name, version, manifest: MANIFEST.into(), unsigned: Vec::new() })
}

/// Puts these files of the copy into the archive, and leaves its other entries as they are.
pub(super) fn replace(file: &Path, copy: &Path, changed: &[String]) -> Result<()> {
    let mut old = ZipArchive::new(BufReader::new(files::open_regular(file)?))?;
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..old.len() {
        let entry = old.by_index_raw(index)?;
        let name = entry.name()?.trim_start_matches("./").to_owned();
        if !changed.contains(&name) {
            new.raw_copy_file(entry)?;
        }
    }
    // The time is fixed, so that a reproducible build stays one.
    let options =
        SimpleFileOptions::default().last_modified_time(DateTime::default()).unix_permissions(0o644);
    for name in changed {
        new.start_file(name, options)?;
        new.write_all(&fs::read(copy.join(name))?)?;
    }
    Ok(files::write(file, new.finish()?.get_ref())?)
}
