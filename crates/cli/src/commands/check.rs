use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use mcp_verify_verifier::{PublicKey, Requirement, Trust, VerifiedTool};

use crate::base::home::Home;
use crate::base::sarif::{self, Alert, Format, Level};
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::{Config, Kind, Tool};
use crate::tool::local::LocalTool;
use crate::tool::remote::RemoteTool;
use crate::tool::report::{self, Report, Verdict};
use crate::tool::revocations;

#[derive(clap::Args)]
pub struct Args {
    /// Configured tools [default: all]; with --manifest, the folder or file to verify
    #[arg(value_name = "NAME|PATH")]
    targets: Vec<String>,
    /// Verify PATH against this manifest; no config is needed
    #[arg(long, value_name = "M", requires = "key")]
    manifest: Option<PathBuf>,
    /// A trusted public key
    #[arg(long, value_name = "PUB", requires = "manifest")]
    key: Vec<PathBuf>,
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

/// Where a checked tool is.
struct Place {
    path: PathBuf,
    manifest: PathBuf,
}

pub fn run(args: Args, home: impl FnOnce() -> Result<Home>) -> Result<Status> {
    let checked = match &args.manifest {
        Some(manifest) => vec![check_path(&args, manifest, optional_config(home()).as_ref())?],
        None => check_configured(&Config::load(home()?)?, &args.targets)?,
    };
    let (verdicts, places): (Vec<_>, Vec<_>) = checked.into_iter().unzip();
    let report = Report::new(verdicts);
    match args.format {
        Format::Text => report.page().print()?,
        Format::Json => terminal::print_json(&report)?,
        Format::Sarif => {
            let alerts: Vec<_> = report.tools.iter().zip(&places).flat_map(alerts).collect();
            terminal::print_json(&sarif::log(&alerts))?;
        }
    }
    Ok(report.status())
}

/// A path is checked without a config. Where there is one, its revocations and its log still apply.
fn optional_config(home: Result<Home>) -> Option<Config> {
    let warn = |cause: &anyhow::Error| terminal::warn(format_args!("no revocation is applied: {cause:#}"));
    Config::load(home.ok().filter(|home| home.config.exists())?).inspect_err(warn).ok()
}

fn check_path(args: &Args, manifest: &Path, config: Option<&Config>) -> Result<(Verdict, Place)> {
    let [path] = args.targets.as_slice() else { bail!("--manifest takes exactly one PATH to verify") };
    for input in [Path::new(path), manifest] {
        input.metadata().with_context(|| format!("cannot read {}", input.display()))?;
    }
    let keys: Vec<_> = args.key.iter().map(|key| PublicKey::load(key)).collect::<Result<_, _>>()?;
    let mut trust = Trust::new(keys).threshold(args.threshold.unwrap_or(NonZeroUsize::MIN));
    if let Some(config) = config {
        trust = trust.revoke(&revocations::in_force(config)?);
    }
    if let Some(name) = &args.name {
        trust = trust.name(name);
    }
    if let Some(requirement) = &args.require_version {
        trust = trust.version(requirement.clone());
    }
    if args.flat {
        trust = trust.flat();
    }
    let verdict = match trust.verify(path.as_ref(), manifest) {
        Ok(tool) => passed(tool.manifest().name(), &tool, args.flat),
        Err(refusal) => {
            let name = args.name.as_deref().or(refusal.signed_as().map(|(name, _)| name));
            Verdict::refused(name.unwrap_or(path), &refusal)
        }
    };
    if let Some(config) = config.filter(|_| !verdict.ok) {
        verdict.record_or_warn(&config.log());
    }
    Ok((verdict, Place { path: path.into(), manifest: manifest.into() }))
}

fn check_configured(config: &Config, names: &[String]) -> Result<Vec<(Verdict, Place)>> {
    let check = |(name, tool): (_, &Tool)| {
        let verdict = match &tool.kind {
            Kind::Remote(settings) => {
                let remote = RemoteTool::new(config, name, settings);
                remote.verdict(&remote.admit())
            }
            Kind::Local(settings) => {
                match LocalTool::new(config, (name, tool)).map(|local| local.verify_for_launch()) {
                    Ok(Ok(verified)) => passed(name.as_str(), &verified, settings.flat),
                    Ok(Err(refusal)) => Verdict::refused(name.as_str(), &refusal),
                    Err(cause) => Verdict::unchecked(name.as_str(), &cause),
                }
            }
        };
        // A refusal was logged where it was made.
        if verdict.ok {
            verdict.record_or_warn(&config.log());
        }
        // All that there is of a remote tool is in the config.
        let [path, manifest] = tool
            .local()
            .map_or([&config.home.config; 2], |local| [&local.path, &local.manifest])
            .map(|path| config.home.resolve(path));
        (verdict, Place { path, manifest })
    };
    Ok(config.select(names)?.into_iter().map(check).collect())
}

fn passed(name: &str, tool: &VerifiedTool, flat: bool) -> Verdict {
    let mut verdict = Verdict::passed(name, tool);
    verdict.warnings = report::caveats(tool, flat);
    verdict
}

/// A finding about a file points at that file, and any other at the manifest.
fn alerts((verdict, place): (&Verdict, &Place)) -> impl Iterator<Item = Alert> {
    let findings = verdict.findings.iter().map(|finding| Alert {
        rule: finding.code.to_string(),
        help: report::advice(finding.code).into(),
        level: Level::Error,
        subject: verdict.name.clone(),
        message: finding.message.clone(),
        file: match &finding.path {
            Some(path) if place.path.is_dir() => place.path.join(path),
            Some(_) => place.path.clone(),
            None => place.manifest.clone(),
        },
        line: None,
        waived: None,
    });
    let (rule, help) = match verdict.remote {
        Some(_) => (
            "remote-unverified",
            "No signature covers a remote server. Only its URL and definitions can be pinned.",
        ),
        None => {
            ("partly-verified", "The tool passed, but its signature does not cover what the message names.")
        }
    };
    findings.chain(verdict.warnings.iter().map(move |warning| Alert {
        rule: rule.into(),
        help: help.into(),
        level: Level::Warning,
        subject: verdict.name.clone(),
        message: warning.clone(),
        file: place.manifest.clone(),
        line: None,
        waived: None,
    }))
}
