//! What a person grants to a tool: the flags that say it, and the changes to the config that follow.

mod edit;
mod grant;
mod injection;
mod refused;
mod risk;
#[cfg(all(test, unix))]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mcp_verify_policy::network::{self, Network};
use mcp_verify_sandbox::{Layer, Profile};
use serde::de::{Deserialize, IntoDeserializer, value};

pub use edit::{give, insert, revoke};
pub use grant::{Grant, Kind, command, without_covered};
pub use injection::{injection_advice, injections};
pub use refused::{Refusal, forget_refusals, record, refusals};
pub use risk::{excludes_home, write_risk};

use crate::base::terminal;
use crate::config::floor::Floor;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Grants")]
pub struct Grants {
    /// A path that the tool may read
    #[arg(long, value_name = "P")]
    pub read: Vec<PathBuf>,
    /// A path that it may read and write
    #[arg(long, value_name = "P")]
    pub write: Vec<PathBuf>,
    /// A host that it may reach: api.example.com, *.example.com or tcp://localhost:5432
    #[arg(long, value_name = "H")]
    pub network: Vec<network::Grant>,
    /// A granted name that may lead to a private address, such as one on your own network
    #[arg(long, value_name = "NAME")]
    pub private: Vec<String>,
    /// A Unix socket that it may connect to, such as a database's or an SSH agent's
    #[arg(long = "socket", value_name = "P")]
    pub sockets: Vec<PathBuf>,
    /// A variable of yours to pass on
    #[arg(long, value_name = "VAR")]
    pub pass_env: Vec<String>,
    /// A secret variable of yours that the tool may use at one host, while it holds only a stand-in
    #[arg(long = "credential", value_name = "VAR=HOST")]
    pub credentials: Vec<String>,
    /// A sandbox layer to launch without
    #[arg(long, value_name = "LAYER", value_parser = layer)]
    pub waive: Vec<Layer>,
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        let paths = self.read.len() + self.write.len() + self.sockets.len();
        let variables = self.pass_env.len() + self.credentials.len();
        paths + self.network.len() + self.private.len() + variables + self.waive.len() == 0
    }

    /// Lists the grants one by one. A waiver is none.
    pub fn list(&self) -> Result<Vec<Grant>> {
        let paths = [(Kind::Read, &self.read), (Kind::Write, &self.write), (Kind::Socket, &self.sockets)];
        let hosts: Vec<_> = self.network.iter().map(ToString::to_string).collect();
        let names = [
            (Kind::Network, &hosts),
            (Kind::Private, &self.private),
            (Kind::PassEnv, &self.pass_env),
            (Kind::Credential, &self.credentials),
        ];
        let paths = paths.iter().flat_map(|(kind, list)| list.iter().map(|path| Grant::path(*kind, path)));
        paths
            .chain(names.iter().flat_map(|(kind, list)| list.iter().map(|name| Grant::new(*kind, name))))
            .collect()
    }

    /// Refuses the grants and waivers that the administrator's floor forbids.
    pub fn check_floor(&self, floor: &Floor) -> Result<()> {
        self.list()?.iter().try_for_each(|grant| grant.check_floor(floor))?;
        Ok(self.waive.iter().try_for_each(|layer| super::floor::check_waiver(floor, *layer))?)
    }

    pub fn push(&mut self, Grant { kind, value }: Grant) -> Result<()> {
        match kind {
            Kind::Read => self.read.push(value.into()),
            Kind::Write => self.write.push(value.into()),
            Kind::Network => self.network.push(value.parse()?),
            Kind::Private => self.private.push(value),
            Kind::Socket => self.sockets.push(value.into()),
            Kind::PassEnv => self.pass_env.push(value),
            Kind::Credential => self.credentials.push(value),
        }
        Ok(())
    }

    /// Lets the tool read the folder that it starts in, unless a grant already does.
    pub fn cover_cwd(&mut self, cwd: &Path) -> Result<()> {
        let cwd = std::path::absolute(cwd)?;
        ensure!(cwd.is_dir(), "--cwd takes a folder, and {} is none", cwd.display());
        let mut granted = self.read.iter().chain(&self.write).flat_map(std::path::absolute);
        if !granted.any(|it| cwd.starts_with(it)) {
            self.read.push(cwd);
        }
        Ok(())
    }

    pub fn apply(&self, profile: &mut Profile) -> Result<()> {
        ensure!(self.credentials.is_empty(), "--credential is for `add` and `grant`; use --pass-env here");
        profile.read = self.read.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        profile.write = self.write.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        profile.sockets = self.sockets.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        profile.network = Network::new(self.network.clone(), self.private.clone())?;
        profile
            .env
            .extend(self.pass_env.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))));
        profile.waive.clone_from(&self.waive);
        Ok(())
    }
}

/// Offers each grant in turn on the terminal, and returns those that the person agrees to.
// #[gamma::skip(fn_value, stmt, reason = "It needs a terminal, so tests/install/granting.rs tests it.")]
pub fn offer(name: &str, grants: impl IntoIterator<Item = Grant>) -> io::Result<Vec<Grant>> {
    choose(grants, |grant| {
        grant.warning().into_iter().for_each(terminal::warn);
        terminal::ask(&format!("Grant {name} {grant}?"))
    })
}

/// Asks about each grant that no earlier yes covers.
fn choose(
    grants: impl IntoIterator<Item = Grant>,
    mut agrees: impl FnMut(&Grant) -> io::Result<bool>,
) -> io::Result<Vec<Grant>> {
    let mut agreed: Vec<Grant> = Vec::new();
    for grant in grants {
        if !agreed.iter().any(|wider| wider.covers(&grant)) && agrees(&grant)? {
            agreed.push(grant);
        }
    }
    Ok(agreed)
}

fn layer(name: &str) -> Result<Layer, value::Error> {
    Layer::deserialize(name.into_deserializer())
}
