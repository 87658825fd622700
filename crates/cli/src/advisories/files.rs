//! Reads the records in a folder, a zip or a single file. One that cannot be read fails the whole, since it may
//! be the one that matters.

use std::collections::HashMap;
use std::io::{BufReader, Cursor, Read, Seek};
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
const BATCH_BYTES: usize = 8 << 20;

/// Records by their id.
#[derive(Default)]
pub struct Records {
    pub by_id: HashMap<String, Record>,
    /// How many were read, counting those that another replaced.
    read: usize,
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
        let before = self.read;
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
        // An empty folder may be a share that is not mounted.
        ensure!(self.read > before, "{} holds no OSV record", path.display());
        Ok(())
    }

    /// Adds a downloaded zip, which must hold a record.
    pub fn add_download(&mut self, zip: Vec<u8>) -> Result<()> {
        let before = self.read;
        self.add_zip(Cursor::new(zip))?;
        ensure!(self.read > before, "it holds none");
        Ok(())
    }

    /// Unpacks entries in batches, and parses them afterwards. Each entry takes a new inflater, whose aligned
    /// memory glibc before 2.38 cannot reuse once records lie around it, so alternating would take gigabytes.
    fn add_zip(&mut self, zip: impl Read + Seek) -> Result<()> {
        let mut archive = ZipArchive::new(zip)?;
        let (mut texts, mut batch) = (Vec::new(), Vec::new());
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let format = {
                let name = entry.name()?;
                let format = Format::of(&name).filter(|_| !name.split('/').any(is_hidden));
                ensure!(
                    format != Some(Format::Zip),
                    "it holds another zip, {name}; unpack it, and name the folder"
                );
                format
            };
            if let Some(format) = format {
                let start = texts.len();
                self.unpack(&mut entry, &mut texts)
                    .with_context(|| format!("its entry {}", entry.name().unwrap_or_default()))?;
                batch.push((index, format, start..texts.len()));
            }
            drop(entry);
            if texts.len() >= BATCH_BYTES || index + 1 == archive.len() {
                for (index, format, span) in batch.drain(..) {
                    if let Err(cause) = self.parse(format, &texts[span]) {
                        return Err(cause.context(format!("its entry {}", archive.by_index(index)?.name()?)));
                    }
                }
                texts.clear();
            }
        }
        Ok(())
    }

    fn add_file(&mut self, format: Format, file: impl Read) -> Result<()> {
        let mut text = Vec::new();
        self.unpack(file, &mut text)?;
        self.parse(format, &text)
    }

    /// Appends one record's text to `texts`.
    fn unpack(&mut self, file: impl Read, texts: &mut Vec<u8>) -> Result<()> {
        let limit = MAX_RECORD_MIB << 20;
        let size = std::io::copy(&mut file.take(limit + 1), texts)?;
        self.bytes += size;
        ensure!(size <= limit, "it is larger than the limit of {MAX_RECORD_MIB} MiB");
        ensure!(self.bytes <= MAX_TOTAL_GIB << 30, "the records pass the limit of {MAX_TOTAL_GIB} GiB");
        Ok(())
    }

    fn parse(&mut self, format: Format, text: &[u8]) -> Result<()> {
        let text = str::from_utf8(text).context("it is not UTF-8 text")?.trim_start_matches('\u{feff}');
        let record = if format == Format::Json { Record::from_json(text) } else { Record::from_yaml(text) }?;
        self.read += usize::from(record.is_some());
        // Of two records with one id, the schema says that the later one holds.
        if let Some(new) = record
            && self.by_id.get(&new.id).is_none_or(|old| old.modified < new.modified)
        {
            self.by_id.insert(new.id.clone(), new);
        }
        Ok(())
    }
}
