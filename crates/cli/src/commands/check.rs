use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use mcp_verify_verifier::{Requirement, Trust};

use crate::audit::sarif::{self, Format};
use crate::audit::{Subject, check};
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::{public_key, terminal};
use crate::config::Config;
use crate::config::floor::Floor;
use crate::tool::report::{Report, Verdict};
use crate::tool::revocations;

#[derive(clap::Args)]
pub struct Args {
    /// Configured tools [default: all]; with --manifest, the folder or file to verify
    #[arg(value_name = "NAME|PATH")]
    targets: Vec<String>,
    /// Verify PATH against this manifest; no config is needed
    #[arg(long, value_name = "M", requires = "key")]
    manifest: Option<PathBuf>,
    /// A trusted public key: a PEM file, or env:VAR
    #[arg(long, value_name = "PUB", requires = "manifest")]
    key: Vec<String>,
    /// How many distinct keys must have signed [default: 1]
    #[arg(long, value_name = "N", requires = "manifest")]
    threshold: Option<NonZeroUsize>,
    /// The name that the manifest must carry
    #[arg(long, value_name = "N", requires = "manifest")]
    name: Option<String>,
    /// The versions to accept: 1.4.2, or a semver range
    #[arg(long, value_name = "REQ", requires = "manifest")]
    require_version: Option<Requirement>,
    /// Accept a flat manifest, whose name and version are unsigned, for a single file
    #[arg(long, requires = "manifest")]
    flat: bool,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args, home: impl FnOnce() -> Result<Home>) -> Result<Status> {
    let checked = match &args.manifest {
        Some(manifest) => vec![check_path(&args, manifest, optional_config(home()).as_ref())?],
        None => check::configured(&Config::load(home()?)?, &args.targets)?,
    };
    let (verdicts, subjects): (Vec<_>, Vec<_>) = checked.into_iter().unzip();
    let report = Report::new(verdicts);
    match args.format {
        Format::Text => report.page().print()?,
        Format::Json => terminal::print_json(&report)?,
        Format::Sarif => terminal::print_json(&sarif::log(&subjects))?,
    }
    Ok(report.status())
}

/// A path is checked without a config. Where there is one, its revocations and its log still apply.
fn optional_config(home: Result<Home>) -> Option<Config> {
    let warn = |cause: &anyhow::Error| terminal::warn(format_args!("no revocation is applied: {cause:#}"));
    Config::load(home.ok().filter(|home| home.config.exists())?).inspect_err(warn).ok()
}

fn check_path(args: &Args, manifest: &Path, config: Option<&Config>) -> Result<(Verdict, Subject)> {
    let [path] = args.targets.as_slice() else { bail!("--manifest takes exactly one PATH to verify") };
    for input in [Path::new(path), manifest] {
        input.metadata().with_context(|| format!("cannot read {}", input.display()))?;
    }
    let keys: Vec<_> = args.key.iter().map(|key| Ok(public_key::read(key)?.0)).collect::<Result<_>>()?;
    let mut trust = Trust::new(keys).threshold(args.threshold.unwrap_or(NonZeroUsize::MIN));
    trust = trust.revoke(&config.map_or_else(|| Ok(Floor::load()?.revoked), revocations::in_force)?);
    if let Some(name) = &args.name {
        trust = trust.name(name);
    }
    if let Some(requirement) = &args.require_version {
        trust = trust.version(requirement.clone());
    }
    if args.flat {
        trust = trust.flat();
    }
    Ok(check::path(&trust, path, manifest, args.name.as_deref(), args.flat, config))
}
