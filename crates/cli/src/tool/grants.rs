//! The grants that flags give to a tool that has no entry in the config yet.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mcp_verify_policy::network::{Grant, Network};
use mcp_verify_sandbox::{Layer, Profile};
use serde::de::{Deserialize, IntoDeserializer, value};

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
    pub network: Vec<Grant>,
    /// A Unix socket that it may connect to, such as a database's or an SSH agent's
    #[arg(long = "socket", value_name = "P")]
    pub sockets: Vec<PathBuf>,
    /// A variable of yours to pass on
    #[arg(long, value_name = "VAR")]
    pub pass_env: Vec<String>,
    /// A sandbox layer to launch without
    #[arg(long, value_name = "LAYER", value_parser = layer)]
    pub waive: Vec<Layer>,
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        let paths = self.read.len() + self.write.len() + self.sockets.len();
        paths + self.network.len() + self.pass_env.len() + self.waive.len() == 0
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
        profile.read = self.read.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        profile.write = self.write.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        profile.sockets = self.sockets.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        profile.network = Network::new(self.network.clone(), Vec::new())?;
        profile
            .env
            .extend(self.pass_env.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))));
        profile.waive.clone_from(&self.waive);
        Ok(())
    }
}

fn layer(name: &str) -> Result<Layer, value::Error> {
    Layer::deserialize(name.into_deserializer())
}
