//! A confined launch of a tool that is not signed yet, to capture what it shows a model.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use mcp_verify_gateway::{Connection, capture_all};
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_sandbox::{Profile, Running, Sandbox, Streams};
use mcp_verify_verifier::{Envelope, Manifest, SigningKey, Trust};
use tempfile::TempDir;

use crate::base::terminal;
use crate::launch::launcher;
use crate::launch::mask::Mask;
use crate::tool::rules;
use crate::tool::surface::{Definitions, as_in_json, ensure_no_secret};

/// The tool gets state and scratch folders that are thrown away. Values of the variables in `secret` are kept
/// out of what it prints, and out of the result. So are the values in `private`.
pub fn surface(
    root: &Path,
    manifest: &Manifest,
    mut profile: Profile,
    args: &[OsString],
    secret: &[String],
    private: &[String],
) -> Result<Definitions> {
    let folder = ungranted_folder(&profile)?;
    profile.scratch = folder.path().join("scratch");
    let stand_in = folder.path().canonicalize()?.join("state");
    let state = std::mem::replace(&mut profile.state, stand_in.clone());
    let (state, stand_in) = (state.to_string_lossy(), stand_in.to_string_lossy());
    let redirect =
        |text: &OsString| text.to_str().map_or(text.clone(), |text| text.replace(&*state, &stand_in).into());
    profile.env.values_mut().for_each(|value| *value = redirect(value));
    profile.cwd = profile.cwd.map(|cwd| redirect(&cwd.into()).into());
    let args: Vec<_> = args.iter().map(redirect).collect();
    (profile.limits.timeout_ms, profile.limits.cpu_seconds) = (None, None);
    if !profile.read.is_empty() || !profile.write.is_empty() {
        crate::tool::personal::provide(&mut profile)?;
    }

    let value_of =
        |name: &String| Some((name.clone(), profile.env.get(&OsString::from(name))?.to_str()?.to_owned()));
    let unnamed = private.iter().map(|value| ("an argument".into(), value.clone()));
    let secrets: Vec<_> = secret.iter().filter_map(value_of).chain(unnamed).collect();
    let sanitizer = Sanitizer::default().known_secrets(rules::known_secrets(secrets.clone()));
    let mut running = launch(root, manifest, profile.clone(), &args, Streams::PipeAll, &sanitizer)?;
    let mask = Mask::new(private, &sanitizer);
    let errors = running.stderr.take_if(|_| !private.is_empty()).map(|errors| mask.relay(errors));
    // Whatever the sandbox has to say about the tool, it has said at the first launch.
    let relaunch = || {
        let sandbox = Sandbox::new(profile.clone());
        Connection::local(start(root, manifest, sandbox, &args, Streams::PipeAll).ok()?).ok()
    };
    let shown = capture_all(Connection::local(running)?, relaunch, &sanitizer);
    errors.into_iter().for_each(|errors| _ = errors.join());
    let shown = shown
        .map_err(|cause| anyhow!(mask.text(&cause.to_string())))
        .with_context(|| format!("cannot list what {} shows", manifest.name()))?;

    ensure_no_secret(&shown, secrets)?;
    let json = serde_json::to_string(&shown)?;
    // A definition that names the state folder is pinned as the tool will really show it.
    Ok(serde_json::from_str(&json.replace(&as_in_json(&stand_in), &as_in_json(&state)))?)
}

/// A new temporary folder that no grant covers. A tool may be granted the system's own, and a
/// `write` grant that holds the tool's state is refused.
fn ungranted_folder(profile: &Profile) -> Result<TempDir> {
    let grants: Vec<_> = profile.read.iter().chain(&profile.write).flat_map(fs::canonicalize).collect();
    let places =
        [std::env::temp_dir(), "/var/tmp".into(), "/tmp".into()].into_iter().chain(dirs::cache_dir());
    let free = places
        .flat_map(fs::canonicalize)
        .filter(|place| !grants.iter().any(|grant| place.starts_with(grant)));
    Ok(free.flat_map(TempDir::new_in).next().map_or_else(TempDir::new, Ok)?)
}

pub fn launch(
    root: &Path,
    manifest: &Manifest,
    profile: Profile,
    args: &[OsString],
    streams: Streams,
    sanitizer: &Sanitizer,
) -> Result<Running> {
    let (name, cleaner) = (profile.name.clone(), sanitizer.clone());
    let sandbox = Sandbox::new(profile).on_event(move |event| {
        terminal::note(format_args!("mcp-verify: {}", cleaner.text(&launcher::describe(&name, event)).0))
    });
    start(root, manifest, sandbox, args, streams)
}

fn start(
    root: &Path,
    manifest: &Manifest,
    sandbox: Sandbox,
    args: &[OsString],
    streams: Streams,
) -> Result<Running> {
    let (trust, envelope) = self_signed(manifest)?;
    let tool = trust.verify_envelope(root, &envelope, Some(&sandbox))?;
    Ok(sandbox.launch(&tool, args, streams)?)
}

/// The launcher takes only a verified tool. A key that is thrown away proves that what runs is
/// what was just hashed, and leaves no signature on a manifest that nobody has accepted.
pub fn self_signed(manifest: &Manifest) -> Result<(Trust, Envelope)> {
    let key = SigningKey::from_pem(SigningKey::generate_pem()?.0.as_bytes())?;
    let mut envelope = Envelope::new(manifest)?;
    envelope.sign(&key)?;
    Ok((Trust::new([key.public_key().clone()]), envelope))
}
