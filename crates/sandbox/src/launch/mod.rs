//! Starts a tool under every layer that works here. A launch has these processes:
//!
//! ```text
//! launcher        the caller; its threads supervise, broker system calls and relay connections
//! └─ reaper       forked; ends the tool when the launcher goes, however it goes
//!    └─ init      only with namespaces: their first process, which takes over the reaper's job
//!       └─ tool   confines itself, then executes the signed command
//! ```

mod confine;
mod prepare;
mod reaper;
mod selection;
mod start;
mod supervisor;

use std::ffi::OsString;

use mcp_verify_verifier::{Kind, VerifiedTool};
use prepare::{Subject, plan};
use selection::Selection;
use start::start;

use crate::command::Command;
use crate::event::Events;
use crate::process::setup;
use crate::seal::Seal;
use crate::{Error, Layer, Profile, Running, Streams};

/// Starts `tool`, from the sealed copy if there is one. Otherwise `seal` says why there is none.
pub fn launch(
    profile: &Profile,
    events: &Events,
    seal: Result<&Seal, String>,
    tool: &VerifiedTool,
    args: &[OsString],
    streams: Streams,
) -> Result<Running, Error> {
    if profile.account.is_some() && !rustix::process::geteuid().is_root() {
        let why = "only root can drop to another `uid` and `gid`; remove them or run as root";
        return Err(Error::Failed(why.into()));
    }
    let mut selection = Selection::new(profile);
    let seal = seal.map_err(|why| selection.remove(Layer::Seal, why)).ok();
    let subject = Subject {
        command: Command::new(profile, tool, args)?,
        tree: tool.root(),
        is_folder: tool.manifest().kind() == Kind::Tree,
        seal: seal.map(Seal::mount),
    };
    // Only trying a layer shows whether it works. No byte of the tool runs in a failed attempt.
    loop {
        let layers = selection.accept(profile)?;
        if !layers.contains(&Layer::Seal) {
            tool.require_no_excluded()?;
        }
        match start(plan(profile, &subject, layers.clone())?, streams, events) {
            Ok(mut running) => {
                running.absent = selection.0.into_iter().collect();
                return Ok(running);
            }
            Err(setup::Failure { layer: Some(layer), message }) if layers.contains(&layer) => {
                selection.remove(layer, message)
            }
            Err(failure) => return Err(Error::Failed(failure.message)),
        }
    }
}

/// Runs a shell that does nothing under one layer alone.
pub fn probe(layer: Layer) -> Result<(), String> {
    let folder =
        tempfile::tempdir().map_err(|cause| format!("cannot make a folder to try it in: {cause}"))?;
    let profile = Profile::new("probe", folder.path().join("state"), folder.path().join("scratch"));
    let command = Command::plain(["/bin/sh", "-c", ":"]);
    let subject = Subject { command, tree: "/usr".as_ref(), is_folder: true, seal: None };
    let plan = plan(&profile, &subject, vec![layer]).map_err(|error| error.to_string())?;
    let running = start(plan, Streams::PipeAll, &Events::new(|_| {})).map_err(|failure| failure.message)?;
    match running.wait().status {
        0 => Ok(()),
        status => Err(format!("a shell under it ended with status {status}")),
    }
}
