//! Audits the server entries in a host's config.

mod commands;
#[cfg(test)]
pub mod fuzz;
mod guarded;
mod runners;

use std::collections::HashSet;
use std::path::PathBuf;

use mcp_verify_policy::inspect::Severity;
use mcp_verify_policy::sanitize::Sanitizer;
use url::{Host, Url};

use self::commands::{Commands, Follower};
use self::runners::{Fetch, program};
use super::flows::Launches;
use super::report::Kind;
use super::secrets::{self, Secret};
use super::{Finding, Subject, permissions};
use crate::base::home::Home;
use crate::base::terminal::count;
use crate::hosts::{CommandKind, Entry, Local, Location, Scope, Server, expand};

/// Every code that a host's config can give.
pub const CODES: &[&str] = &[
    "host-bypass",
    "unpinned-package",
    "command-unknown",
    "shell-command",
    "plain-http",
    "host-config-unreadable",
    secrets::CODE,
    "writable-by-others",
];

const ADOPT: &str = "Move it behind mcp-verify with `mcp-verify adopt`.";

/// The most findings about one entry's runners. One is enough to fail an audit.
const MAX_FETCHES: usize = 8;

pub fn audit(home: &Home, location: &Location) -> (Subject, Launches) {
    let path = &location.path;
    let mut subject = Subject::new(Kind::HostConfig, path.display(), path);
    let mut launches = Launches { host: path.display().to_string(), groups: Vec::new() };
    match location.read() {
        Ok(entries) => {
            subject.summary = format!("{}, {}", location.host(), count(entries.len(), "server"));
            let mut follower = Follower::default();
            for mut entry in entries {
                entry.disabled &= location.turns_off(&entry);
                for found in findings(home, location, &entry, &mut follower) {
                    subject
                        .findings
                        .push(Finding { line: Some(entry.line), ..found.of(&entry.name).in_file(path) });
                }
                launches.groups.extend(entry.guarded_tools());
            }
        }
        Err(cause) => {
            subject.summary = format!("{}, not audited", location.host());
            subject.findings.push(unreadable(format!("{cause:#}")).in_file(path));
        }
    }
    subject.findings.extend(permissions::of(path, Severity::High));
    (subject, launches)
}

fn unreadable(why: impl ToString) -> Finding {
    let fix = "Mend it, or review its servers yourself and waive this.";
    Finding::new("host-config-unreadable", Severity::High, why, fix)
}

fn findings(home: &Home, location: &Location, entry: &Entry, follower: &mut Follower) -> Vec<Finding> {
    let mut in_scripts = Vec::new();
    let (mut findings, mut secrets): (Vec<_>, Vec<_>) = match &entry.server {
        Server::Unreadable(_) if entry.is_from_extension => {
            let fix = "Install the server with `mcp-verify add`, and start that in the extension's place.";
            (vec![bypass("an extension starts it, unverified and unconfined", fix)], Vec::new())
        }
        Server::Unreadable(why) => (vec![unreadable(why)], Vec::new()),
        Server::Remote(remote) => {
            let fix = "Guard it with `mcp-verify add URL`, and start that.";
            let bypass = bypass("it is reached directly, with no guard and no pinned definitions", fix);
            let findings = [bypass].into_iter().chain(plain_http(&remote.url)).collect();
            (findings, secrets::in_remote(&remote.url, &remote.headers))
        }
        Server::Local(local) => {
            let commands = follower.follow(&local.words, working_folder(entry, local));
            in_scripts.extend(commands.all.iter().skip(1).flat_map(|words| secrets::in_words(words)));
            let secrets = [secrets::in_pairs("variable", &local.env), secrets::in_command(&local.words)];
            (local_findings(home, entry, local, &commands), secrets.concat())
        }
    };
    // Claude Code runs this line to get a remote server's headers.
    for (_, helper) in entry.settings.iter().filter(|(name, _)| name == "headersHelper") {
        let words = ["sh".into(), "-c".into(), helper.clone()];
        findings.extend(fetch_findings(&follower.follow(&words, entry.project.clone())));
    }
    let known: HashSet<_> = secrets.iter().map(|secret| secret.value.clone()).collect();
    let is_local = matches!(entry.server, Server::Local(_));
    let settings = entry.settings.iter().filter(|(name, _)| name != "command" || !is_local);
    let others = secrets::in_pairs("setting", settings.map(|(name, value)| (name, value)));
    secrets.extend(others.into_iter().filter(|secret| !known.contains(&secret.value)));
    // A server that is turned off runs nothing, but its secrets are still reported below.
    findings.retain(|_| !entry.disabled);
    // A misread command can put a secret where a package's name should be.
    for finding in &mut findings {
        let blank = |text: String, secret: &Secret| text.replace(&secret.value, "…");
        finding.message = secrets.iter().chain(&in_scripts).fold(std::mem::take(&mut finding.message), blank);
    }
    let severity = if secrets.is_empty() || is_private(location) { Severity::Medium } else { Severity::High };
    let fix = "Replace it with a reference to a variable or to the host's secret store, and rotate it.";
    findings.extend(secrets.iter().map(|secret| secret.finding(severity, fix)));
    for finding in &mut findings {
        finding.message = Sanitizer::default().text(&finding.message).0.into();
    }
    findings
}

fn working_folder(entry: &Entry, local: &Local) -> Option<PathBuf> {
    let project = entry.project.as_deref();
    local.cwd.as_ref().map_or(project.map(Into::into), |cwd| commands::resolve(cwd, project))
}

