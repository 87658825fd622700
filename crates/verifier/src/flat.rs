//! Flat manifests: a signature over one file's own bytes, beside an unsigned name and version.

use std::path::Path;

use serde::Deserialize;

use crate::envelope::{self, MAX_SIGNATURES, Signature};
use crate::error::invalid;
use crate::manifest::Predicate;
use crate::tree::OpenFile;
use crate::{Code, Content, Digest, Entry, Error, Finding, Kind, Manifest, files};

/// The signature covers the bytes and not their digest, so the whole file is held in memory.
const MAX_FILE_MIB: u64 = 256;

#[derive(Deserialize)]
struct Record {
    tool: String,
    version: String,
    sha256: Digest,
    signature: String,
}

/// What a flat manifest claims of a file. No signature has been checked.
pub(crate) struct FlatManifest {
    pub bytes: Vec<u8>,
    pub signatures: Vec<Signature>,
    pub manifest: Manifest,
    /// This digest covers the name and the version as well as the file, so that a lock binds them too.
    pub digest: Digest,
}

impl FlatManifest {
    pub fn load(path: &Path, manifest: &Path, name: Option<&str>) -> Result<Self, Finding> {
        let mut records = records(manifest).map_err(|error| error.within(manifest))?;
        if let Some(name) = name {
            records.retain(|record| record.tool == name);
            if records.is_empty() {
                return Err(Finding::new(
                    Code::NameMismatch,
                    format!("the manifest has no entry for {name}"),
                ));
            }
        }
        let path = path.canonicalize().map_err(Error::io(path))?;
        if path.is_dir() {
            return Err(
                invalid!("a flat manifest covers one file, and {} is a folder", path.display()).into()
            );
        }
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let bytes = files::read(&path, MAX_FILE_MIB)?;
        if bytes.starts_with(b"DSSEv1 ") {
            return Err(
                invalid!("the file is an envelope's signed bytes, which cannot stand as a tool").into()
            );
        }
        let sha256 = Digest::of(&bytes);
        records.retain(|record| record.sha256 == sha256);
        let Some(Record { tool, version, .. }) = records.first() else {
            return Err(Finding::new(Code::FileModified, "its digest is not the manifest's").at(file_name));
        };
        if records.len() > MAX_SIGNATURES {
            return Err(invalid!("the file has more than the limit of {MAX_SIGNATURES} signatures").into());
        }
        let signatures = records.iter().map(|record| {
            // `base64` and `openssl base64` wrap their lines.
            let text: String = record.signature.split_whitespace().collect();
            Ok(Signature { hint: String::new(), bytes: envelope::decode("signature", &text)? })
        });
        let executable = OpenFile::new(None, &path).map_err(Error::io(&path))?.executable() == Some(true);
        let content = Content::File { size: bytes.len() as u64, sha256, executable };
        let entries = vec![Entry { path: file_name.try_into()?, content }];
        Ok(Self {
            signatures: signatures.collect::<Result<_, Error>>()?,
            manifest: Manifest::new(Predicate::bare(tool.clone(), version.clone(), Kind::File, entries))?,
            digest: Digest::of(format!("flat\0{tool}\0{version}\0{sha256}")),
            bytes,
        })
    }
}

fn records(manifest: &Path) -> Result<Vec<Record>, Error> {
    let text = files::read_text(manifest, envelope::MAX_MIB)?;
    let records = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text),
        false => serde_json::from_str(&text).map(|record| vec![record]),
    };
    records.map_err(|cause| {
        invalid!("this is not a flat manifest of tool, version, sha256 and signature: {cause}")
    })
}
