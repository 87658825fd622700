//! Runs npm, uv or pip in the sandbox. It holds the person's credentials for their registries, so no code of a
//! package runs beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Once};

use anyhow::{Context, Result, bail};
use mcp_verify_policy::network::{Grant, RefusedHost};
use mcp_verify_sandbox::{Event, Exit, Handle, Layer, Profile, real_path};
use mcp_verify_verifier::Draft;
use parking_lot::Mutex;
use url::Url;
use walkdir::WalkDir;

use super::hosts::{Hosts, proxy_grant};
use super::{MEMORY_MB, Needs, Workspace, network_flags, private_address, read_last};
use crate::base::{children, terminal};
use crate::install::installer::show_last_lines;
use crate::launch::{self, Purpose, Request, Subject};
use crate::tool::profile;

/// The person's variables that every installer gets. None is a secret.
const SHARED_VARIABLES: &str =
    "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE LD_LIBRARY_PATH";

/// Bytecode is compiled by a process for each core.
const PROCESSES: u64 = 1024;
/// pip's report on a large install holds every package's description.
const KEPT_OUTPUT: usize = 256 << 20;
const KEPT_ERRORS: usize = 1 << 20;

/// An installer that is ready to run.
pub struct Installer<'a> {
    workspace: Workspace<'a>,
    name: &'static str,
    needs: Needs,
    granted: Vec<Grant>,
    hosts: Mutex<Hosts>,
    /// The grants that it lacks in order to connect to a proxy that the relay cannot use.
    proxy_grants: Vec<Grant>,
}

/// What an installer printed.
pub struct Printed {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// An installer that ended in failure.
#[derive(Debug, thiserror::Error)]
#[error("{summary}")]
pub struct Failed {
    summary: String,
    pub stderr: String,
}

/// What the sandbox has reported of a running installer's connections.
#[derive(Default)]
struct Connections {
    refused: Option<RefusedHost>,
    last_failure: Option<String>,
    stops_at_failure: bool,
    installer: Option<Handle>,
}

impl<'a> Installer<'a> {
    /// `granted` has the hosts that the person allows beside their registries.
    pub fn new(name: &'static str, workspace: Workspace<'a>, needs: Needs, granted: Vec<Grant>) -> Self {
        let (mut hosts, proxies) = (Hosts::of(&needs.registries), needs.proxies.unrelayed());
        let mut proxy_grants: Vec<_> =
            proxies.iter().filter_map(proxy_grant).filter(|grant| !granted.contains(grant)).collect();
        proxy_grants.dedup();
        if !proxies.is_empty() && proxy_grants.is_empty() && !needs.is_offline {
            proxies.iter().for_each(|url| hosts.add_proxy(url));
            terminal::warn(format_args!(
                "{name} connects to your proxy itself, so it can reach any host that the proxy allows; \
                 an http:// or socks5:// proxy would hold it to your registries"
            ));
        }
        Self { workspace, name, needs, granted, hosts: hosts.into(), proxy_grants }
    }

