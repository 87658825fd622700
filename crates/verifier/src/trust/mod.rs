//! Decides whether a tool is trusted: who signed its manifest, what that says, and whether the files match.

pub(crate) mod compare;
mod pin;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

pub use self::compare::Mirror;
pub use self::pin::Pin;
use crate::envelope::Signature;
use crate::flat::FlatManifest;
use crate::tree::{Exclusions, Listing};
use crate::{
    Code, Digest, Envelope, Finding, Fingerprint, Inspector, Manifest, PublicKey, Refusal, Requirement,
    Revocations,
};

/// What an operator demands of one tool.
#[derive(Clone, Debug)]
pub struct Trust {
    signers: Vec<PublicKey>,
    threshold: NonZeroUsize,
    name: Option<String>,
    version: Option<Requirement>,
    revoked: Revocations,
    /// `None` if no lock is in force, and `Some(None)` if one is and has no entry for the tool.
    lock: Option<Option<Pin>>,
    flat: bool,
    inspector: Option<Arc<dyn Inspector>>,
}

/// Proof that a tool's files matched a trusted manifest. Only [`Trust`] makes one.
#[derive(Clone, Debug)]
pub struct VerifiedTool {
    root: PathBuf,
    signed: Signed,
    excluded: BTreeSet<String>,
    pinned_runtime: Option<Digest>,
}

/// A manifest whose signatures held.
#[derive(Clone, Debug)]
struct Signed {
    manifest: Manifest,
    digest: Digest,
    signers: BTreeSet<Fingerprint>,
    /// The digest of the manifest's file, if that is revoked.
    revoked_file: Option<Digest>,
}

impl Trust {
    /// Trusts any one of these keys. With none, everything is refused.
    pub fn new(signers: impl IntoIterator<Item = PublicKey>) -> Self {
        Self {
            signers: signers.into_iter().collect(),
            threshold: NonZeroUsize::MIN,
            name: None,
            version: None,
            revoked: Revocations::default(),
            lock: None,
            flat: false,
            inspector: None,
        }
    }

    /// Demands signatures from this many distinct keys.
    pub fn threshold(self, threshold: NonZeroUsize) -> Self {
        Self { threshold, ..self }
    }

    /// Demands this package name, so that the same signer's other tools do not pass.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Demands a version.
    pub fn version(self, requirement: Requirement) -> Self {
        Self { version: Some(requirement), ..self }
    }

    /// Refuses these too.
    pub fn revoke(mut self, revoked: &Revocations) -> Self {
        self.revoked.merge(revoked);
        self
    }

    /// Demands the very manifest that a lock pins. With `None`, the lock has no entry for the
    /// tool, and it is refused.
    pub fn locked(self, pin: Option<Pin>) -> Self {
        Self { lock: Some(pin), ..self }
    }

    /// Takes the manifest file to be a flat one: `{"tool", "version", "sha256", "signature"}`.
    /// Its name and version are unsigned. Never trust one key for both kinds of manifest, since a
    /// flat signature over chosen bytes forges an envelope.
    pub fn flat(self) -> Self {
        Self { flat: true, ..self }
    }

    /// Shows every file to `inspector` as it is hashed, in place of any earlier inspector.
    pub fn inspected_by(self, inspector: Arc<dyn Inspector>) -> Self {
        Self { inspector: Some(inspector), ..self }
    }

    /// Returns a digest that changes whenever a demand does, for a caller that verifies again only then. It leaves
    /// out the inspector, and is not stable between releases.
    pub fn demands_digest(&self) -> Digest {
        let Self { signers, threshold, name, version, revoked, lock, flat, inspector: _ } = self;
        let signers: BTreeSet<_> = signers.iter().map(PublicKey::fingerprint).collect();
        Digest::of(format!("{:?}", (signers, threshold, name, version, revoked, lock, flat)))
    }

    /// Verifies the folder or file at `path` against the manifest file, hashing every byte.
    pub fn verify(&self, path: &Path, manifest: &Path) -> Result<VerifiedTool, Refusal> {
        self.verify_into(path, manifest, None)
    }

    /// Like [`Self::verify`], and copies the tool into `mirror` in the same pass.
    pub fn verify_into(
        &self,
        path: &Path,
        manifest: &Path,
        mirror: Option<&dyn Mirror>,
    ) -> Result<VerifiedTool, Refusal> {
        let open = || {
            let signed = if self.flat {
                self.open_flat(path, manifest)
            } else {
                self.open(&Envelope::load(manifest)?)
            }?;
            let revoked_file = signed.revoked_file.or_else(|| self.revoked.of_file(manifest));
            Ok(Signed { revoked_file, ..signed })
        };
        self.judge(path, open, mirror)
    }

    /// Like [`Self::verify_into`], for a manifest that is already in memory.
    pub fn verify_envelope(
        &self,
        path: &Path,
        envelope: &Envelope,
        mirror: Option<&dyn Mirror>,
    ) -> Result<VerifiedTool, Refusal> {
        self.judge(path, || self.open(envelope), mirror)
    }

