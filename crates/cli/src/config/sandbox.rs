//! `[tools.NAME.sandbox]`, which sets a tool's grants and limits.

use std::num::NonZeroU8;

use anyhow::{Result, bail, ensure};
use mcp_verify_policy::network::{Grant, Network};
use mcp_verify_sandbox::{Layer, Limits, Preset};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub preset: Preset,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub sockets: Vec<String>,
    pub network: Vec<Grant>,
    /// The hosts of the tool's credentials, which it may reach too.
    #[serde(skip)]
    pub(super) credential_hosts: Vec<Grant>,
    pub private: Vec<String>,
    pub landlock_abi: Option<NonZeroU8>,
    pub require: Vec<Layer>,
    pub waive: Vec<Layer>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    cpu_percent: LimitOverride,
    memory_mb: LimitOverride,
    timeout_ms: LimitOverride,
    cpu_seconds: LimitOverride,
    processes: LimitOverride,
    scratch_mb: LimitOverride,
    file_size_mb: LimitOverride,
    network_requests: LimitOverride,
    network_per_minute: LimitOverride,
    seal_mb: LimitOverride,
}

/// A limit that overrides its preset's. It is absent, `"none"` for no limit, or a number.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct LimitOverride(Option<Option<u64>>);

impl LimitOverride {
    pub fn or(self, preset: Option<u64>) -> Option<u64> {
        self.0.unwrap_or(preset)
    }
}

impl TryFrom<toml::Value> for LimitOverride {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::Integer(number @ 0..) => Ok(Self(Some(Some(number as u64)))),
            toml::Value::String(word) if word.eq_ignore_ascii_case("none") => Ok(Self(Some(None))),
            _ => Err("a limit is a whole number from 0, or \"none\""),
        }
    }
}

impl Sandbox {
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::from(self.preset);
        for (limit, setting) in [
            (&mut limits.cpu_percent, self.cpu_percent),
            (&mut limits.memory_mb, self.memory_mb),
            (&mut limits.timeout_ms, self.timeout_ms),
            (&mut limits.cpu_seconds, self.cpu_seconds),
            (&mut limits.processes, self.processes),
            (&mut limits.scratch_mb, self.scratch_mb),
            (&mut limits.file_size_mb, self.file_size_mb),
            (&mut limits.network_requests, self.network_requests),
            (&mut limits.network_per_minute, self.network_per_minute),
            (&mut limits.seal_mb, self.seal_mb),
        ] {
            *limit = setting.or(*limit);
        }
        limits
    }

    /// Whether the tool can send data to another program, over the network or through a socket.
    /// Without seccomp it can, with no grant: to any socket that it sees, and without namespaces to any host.
    pub fn can_connect(&self) -> bool {
        self.grants_connections() || self.waive.contains(&Layer::Seccomp)
    }

    /// Whether it is granted a host or a socket.
    pub fn grants_connections(&self) -> bool {
        self.has_hosts() || !self.sockets.is_empty()
    }

    /// Whether it may reach any host.
    fn has_hosts(&self) -> bool {
        !self.network.is_empty() || !self.credential_hosts.is_empty()
    }

    pub fn network(&self) -> Result<Network> {
        Ok(Network::new([&self.network[..], &self.credential_hosts].concat(), self.private.clone())?)
    }

    /// Lists the keys that only a launch reads, and whether each is set.
    pub(super) fn launch_only_keys(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let limits = [
            ("cpu_percent", self.cpu_percent),
            ("memory_mb", self.memory_mb),
            ("cpu_seconds", self.cpu_seconds),
            ("processes", self.processes),
            ("scratch_mb", self.scratch_mb),
            ("file_size_mb", self.file_size_mb),
            ("network_requests", self.network_requests),
            ("network_per_minute", self.network_per_minute),
            ("seal_mb", self.seal_mb),
        ];
        let others = [
            ("sockets", !self.sockets.is_empty()),
            ("landlock_abi", self.landlock_abi.is_some()),
            ("require", !self.require.is_empty()),
            ("waive", !self.waive.is_empty()),
            ("uid", self.uid.is_some()),
            ("gid", self.gid.is_some()),
        ];
        limits.into_iter().map(|(key, setting)| (key, setting.0.is_some())).chain(others)
    }

    /// Validates the keys that the guard reads too, which are the only ones that a remote server may have.
    pub(super) fn validate_for_guard(&self) -> Result<()> {
        let mut paths = self.read.iter().chain(&self.write).chain(&self.sockets);
        ensure!(paths.all(|path| !path.is_empty()), "a granted path is empty");
        ensure!(
            self.limits().timeout_ms != Some(0),
            "`timeout_ms = 0` lets nothing run; write \"none\" for no limit"
        );
        self.network().map(drop)
    }

    pub(super) fn validate(&self) -> Result<()> {
        ensure!(self.uid.is_some() == self.gid.is_some(), "set `uid` and `gid` together");
        if let Some(both) = self.require.iter().find(|layer| self.waive.contains(layer)) {
            bail!("the layer {both} is in both `require` and `waive`");
        }
        self.validate_for_guard()?;
        let limits = self.limits();
        ensure!(
            !self.has_hosts() || limits.network_requests != Some(0) && limits.network_per_minute != Some(0),
            "it is granted hosts, but `network_requests` or `network_per_minute` is 0 (as in the restrictive and standard presets); raise it"
        );
        for (key, limit) in [
            ("cpu_percent", limits.cpu_percent),
            ("memory_mb", limits.memory_mb),
            ("cpu_seconds", limits.cpu_seconds),
            ("processes", limits.processes),
        ] {
            ensure!(limit != Some(0), "`{key} = 0` lets nothing run; write \"none\" for no limit");
        }
        Ok(())
    }
}
