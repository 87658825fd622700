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
mod variables;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;

use mcp_verify_verifier::{Kind, VerifiedTool};
use prepare::{Subject, plan};
use selection::Selection;
use start::start;

use crate::command::Command;
use crate::error::Context;
use crate::event::Events;
use crate::process::setup;
use crate::seal::Seal;
use crate::{Error, Layer, Profile, Running, Streams};

/// Starts `tool`, from its copy if there is one. `absent` has the layers that the copy does not give.
pub fn launch(
    profile: &Profile,
    events: &Events,
    mut seal: Option<Seal>,
    absent: Vec<(Layer, String)>,
    tool: &VerifiedTool,
    args: &[OsString],
    streams: Streams,
) -> Result<Running, Error> {
    if profile.account.is_some() && !rustix::process::geteuid().is_root() {
        let why = "only root can drop to another `uid` and `gid`; remove them or run as root";
        return Err(Error::Failed(why.into()));
    }
    let mut selection = Selection::new(profile);
    absent.into_iter().for_each(|(layer, why)| selection.remove(layer, why));
    let (command, mut copy) = (Command::new(profile, tool, args)?, None);
    let is_folder = tool.manifest().kind() == Kind::Tree;
    let entries = tool.manifest().entries().iter().filter(|_| is_folder);
    let names = entries.filter_map(|entry| entry.path.as_str().split('/').next()).collect();
    // Only trying a layer shows whether it works. No byte of the tool runs in a failed attempt.
    loop {
        let layers = selection.accept(profile)?;
        if let Some(seal) = seal.take_if(|_| layers.contains(&Layer::Copy)) {
            copy = Some(Arc::new(seal.into_disk(profile, tool).context("copy the tool")?));
        } else if !layers.contains(&Layer::Seal) && !layers.contains(&Layer::Copy) {
            tool.require_no_excluded()?;
        }
        let (seal, copy) = (seal.as_ref().and_then(Seal::mount), copy.clone());
        let subject = Subject { command: &command, tree: tool.root(), is_folder, names: &names, seal, copy };
        match start(plan(profile, &subject, layers.clone(), events)?, streams, events) {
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
    let (command, names) = (&Command::plain(["/bin/sh", "-c", ":"]), &BTreeSet::new());
    let events = Events::new(|_| {});
    let subject = Subject { command, tree: "/usr".as_ref(), is_folder: true, names, seal: None, copy: None };
    let plan = plan(&profile, &subject, vec![layer], &events).map_err(|error| error.to_string())?;
    let running = start(plan, Streams::PipeAll, &events).map_err(|failure| failure.message)?;
    match running.wait().status {
        0 => Ok(()),
        status => Err(format!("a shell under it ended with status {status}")),
    }
}
