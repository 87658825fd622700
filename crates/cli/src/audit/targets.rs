//! Chooses what to audit, and audits it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_policy::inspect::Severity;

use super::report::{AdvisoryCheck, Kind};
use super::{
    Finding, Subject, advisories, definitions, flows, hosts, permissions, tool, tool_list, tree, waivers,
};
use crate::base::canonical;
use crate::base::home::Home;
use crate::base::terminal::count;
use crate::config::{Config, Local, Tool, ToolName};
use crate::hosts::{Location, discover, discover_around, discover_below};
use crate::release::named;

pub const CONFIG_INVALID: &str = "config-invalid";

const DATA_ENDINGS: &[&str] = &["json", "jsonc", "json5", "toml", "yaml", "yml", "code-workspace"];

/// What to audit. With nothing named, it is the whole machine.
#[derive(clap::Args)]
pub struct Targets {
    /// Only these folders, files, host configs or configured tools [default: every tool, and every host's config]
    #[arg(value_name = "PATH|NAME")]
    paths: Vec<PathBuf>,
    /// Read this host config, in place of those that would be found
    #[arg(long, value_name = "FILE")]
    host_config: Vec<PathBuf>,
    /// Check only the definitions in a saved tools/list result; repeat it for servers used together
    #[arg(long, value_name = "FILE", conflicts_with_all = ["paths", "host_config"])]
    tools: Vec<PathBuf>,
    /// Hold packages to the OSV records in this folder or zip [default: the copy that `advisories refresh` keeps]
    #[arg(long, value_name = "PATH", conflicts_with = "tools")]
    advisories: Option<PathBuf>,
}

pub fn audit(home: Home, targets: &Targets) -> Result<(Vec<Subject>, Option<AdvisoryCheck>)> {
    let mut own = Subject::new(Kind::Config, home.config.display(), &home.config);
    let config = Config::load_or_empty(home.clone()).or_else(|cause| {
        let fix = "Mend it. Until then no tool launches, and neither tools nor waivers are in this audit.";
        own.summary = "not audited".into();
        let invalid = Finding::new(CONFIG_INVALID, Severity::High, format!("{cause:#}"), fix);
        own.findings.push(invalid.in_file(&home.config));
        Config::parse(home, "")
    })?;
    let mut subjects = if targets.tools.is_empty() {
        installed(&config, targets)?
    } else {
        tool_list::audit(&targets.tools)?
    };
    let named = targets.advisories.as_deref();
    let has_trees = subjects.iter().any(|subject| matches!(subject.kind, Kind::Tool | Kind::Path));
    let advisories = (has_trees || named.is_some())
        .then(|| advisories::check(&config.home, named, &mut subjects))
        .transpose()?;
    let is_whole = targets.tools.is_empty() && targets.paths.is_empty();
    if is_whole && own.findings.is_empty() && config.home.config.exists() {
        own.summary = count(config.file.tools.len(), "tool");
        own.findings = trust_files(&config);
    }
    subjects.insert(0, own);
    // A narrower audit cannot tell that a waiver matches nothing.
    let is_checked = |code: &str| {
        is_whole
            && (targets.host_config.is_empty() || !hosts::CODES.contains(&code))
            && (advisories.as_ref().is_none_or(|it| it.checked) || !advisories::CODES.contains(&code))
    };
    let stale = waivers::apply(&config, &mut subjects, is_checked);
    subjects[0].findings.extend(stale);
    subjects.retain(|subject| subject.kind != Kind::Config || !subject.summary.is_empty());
    Ok((subjects, advisories))
}

