//! The steps of `sign` and `countersign`, and the mistakes that they refuse.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_verify_sandbox::real_path;
use mcp_verify_verifier::{Draft, Envelope, Fingerprint, Manifest, Refusal};

use super::review::{self, review};
use super::signer::Signer;
use crate::base::terminal::{self, count};

/// Hashes the tree at `root`, which is a canonical path, and checks that it is fit to sign.
pub fn scan(mut draft: Draft, root: &Path, signer: &Signer) -> Result<Manifest> {
    draft.command = draft.command.into_iter().map(|word| relative_to_tree(root, word)).collect();
    draft.lists_install_scripts = true;
    let manifest = draft.scan(root)?;
    signer.ensure_absent(root)?;
    review(&manifest)?;
    Ok(manifest)
}

/// Like [`scan`], for a copy of a package. It needs no launch command, since a package declares its programs.
pub(super) fn scan_package(mut draft: Draft, copy: &Path, signer: &Signer) -> Result<Manifest> {
    draft.lists_install_scripts = true;
    let manifest = draft.scan(copy)?;
    signer.ensure_not_packed(copy)?;
    if !manifest.command().is_empty() {
        review::command(&manifest)?;
    }
    review::scope(&manifest);
    Ok(manifest)
}

/// The file that a new manifest will be written to.
pub struct ManifestFile<'a> {
    path: &'a Path,
    signer: &'a Signer,
    earlier: Option<Envelope>,
}

impl<'a> ManifestFile<'a> {
    /// Refuses a path inside the tree at `root`, and one that holds anything but an earlier manifest.
    pub fn open(path: &'a Path, root: &Path, signer: &'a Signer) -> Result<Self> {
        let shown = path.display();
        let real = real_path(path)
            .with_context(|| format!("cannot tell where {shown} leads; choose another --out"))?;
        ensure!(
            !real.starts_with(root),
            "the manifest {shown} would be inside the tree that it signs; choose a place outside with --out"
        );
        ensure!(!signer.is_stored_under(&real), "--out {shown} would overwrite the signing key");
        // Replacing an empty file, such as `mktemp` makes, loses nothing.
        let is_taken = path.metadata().is_ok_and(|found| !found.is_file() || found.len() > 0);
        let earlier = (is_taken.then(|| Envelope::load(path)).transpose()).with_context(|| {
            format!("{shown} exists and is no manifest; remove it, or choose another --out")
        })?;
        Ok(Self { path, signer, earlier })
    }

    pub fn sign_and_save(self, manifest: &Manifest) -> Result<Envelope> {
        let key = self.signer.public_key().fingerprint();
        let mut envelope = keep_signatures(self.earlier, Envelope::new(manifest)?, key);
        self.signer.sign(&mut envelope)?;
        envelope.save(self.path)?;
        Ok(envelope)
    }
}

/// Adds a signature to the manifest in `file`, unless the tree differs from it.
pub fn countersign(
    tree: &Path,
    file: &Path,
    signer: &Signer,
) -> Result<(Manifest, Result<Envelope, Refusal>)> {
    let real = |path: &Path| path.canonicalize().with_context(|| format!("cannot read {}", path.display()));
    let root = real(tree)?;
    // The folder is locked so that two signers at once do not lose one signature.
    let folder = File::open(real(file)?.with_file_name(""))?;
    folder.lock()?;

    let mut envelope = Envelope::load(file)?;
    let manifest = envelope.unverified_manifest()?;
    if let Err(refusal) = manifest.compare(&root) {
        return Ok((manifest, Err(refusal)));
    }
    signer.ensure_absent(&root)?;
    review(&manifest)?;
    signer.sign(&mut envelope)?;
    envelope.save(file)?;
    Ok((manifest, Ok(envelope)))
}

/// Chooses the envelope to sign. Signing the same payload again keeps its countersignatures.
pub(super) fn keep_signatures(earlier: Option<Envelope>, fresh: Envelope, key: Fingerprint) -> Envelope {
    let Some(earlier) = earlier else { return fresh };
    let (key, unchanged) = (key.to_string(), earlier.digest() == fresh.digest());
    if unchanged && earlier.claimed_signers().any(|signer| signer == key) {
        return earlier;
    }
    let others = earlier.claimed_signers().filter(|signer| *signer != key).count();
    if others > 0 {
        let fix =
            if unchanged { "`countersign` adds one instead" } else { "they must countersign the new one" };
        let others = count(others, "signature");
        terminal::warn(format_args!("this drops the old manifest's {others} by other keys; {fix}"));
    }
    fresh
}

/// A full path into the tree is signed as a relative one, so that the tree can move.
fn relative_to_tree(root: &Path, word: String) -> String {
    let base = if root.is_dir() { root } else { root.parent().unwrap_or(root) };
    let path = Path::new(&word);
    let real = path.parent().filter(|_| path.is_absolute()).and_then(|parent| parent.canonicalize().ok());
    let real = real.zip(path.file_name()).map(|(parent, name)| parent.join(name));
    let relative = real.iter().filter(|real| real.starts_with(root)).flat_map(|real| real.strip_prefix(base));
    relative.filter_map(Path::to_str).find(|relative| !relative.is_empty()).map_or(word.clone(), Into::into)
}