    /// Runs a command, which can read the install and write only `output`, a folder in it.
    ///
    /// If it is refused a host, `file_addresses` is asked where the registries keep their files. Where that names
    /// a new host, the command starts again.
    pub fn run(
        &self,
        command: &Command,
        output: &Path,
        file_addresses: impl FnOnce() -> Vec<Url>,
    ) -> Result<Printed> {
        let (name, before) = (self.name, children(output).collect::<BTreeSet<_>>());
        let links_before = outward_links(output)?;
        let (mut exit, mut printed, mut connections) = self.run_once(command, output)?;
        if connections.refused.is_some()
            && !self.needs.is_offline
            && file_addresses()
                .iter()
                .filter(|url| self.hosts.lock().add_file_host(url, &self.needs.registries))
                .count()
                > 0
        {
            for made in children(output).filter(|path| !before.contains(path)) {
                fs::remove_file(&made).or_else(|_| fs::remove_dir_all(&made))?;
            }
            (exit, printed, connections) = self.run_once(command, output)?;
        }
        // The steps that follow read and write this folder unconfined, and would follow a link. Some of them
        // follow a failure too.
        if let Some((link, _)) = outward_links(output)?.difference(&links_before).next() {
            bail!("{name} left a link, {}, that leads out of the install", link.display());
        }
        if let Some(refused) = connections.refused {
            bail!("{}", self.explain(&refused));
        }
        if let Some(why) = connections.last_failure.as_ref().filter(|_| connections.stops_at_failure) {
            bail!(
                "{name} can be held to your registries only through an http:// or socks5:// proxy ({why}). To let \
                 it connect to yours itself, and so to any host that the proxy allows, give `add` or `update` {}",
                network_flags(&self.proxy_grants)
            );
        }
        if exit.status != 0 {
            show_last_lines(&printed.stderr);
            let summary = match (exit.breach, connections.last_failure) {
                (Some(breach), _) => format!("{name} was stopped at {breach}"),
                (None, Some(why)) => format!("{name} failed with status {} ({why})", exit.status),
                (None, None) => format!("{name} failed with status {}", exit.status),
            };
            bail!(Failed { summary, stderr: String::from_utf8_lossy(&printed.stderr).into_owned() });
        }
        Ok(printed)
    }

    fn explain(&self, refused: &RefusedHost) -> String {
        let (name, host) = (self.name, &refused.host);
        let Some(entry) = &refused.network else {
            return private_address(host, name);
        };
        if self.needs.is_offline {
            return format!("{name} is set to work offline, and was refused {host}");
        }
        // A connection is refused before it shows what it speaks, and an installer speaks only these two.
        let flags = match entry.strip_prefix("tcp://") {
            Some(place) => {
                format!("{} (or {})", network_flags([format!("http://{place}")]), network_flags([place]))
            }
            None => network_flags([entry]),
        };
        format!(
            "{name} was refused {host}, which is none of your registries; a dependency may be named by a URL \
             there. To allow it, give `add` or `update` the flag {flags}"
        )
    }

    fn run_once(&self, command: &Command, output: &Path) -> Result<(Exit, Printed, Connections)> {
        let Workspace { config, tool, folder, .. } = &self.workspace;
        // The launcher starts only a signed tool, so this is one: a file that names the runtime to start.
        let subject = folder.join("installer");
        fs::write(&subject, self.name)?;
        let mut draft = Draft::new("install", "0");
        draft.command = vec![self.name.into()];
        let manifest = draft.scan(&subject)?;
        let subject = Subject::Unsigned { root: &subject, manifest: &manifest };

        let stops_at_failure = !self.proxy_grants.is_empty();
        let connections = Arc::new(Mutex::new(Connections { stops_at_failure, ..Connections::default() }));
        let observed = connections.clone();
        let script = self.needs.program.iter().skip(1).map(|path| path.as_os_str());
        let request = Request {
            args: script.chain(command.get_args()).map(Into::into).collect(),
            observer: Some(Arc::new(move |event, _, _| observed.lock().note(event))),
            ..Request::install_step(config, tool, Purpose::Install, subject, self.profile(command, output)?)
        };
        let started = launch::start(request).with_context(|| {
            let lacks = |layer: &&Layer| layer.is_required() && layer.probe().is_err();
            let flags: String = Layer::ALL.iter().filter(lacks).map(|it| format!(" --waive {it}")).collect();
            let advice =
                if flags.is_empty() { flags } else { format!(" (on this machine, `add` needs{flags})") };
            format!("cannot start {} in the sandbox{advice}", self.name)
        });
        let mut running = started?.running;
        running.stdin = None;
        connections.lock().watch(running.handle());
        let (stdout, stderr) = (running.stdout.take(), running.stderr.take());
        let printed = std::thread::scope(|scope| {
            let errors = scope.spawn(|| read_last(stderr, KEPT_ERRORS));
            Printed { stdout: read_last(stdout, KEPT_OUTPUT), stderr: errors.join().unwrap_or_default() }
        });
        let exit = running.wait();
        Ok((exit, printed, std::mem::take(&mut connections.lock())))
    }

