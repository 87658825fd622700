//! Signs with a private key, or through a command that keeps the key elsewhere.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine as _;
use mcp_verify_sandbox::Profile;
use mcp_verify_verifier::{Envelope, PublicKey, SigningKey, files};
use regex::bytes::Regex;
use zeroize::Zeroizing;

/// The largest key or signature that is read. The largest RSA key takes 6 KB.
const MAX_BYTES: usize = 64 << 10;

/// The largest file that is searched for the key. A key file, `.env` or CI config is far smaller.
const MAX_SEARCHED_MIB: u64 = 1;

/// Matches a PEM private key, whose line ends may be escaped, as they are in JSON and in `.env` files.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)-----BEGIN ((?:EC |RSA )?PRIVATE KEY)-----([A-Za-z0-9+/=\s\\]+)-----END")
        .expect("a valid pattern")
});

#[derive(clap::Args)]
pub struct KeyArgs {
    /// The private key: a PEM file, or env:VAR. With --sign-command, the public key
    #[arg(long, value_name = "K", allow_hyphen_values = true)]
    key: String,
    /// A shell command that reads the bytes to sign and prints the signature, raw or in base64
    #[arg(long, value_name = "COMMAND")]
    sign_command: Option<String>,
}

pub enum Signer {
    Key { key: Box<SigningKey>, file: Option<PathBuf> },
    Command { command: String, key: PublicKey },
}

impl KeyArgs {
    pub fn load(&self) -> Result<Signer> {
        ensure!(!self.key.contains("-----"), "--key takes a file or env:VAR, not the key's text");
        let mut pem = Zeroizing::new(Vec::with_capacity(MAX_BYTES));
        let file = match self.key.strip_prefix("env:") {
            Some(variable) => {
                let value = std::env::var_os(variable).filter(|value| !value.is_empty());
                let value = value.with_context(|| format!("the variable {variable} is not set"))?;
                pem.extend(value.as_encoded_bytes());
                None
            }
            None => {
                // A pipe is accepted, because `--key <(secret-store get …)` keeps a key off the disk.
                File::open(&self.key)
                    .and_then(|file| file.take(MAX_BYTES as u64).read_to_end(&mut pem))
                    .with_context(|| format!("cannot read the key {}", self.key))?;
                Path::new(&self.key).canonicalize().ok()
            }
        };
        let signer = match self.sign_command.clone() {
            Some(command) => PublicKey::from_pem(&pem).map(|key| Signer::Command { command, key }),
            None => SigningKey::from_pem(&pem).map(|key| Signer::Key { key: Box::new(key), file }),
        };
        signer.with_context(|| self.key.clone())
    }
}

impl Signer {
    pub fn public_key(&self) -> &PublicKey {
        match self {
            Self::Key { key, .. } => key.public_key(),
            Self::Command { key, .. } => key,
        }
    }

    pub fn sign(&self, envelope: &mut Envelope) -> Result<()> {
        match self {
            Self::Key { key, .. } => Ok(envelope.sign(key)?),
            Self::Command { command, key } => {
                let output =
                    run_sign_command(command, envelope.message()).context("--sign-command failed")?;
                let text: Vec<u8> =
                    output.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
                let signature = base64::engine::general_purpose::STANDARD.decode(text).unwrap_or(output);
                envelope.attach(key, signature).context(
                    "--sign-command must print an Ed25519, DER ECDSA or RSA PKCS#1 v1.5 signature by --key",
                )
            }
        }
    }

    /// Keeps the key from a server that is launched with this profile and these passed variables.
    pub fn hide_from(&self, profile: &mut Profile, passed: &[String]) -> Result<()> {
        for name in passed {
            let is_key = std::env::var_os(name).is_some_and(|value| self.is_key_in(value.as_encoded_bytes()));
            ensure!(!is_key, "--pass-env {name} would give the server the signing key");
        }
        if let Self::Key { file, .. } = self {
            profile.secrets.extend(file.clone());
        }
        Ok(())
    }

    pub fn is_stored_under(&self, root: &Path) -> bool {
        matches!(self, Self::Key { file: Some(file), .. } if file.starts_with(root))
    }

    /// Refuses a tree that would ship the key that signs it, even in an excluded path.
    pub fn ensure_absent(&self, root: &Path) -> Result<()> {
        let Some(copy) = self.find_key(root, |_| false) else { return Ok(()) };
        bail!("the tree holds its own signing key, as {}; move the key out of it", copy.display())
    }

    /// Refuses a copy of a package's files that holds the key.
    pub fn ensure_not_packed(&self, copy: &Path) -> Result<()> {
        let Some(found) = self.find_key(copy, |_| false) else { return Ok(()) };
        let path = found.strip_prefix(copy)?.display();
        bail!("the package would ship its own signing key, as {path}; move the key out of it")
    }

    /// Refuses a registry's folder that would serve the key that signs its index.
    pub fn ensure_not_served(&self, registry: &Path) -> Result<()> {
        // The manifests are skipped, since they can be many and `publish` wrote each of them.
        let manifests = registry.join("manifests");
        let is_manifest =
            |path: &Path| path.starts_with(&manifests) && path.extension() == Some("json".as_ref());
        let Some(copy) = self.find_key(registry, is_manifest) else { return Ok(()) };
        bail!("the registry would serve its own signing key, as {}; move the key out of it", copy.display())
    }

    /// Finds a file under `root` that holds the private key. Keys are compared by their public half, so a
    /// copy is found in any PEM encoding.
    fn find_key(&self, root: &Path, is_skipped: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let paths = walkdir::WalkDir::new(root).into_iter().flatten().map(walkdir::DirEntry::into_path);
        paths.filter(|path| !is_skipped(path)).find(|path| {
            files::read(path, MAX_SEARCHED_MIB).is_ok_and(|text| self.is_key_in(&Zeroizing::new(text)))
        })
    }

    /// Whether this text holds the private key.
    fn is_key_in(&self, text: &[u8]) -> bool {
        PRIVATE_KEY.captures_iter(text).any(|block| {
            let (tag, body) = (String::from_utf8_lossy(&block[1]), String::from_utf8_lossy(&block[2]));
            let body: String =
                body.replace("\\n", "").replace("\\r", "").replace('\\', "").split_whitespace().collect();
            let pem = Zeroizing::new(format!("-----BEGIN {tag}-----\n{body}\n-----END {tag}-----\n"));
            SigningKey::from_pem(pem.as_bytes()).is_ok_and(|key| key.public_key() == self.public_key())
        })
    }
}

fn run_sign_command(command: &str, message: &[u8]) -> Result<Vec<u8>> {
    // The input is a file, because `openssl pkeyutl -rawin` must know its length.
    let mut input = tempfile::tempfile()?;
    input.write_all(message)?;
    input.rewind()?;
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("/bin/sh", "-c") };
    let mut child = Command::new(shell).args([flag, command]).stdin(input).stdout(Stdio::piped()).spawn()?;
    let mut signature = Vec::new();
    child.stdout.take().context("no output")?.take(MAX_BYTES as u64).read_to_end(&mut signature)?;
    let status = child.wait()?;
    ensure!(status.success(), "it ended with {status}");
    Ok(signature)
}
