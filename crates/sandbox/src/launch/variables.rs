//! The variables that adapt a tool's runtime to the sandbox: to its relay, its programs and its folders.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use mcp_verify_egress as egress;

use crate::Profile;
use crate::process::RELAY_PORT;
use crate::process::scratch::Scratch;
use crate::profile::NodeCache;
use crate::programs::Programs;
use crate::view::{Access, View};

/// Chromium's own sandbox needs namespaces, which seccomp forbids, so ours stands in for it. Chromium asks for
/// component updates even when told not to, and this address fails at once, since it never connects to port 1.
pub const CHROMIUM_OPTIONS: &str = "--no-sandbox --component-updater=url-source=http://127.0.0.1:1";

pub type Variables = Vec<(&'static str, OsString)>;

/// The variables and the files that a tool needs to use the relay. A brokered `connect` needs no proxy variables.
pub fn relay_settings(is_brokered: bool) -> (Variables, Vec<PathBuf>) {
    let mut variables = if is_brokered { Vec::new() } else { egress::proxy_variables(RELAY_PORT) };
    let certificates = egress::certificate_variables();
    variables.extend(certificates.iter().map(|(name, path)| (*name, path.into())));
    (variables, certificates.into_iter().map(|(_, path)| path).collect())
}

/// Puts the granted programs first on `PATH`, as links in a folder that the tool can only read, and the
/// person's own folders last, if a grant covers them.
pub fn offer_programs(
    programs: &Programs,
    scratch: &Scratch,
    view: &mut View,
    env: &mut BTreeMap<OsString, OsString>,
) -> io::Result<()> {
    let path = env.entry("PATH".into()).or_default();
    if !programs.named.is_empty() {
        let folder = scratch.make_beside("bin")?;
        for (name, program) in &programs.named {
            std::os::unix::fs::symlink(program, folder.join(name))?;
        }
        view.add(&folder, Access::Read);
        *path = [folder.as_os_str(), path].join(":".as_ref());
    }
    let folders = view.program_folders.iter().flat_map(|folder| folder.canonicalize());
    for folder in folders.filter(|folder| view.grants.iter().any(|grant| folder.starts_with(&grant.path))) {
        path.extend([":".as_ref(), folder.as_os_str()]);
    }
    Ok(())
}

/// Has Node use the compile cache in the seal, if there is one. The person's own settings for Node win.
pub fn point_node_at(cache: &Path, profile: &Profile, env: &mut BTreeMap<OsString, OsString>) {
    let Some(NodeCache { preload }) = &profile.node_cache else { return };
    env.entry("NODE_COMPILE_CACHE".into()).or_insert(cache.into());
    let preload = preload.as_ref().filter(|_| !profile.env.contains_key(OsStr::new("NODE_OPTIONS")));
    if let Some(path) = preload.map(|name| cache.join(name)).as_deref().and_then(Path::to_str) {
        let escaped = path.replace('\\', r"\\").replace('"', r#"\""#);
        env.entry("NODE_OPTIONS".into()).or_default().push(format!(" --require \"{escaped}\""));
    }
}

/// Java ignores `TMPDIR` and would fail on `/tmp`. The person's own options come later, and so win.
pub fn point_java_at(scratch: &Path, env: &mut BTreeMap<OsString, OsString>) {
    // Java splits the variable at spaces outside quotes, and has no escape for a quote.
    let quote = if scratch.to_string_lossy().contains('"') { "'" } else { "\"" };
    let mut options = OsString::from("-Djava.io.tmpdir=");
    options.extend([quote.as_ref(), scratch.as_os_str(), quote.as_ref()]);
    let variable = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    if !variable.is_empty() {
        options.extend([" ".as_ref(), variable.as_os_str()]);
    }
    *variable = options;
}
