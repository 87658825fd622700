use std::fmt;

use serde::{Deserialize, Serialize};

/// A named set of limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Preset {
    /// For a small one-shot program.
    Restrictive,
    /// For a one-shot program under Node or Python.
    Standard,
    /// For a larger one-shot program that makes a few connections.
    Permissive,
    /// For a long-lived server.
    #[default]
    Server,
}

/// What a tool and all of its children may use. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Share of one core.
    pub cpu_percent: Option<u64>,
    /// Memory in use, in MiB. What is only reserved is not counted.
    pub memory_mb: Option<u64>,
    /// Wall time of the whole launch.
    pub timeout_ms: Option<u64>,
    /// CPU time of the whole launch.
    pub cpu_seconds: Option<u64>,
    /// Processes at one time; threads are not counted.
    pub processes: Option<u64>,
    /// Size of `TMPDIR` in MiB.
    pub scratch_mb: Option<u64>,
    /// Size of any one written file in MiB.
    pub file_size_mb: Option<u64>,
    /// Outgoing connections in the whole launch.
    pub network_requests: Option<u64>,
    /// Outgoing connections in any minute.
    pub network_per_minute: Option<u64>,
    /// The largest tree, in MiB, that is copied for a sealed launch.
    pub seal_mb: Option<u64>,
}

impl From<Preset> for Limits {
    fn from(preset: Preset) -> Self {
        let server = Self {
            cpu_percent: None,
            memory_mb: Some(1024),
            timeout_ms: None,
            cpu_seconds: None,
            processes: Some(64),
            scratch_mb: Some(256),
            file_size_mb: None,
            network_requests: None,
            network_per_minute: None,
            seal_mb: Some(256),
        };
        let (cpu_percent, memory_mb, seconds, disk_mb, connections) = match preset {
            Preset::Restrictive => (30, 64, 3, 64, 0),
            Preset::Standard => (50, 128, 5, 256, 0),
            Preset::Permissive => (80, 256, 10, 256, 10),
            Preset::Server => return server,
        };
        Self {
            cpu_percent: Some(cpu_percent),
            memory_mb: Some(memory_mb),
            timeout_ms: Some(seconds * 1000),
            cpu_seconds: Some(seconds),
            processes: Some(1),
            scratch_mb: Some(disk_mb),
            file_size_mb: Some(disk_mb),
            network_requests: Some(connections),
            ..server
        }
    }
}

/// A limit that a tool ran into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Breach {
    /// The field of [`Limits`], which is also the config key that raises it.
    pub key: &'static str,
    /// The value of that field.
    pub limit: u64,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.key, self.limit)
    }
}

/// The breach of a limit, if it is set and `exceeded` returns true for its value.
macro_rules! breach {
    ($limits:expr, $key:ident, $exceeded:expr) => {
        $limits
            .$key
            .filter(|limit| $exceeded(*limit))
            .map(|limit| $crate::Breach { key: stringify!($key), limit })
    };
}
pub(crate) use breach;

pub(crate) fn mebibytes(count: u64) -> u64 {
    count.saturating_mul(1 << 20)
}