fn local_findings(home: &Home, entry: &Entry, local: &Local, commands: &Commands) -> Vec<Finding> {
    let launch = CommandKind::of(&local.words);
    if let CommandKind::Guarded { command, .. } = &launch
        && !guarded::is_impostor(entry, local)
    {
        if let Some(setting) = guarded::project_setting(home, entry, local) {
            let message = format!("its {setting} lets a project choose what mcp-verify trusts and runs");
            let fix = "Give full paths outside the project, and set variables in the entry's `env`.";
            return vec![bypass(&message, fix)];
        }
        let unguarded = "it runs under `exec`, which has no guard and pins no definitions";
        let fix = "Start it with `mcp-verify run`.";
        return Vec::from_iter((command == "exec").then(|| bypass(unguarded, fix)));
    }
    let mut findings = vec![bypass("it starts unverified and unconfined, with all of your access", ADOPT)];
    if launch == CommandKind::Shell || commands.has_shell {
        findings.push(shell(commands));
    }
    findings.extend(fetch_findings(commands));
    findings.extend(commands.all.iter().flatten().find_map(|word| {
        plain_http(word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |(_, value)| value))
    }));
    findings
}

/// Reports the code that these commands fetch without a pin, or that cannot be identified.
fn fetch_findings(commands: &Commands) -> Vec<Finding> {
    let unknown = |why: &str| {
        let fix = "Name the server's own command in the entry, or review what it runs and waive this.";
        Finding::new("command-unknown", Severity::High, format!("{why}, so what runs cannot be told"), fix)
    };
    let mut fetches = Vec::new();
    for fetch in commands.all.iter().flat_map(|words| runners::fetches(words)) {
        // A tag is the lesser finding, so tags may not crowd out a worse one.
        let room = if matches!(fetch, Fetch::Tagged { .. }) { MAX_FETCHES / 2 } else { MAX_FETCHES };
        if fetches.len() < room && !fetches.contains(&fetch) {
            fetches.push(fetch);
        }
    }
    let findings = fetches.into_iter().map(|fetch| match fetch {
        Fetch::Unpinned { runner, name } => {
            let name = name.as_deref().unwrap_or("its code");
            let message =
                format!("{runner} fetches {name} at no exact version, so any new release runs unseen");
            let fix =
                "Move it behind mcp-verify with `mcp-verify adopt`, or name a version, commit or digest.";
            Finding::new("unpinned-package", Severity::High, message, fix)
        }
        Fetch::Tagged { runner, name } => {
            let message = format!("{runner} fetches {name} by a tag, which its publisher can move");
            let fix = "Name the image by its @sha256: digest.";
            Finding::new("unpinned-package", Severity::Medium, message, fix)
        }
        Fetch::Opaque { runner } => unknown(&format!("{runner} chooses the code to start")),
    });
    findings.chain(commands.unknown.map(unknown)).collect()
}

fn bypass(message: &str, fix: &'static str) -> Finding {
    Finding::new("host-bypass", Severity::Medium, message, fix)
}

fn shell(commands: &Commands) -> Finding {
    let is_download = |word: &String| {
        let program = program(word);
        ["curl", "wget", "iwr", "irm", "invoke-webrequest", "invoke-restmethod"].contains(&&*program)
            || program.contains("downloadstring")
    };
    let (severity, message) = match (commands.has_pipe, commands.all.iter().flatten().any(is_download)) {
        (true, true) => (Severity::High, "a shell pipeline runs what it downloads"),
        (false, true) => (Severity::High, "a shell downloads something each time that it starts"),
        (true, false) => (Severity::Medium, "a shell pipeline starts it, and each part sees its traffic"),
        (false, false) => (Severity::Medium, "a shell starts it, so what runs is decided only then"),
    };
    let fix = "Install the server with `mcp-verify add`, and start that.";
    Finding::new("shell-command", severity, message, fix)
}

fn plain_http(text: &str) -> Option<Finding> {
    let text = expand(text, |_| None).unwrap_or_else(|| text.into());
    let (scheme, rest) = text.trim().split_once("://")?;
    ["http", "git+http", "ws"].iter().find(|plain| scheme.eq_ignore_ascii_case(plain))?;
    // A placeholder for the port does not parse, and says nothing about the host.
    let rest = [":$", ":{"].iter().fold(rest, |rest, port| match rest.rsplit_once(port) {
        Some((start, end)) if !end.contains('@') => start,
        _ => rest,
    });
    let url = Url::parse(&format!("http://{rest}")).ok();
    let host = url.as_ref().and_then(Url::host);
    let is_loopback = host.as_ref().is_some_and(|host| match host {
        Host::Domain(name) => *name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
        Host::Ipv6(address) => address.is_loopback(),
    });
    let host = host.map_or("its server".into(), |host| host.to_string());
    let message = format!("it reaches {host} over plain HTTP, which anyone on the way can read and change");
    (!is_loopback).then(|| Finding::new("plain-http", Severity::High, message, "Use an https URL."))
}

/// Whether only its owner can read a config, and no repository is likely to hold it.
fn is_private(location: &Location) -> bool {
    #[cfg(unix)]
    let is_closed =
        location.path.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::mode(&it) & 0o044 == 0);
    #[cfg(not(unix))]
    let is_closed = false;
    is_closed && location.scope == Scope::User
}
