//! Reads the records in a folder, a zip or a single file. One that cannot be read fails the whole, since it may
//! be the one that matters.

use std::collections::HashMap;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;
use walkdir::WalkDir;
use zip::ZipArchive;

use super::record::Record;

/// A record is usually a few kilobytes. Those that list thousands of versions reach a few megabytes.
const MAX_RECORD_MIB: u64 = 32;
/// This leaves room for a million records of 8 KiB.
const MAX_TOTAL_GIB: u64 = 8;

/// Records by their id.
#[derive(Default)]
pub struct Records {
    pub by_id: HashMap<String, Record>,
    bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Yaml,
    Zip,
}

impl Format {
    fn of(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "json" => Some(Self::Json),
            "yaml" | "yml" => Some(Self::Yaml),
            "zip" => Some(Self::Zip),
            _ => None,
        }
    }
}

/// Whether a file or folder is hidden, like a repository's `.github`, or the `._` files that macOS adds to a zip.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') && ![".", ".."].contains(&name)
}

impl Records {
    pub fn add_path(&mut self, path: &Path) -> Result<()> {
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in
            entries.filter_entry(|it| it.depth() == 0 || !is_hidden(&it.file_name().to_string_lossy()))
        {
            let entry = entry.map_err(|cause| anyhow::anyhow!("{cause}"))?;
            let format = Format::of(&entry.file_name().to_string_lossy());
            let format = format.or((entry.depth() == 0).then_some(Format::Zip));
            let Some(format) = format.filter(|_| !entry.file_type().is_dir()) else { continue };
            let mut add = || match (format, files::open_regular(entry.path())?) {
                (Format::Zip, file) => self.add_zip(BufReader::new(file)),
                (_, file) => self.add_file(format, file),
            };
            add().with_context(|| format!("cannot read {} as OSV records", entry.path().display()))?;
        }
        Ok(())
    }

    pub fn add_zip(&mut self, zip: impl Read + Seek) -> Result<()> {
        let mut archive = ZipArchive::new(zip)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let name = entry.name()?.to_string();
            if let Some(format) = Format::of(&name).filter(|_| !name.split('/').any(is_hidden)) {
                ensure!(
                    format != Format::Zip,
                    "it holds another zip, {name}; unpack it, and name the folder"
                );
                self.add_file(format, entry).with_context(|| format!("its entry {name}"))?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, format: Format, file: impl Read) -> Result<()> {
        let (limit, mut text) = (MAX_RECORD_MIB << 20, String::new());
        let size = file.take(limit + 1).read_to_string(&mut text)? as u64;
        self.bytes += size;
        ensure!(size <= limit, "it is larger than the limit of {MAX_RECORD_MIB} MiB");
        ensure!(self.bytes <= MAX_TOTAL_GIB << 30, "the records pass the limit of {MAX_TOTAL_GIB} GiB");
        let text = text.trim_start_matches('\u{feff}');
        let record = if format == Format::Json { Record::from_json(text) } else { Record::from_yaml(text) }?;
        // Of two records with one id, the schema says that the later one holds.
        if let Some(new) = record
            && self.by_id.get(&new.id).is_none_or(|old| old.modified < new.modified)
        {
            self.by_id.insert(new.id.clone(), new);
        }
        Ok(())
    }
}
