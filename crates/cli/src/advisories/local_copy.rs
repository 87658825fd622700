//! The local copy of the records, which is one file so that it is replaced in one step.
//!
//! The file is an uncompressed zip, followed by the zip's SHA-256 in hex. Its entries divide the packages among 4,096 buckets
//! for each ecosystem, by a hash of the name. An install therefore parses a few entries and not 200,000 records,
//! and damage anywhere in the file is still noticed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, ErrorKind, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{Digest, Ecosystem, files};
use serde::de::DeserializeOwned;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::database::{Coverage, Database};
use super::record::{Advisory, ECOSYSTEMS, Name, osv_name};
use super::releases::Release;
use crate::base::home::Home;

const FORMAT: u64 = 1;
/// A copy of 250,000 records takes about 60 MiB.
const MAX_MIB: u64 = 512;
const MAX_ENTRY_MIB: u64 = 256;
const DIGEST_CHARS: usize = 64;
/// A bucket is named by three hex digits.
const BUCKETS: usize = 0x1000;

type Bucket = BTreeMap<String, Vec<Advisory>>;

pub struct LocalCopy {
    pub coverage: Coverage,
    archive: ZipArchive<Cursor<Vec<u8>>>,
}

impl LocalCopy {
    pub fn file(home: &Home) -> PathBuf {
        home.advisories().join("osv.index")
    }

    /// Gives `None` only if there is no copy. One that cannot be used is an error.
    pub fn open(home: &Home) -> Result<Option<Self>> {
        let file = Self::file(home);
        if file.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
            return Ok(None);
        }
        let open = || Self::parse(files::read(&file, MAX_MIB)?);
        open().map(Some).with_context(|| {
            let (file, flags) = (file.display(), home.flags());
            format!("the advisories in {file} cannot be used; `mcp-verify advisories refresh{flags}` replaces them")
        })
    }

    pub(super) fn parse(mut bytes: Vec<u8>) -> Result<Self> {
        let digest = bytes.split_off(bytes.len().saturating_sub(DIGEST_CHARS));
        ensure!(Digest::of(&bytes).to_string().as_bytes() == digest, "the file is damaged");
        let mut copy = Self { coverage: Coverage::default(), archive: ZipArchive::new(Cursor::new(bytes))? };
        let format: u64 = copy.entry("format")?;
        ensure!(format == FORMAT, "the file has format {format}, which needs a newer mcp-verify");
        copy.coverage = copy.entry("coverage")?;
        Ok(copy)
    }

    pub(super) fn encode(database: &Database) -> Result<Vec<u8>> {
        let mut buckets = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (name, advisories) in &database.advisories {
            buckets.entry(bucket_of(name)).or_default().insert(&name.text, advisories);
        }
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let mut add = |name: &str, json: Vec<u8>| -> Result<()> {
            zip.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
            Ok(zip.write_all(&json)?)
        };
        add("format", serde_json::to_vec(&FORMAT)?)?;
        add("coverage", serde_json::to_vec(&database.coverage)?)?;
        for (name, bucket) in &buckets {
            add(name, serde_json::to_vec(bucket)?)?;
        }
        let mut bytes = zip.finish()?.into_inner();
        bytes.extend(Digest::of(&bytes).to_string().into_bytes());
        ensure!(bytes.len() as u64 <= MAX_MIB << 20, "the copy would pass the limit of {MAX_MIB} MiB");
        Ok(bytes)
    }

    /// Loads enough to judge these releases.
    pub fn select<'a>(self, releases: impl IntoIterator<Item = &'a Release>) -> Result<Database> {
        let wanted: BTreeSet<_> = releases.into_iter().map(|release| bucket_of(&release.name)).collect();
        self.load(|bucket| wanted.contains(bucket))
    }

    pub(super) fn all_of(self, ecosystem: Ecosystem) -> Result<Database> {
        self.load(|bucket| bucket.starts_with(osv_name(ecosystem)))
    }

    fn load(mut self, is_wanted: impl Fn(&str) -> bool) -> Result<Database> {
        let mut advisories = BTreeMap::new();
        for ecosystem in ECOSYSTEMS {
            for bucket in (0..BUCKETS).map(|number| format!("{}/{number:03x}", osv_name(ecosystem))) {
                // An empty bucket is not written.
                if is_wanted(&bucket) && self.archive.index_for_name(&bucket).is_some() {
                    let packages = self.entry::<Bucket>(&bucket)?.into_iter();
                    advisories.extend(packages.map(|(text, known)| (Name { ecosystem, text }, known)));
                }
            }
        }
        Ok(Database { coverage: self.coverage, advisories })
    }

    fn entry<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        let mut json = Vec::new();
        self.archive.by_name(name)?.take(MAX_ENTRY_MIB << 20).read_to_end(&mut json)?;
        serde_json::from_slice(&json)
            .with_context(|| format!("the entry {name} of the local copy is damaged"))
    }
}

fn bucket_of(name: &Name) -> String {
    format!("{}/{}", osv_name(name.ecosystem), &Digest::of(&name.text).to_string()[..3])
}
