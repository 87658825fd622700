use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::index::{Index, MAX_MIB, Release, VerifiedIndex};
use super::{INDEX_FILE, MANIFESTS, is_present, lock, manifest_file};
use crate::envelope::MAX_SIGNATURES;
use crate::error::invalid;
use crate::revocation::why_revoked;
use crate::{
    Envelope, Error, Fingerprint, Manifest, PublicKey, Refusal, Requirement, Revocations, Trust, files,
};

/// The next index of a registry's folder. Other publishers wait until it is dropped, and nothing
/// is written before [`Self::commit`].
#[derive(Debug)]
pub struct Publication {
    folder: PathBuf,
    key: PublicKey,
    previous: Vec<Fingerprint>,
    index: Index,
    manifests: Vec<Envelope>,
    _lock: File,
}

/// What some revocations do to a registry. Releases are given as `NAME VERSION`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Withdrawal {
    /// The releases that hosts will pass over.
    pub releases: Vec<String>,
    /// The releases that only revoked keys have signed. A fetch that chooses one fails.
    pub unsigned: Vec<String>,
    /// The new revocations that name no key, release, package or file of the registry.
    pub unmatched: BTreeSet<String>,
}

impl Publication {
    /// Starts from the folder's index, which `key` or one of `previous` must have signed: whoever
    /// can write to the folder would otherwise get their edits signed.
    pub fn begin(folder: &Path, key: &PublicKey, previous: &[PublicKey]) -> Result<Self, Refusal> {
        let (_lock, path) = (lock(folder)?, folder.join(INDEX_FILE));
        let mut index = if is_present(&path)? {
            let signers = Trust::new(previous.iter().chain([key]).cloned());
            VerifiedIndex::open(&files::read(&path, MAX_MIB)?, &signers)?.index
        } else if fs::read_dir(folder.join(MANIFESTS)).is_ok_and(|manifests| manifests.count() > 0) {
            return Err(invalid!("it is missing, though {MANIFESTS}/ is not empty; restore it, or empty the folder to start afresh").into());
        } else {
            Index::empty()
        };
        index.counter = index.counter.checked_add(1).ok_or_else(|| invalid!("its counter is exhausted"))?;
        let previous = previous.iter().map(PublicKey::fingerprint).collect();
        Ok(Self { folder: folder.into(), key: key.clone(), previous, index, manifests: Vec::new(), _lock })
    }

    /// Revokes these too, for good.
    pub fn revoke(&mut self, revoked: &Revocations) {
        self.index.revoked.merge(revoked);
    }

    /// Like [`Self::revoke`], and compares the revocations with every release. The `sha256sum` of a
    /// manifest's file revokes that manifest's own digest too, which no mirror can change.
    pub fn withdraw(&mut self, revoked: &Revocations) -> Withdrawal {
        let mut effect =
            Withdrawal { unmatched: &revoked.items() - &self.index.revoked.items(), ..Withdrawal::default() };
        if *revoked == Revocations::default() {
            return effect;
        }
        self.revoke(revoked);
        for key in self.previous.iter().chain([&self.key.fingerprint()]) {
            effect.unmatched.remove(&key.to_string());
        }
        for (name, releases) in &self.index.packages {
            for Release { version, digest } in releases {
                // The index alone must be enough for a release whose file was deleted.
                let versions =
                    revoked.versions.iter().filter(|versions| why_revoked(versions, name, version).is_some());
                let mut items: Vec<_> = versions.map(ToString::to_string).collect();
                items.extend(revoked.digests.get(digest).map(ToString::to_string));
                let (path, mut is_unsigned) = (self.folder.join(manifest_file(*digest)), false);
                if let Some(envelope) = Envelope::load(&path).ok().filter(|found| found.digest() == *digest) {
                    if let Some(file) = revoked.of_file(&path).or_else(|| revoked.of_saved(&envelope)) {
                        self.index.revoked.digests.insert(*digest);
                        items.push(file.to_string());
                    }
                    if let Ok(manifest) = envelope.unverified_manifest() {
                        items.extend(revoked.matches(&manifest, *digest).into_iter().map(|found| found.item));
                        is_unsigned = self.has_only_revoked_signers(&envelope)
                            && self.index.revoked.findings(&manifest, *digest).is_empty();
                    }
                    envelope.claimed_signers().for_each(|signer| _ = effect.unmatched.remove(signer));
                }
                items.iter().for_each(|item| _ = effect.unmatched.remove(item));
                effect.releases.extend((!items.is_empty()).then(|| format!("{name} {version}")));
                effect.unsigned.extend(is_unsigned.then(|| format!("{name} {version}")));
            }
        }
        effect
    }

