//! The confinement that an operating system offers. Each back end states its `LAYERS`, its `REQUIRED_LAYERS`
//! and the `SYSTEM_PATHS` that every tool may read, and has the same functions for `launch` to call.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod linux;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod none;

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use linux::*;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use none::*;

use crate::{Layer, Profile};

pub const UNSUPPORTED: &str = "confinement needs Linux on x86-64 or AArch64";

impl Layer {
    /// Whether a launch without this layer is refused unless the profile waives it.
    pub fn is_required(self) -> bool {
        REQUIRED_LAYERS.contains(&self)
    }
}

/// The layers that are known not to work before any is tried, each with the reason.
pub fn known_absent(profile: &Profile) -> impl Iterator<Item = (Layer, String)> {
    let unsupported = Layer::ALL.iter().filter(|layer| !LAYERS.contains(layer));
    unsupported.map(|layer| (*layer, UNSUPPORTED.into())).chain(missing_from_kernel(profile))
}