    /// Makes every check but that of the files.
    pub fn verify_manifest(&self, envelope: &Envelope) -> Result<Manifest, Refusal> {
        let signed = self.open(envelope)?;
        let findings = self.manifest_findings(&signed);
        if findings.is_empty() { Ok(signed.manifest) } else { Err(signed.manifest.refused(findings)) }
    }

    /// Holds a tool that was verified earlier, perhaps under other demands, to these. Its files are not read
    /// again. The file `manifest` counts only if it still holds that tool's manifest, as it may have been replaced.
    pub fn recheck(&self, tool: &VerifiedTool, manifest: &Path) -> Vec<Finding> {
        let saved = || match Envelope::load(manifest) {
            Ok(envelope) if envelope.digest() == tool.digest() => {
                self.revoked.of_saved(&envelope).or_else(|| self.revoked.of_file(manifest))
            }
            _ => self.revoked.of_file(manifest).filter(|_| self.flat),
        };
        // #[gamma::skip(cond.always_false, reason = "It only saves time.")]
        let revoked_file = if self.revoked.digests.is_empty() { None } else { saved() };
        let mut findings = self.manifest_findings(&Signed { revoked_file, ..tool.signed.clone() });

        let (revoked, others): (Vec<_>, Vec<_>) =
            tool.signers().partition(|key| self.revoked.keys.contains(key));
        let is_trusted = |signer: &&Fingerprint| self.signers.iter().any(|key| key.fingerprint() == **signer);
        if others.iter().filter(is_trusted).count() < self.threshold.get() {
            findings.push(match revoked.first() {
                Some(key) => Finding::new(Code::Revoked, format!("the signer {key} is revoked")),
                None => Finding::new(
                    Code::SignerUntrusted,
                    "too few of the keys that signed it are still trusted",
                ),
            });
        }
        findings
    }

    /// Checks the signatures with `open`, then the manifest's claims, then every file.
    fn judge(
        &self,
        path: &Path,
        open: impl FnOnce() -> Result<Signed, Refusal> + Send,
        mirror: Option<&dyn Mirror>,
    ) -> Result<VerifiedTool, Refusal> {
        // The walk needs nothing from the manifest but its exclusions, so the two overlap.
        let exclusions = OnceLock::new();
        let (signed, listing) = rayon::join(
            || {
                let signed = open();
                let globs = signed.as_ref().ok().map(|signed| signed.manifest.exclude());
                exclusions.get_or_init(|| Exclusions::new(globs?).ok());
                signed
            },
            || Listing::read(path, &exclusions),
        );
        let signed = signed?;
        let mut findings = self.manifest_findings(&signed);
        let unreadable = |cause: String| Finding::new(Code::Unreadable, cause);
        let mut listing = match listing {
            Ok(listing) => listing,
            Err(cause) => {
                findings.push(unreadable(cause.to_string()));
                return Err(signed.manifest.refused(findings));
            }
        };
        if let Some(Some(exclusions)) = exclusions.get() {
            listing.exclude(exclusions);
        }
        let mirror = mirror.filter(|_| findings.is_empty()).filter(|mirror| {
            mirror.begin(&signed.manifest).unwrap_or_else(|cause| {
                findings.push(unreadable(format!("the copy could not be made: {cause}")));
                false
            })
        });
        findings.extend(compare::compare(&signed.manifest, &listing, mirror, self.inspector.as_deref()));
        if !findings.is_empty() {
            return Err(signed.manifest.refused(findings));
        }
        let pinned_runtime = self.lock.as_ref().and_then(|pin| pin.as_ref()?.runtime);
        let tool = VerifiedTool { root: listing.root, signed, excluded: listing.excluded, pinned_runtime };
        if let Some(mirror) = mirror {
            mirror.finish(&tool);
        }
        Ok(tool)
    }

    /// Checks the signatures, and only then parses the payload.
    fn open(&self, envelope: &Envelope) -> Result<Signed, Refusal> {
        let signers = self.quorum(envelope.message(), &envelope.signatures)?;
        let (manifest, digest) = rayon::join(|| envelope.unverified_manifest(), || envelope.digest());
        Ok(Signed { manifest: manifest?, digest, signers, revoked_file: self.revoked.of_saved(envelope) })
    }

    fn open_flat(&self, path: &Path, manifest: &Path) -> Result<Signed, Refusal> {
        let FlatManifest { bytes, signatures, manifest, digest } =
            FlatManifest::load(path, manifest, self.name.as_deref())?;
        Ok(Signed { signers: self.quorum(&bytes, &signatures)?, manifest, digest, revoked_file: None })
    }

