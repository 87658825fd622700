//! Holds an installed package to its publisher's signature, before any of its code runs.
//!
//! Every file that came with the package must be signed, and every signed file must be there. The manifest's own
//! exclusions excuse nothing, and modes are not compared, since installers set them.

#[cfg(test)]
pub mod fuzz;
mod npm;
mod required;
mod wheel;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use mcp_verify_verifier::{Code, Content, Draft, Envelope, Finding, Kind, Manifest, Refusal, Trust};

use crate::base::package;
use crate::base::status::Refused;
use crate::base::terminal::count;
use crate::config::{Config, ToolName};
use crate::release::packaged::MANIFEST;
use crate::store::{Install, Options, Publisher, Recipe, Source};
use crate::tool::report::Verdict;
use crate::tool::revocations;

/// This many findings fit on a screen.
const SHOWN_FINDINGS: usize = 20;

/// Files and links by path.
type Files = BTreeMap<String, Content>;

/// The demand that one install be signed by its publisher. Each check returns the notes for the review, which say
/// what the signature covers.
pub(super) struct Check<'a> {
    config: &'a Config,
    tool: &'a ToolName,
    install: &'a Install,
    options: &'a Options,
    signer: &'a Publisher,
}

/// Refuses a recipe whose signature could not be checked before the package's code runs.
pub(super) fn require_checkable(Recipe { source, options }: &Recipe) -> Result<()> {
    match source {
        _ if options.signer.is_none() => Ok(()),
        Source::Git(_) => bail!(
            "--signer cannot hold a repository, which is built here and so is nothing that a publisher signed; \
             add its release from a registry"
        ),
        Source::Pypi { .. } if options.install_scripts => bail!(
            "--signer and --install-scripts exclude each other for a Python package, since the builds would \
             run before the signature is checked"
        ),
        _ => Ok(()),
    }
}

/// Refuses to start a program that the signature does not cover.
pub(super) fn require_own(program: &str, is_own: bool) -> Result<()> {
    ensure!(
        is_own,
        "the program {program} is not the publisher's, so --signer cannot hold it; choose another with --bin"
    );
    Ok(())
}

impl<'a> Check<'a> {
    /// Returns `None` if the options name no signer.
    pub fn new(
        config: &'a Config,
        tool: &'a ToolName,
        install: &'a Install,
        options: &'a Options,
    ) -> Option<Self> {
        Some(Self { config, tool, install, options, signer: options.signer.as_ref()? })
    }

    /// Judges the manifest that an install was once held to, whose key may since have been changed or revoked.
    pub fn again(&self, package: &str) -> Result<()> {
        self.verify(&self.install.publishers_manifest(), package, None).map(drop)
    }

    /// Checks an unpacked bundle.
    pub fn bundle(&self, root: &Path) -> Result<Vec<String>> {
        let (name, version) = package::name_and_version(root, None, None)?;
        let signed = self.open(&root.join(MANIFEST), &name)?;
        let mut findings =
            Vec::from_iter((signed.version() != version).then(|| other_version(&signed, &version)));
        findings.extend(differences(&files_of(&signed), &files_of(&scan(root, &[])?)));
        self.conclude(&signed, findings, "the runtime")
    }

    /// Checks a folder or a file, against the manifest in it or else the one that `sign` wrote beside it.
    pub fn in_place(&self, root: &Path) -> Result<(Manifest, Vec<String>)> {
        let declared = package::name_and_version(root, None, None)?.0;
        let own = if root.is_dir() { root.file_name() } else { root.file_stem() }.unwrap_or_default();
        let beside = |name: String| (root.with_file_name(package::file_stem(&name) + ".manifest.json"), name);
        let places: [(PathBuf, _); 3] =
            [(root.join(MANIFEST), declared.clone()), beside(declared), beside(own.to_string_lossy().into())];
        let (file, name) = places.iter().find(|(file, _)| file.is_file()).unwrap_or(&places[1]);
        let signed = self.open(file, name)?;
        let found = scan(root, &self.options.exclude)?;
        let (expected, mut present) = (files_of(&signed), files_of(&found));
        // A download may rename a single file.
        if (signed.kind(), found.kind()) == (Kind::File, Kind::File) {
            present = expected.keys().cloned().zip(present.into_values()).collect();
        }
        let notes = self.conclude(&signed, differences(&expected, &present), "the runtime")?;
        Ok((signed, notes))
    }

    /// Verifies the manifest of the package `name`, and keeps a copy with the install.
    fn open(&self, file: &Path, name: &str) -> Result<Manifest> {
        let (envelope, manifest) = self.verify(file, name, Some(name))?;
        envelope.save(&self.install.publishers_manifest())?;
        Ok(manifest)
    }