fn installed(config: &Config, targets: &Targets) -> Result<Vec<Subject>> {
    let mut locations: Vec<_> =
        targets.host_config.iter().map(|file| Location::named(file)).collect::<Result<_>>()?;
    let (mut tools, mut paths, mut folders) = (Vec::new(), Vec::new(), Vec::new());
    for argument in &targets.paths {
        if let Some(tool) = named::tool(config, argument) {
            tools.push(tool);
            continue;
        }
        let there = configured_at(config, argument)?;
        paths.push(argument);
        folders.extend(there.is_empty().then_some(argument));
        tools.extend(there);
    }
    if targets.paths.is_empty() {
        tools.extend(&config.file.tools);
    }
    tools.sort_by_key(|(name, _)| *name);
    tools.dedup_by_key(|(name, _)| *name);
    let is_named = !locations.is_empty();
    if !is_named {
        let here = std::env::current_dir().ok();
        locations = if targets.paths.is_empty() {
            discover_around(here.as_deref())
        } else {
            discover(here.as_deref())
        };
    }
    let audit_host = |location: &Location| hosts::audit(&config.home, location);
    let (mut hosts, launches): (Vec<_>, Vec<_>) = locations.iter().map(audit_host).unzip();
    if !is_named && !targets.paths.is_empty() {
        // The hosts' launches still matter to a tool's flows, but their own findings were not asked for.
        hosts.clear();
    }
    for path in paths {
        if path.is_dir() && !is_named {
            hosts.extend(discover_below(path).iter().map(|location| audit_host(location).0));
        } else if path.is_file() && folders.contains(&path) {
            let location = Location::named(path)?;
            if is_host_config(&location) {
                folders.retain(|other| *other != path);
                hosts.push(audit_host(&location).0);
            }
        }
    }
    let mut seen = HashSet::new();
    hosts.retain(|subject| seen.insert((canonical(&subject.file), subject.summary.clone())));
    let mut tools: Vec<_> = tools.into_iter().map(|tool| tool::audit(config, tool)).collect();
    definitions::check(&mut tools, |subject, finding| finding.of(&subject.name));
    let tools = tools.into_iter().map(|(mut subject, _)| {
        subject.findings.extend(flows::finding(config, &subject.name, &launches));
        subject
    });
    let folders = folders.into_iter().map(|folder| tree::unconfigured(folder, config));
    Ok(tools.chain(folders).chain(hosts).collect())
}

/// Whether a file that was named is meant as a host's config, and not as a tool's code.
fn is_host_config(location: &Location) -> bool {
    let name = location.path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    // The ending need not be the last, as in `mcp.json.bak`.
    let is_data =
        name.split('.').skip(1).any(|ending| DATA_ENDINGS.contains(&ending)) && name != "package.json";
    is_data || location.is_known() || location.read().is_ok_and(|entries| !entries.is_empty())
}

/// Finds the configured tools whose tree is at `path`.
fn configured_at<'a>(config: &'a Config, path: &Path) -> Result<Vec<(&'a ToolName, &'a Tool)>> {
    let unknown = || format!("{} is no configured tool, and cannot be read", path.display());
    let real = path.canonicalize().with_context(unknown)?;
    let is_there = |local: &Local| config.home.resolve(&local.path).canonicalize().is_ok_and(|it| it == real);
    Ok(config.file.tools.iter().filter(|(_, tool)| tool.local().is_some_and(is_there)).collect())
}

fn trust_files(config: &Config) -> Vec<Finding> {
    // Our own binary is a matter of how we were installed, which `doctor` reports.
    let binary = std::env::current_exe().ok();
    let paths: BTreeSet<_> =
        permissions::trusted_files(config).filter(|path| Some(path) != binary.as_ref()).collect();
    let mut findings: Vec<_> =
        paths.iter().filter_map(|path| permissions::of(path, Severity::High)).collect();
    if config.lock.is_none() && !config.file.tools.is_empty() {
        let message = "there is no lock in force, so any validly signed release runs, even an older one";
        let unlocked = Finding::new("unlocked", Severity::Low, message, "Run `mcp-verify lock`.");
        findings.push(unlocked.in_file(&config.home.config));
    }
    findings
}