    /// Adds a release. Publishing one again can only add signatures to it.
    pub fn add(&mut self, mut envelope: Envelope) -> Result<Manifest, Error> {
        let (manifest, digest) = (envelope.unverified_manifest()?, envelope.digest());
        let (name, version) = (manifest.name(), manifest.version());
        if envelope.signatures.is_empty() {
            return Err(invalid!("{name} {version} has no signature; sign it first"));
        }
        if let Some(finding) = self.index.revoked.findings(&manifest, digest).first() {
            return Err(invalid!("no host would accept {name} {version}: {}", finding.message));
        }
        if let Some(file) = self.index.revoked.of_saved(&envelope) {
            return Err(invalid!("no host would accept {name} {version}: its file {file} is revoked"));
        }
        let releases = self.index.packages.get(name).map_or(&[][..], Vec::as_slice);
        let same_version = |release: &&Release| {
            release.version == version
                || Requirement::precedence(&release.version, version).is_some_and(|order| order.is_eq())
        };
        let published = releases.iter().find(same_version);
        match published {
            None => {}
            Some(published) if published.digest == digest => self.keep_signatures(&mut envelope)?,
            Some(Release { version, digest }) => {
                return Err(invalid!(
                    "{name} {version} is already published, as {digest}, and is never replaced; sign a new version"
                ));
            }
        }
        if self.has_only_revoked_signers(&envelope) {
            return Err(invalid!(
                "no host would accept {name} {version}: each key that signed it is revoked; \
                 sign or countersign it with another"
            ));
        }
        if published.is_none() {
            self.index
                .packages
                .entry(name.into())
                .or_default()
                .push(Release { version: version.into(), digest });
        }
        self.manifests.push(envelope);
        Ok(manifest)
    }

    /// Has `sign` sign the index, and writes it last, so that it never names a missing manifest.
    pub fn commit<E: From<Error>>(
        mut self,
        expires: Timestamp,
        sign: impl FnOnce(&mut Envelope) -> Result<(), E>,
    ) -> Result<Index, E> {
        let key = self.key.fingerprint();
        if self.index.revoked.keys.contains(&key) {
            return Err(
                invalid!("the index revokes {key}, which would sign it; sign with another key").into()
            );
        }
        self.index.expires = expires;
        let mut signed = self.index.to_envelope()?;
        sign(&mut signed)?;
        for manifest in &self.manifests {
            manifest.save(&self.folder.join(manifest_file(manifest.digest())))?;
        }
        signed.save(&self.folder.join(INDEX_FILE))?;
        Ok(self.index)
    }

    /// The publisher lacks the signers' keys, so this goes by what each signature claims.
    fn has_only_revoked_signers(&self, envelope: &Envelope) -> bool {
        envelope
            .claimed_signers()
            .all(|signer| signer.parse().is_ok_and(|key| self.index.revoked.keys.contains(&key)))
    }

    /// Adds the signatures of the published copy. A copy that is lost or damaged has none, and is replaced.
    fn keep_signatures(&self, envelope: &mut Envelope) -> Result<(), Error> {
        let published = Envelope::load(&self.folder.join(manifest_file(envelope.digest())));
        if let Some(published) = published.ok().filter(|published| published.digest() == envelope.digest()) {
            let offered = std::mem::replace(&mut envelope.signatures, published.signatures);
            for signature in offered {
                if envelope.signatures.iter().all(|kept| kept.bytes != signature.bytes) {
                    envelope.signatures.push(signature);
                }
            }
        }
        if envelope.signatures.len() > MAX_SIGNATURES {
            return Err(invalid!(
                "the published manifest would pass the limit of {MAX_SIGNATURES} signatures"
            ));
        }
        Ok(())
    }
}