    fn profile(&self, command: &Command, output: &Path) -> Result<Profile> {
        let (Workspace { config, install, absent, folder, .. }, needs) = (&self.workspace, &self.needs);
        let mut profile = profile::new(config, "install", folder.join("home"), config.home.scratch());
        let existing =
            needs.read.iter().filter(|path| path.is_absolute() && (path.is_file() || path.is_dir()));
        profile.read = existing.cloned().chain([install.folder().into()]).collect();
        (profile.outputs, profile.watches_paths) = (vec![output.into()], false);
        profile.runtime = needs.program.first().cloned();
        profile.cwd =
            needs.cwd.clone().or(Some(command.get_current_dir().unwrap_or(install.folder()).into()));
        let limits = &mut profile.limits;
        (limits.processes, limits.scratch_mb) = (Some(PROCESSES), None);
        // Without seccomp, a limit may count the address space that Node only reserves.
        limits.memory_mb = Some(MEMORY_MB).filter(|_| !absent.contains(&Layer::Seccomp));

        let shared = SHARED_VARIABLES.split(' ').filter_map(|it| Some((it.into(), std::env::var_os(it)?)));
        profile.env = shared.chain(needs.env.clone()).collect();
        profile.env.insert("TMPDIR".into(), self.workspace.path("tmp").into());
        // The folders on the person's `PATH` are not there.
        for (name, value) in command.get_envs().filter(|(name, _)| *name != "PATH") {
            match value {
                Some(value) => profile.env.insert(name.into(), value.into()),
                None => profile.env.remove(name),
            };
        }

        profile.waive.clone_from(absent);
        let is_open = |layer| absent.contains(&layer) && Layer::Namespaces.probe().is_err();
        let (has_open_files, has_open_network) = (is_open(Layer::Landlock), is_open(Layer::Seccomp));
        warn_of_open(has_open_files, has_open_network);
        if !has_open_network && !needs.is_offline {
            profile.network = self.hosts.lock().network(&self.granted)?;
        }
        if has_open_network || !needs.proxies.unrelayed().is_empty() && self.proxy_grants.is_empty() {
            profile.env.extend(needs.proxies.variables.iter().map(|(name, it)| (name.into(), it.into())));
            profile.proxies = Some(BTreeMap::new());
        } else {
            profile.proxies = Some(needs.proxies.variables.clone());
        }
        Ok(profile)
    }
}

impl Connections {
    fn note(&mut self, event: &Event) {
        match event {
            Event::Network(refused) => _ = self.refused.get_or_insert_with(|| refused.clone()),
            Event::Connection(why) => self.last_failure = Some(why.clone()),
            _ => {}
        }
        self.stop_if_refused();
    }

    fn watch(&mut self, installer: Handle) {
        self.installer = Some(installer);
        self.stop_if_refused();
    }

    /// An installer would try again for a minute, and npm would then go on without an optional dependency.
    fn stop_if_refused(&self) {
        let is_refused = self.refused.is_some() || self.stops_at_failure && self.last_failure.is_some();
        self.installer.iter().filter(|_| is_refused).for_each(Handle::kill);
    }
}

fn warn_of_open(files: bool, network: bool) {
    static WARNING: Once = Once::new();
    let reach = match (files, network) {
        (true, true) => "read and write all of your files, and reach any host",
        (true, false) => "read and write all of your files",
        (false, true) => "reach any host",
        (false, false) => return,
    };
    WARNING.call_once(|| {
        terminal::warn(format_args!(
            "this machine lacks the layers that you waived, so the installer can {reach}"
        ))
    });
}

/// The links that lead out of a folder, each by its place there and with its target.
fn outward_links(folder: &Path) -> Result<BTreeSet<(PathBuf, PathBuf)>> {
    let (folder, mut links) = (folder.canonicalize()?, BTreeSet::new());
    for entry in WalkDir::new(&folder) {
        let (is_link, path) = entry.map(|entry| (entry.path_is_symlink(), entry.into_path()))?;
        if is_link && !real_path(&path).is_some_and(|real| real.starts_with(&folder)) {
            links.insert((path.strip_prefix(&folder)?.into(), path.read_link()?));
        }
    }
    Ok(links)
}
