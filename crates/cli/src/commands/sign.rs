use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use mcp_verify_verifier::{Draft, Envelope, Manifest};
use serde_json::Value;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page, count};
use crate::base::{package, when};
use crate::config::Config;
use crate::launch::{Purpose, Request, Subject, trial};
use crate::release::packaged::Package;
use crate::release::signer::{KeyArgs, Signer};
use crate::release::signing::{self, ManifestFile};
use crate::tool::grants::Grants;
use crate::tool::surface::{self, Definitions};
use crate::tool::{floor, profile};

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
    /// Sign what an npm package's folder, a wheel or a bundle ships, and put the manifest inside it
    /// [default: in a package's own folder, with no --out]
    #[arg(long, conflicts_with = "out")]
    package: bool,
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
    // The manifest goes to the working directory, where inside a package it can only be meant to ship.
    let is_inside = std::env::current_dir().is_ok_and(|here| here.starts_with(&root));
    if args.package || args.out.is_none() && is_inside && Package::is_project(&root) {
        return sign_packages(&args, &root, &signer);
    }
    let (name, version) = package::name_and_version(&root, args.name, args.version)?;
    let out = args.out.unwrap_or_else(|| format!("{}.manifest.json", package::file_stem(&name)).into());
    let file = ManifestFile::open(&out, &root, &signer)?;

    let mut draft = Draft::new(name, version);
    (draft.expires, draft.exclude, draft.command) = (args.expires, args.exclude, args.command);
    let mut manifest = signing::scan(draft, &root, &signer)?;
    if args.surface {
        let surface = capture(home()?, &root, &manifest, &args.grants, &signer)?;
        manifest = manifest.with_surface(surface);
    }

    let envelope = file.sign_and_save(&manifest)?;
    report(&manifest, &envelope, &out, &signer)?;
    let is_published = |settings: Value| settings["private"] != true && !settings["bin"].is_null();
    if package::json(&root.join("package.json")).is_ok_and(is_published) {
        terminal::note("This signs the folder as it is. To sign what `npm pack` ships, pass --package.");
    }
    Ok(Status::PASSED)
}

fn sign_packages(args: &Args, root: &Path, signer: &Signer) -> Result<Status> {
    ensure!(
        args.exclude.is_empty() && !args.surface,
        "a package is signed whole and without its dependencies, so --exclude and --surface do not apply; to sign \
         the folder as an installed tree, give an --out outside of it"
    );
    for package in Package::find(root)? {
        let (manifest, envelope) = package.sign(signer, |name, version| {
            for (field, given, own) in [("name", &args.name, &name), ("version", &args.version, &version)] {
                ensure!(
                    given.as_ref().is_none_or(|given| given == own),
                    "the package's own {field} is {own}, and `add` accepts no other; mend it, or leave out --{field}"
                );
            }
            let mut draft = Draft::new(name, version);
            (draft.expires, draft.command) = (args.expires, args.command.clone());
            Ok(draft)
        })?;
        report(&manifest, &envelope, &package.written_file(), signer)?;
    }
    Ok(Status::PASSED)
}

fn report(manifest: &Manifest, envelope: &Envelope, out: &Path, signer: &Signer) -> Result<()> {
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
    Ok(())
}

/// Lists the server's definitions in a trial launch, with a state folder that is thrown away.
fn capture(
    home: Home,
    root: &Path,
    manifest: &Manifest,
    grants: &Grants,
    signer: &Signer,
) -> Result<Definitions> {
    let folder = tempfile::tempdir()?;
    let (config, name) = (Config::load_or_empty(home)?, package::file_stem(manifest.name()));
    let mut profile =
        profile::new(&config, &name, folder.path().join("state"), folder.path().join("scratch"));
    floor::check_folder(config.floor()?, root, manifest)?;
    grants.check_floor(config.floor()?)?;
    grants.apply(&mut profile)?;
    signer.hide_from(&mut profile, &grants.pass_env)?;
    let request = Request::new(&config, Purpose::SigningTrial, Subject::Unsigned { root, manifest }, profile);
    trial::unsigned(request, &grants.pass_env, &[])
}
