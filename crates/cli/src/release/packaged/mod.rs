//! Signs a package so that its manifest travels inside it, for `add --signer` to find.
//!
//! What is signed is a copy that holds exactly what the package will ship, never the folder that it is made from.

mod archive;
pub mod npm;
pub mod wheel;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use mcp_verify_verifier::{Draft, Envelope, Manifest};

use super::signer::Signer;
use super::signing;

/// The manifest's name in the root of an npm package or a bundle, and in a wheel's `.dist-info`.
pub const MANIFEST: &str = "mcp-verify.manifest.json";

/// A package that can carry its manifest.
pub enum Package {
    /// The folder that `npm pack` will pack.
    Npm(PathBuf),
    Wheel(PathBuf),
    Bundle(PathBuf),
}

/// What a copy of a package's files turned out to be.
struct Contents {
    name: String,
    version: String,
    /// The path of the manifest in the package.
    manifest: String,
    /// Globs for the other files that cannot be signed, because an installer writes them.
    unsigned: Vec<String>,
}

impl Package {
    /// Whether a folder is the source of a package.
    pub fn is_project(root: &Path) -> bool {
        ["package.json", "pyproject.toml"].iter().any(|file| root.join(file).is_file())
    }

    /// Finds the packages that a canonical path stands for. A Python project may have several wheels.
    pub fn find(path: &Path) -> Result<Vec<Self>> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(match extension.to_str().filter(|_| path.is_file()) {
            Some("whl") => vec![Self::Wheel(path.into())],
            Some("mcpb" | "dxt") => vec![Self::Bundle(path.into())],
            _ if path.join("package.json").is_file() => vec![Self::Npm(path.into())],
            _ if Self::is_project(path) => wheel::built_in(path)?.into_iter().map(Self::Wheel).collect(),
            _ => bail!(
                "--package takes a folder with a package.json or a pyproject.toml, a wheel or a bundle, and {} \
                 is none of those; for npm, sign the folder and then pack it",
                path.display()
            ),
        })
    }

    /// The file that signing writes.
    pub fn written_file(&self) -> PathBuf {
        match self {
            Self::Npm(folder) => folder.join(MANIFEST),
            Self::Wheel(file) | Self::Bundle(file) => file.clone(),
        }
    }

    /// Signs the package. `draft` is given the name and version that the package declares.
    pub fn sign(
        &self,
        signer: &Signer,
        draft: impl FnOnce(String, String) -> Result<Draft>,
    ) -> Result<(Manifest, Envelope)> {
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().canonicalize()?.join("package");
        let contents = match self {
            Self::Npm(folder) => npm::copy(folder, &copy)?,
            Self::Wheel(file) => archive::unpack(file, &copy).and_then(|()| wheel::prepare(&copy))?,
            Self::Bundle(file) => archive::unpack(file, &copy).and_then(|()| archive::bundle(&copy))?,
        };
        let mut draft = draft(contents.name, contents.version)?;
        draft.exclude = contents.unsigned;
        draft.exclude.push(format!("/{}", contents.manifest));
        let manifest = signing::scan_package(draft, &copy, signer)?;

        // A second key signs the same files without undoing the first, which lets a publisher change keys.
        let fresh = Envelope::new(&manifest)?;
        let mut envelope = match Envelope::load(&copy.join(&contents.manifest)).ok() {
            Some(earlier) if earlier.digest() == fresh.digest() => earlier,
            earlier => signing::keep_signatures(earlier, fresh, signer.public_key().fingerprint()),
        };
        signer.sign(&mut envelope)?;
        match self {
            Self::Npm(_) => envelope.save(&self.written_file())?,
            Self::Wheel(file) | Self::Bundle(file) => {
                envelope.save(&copy.join(&contents.manifest))?;
                let mut changed = vec![contents.manifest];
                if matches!(self, Self::Wheel(_)) {
                    changed.push(wheel::add_to_record(&copy, &changed[0])?);
                }
                archive::replace(file, &copy, &changed)?;
            }
        }
        Ok((manifest, envelope))
    }
}
