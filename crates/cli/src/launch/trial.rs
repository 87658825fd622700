//! Trial launches, which start a server only to list the definitions that it shows a model.

use std::ffi::OsString;
use std::fs;

use anyhow::{Context, Result, anyhow};
use mcp_verify_gateway::{Connection, Recording, capture_all};
use mcp_verify_policy::json_escaped;
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_sandbox::Profile;
use mcp_verify_verifier::Digest;
use tempfile::TempDir;

use super::connected::{self, Started};
use super::log::LaunchLog;
use super::mask::Mask;
use super::{Purpose, Request, process};
use crate::config::{Config, Tool, ToolName};
use crate::tool::remote::RemoteTool;
use crate::tool::surface::{Definitions, Reviewed, ensure_no_secret};
use crate::tool::{personal, rules};

/// Lists what a configured server shows. The digest and what was reviewed before are returned with it.
pub fn configured(
    config: &Config,
    (name, tool): (&ToolName, &Tool),
    args: &[OsString],
) -> Result<(Definitions, Digest, Reviewed)> {
    let start = || connected::start(config, (name, tool), Purpose::Trial, args, (false, None), |_| {});
    let Started { connection, digest, reviewed, .. } = start()?;
    let remote_log = tool.remote().map(|_| LaunchLog::new(config, name.as_str(), Purpose::Trial));
    let shown = capture(connection, || Ok(start()?.connection), &rules::sanitizer(tool)?, remote_log);
    Ok((shown.with_context(|| format!("cannot list what {name} shows"))?.0, digest, reviewed))
}

/// Lists what a remote server shows whatever the lock says, so that it can be pinned.
pub fn unpinned_remote(remote: &RemoteTool<'_>, sanitizer: &Sanitizer) -> Result<Definitions> {
    let log = LaunchLog::new(remote.config, remote.name.as_str(), Purpose::Trial);
    let connect = || super::connect(remote, &log);
    capture(connect()?, connect, sanitizer, Some(log.clone()))
        .map(|(shown, _)| shown)
        .with_context(|| format!("cannot list what {} shows, so nothing was changed", remote.name))
}

/// Lists what a tool that is not signed yet shows. It gets state and scratch folders that are thrown away.
/// The `secret_values`, and the values of the `secret_variables`, are kept out of its output and the result.
pub fn unsigned(
    request: Request<'_>,
    secret_variables: &[String],
    secret_values: &[String],
) -> Result<Definitions> {
    Ok(recorded(request, secret_variables, secret_values)?.0)
}

/// Like [`unsigned`], and also returns the tool's answers, by which `serve` can put off its start.
pub fn recorded(
    mut request: Request<'_>,
    secret_variables: &[String],
    secret_values: &[String],
) -> Result<(Definitions, Recording)> {
    let (folder, profile) = (ungranted_folder(&request.profile)?, &mut request.profile);
    profile.scratch = folder.path().join("scratch");
    // Signing has no data folder in which to copy the tool.
    if request.purpose == Purpose::SigningTrial {
        profile.copies = profile.scratch.clone();
    }
    let trial_state = folder.path().canonicalize()?.join("state");
    let state = std::mem::replace(&mut profile.state, trial_state.clone());
    let (state, trial_state) = (state.to_string_lossy(), trial_state.to_string_lossy());
    let redirect = |text: &OsString| {
        text.to_str().map_or(text.clone(), |text| text.replace(&*state, &trial_state).into())
    };
    profile.env.values_mut().chain(&mut request.args).for_each(|value| *value = redirect(value));
    profile.cwd = profile.cwd.take().map(|cwd| redirect(&cwd.into()).into());
    if !profile.read.is_empty() || !profile.write.is_empty() {
        personal::pass_on_settings(profile)?;
    }

    let value_of =
        |name: &String| Some((name.clone(), profile.env.get(&OsString::from(name))?.to_str()?.to_owned()));
    let unnamed = secret_values.iter().map(|value| ("an argument".into(), value.clone()));
    let secrets: Vec<_> = secret_variables.iter().filter_map(value_of).chain(unnamed).collect();
    request.sanitizer = Sanitizer::default().known_secrets(rules::known_secrets(secrets.clone()));
    let mut launched = super::start(request.clone())?;
    let mask = Mask::new(secret_values, &request.sanitizer);
    let errors =
        launched.running.stderr.take_if(|_| !secret_values.is_empty()).map(|errors| mask.relay(errors));
    request.is_quiet = true;
    let relaunch = || process::connect(super::start(request.clone())?.running, |_| {});
    let shown = capture(process::connect(launched.running, |_| {})?, relaunch, &request.sanitizer, None);
    errors.into_iter().for_each(|errors| _ = errors.join());
    let (shown, mut recording) = shown
        .map_err(|cause| anyhow!(mask.text(&cause.to_string())))
        .with_context(|| format!("cannot list what {} shows", request.name))?;

    ensure_no_secret(&shown, secrets)?;
    // A definition that names the state folder is pinned as the tool will really show it.
    let with_real_state = |json: &str| json.replace(&json_escaped(&trial_state), &json_escaped(&state));
    recording.texts().for_each(|json| *json = with_real_state(json));
    Ok((serde_json::from_str(&with_real_state(&serde_json::to_string(&shown)?))?, recording))
}

/// Asks a server as several kinds of host, one session after another. A local tool logs its own exit, and
/// the end of each session with a remote server goes to `remote_log`.
fn capture(
    first: Connection,
    mut reconnect: impl FnMut() -> Result<Connection>,
    sanitizer: &Sanitizer,
    remote_log: Option<LaunchLog>,
) -> Result<(Definitions, Recording)> {
    let mut open_session = remote_log.as_ref();
    let next = || {
        open_session.take().map(|log| log.disconnected(None));
        reconnect().ok().inspect(|_| open_session = remote_log.as_ref())
    };
    let shown = capture_all(first, next, sanitizer);
    if let Some(log) = open_session {
        log.disconnected(shown.is_err().then_some("its definitions could not be listed"));
    }
    Ok(shown?)
}

/// Makes a temporary folder that no grant covers. A tool may be granted the system's temporary folder, and
/// the sandbox refuses a `write` grant that holds the tool's state.
fn ungranted_folder(profile: &Profile) -> Result<TempDir> {
    let grants: Vec<_> = profile.read.iter().chain(&profile.write).flat_map(fs::canonicalize).collect();
    let places =
        [std::env::temp_dir(), "/var/tmp".into(), "/tmp".into()].into_iter().chain(dirs::cache_dir());
    let free = places
        .flat_map(fs::canonicalize)
        .filter(|place| !grants.iter().any(|grant| place.starts_with(grant)));
    Ok(free.flat_map(TempDir::new_in).next().map_or_else(TempDir::new, Ok)?)
}
