//! Starts a configured tool, local or remote, and connects to it as an MCP server.

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Result, ensure};
use mcp_verify_gateway::Connection;
use mcp_verify_sandbox::{Error, Exit, Handle};
use mcp_verify_verifier::{Digest, VerifiedTool};

use super::log::LaunchLog;
use super::refusals::Observer;
use super::watch::Watch;
use super::{Launched, Purpose, Request, process};
use crate::base::terminal;
use crate::config::{Config, Kind, Tool, ToolName};
use crate::tool::local::LocalTool;
use crate::tool::remote::RemoteTool;
use crate::tool::report::REMOTE_CAVEAT;
use crate::tool::surface::Reviewed;

/// A started server, and the definitions that were reviewed for it.
pub(super) struct Started {
    pub connection: Connection,
    pub digest: Digest,
    pub reviewed: Reviewed,
    /// The release that runs and the means to signal it, if the tool is local.
    pub local: Option<(VerifiedTool, Handle)>,
    pub watch: Option<Arc<Watch>>,
}

/// Verifies and launches a local tool, or admits and connects to a remote one.
pub(super) fn start(
    config: &Config,
    (name, tool): (&ToolName, &Tool),
    purpose: Purpose,
    args: &[OsString],
    (explain, observer): (bool, Option<Observer>),
    on_exit: impl FnOnce(&Exit) + Send + 'static,
) -> Result<Started> {
    match &tool.kind {
        Kind::Local(_) => {
            let local = LocalTool::new(config, (name, tool))?;
            let mut request = Request::configured(&local, purpose, args)?;
            (request.profile.explain, request.observer) = (explain, observer);
            let Launched { tool, running, watch } = super::start(request)?;
            let (reviewed, digest) = (Reviewed::new(tool.manifest().surface(), local.pin)?, tool.digest());
            let local = Some((tool, running.handle()));
            Ok(Started { connection: process::connect(running, on_exit)?, digest, reviewed, local, watch })
        }
        Kind::Remote(settings) => {
            ensure!(args.is_empty(), "a remote server takes no arguments; leave out `--` and what follows");
            let remote = RemoteTool::new(config, name, settings);
            let reviewed = Reviewed::new(None, remote.pin())?;
            if explain {
                terminal::note(format_args!("mcp-verify: {name} is remote: {REMOTE_CAVEAT}"));
            }
            remote.admit().map_err(Error::Refused)?;
            let connection = super::connect(&remote, &LaunchLog::new(config, name.as_str(), purpose))?;
            Ok(Started { connection, digest: remote.digest(), reviewed, local: None, watch: None })
        }
    }
}