    fn verify(&self, file: &Path, shown: &str, name: Option<&str>) -> Result<(Envelope, Manifest)> {
        if !file.is_file() {
            let lacking = file.file_name().unwrap_or_default().display();
            let finding =
                Finding::new(Code::SignatureInvalid, format!("it is unsigned: there is no {lacking}"));
            return Err(self.refuse(shown, &finding.into()));
        }
        let mut trust = Trust::new([self.signer.key.clone()]).revoke(&revocations::in_force(self.config)?);
        if let Some(name) = name {
            trust = trust.name(name);
        }
        let envelope = Envelope::load(file).map_err(|cause| self.refuse(shown, &cause.into()))?;
        let manifest = trust.verify_manifest(&envelope).map_err(|refusal| self.refuse(shown, &refusal))?;
        Ok((envelope, manifest))
    }

    fn conclude(&self, signed: &Manifest, findings: Vec<Finding>, uncovered: &str) -> Result<Vec<String>> {
        let (name, files) = (signed.name(), count(files_of(signed).len(), "file"));
        if let Some(refusal) = Refusal::of(findings) {
            return Err(self.refuse(name, &refusal));
        }
        let until = signed.expires().map(|expiry| format!(", until {expiry}")).unwrap_or_default();
        Ok(vec![
            format!(
                "the publisher's key {} signed the {files} of {name} {}{until}",
                self.signer,
                signed.version()
            ),
            format!("that signature does not cover {uncovered}; every update must have one by the same key"),
        ])
    }

    /// Logs a refusal, and words it.
    fn refuse(&self, package: &str, refusal: &Refusal) -> anyhow::Error {
        Verdict::refused(self.tool.as_str(), refusal).record_or_warn(&self.config.log());
        let findings = refusal.findings();
        let mut lines =
            vec![format!("{package} is not what the publisher's key {} vouches for", self.signer)];
        lines.extend(findings.iter().take(SHOWN_FINDINGS).map(|finding| format!("  {finding}")));
        if let Some(more @ 1..) = findings.len().checked_sub(SHOWN_FINDINGS) {
            lines.push(format!("  and {more} more"));
        }
        let command = match self.config.file.tools.contains_key(self.tool) {
            true => format!("mcp-verify update {} --signer NEW.pem", self.tool),
            false => "--signer NEW.pem".into(),
        };
        let advice = match findings[0].code {
            // A refusal names the release only if its signature held, so the key is not what is revoked.
            Code::Revoked if refusal.signed_as().is_some() => {
                "Choose another release. One that you name, as with `update --to`, skips the cool-down."
                    .into()
            }
            Code::SignerUntrusted | Code::Revoked => {
                format!("If the publisher has a new key, confirm it by another channel, then use: {command}")
            }
            _ => "Choose another release, or tell the publisher.".into(),
        };
        lines.push(format!("Nothing was changed. {advice}"));
        anyhow!(Refused(lines))
    }
}

fn scan(folder: &Path, exclude: &[String]) -> Result<Manifest> {
    let mut draft = Draft::new("package", "0");
    draft.exclude = exclude.into();
    Ok(draft.scan(folder)?)
}

/// Lists a manifest's entries without their modes. A manifest in the root is left out, since it cannot sign itself.
fn files_of(manifest: &Manifest) -> Files {
    let without_mode = |content: &Content| match *content {
        Content::File { size, sha256, .. } => Content::File { size, sha256, executable: false },
        Content::Link(_) => content.clone(),
    };
    let entries = manifest.entries().iter().filter(|entry| entry.path.as_str() != MANIFEST);
    entries.map(|entry| (entry.path.to_string(), without_mode(&entry.content))).collect()
}

fn differences(signed: &Files, found: &Files) -> Vec<Finding> {
    let changed = found.iter().filter_map(|(path, content)| match signed.get(path) {
        None => Some(Finding::new(Code::FileAdded, "the publisher did not sign it").at(path)),
        Some(signed) if signed == content => None,
        Some(_) => Some(Finding::new(Code::FileModified, "it differs from what was signed").at(path)),
    });
    let missing = signed.keys().filter(|path| !found.contains_key(*path));
    changed
        .chain(missing.map(|path| Finding::new(Code::FileMissing, "it was signed and is gone").at(path)))
        .collect()
}

fn other_version(signed: &Manifest, served: &str) -> Finding {
    Finding::new(
        Code::VersionRefused,
        format!("the manifest is for version {}, not for {served}", signed.version()),
    )
}

/// Words the number of packages that were installed beside the signed one.
fn other_packages(number: usize) -> String {
    format!("its dependencies ({} here)", count(number, "package"))
}
