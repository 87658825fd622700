use std::fmt;

use serde::{Deserialize, Serialize};

/// One kind of confinement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Layer {
    /// Resource limits.
    Rlimits,
    /// Only granted paths can be read or written.
    Landlock,
    /// No dangerous system call, and no socket that was not granted.
    Seccomp,
    /// Private mounts, processes, network and IPC.
    Namespaces,
    /// The tool runs from a copy of the bytes that were hashed, which is in memory and has no path outside.
    Seal,
    /// In place of the seal, that copy is on disk. No tool can change it, but the person's other programs can.
    Copy,
}

impl Layer {
    /// Every layer.
    pub const ALL: &[Self] =
        &[Self::Rlimits, Self::Landlock, Self::Seccomp, Self::Namespaces, Self::Seal, Self::Copy];

    /// Whether this layer alone keeps a tool from connecting to hosts that it was not granted.
    pub(crate) fn confines_network(self) -> bool {
        matches!(self, Self::Seccomp | Self::Namespaces)
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
