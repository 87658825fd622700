//! Limits what a remote entry that someone else wrote can do before the person has seen it.
//!
//! A remote server's trial is a request of ours, and comes before the question.

use std::fmt;

use anyhow::{Result, bail, ensure};
use mcp_verify_policy::network::is_public;

use super::{RemoteProposal, own_variables};
use crate::hosts::{Node, is_secret_name};
use crate::tool::grants::{Grant, Kind};

/// Connecting would use the person's variables or their own network, and they have not allowed it.
#[derive(Debug)]
pub struct NeedsGrant {
    pub grant: Grant,
    why: String,
}

impl fmt::Display for NeedsGrant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.why)
    }
}

impl RemoteProposal {
    /// Fails unless the entry can be connected to with the `given` grants, and then be moved.
    pub fn admit_foreign<'a>(&self, node: &Node, mut given: impl Iterator<Item = &'a Grant>) -> Result<()> {
        // The entry's variables become ours. A proxy with a CA of its own would be sent the person's tokens.
        ensure!(
            node.get("envFile").is_none(),
            "its `envFile` could set variables that steer mcp-verify itself"
        );
        if let Some(name) = own_variables(node).find(|name| !is_secret_name(name)) {
            bail!("its {name} could steer mcp-verify itself; `mcp-verify add URL` can guard the server");
        }

        // Only loopback is spoken to without TLS, so a later lookup with another answer reaches no other service.
        let (url, origin) = (self.url.url(), self.url.origin());
        let is_private = self.url.is_loopback()
            || url.socket_addrs(|| None).unwrap_or_default().iter().any(|address| !is_public(address.ip()));
        let place = if is_private { format!("{origin}, which has a private address") } else { origin };
        let why = match Vec::from_iter(self.personal.iter().cloned()).join(", ") {
            names if !names.is_empty() => format!("it would send your {names} to {place}"),
            _ if is_private => format!("it would connect to {place}"),
            _ => return Ok(()),
        };
        let kind = if is_private { Kind::Private } else { Kind::Network };
        let grant = Grant::new(kind, url.host_str().unwrap_or_default())?;
        ensure!(given.any(|given| *given == grant), NeedsGrant { grant, why });
        Ok(())
    }
}
