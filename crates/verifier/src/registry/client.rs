use super::index::{self, Release, VerifiedIndex};
use super::{Failure, INDEX_FILE, LockedStore, manifest_file};
use crate::{Code, Envelope, Error, Finding, Manifest, Refusal, Requirement, Revocations, Trust, envelope};

/// Reads a registry through the caller's download function. What is downloaded is trusted for nothing.
#[derive(Debug)]
pub struct Client {
    address: String,
    signers: Trust,
}

/// What a genuine, fresh index offers of one package.
#[derive(Debug)]
#[non_exhaustive]
pub struct Resolution {
    /// The newest acceptable release, or why there is none.
    pub release: Result<(Envelope, Manifest), Refusal>,
    /// Why each newer release was passed over.
    pub withdrawn: Vec<Finding>,
    /// All that is revoked now, by this index and by earlier ones.
    pub revoked: Revocations,
}

impl Client {
    /// A client that accepts an index from `signers`. The store remembers the registry by its `address`.
    pub fn new(address: String, signers: Trust) -> Self {
        Self { address, signers }
    }

    /// Finds the newest release of `name` that meets `requirement` and `trust`. The index goes
    /// into the `locked` store even if there is none, since its revocations may be the very reason.
    ///
    /// `download` is given a file's path within the registry, and the most MiB that it may read.
    pub fn fetch(
        &self,
        locked: &LockedStore<'_>,
        name: &str,
        requirement: Option<&Requirement>,
        trust: &Trust,
        download: impl Fn(&str, u64) -> Result<Vec<u8>, Error>,
    ) -> Result<Resolution, Failure> {
        let (fetched, revoked) = self.open_index(locked, &download)?;
        let trust = trust.clone().revoke(&revoked);
        let (mut newest, mut withdrawn) = (None, Vec::new());
        for release in fetched.index.candidates(name, requirement) {
            // A publisher may well have deleted the file of a release that it revoked.
            let by_digest =
                revoked.digests.contains(&release.digest).then(|| format!("{} is revoked", release.version));
            if let Some(why) = by_digest.or_else(|| revoked.of_version(name, &release.version)) {
                withdrawn.push(Finding::new(Code::Revoked, format!("{name} {why}")));
                continue;
            }
            let envelope =
                open_manifest(&download(&manifest_file(release.digest), envelope::MAX_MIB)?, name, release)?;
            match trust.verify_manifest(&envelope) {
                Err(refusal) if is_withdrawal(&refusal) => {
                    let Finding { code, message, .. } = &refusal.findings[0];
                    withdrawn.push(Finding::new(*code, format!("{name} {}: {message}", release.version)));
                }
                Ok(manifest) if (manifest.name(), manifest.version()) != (name, &release.version) => {
                    return Err(swapped(name, release, "it has another name or version"));
                }
                verdict => {
                    newest = Some(verdict.map(|manifest| (envelope, manifest)));
                    break;
                }
            }
        }
        locked.record(&self.address, &fetched)?;
        let release = newest.unwrap_or_else(|| {
            let wanted =
                requirement.map(|requirement| format!(" that meets {requirement}")).unwrap_or_default();
            let none = format!("the registry has no acceptable version of {name}{wanted}");
            let mut findings = std::mem::take(&mut withdrawn);
            findings.push(Finding::new(Code::VersionRefused, none));
            Err(Refusal { signed_as: None, findings })
        });
        Ok(Resolution { release, withdrawn, revoked })
    }

    /// Like [`Self::fetch`], and looks for no release. Returns all that is revoked now.
    pub fn fetch_revocations(
        &self,
        locked: &LockedStore<'_>,
        download: impl Fn(&str, u64) -> Result<Vec<u8>, Error>,
    ) -> Result<Revocations, Failure> {
        let (fetched, revoked) = self.open_index(locked, download)?;
        locked.record(&self.address, &fetched)?;
        Ok(revoked)
    }

    fn open_index(
        &self,
        locked: &LockedStore<'_>,
        download: impl Fn(&str, u64) -> Result<Vec<u8>, Error>,
    ) -> Result<(VerifiedIndex, Revocations), Failure> {
        let mut revoked = locked.store.revocations()?;
        let json = download(INDEX_FILE, index::MAX_MIB)?;
        let fetched =
            VerifiedIndex::open(&json, &self.signers.clone().revoke(&revoked)).map_err(Failure::Index)?;
        locked.require_fresh(&self.address, &fetched)?;
        revoked.merge(&fetched.index.revoked);
        Ok((fetched, revoked))
    }
}

fn open_manifest(json: &[u8], name: &str, release: &Release) -> Result<Envelope, Failure> {
    let envelope = Envelope::parse(json).map_err(|cause| swapped(name, release, cause))?;
    if envelope.digest() != release.digest {
        return Err(swapped(name, release, format_args!("its digest is {}", envelope.digest())));
    }
    Ok(envelope)
}

/// Whether a refusal lets an older release stand in. A mirror can cause any other refusal, by dropping a
/// signature, and would then choose the version.
fn is_withdrawal(refusal: &Refusal) -> bool {
    refusal.signed_as().is_some()
        && refusal.findings().iter().all(|finding| matches!(finding.code, Code::Revoked | Code::Expired))
}

fn swapped(name: &str, Release { version, digest }: &Release, why: impl std::fmt::Display) -> Failure {
    let message = format!("the manifest served for {name} {version} is not the index's {digest}: {why}");
    Failure::Swapped(Finding::new(Code::ManifestInvalid, message))
}
