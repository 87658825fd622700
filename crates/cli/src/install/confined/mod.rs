//! Runs the steps of an install in the sandbox: the installers, which read what a stranger wrote, and the
//! scripts and builds, which are a stranger's code.

mod build;
mod cache;
mod hosts;
mod installer;
mod proxies;
mod workspace;

use std::fmt::Display;
use std::io::Read;

pub use self::build::Job;
pub use self::installer::{Failed, Installer, Printed};
pub use self::proxies::Proxies;
pub use self::workspace::{Needs, Workspace};
use crate::base::terminal;

/// Large native modules compile within this.
const MEMORY_MB: u64 = 4096;

/// Words the flags of `add` and `update` that let the steps of an install reach these hosts.
fn network_flags(hosts: impl IntoIterator<Item = impl Display>) -> String {
    let flags = hosts.into_iter().flat_map(|host| ["--install-network".into(), host.to_string()]);
    terminal::command_line(&flags.collect::<Vec<String>>())
}

/// Says why a step was refused a host that it was granted by name.
fn private_address(host: impl Display, step: &str) -> String {
    format!(
        "{host} has a private address, which {step} reaches only if --install-network names the address too"
    )
}

/// Reads a stream to its end, and keeps at least the last half of `limit` bytes.
fn read_last(mut stream: Option<impl Read>, limit: usize) -> Vec<u8> {
    let (mut output, mut chunk) = (Vec::new(), [0; 8192]);
    while let Some(Ok(length @ 1..)) = stream.as_mut().map(|pipe| pipe.read(&mut chunk)) {
        if output.len() > limit {
            output.drain(..limit / 2);
        }
        output.extend(&chunk[..length]);
    }
    output
}
