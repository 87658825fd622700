use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::index::{FORMAT, VerifiedIndex, parse_versioned};
use super::{Failure, is_present, lock};
use crate::error::invalid;
use crate::{Code, Digest, Error, Finding, Revocations, files};

/// The state is kept in two files, so that an operator can forget a counter and keep the revocations.
const REVOKED: &str = "revoked.json";
const SEEN: &str = "seen.json";
/// Each file has room for several full indexes.
const MAX_MIB: u64 = 64;

/// What a host remembers of registries: every revocation, and the newest index of each.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

/// A store that no other fetch can change. Hold it from before an index is downloaded until
/// what it led to is saved.
#[derive(Debug)]
pub struct LockedStore<'a> {
    pub(super) store: &'a Store,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<T> {
    format: u32,
    content: T,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Seen {
    counter: u64,
    digest: Digest,
}

impl Store {
    /// The store in this folder, which need not exist yet.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// Everything that any fetched index revoked. State that cannot be read is an error.
    pub fn revocations(&self) -> Result<Revocations, Error> {
        // The revocations are written first, so a counter without them means that they were lost.
        let fetched = is_present(&self.folder.join(SEEN))?;
        match self.read(REVOKED)? {
            None if fetched => Err(self.damaged(invalid!("{REVOKED} is missing"))),
            revoked => Ok(revoked.unwrap_or_default()),
        }
    }

    /// The file that changes when a fetch brings a revocation.
    pub fn revocations_file(&self) -> PathBuf {
        self.folder.join(REVOKED)
    }

    /// Waits for other fetches, and keeps them out until the result is dropped.
    pub fn lock(&self) -> Result<LockedStore<'_>, Error> {
        Ok(LockedStore { store: self, _lock: lock(&self.folder)? })
    }

    fn read<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>, Error> {
        let path = self.folder.join(file);
        if !is_present(&path)? {
            return Ok(None);
        }
        let stored = files::read(&path, MAX_MIB)
            .and_then(|json| parse_versioned::<Stored<T>>(&json).map_err(|error| error.within(&path)));
        stored.map(|stored| Some(stored.content)).map_err(|cause| self.damaged(cause))
    }

    fn write(&self, file: &str, content: impl Serialize) -> Result<(), Error> {
        let json = serde_json::to_vec_pretty(&Stored { format: FORMAT, content });
        let json = json.map_err(|cause| invalid!("{cause}"))?;
        if json.len() as u64 > MAX_MIB << 20 {
            return Err(invalid!("the registry's {file} would pass the limit of {MAX_MIB} MiB"));
        }
        files::write(&self.folder.join(file), &json)
    }

    fn damaged(&self, cause: Error) -> Error {
        let folder = self.folder.display();
        invalid!(
            "the fetched registry state is unreadable ({cause}); restore {folder}, or delete it and fetch again"
        )
    }
}

impl LockedStore<'_> {
    /// Refuses an index that has expired, or that does not follow the last one from `origin`.
    pub(super) fn require_fresh(&self, origin: &str, fetched: &VerifiedIndex) -> Result<(), Failure> {
        let (counter, expires) = (fetched.index.counter, fetched.index.expires);
        let seen: BTreeMap<String, Seen> = self.store.read(SEEN)?.unwrap_or_default();
        for last in names(origin, fetched).filter_map(|name| seen.get(&name)) {
            let fault = match last.counter {
                newer if newer > counter => format!("is older than index {newer}"),
                same if same == counter && last.digest != fetched.digest => {
                    format!("differs from the index {same}")
                }
                _ => continue,
            };
            let message = format!(
                "index {counter} {fault} that was fetched before: a replay, a rollback or a stale mirror. \
                 Only if the registry was started afresh, delete {}",
                self.store.folder.join(SEEN).display()
            );
            return Err(Failure::Index(Finding::new(Code::VersionRefused, message).into()));
        }
        if expires <= Timestamp::now() {
            let message =
                format!("it expired at {expires}; its publisher renews it with `mcp-verify publish`");
            return Err(Failure::Index(Finding::new(Code::Expired, message).into()));
        }
        Ok(())
    }

    /// Remembers a fresh index, and adds its revocations to those of every earlier one.
    pub(super) fn record(&self, origin: &str, fetched: &VerifiedIndex) -> Result<(), Failure> {
        self.require_fresh(origin, fetched)?;
        let mut revoked = self.store.revocations()?;
        revoked.merge(&fetched.index.revoked);
        let mut seen: BTreeMap<String, Seen> = self.store.read(SEEN)?.unwrap_or_default();
        let (counter, digest) = (fetched.index.counter, fetched.digest);
        seen.extend(names(origin, fetched).map(|name| (name, Seen { counter, digest })));
        self.store.write(REVOKED, revoked)?;
        Ok(self.store.write(SEEN, seen)?)
    }
}

/// A registry is known by its address and by its keys, so neither a new mirror nor a new key resets it.
fn names(origin: &str, fetched: &VerifiedIndex) -> impl Iterator<Item = String> {
    fetched.signers.iter().map(ToString::to_string).chain([origin.to_owned()])
}
