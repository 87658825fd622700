use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use mcp_verify_sandbox::{Profile, real_path};
use mcp_verify_verifier::{Draft, Envelope, Fingerprint, Manifest};

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page, count};
use crate::base::{package, when};
use crate::config::Config;
use crate::launch::trial;
use crate::release::review::review;
use crate::release::signer::{KeyArgs, Signer};
use crate::tool::grants::Grants;
use crate::tool::protected;
use crate::tool::surface::{self, Definitions};

#[derive(clap::Args)]
pub struct Args {
    /// The folder or file to sign
    path: PathBuf,
    #[command(flatten)]
    key: KeyArgs,
    /// The package name [default: from package.json or an MCPB manifest.json, else PATH's own]
    #[arg(long, value_name = "N")]
    name: Option<String>,
    /// The version [default: from package.json or an MCPB manifest.json, else 0.0.0]
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// The manifest to write, outside the tree [default: NAME.manifest.json]
    #[arg(long, value_name = "M")]
    out: Option<PathBuf>,
    /// Leave matching paths unsigned, and out of the sealed copy
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// When the manifest expires: 2027-06-01, 2027-06-01T12:00:00Z or 90d
    #[arg(long, value_name = "WHEN", value_parser = when::parse)]
    expires: Option<Timestamp>,
    /// Run the server in the sandbox, and sign the definitions that it shows a model
    #[arg(long)]
    surface: bool,
    /// The launch command: a file of the tree or a bare runtime name, then its arguments
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    grants: Grants,
}

pub fn run(args: Args, home: impl FnOnce() -> Result<Home>) -> Result<Status> {
    ensure!(
        args.surface || args.grants.is_empty(),
        "grants apply only to the trial launch of --surface, and are never signed"
    );
    let signer = args.key.load()?;
    let root = args.path.canonicalize().with_context(|| format!("cannot sign {}", args.path.display()))?;
    let declared =
        |given: Option<String>, field| given.map_or_else(|| package::declared(&root, field), |v| Ok(Some(v)));
    let own_name = if root.is_dir() { root.file_name() } else { root.file_stem() }.unwrap_or_default();
    let name = declared(args.name, "name")?.unwrap_or_else(|| own_name.to_string_lossy().into_owned());
    let version = declared(args.version, "version")?.unwrap_or_else(|| "0.0.0".into());

    let out = args.out.unwrap_or_else(|| format!("{}.manifest.json", package::file_stem(&name)).into());
    let landing = real_path(&out)
        .with_context(|| format!("cannot tell where {} leads; choose another --out", out.display()))?;
    ensure!(
        !landing.starts_with(&root),
        "the manifest {} would be inside the tree that it signs; choose a place outside with --out",
        out.display()
    );
    ensure!(!signer.is_stored_under(&landing), "--out {} would overwrite the signing key", out.display());
    let earlier = earlier_manifest(&out)?;

    let mut draft = Draft::new(name, version);
    draft.expires = args.expires;
    draft.exclude = args.exclude;
    draft.command = args.command.into_iter().map(|word| within(&root, word)).collect();
    let mut manifest = draft.scan(&root)?;
    signer.ensure_absent(&root)?;
    review(&manifest)?;
    if args.surface {
        let surface = capture(home()?, &root, &manifest, &args.grants, &signer)?;
        manifest = manifest.with_surface(surface);
    }

    let mut envelope = carry_over(earlier, Envelope::new(&manifest)?, signer.public_key().fingerprint());
    signer.sign(&mut envelope)?;
    envelope.save(&out)?;
    let files = count(manifest.entries().len(), "file");
    let mut page = Page::default();
    page.line(format_args!("signed {} {} ({files})", manifest.name(), manifest.version()));
    if let Some(definitions) = manifest.surface() {
        page.field("surface", surface::summary(definitions));
        surface::unusable_schemas("NAME", definitions).iter().for_each(terminal::warn);
    }
    page.field("manifest", out.display())
        .field("digest", envelope.digest())
        .field("key", signer.public_key().fingerprint())
        .print()?;
    Ok(Status::PASSED)
}

/// The server gets a home that is thrown away, and no grant shows it the key.
fn capture(
    home: Home,
    root: &Path,
    manifest: &Manifest,
    grants: &Grants,
    signer: &Signer,
) -> Result<Definitions> {
    for name in &grants.pass_env {
        let is_key = std::env::var_os(name).is_some_and(|value| signer.is_key_in(value.as_encoded_bytes()));
        ensure!(!is_key, "--pass-env {name} would give the server the signing key");
    }
    let folder = tempfile::tempdir()?;
    let mut profile = Profile::new(
        package::file_stem(manifest.name()),
        folder.path().join("state"),
        folder.path().join("scratch"),
    );
    grants.apply(&mut profile)?;
    protected::apply(&Config::load_or_empty(home)?, &mut profile);
    if let Signer::Key { file: Some(key), .. } = signer {
        profile.secrets.push(key.clone());
    }
    trial::surface(root, manifest, profile, &[], &grants.pass_env, &[])
}

/// The manifest that is about to be replaced. An empty file, as `mktemp` makes, loses nothing.
fn earlier_manifest(out: &Path) -> Result<Option<Envelope>> {
    if !out.metadata().is_ok_and(|found| !found.is_file() || found.len() > 0) {
        return Ok(None);
    }
    Envelope::load(out).map(Some).with_context(|| {
        format!("{} exists and is no manifest; remove it, or choose another --out", out.display())
    })
}

/// The envelope to sign. Signing the same payload again keeps its countersignatures.
fn carry_over(earlier: Option<Envelope>, fresh: Envelope, key: Fingerprint) -> Envelope {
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
fn within(root: &Path, word: String) -> String {
    let base = if root.is_dir() { root } else { root.parent().unwrap_or(root) };
    let path = Path::new(&word);
    let real = path.parent().filter(|_| path.is_absolute()).and_then(|parent| parent.canonicalize().ok());
    let real = real.zip(path.file_name()).map(|(parent, name)| parent.join(name));
    let relative =
        real.as_ref().filter(|real| real.starts_with(root)).and_then(|real| real.strip_prefix(base).ok());
    relative
        .and_then(Path::to_str)
        .filter(|relative| !relative.is_empty())
        .map_or(word.clone(), str::to_owned)
}
