//! The launcher's processes.
//!
//! ```text
//! launcher        the caller; its threads supervise, broker system calls and relay connections
//! └─ reaper       forked; ends the tool when the launcher goes, however it goes
//!    └─ init      only with namespaces: their first process, which takes over the reaper's watch
//!       └─ tool   confines itself, then executes the signed command
//! ```

mod confine;
mod reaper;
mod start;
mod supervisor;

use std::ffi::OsString;

use mcp_verify_verifier::{Kind, VerifiedTool};
use start::start;
pub(crate) use supervisor::Control;

use crate::command::Command;
use crate::layer::Selection;
use crate::process::{Plan, Subject, setup};
use crate::{Error, Layer, Running, Sandbox, Streams, backend};

pub(crate) fn launch(
    sandbox: &Sandbox,
    tool: &VerifiedTool,
    args: &[OsString],
    streams: Streams,
) -> Result<Running, Error> {
    let profile = &sandbox.profile;
    if profile.account.is_some() && !rustix::process::geteuid().is_root() {
        return Err(Error::Failed(
            "only root can drop to another `uid` and `gid`; remove them or run as root".into(),
        ));
    }
    let mut selection = Selection::new(profile);
    for (layer, why) in backend::known_absent(profile) {
        selection.lose(layer, why);
    }
    let seal = sandbox.seal_of(tool).map_err(|why| selection.lose(Layer::Seal, why)).ok();
    let subject = Subject {
        command: Command::new(profile, tool, args)?,
        tree: tool.root(),
        is_folder: tool.manifest().kind() == Kind::Tree,
        seal: seal.map(crate::seal::Seal::mount),
    };
    // Only trying a layer shows whether it works. No byte of the tool runs in a failed attempt.
    loop {
        let layers = selection.accept(profile)?;
        if !layers.contains(&Layer::Seal) {
            tool.require_no_excluded()?;
        }
        match start(Plan::new(profile, &subject, layers.clone())?, streams, &sandbox.events) {
            Ok(mut running) => {
                running.absent = selection.absent();
                return Ok(running);
            }
            Err(setup::Failure { layer: Some(layer), message }) if layers.contains(&layer) => {
                selection.lose(layer, message)
            }
            Err(failure) => return Err(Error::Failed(failure.message)),
        }
    }
}

/// Runs a shell that does nothing under one layer alone.
pub(crate) fn probe(layer: Layer) -> Result<(), String> {
    let folder =
        tempfile::tempdir().map_err(|cause| format!("cannot make a folder to try it in: {cause}"))?;
    let profile = crate::Profile::new("probe", folder.path().join("state"), folder.path().join("scratch"));
    let command = Command::plain(["/bin/sh", "-c", ":"]);
    let subject = Subject { command, tree: "/usr".as_ref(), is_folder: true, seal: None };
    let plan = Plan::new(&profile, &subject, vec![layer]).map_err(|error| error.to_string())?;
    let running = start(plan, Streams::PipeAll, &crate::event::Events::new(|_| {}))
        .map_err(|failure| failure.message)?;
    match running.wait().status {
        0 => Ok(()),
        status => Err(format!("a shell under it ended with status {status}")),
    }
}