    /// The one place where signatures are counted. It counts keys, not signatures or names, so
    /// neither a repeated signature nor a key that is listed twice counts twice.
    pub(crate) fn quorum(
        &self,
        message: &[u8],
        signatures: &[Signature],
    ) -> Result<BTreeSet<Fingerprint>, Refusal> {
        let (revoked, valid): (BTreeSet<_>, BTreeSet<_>) = self
            .signers
            .iter()
            .filter(|key| signatures.iter().any(|signature| key.verifies(message, &signature.bytes)))
            .map(PublicKey::fingerprint)
            .partition(|key| self.revoked.keys.contains(key));
        if valid.len() >= self.threshold.get() {
            return Ok(valid);
        }
        let mut findings: Vec<_> = revoked
            .iter()
            .map(|key| Finding::new(Code::Revoked, format!("the signer {key} is revoked")))
            .collect();
        if valid.is_empty() && revoked.is_empty() {
            findings.push(self.explain_no_trusted_signature(signatures));
        } else if self.threshold.get() > 1 {
            let mut message = format!("{} of the {} required keys signed", valid.len(), self.threshold);
            let distinct = self.signers.iter().map(PublicKey::fingerprint).collect::<BTreeSet<_>>().len();
            if distinct < self.threshold.get() {
                message += &format!(
                    ", and the threshold is above the number of distinct trusted keys, {distinct}; \
                     trust more keys, or lower it"
                );
            }
            findings.push(Finding::new(Code::ThresholdUnmet, message));
        }
        Err(Refusal { signed_as: None, findings })
    }

    /// Explains why no trusted key signed. The signatures' claimed keys affect only this message.
    fn explain_no_trusted_signature(&self, signatures: &[Signature]) -> Finding {
        let trusted: Vec<_> = self.signers.iter().map(|key| key.fingerprint().to_string()).collect();
        let hints: Vec<_> = signatures.iter().map(|signature| format!("{:.60}", signature.hint)).collect();
        if hints.is_empty() {
            Finding::new(Code::SignatureInvalid, "the manifest has no signature")
        } else if hints.iter().any(|hint| hint.is_empty() || trusted.contains(hint)) {
            let message = "no signature holds: what was signed has changed, or another key signed it";
            Finding::new(Code::SignatureInvalid, message)
        } else {
            let message =
                format!("it claims the signer {}; trusted: {}", hints.join(", "), trusted.join(", "));
            Finding::new(Code::SignerUntrusted, message)
        }
    }

    fn manifest_findings(&self, Signed { manifest, digest, revoked_file, .. }: &Signed) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(name) = self.name.as_deref().filter(|name| *name != manifest.name()) {
            let message = format!("the manifest is for {}, not for {name}", manifest.name());
            findings.push(Finding::new(Code::NameMismatch, message));
        }
        if let Some(required) = self.version.as_ref().filter(|required| !required.admits(manifest.version()))
        {
            let message = format!("version {} does not meet the requirement {required}", manifest.version());
            findings.push(Finding::new(Code::VersionRefused, message));
        }
        // #[gamma::skip(relational.le_to_lt, reason = "One instant makes no difference.")]
        if let Some(expiry) = manifest.expires().filter(|expiry| *expiry <= Timestamp::now()) {
            findings.push(Finding::new(Code::Expired, format!("the manifest expired at {expiry}")));
        }
        findings.extend(self.revoked.findings(manifest, *digest));
        if let Some(file) = revoked_file.filter(|_| !self.revoked.digests.contains(digest)) {
            let message = format!(
                "the manifest's file {file} is revoked; to refuse it however it is saved, revoke {digest} too"
            );
            findings.push(Finding::new(Code::Revoked, message));
        }
        findings.extend(match &self.lock {
            Some(Some(pin)) => pin.mismatch(manifest.version(), *digest),
            Some(None) => {
                Some(Finding::new(Code::LockMismatch, "the lock is missing, or does not pin this tool"))
            }
            None => None,
        });
        findings
    }
}

impl VerifiedTool {
    /// The canonical path of the folder or file.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// What was signed.
    pub fn manifest(&self) -> &Manifest {
        &self.signed.manifest
    }

    /// The manifest's digest.
    pub fn digest(&self) -> Digest {
        self.signed.digest
    }

    /// The digest that the lock demands of the program that runs the tool. Only the launcher knows which
    /// program that is, so it is the launcher that must check this.
    pub fn pinned_runtime(&self) -> Option<Digest> {
        self.pinned_runtime
    }

    /// The trusted, unrevoked keys that signed.
    pub fn signers(&self) -> impl Iterator<Item = Fingerprint> {
        self.signed.signers.iter().copied()
    }

    /// Refuses if an excluded path exists. Such a path is unsigned and could still be loaded, so
    /// call this before running the tool from anything but a [`Mirror`]'s copy.
    pub fn require_no_excluded(&self) -> Result<(), Refusal> {
        if self.excluded.is_empty() {
            return Ok(());
        }
        let message = "it is excluded from the signature, and only a sealed launch would hide it";
        let findings = self.excluded.iter().map(|path| Finding::new(Code::ExcludedPresent, message).at(path));
        Err(self.manifest().refused(findings.collect()))
    }
}
