//! Runs install scripts and builds in the sandbox, since they are a package's code.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use mcp_verify_policy::network::Network;
use mcp_verify_verifier::Draft;

use super::{MEMORY_MB, network_flags, private_address, read_last};
use crate::base::canonical;
use crate::base::terminal;
use crate::config::{Config, ToolName};
use crate::install::installer;
use crate::launch::{self, Purpose, Request, Subject};
use crate::tool::grants::Kind;
use crate::tool::profile;

/// Large native modules compile within these.
const TIMEOUT_MS: u64 = 30 * 60_000;
const SCRATCH_MB: u64 = 2048;
const KEPT_OUTPUT: usize = 1 << 20;

pub struct Job<'a> {
    pub runtime: &'a Path,
    pub args: Vec<OsString>,
    /// The working directory, which it may write.
    pub folder: &'a Path,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: Network,
    pub env: Vec<(&'a str, OsString)>,
}

impl Job<'_> {
    /// Runs the job, and logs it as a build of `tool`.
    pub fn run(self, config: &Config, tool: &ToolName) -> Result<()> {
        let home = tempfile::tempdir()?;
        let mut profile =
            profile::new(config, "install", home.path().join("state"), home.path().join("scratch"));
        // The folder is in the store, but nothing trusts it yet.
        let store = canonical(config.home.store());
        profile.protected.retain(|path| canonical(path) != store);
        (profile.read, profile.write) = (self.read, [self.write, vec![self.folder.into()]].concat());
        profile.network = self.network;
        (profile.cwd, profile.runtime) = (Some(self.folder.into()), Some(self.runtime.into()));
        profile.env = self.env.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let limits = &mut profile.limits;
        (limits.timeout_ms, limits.memory_mb, limits.scratch_mb) =
            (Some(TIMEOUT_MS), Some(MEMORY_MB), Some(SCRATCH_MB));

        // The launcher starts only a signed tool, so the job is one: a script that runs its arguments.
        let script = home.path().join("install.sh");
        fs::write(&script, "#!/bin/sh\nexec \"$@\" 2>&1\n")?;
        let manifest = Draft::new("install", "0").scan(&script)?;
        let args = [vec![self.runtime.into()], self.args].concat();
        let subject = Subject::Unsigned { root: &script, manifest: &manifest };
        let request = Request::install_step(config, tool, Purpose::Build, subject, profile);
        let (observer, refused) = launch::collector();
        let mut running = launch::start(Request { args, observer, ..request })?.running;
        running.stdin = None;
        let output = read_last(running.stdout.take(), KEPT_OUTPUT);
        let exit = running.wait();
        let refused: BTreeSet<_> = refused.try_iter().collect();
        for name in refused.iter().filter(|grant| grant.kind == Kind::Private) {
            terminal::warn(private_address(&name.value, "a build"));
        }
        let hosts: Vec<_> =
            refused.into_iter().filter(|it| it.kind == Kind::Network).map(|it| it.value).collect();
        let advice = format!(
            "was refused {}; to allow that, give `add` or `update` the flags --install-scripts {}",
            hosts.join(", "),
            network_flags(&hosts)
        );
        if exit.status == 0 {
            // A script may go on without what it could not download.
            if !hosts.is_empty() {
                terminal::warn(format_args!("the package's build {advice}"));
            }
            return Ok(());
        }
        installer::show_last_lines(&output);
        match exit.breach {
            Some(breach) => {
                bail!("the package's build was stopped at {breach}; build it yourself, and add the folder")
            }
            None if hosts.is_empty() => {
                bail!("the package's build ended with status {} in the sandbox", exit.status)
            }
            None => bail!("the package's build failed in the sandbox, where it {advice}"),
        }
    }
}
