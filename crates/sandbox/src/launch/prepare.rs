//! Works out the [`Plan`] of a launch from the profile and the layers in force.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use mcp_verify_egress as egress;
use mcp_verify_verifier::VerifiedTool;

use crate::autorun::Rules;
use crate::command::Command;
use crate::error::Context;
use crate::process::scratch::Scratch;
use crate::process::{Plan, RELAY_PORT, SHARED_MEMORY, TMP, folders};
use crate::view::{Access, View, refusal};
use crate::{Error, Layer, Profile, backend};

/// What is to be launched.
pub struct Subject<'a> {
    pub command: Command,
    /// The canonical path of the tree, or of the one file.
    pub tree: &'a Path,
    pub is_folder: bool,
    pub seal: Option<BorrowedFd<'a>>,
}

type Variables = Vec<(&'static str, OsString)>;

pub fn plan<'a>(profile: &'a Profile, subject: &Subject<'a>, layers: Vec<Layer>) -> Result<Plan<'a>, Error> {
    let has = |layer| layers.contains(&layer);
    let (private, state) = (has(Layer::Namespaces), folders::state(profile)?);
    // The relay runs even without a grant, to name what is refused and to take a grant that comes later.
    let has_relay = layers.iter().any(|layer| layer.confines_network());
    let relay = (has_relay && !private).then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose();
    let relay = relay.context("listen on loopback for the tool's connections")?;
    let (variables, certificates) =
        if has_relay { relay_settings(has(Layer::Seccomp)) } else { Default::default() };

    Scratch::sweep(&profile.scratch);
    let scratch = Scratch::new(profile)?;
    let (system, runtimes) = (backend::SYSTEM_PATHS, &subject.command.runtimes);
    let (own_resolver, has_broker) = (has_relay, has(Layer::Seccomp));
    let mut view =
        View::new(profile, system, subject.tree, runtimes, &certificates, own_resolver, has_broker)?;
    refuse_autorun_grants(profile, &view)?;
    view.add(subject.tree, Access::Read);
    view.add(&state, Access::Write);
    view.links.extend(crate::paths::resolve(&profile.state).context("find the state folder")?.links);
    let scratch_access = if profile.limits.scratch_mb == Some(0) { Access::Read } else { Access::Write };
    view.add(&scratch.path, scratch_access);
    if private {
        view.add(SHARED_MEMORY.as_ref(), Access::Write);
    } else if has_broker {
        view.add(&scratch.make_shared_memory(profile)?, Access::Write);
    }
    view.links.extend(crate::paths::resolve(&scratch.short_path).context("find the scratch folder")?.links);
    crate::socket_grants::show(profile, &mut view)?;
    // Only Landlock can refuse named files in `/tmp`.
    let has_own_tmp =
        private && has(Layer::Landlock) && scratch_access == Access::Write && is_unshared(&view, TMP);

    let base = if subject.is_folder { subject.tree } else { &scratch.path };
    let cwd = profile.cwd.as_ref().map_or(Ok(base.to_owned()), |cwd| base.join(cwd).canonicalize());
    let cwd = cwd.context("use `cwd`")?;
    if !view.allows(&cwd, Access::List) {
        let why = format!("`cwd` is {}, which no grant covers; add it to `read`", cwd.display());
        return Err(Error::Failed(why));
    }
    let mut env = subject.command.environment(profile, &state, &scratch.short_path, variables);
    if !view.allows(TMP.as_ref(), Access::Write) {
        point_java_at(&scratch.short_path, &mut env);
    }
    Ok(Plan {
        profile,
        landlock_abi: if has(Layer::Landlock) { backend::landlock_abi(profile).unwrap_or(1) } else { 0 },
        argv: c_strings(subject.command.argv.iter().cloned())?,
        env: c_strings(env.into_iter().map(|(name, value)| [name, value].join("=".as_ref())))?,
        tree: subject.tree,
        seal: subject.seal.filter(|_| has(Layer::Seal)),
        layers,
        cwd,
        view,
        scratch,
        has_own_tmp,
        has_relay,
        relay,
    })
}

impl Profile {
    /// Refuses the paths among its grants that a launch from `tree` would refuse, and starts nothing. Without
    /// `tool`, it does not know which runtime must stay out of reach.
    pub fn check_grants(&self, tree: &Path, tool: Option<&VerifiedTool>) -> Result<(), Error> {
        let command = tool.map(|tool| Command::new(self, tool, &[])).transpose()?;
        let runtimes = command.map(|command| command.runtimes).unwrap_or_default();
        refuse_autorun_grants(self, &View::new(self, "", tree, &runtimes, &[], false, true)?)
    }
}

fn refuse_autorun_grants(profile: &Profile, view: &View) -> Result<(), Error> {
    let rules = Rules::new(&profile.project_configs);
    let found = view.grants.iter().find(|grant| grant.is_writable && rules.forbid_grant(&grant.path));
    let why = "would let the tool change what Git, a shell, an editor or a host runs unasked";
    found.map_or(Ok(()), |grant| Err(refusal("write", &grant.path, why.into())))
}

/// The variables and the files that a tool needs to use the relay. A brokered `connect` needs no proxy variables.
fn relay_settings(is_brokered: bool) -> (Variables, Vec<PathBuf>) {
    let mut variables = if is_brokered { Vec::new() } else { egress::proxy_variables(RELAY_PORT) };
    let certificates = egress::certificate_variables();
    variables.extend(certificates.iter().map(|(name, path)| (*name, path.into())));
    (variables, certificates.into_iter().map(|(_, path)| path).collect())
}

/// Whether the view holds nothing at, above or below a folder.
fn is_unshared(view: &View, folder: &str) -> bool {
    let mut places = view.shares.iter().map(|(path, _)| path).chain(view.links.iter().map(|(link, _)| link));
    !places.any(|place| place.starts_with(folder) || Path::new(folder).starts_with(place))
}

/// Java ignores `TMPDIR` and would fail on `/tmp`. The person's own options come later, and so win.
fn point_java_at(scratch: &Path, env: &mut BTreeMap<OsString, OsString>) {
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

fn c_strings(list: impl Iterator<Item = OsString>) -> Result<Vec<CString>, Error> {
    let converted: Result<_, _> = list.map(|text| CString::new(text.into_vec())).collect();
    converted.map_err(|_| Error::Failed("an argument or variable holds a NUL character".into()))
}
