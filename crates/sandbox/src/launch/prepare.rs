//! Works out the [`Plan`] of a launch from the profile and the layers in force.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr, OsString};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use mcp_verify_egress as egress;
use mcp_verify_verifier::VerifiedTool;

use super::variables::{CHROMIUM_OPTIONS, offer_programs, point_java_at, point_node_at, relay_settings};
use crate::autorun::Rules;
use crate::command::Command;
use crate::error::Context;
use crate::event::Events;
use crate::process::copy::DiskCopy;
use crate::process::scratch::Scratch;
use crate::process::state::State;
use crate::process::{Plan, SHARED_MEMORY, TMP, home, working};
use crate::programs::{self, Programs};
use crate::view::{Access, RESOLVER, View, refusal};
use crate::{Error, Layer, Profile, backend};

/// What is to be launched.
pub struct Subject<'a> {
    pub command: &'a Command,
    /// The canonical path of the tree, or of the one file.
    pub tree: &'a Path,
    pub is_folder: bool,
    /// The names at the top of the tree.
    pub names: &'a BTreeSet<&'a str>,
    pub seal: Option<BorrowedFd<'a>>,
    pub copy: Option<Arc<DiskCopy>>,
}

pub fn plan<'a>(
    profile: &'a Profile,
    subject: &Subject<'a>,
    layers: Vec<Layer>,
    events: &Events,
) -> Result<Plan<'a>, Error> {
    let has = |layer| layers.contains(&layer);
    let (private, state) = (has(Layer::Namespaces), State::new(profile, events)?);
    let copy = subject.copy.clone().filter(|_| has(Layer::Copy));
    let moved = copy.as_ref().filter(|_| !private).map(|copy| copy.relocation(subject.tree));
    let relocate = |text: &OsStr| moved.as_ref().map_or_else(|| text.into(), |moved| moved.text(text));
    let tree = PathBuf::from(relocate(subject.tree.as_os_str()));
    // The relay runs even without a grant, to name what is refused and to take a grant that comes later.
    let has_relay = layers.iter().any(|layer| layer.confines_network());
    let relay = (has_relay && !private).then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose();
    let relay = relay.context("listen on loopback for the tool's connections")?;
    let (variables, certificates) =
        if has_relay { relay_settings(has(Layer::Seccomp)) } else { Default::default() };

    Scratch::sweep(&profile.scratch);
    let scratch = Scratch::new(profile)?;
    let (system, runtimes) = (backend::SYSTEM_PATHS, &subject.command.runtimes);
    let (programs, has_broker) = (Programs::granted(profile), has(Layer::Seccomp));
    let extra = [certificates, programs.needed.clone()].concat();
    let resolver = RESOLVER.iter().filter(|_| has_relay).map(|(path, _)| Path::new(path));
    let replaced: Vec<_> = resolver.chain(moved.is_some().then_some(subject.tree)).collect();
    let mut view = View::new(profile, system, subject.tree, runtimes, &extra, &replaced, has_broker)?;
    refuse_autorun_grants(profile, &view)?;
    view.add(&tree, Access::Read);
    view.add(&state.path, Access::Write);
    for output in &profile.outputs {
        let found = crate::paths::resolve(output).context("find the output folder")?;
        view.add(&found.path, Access::Write);
        view.links.extend(found.links);
    }
    if let Some(home) = &profile.home {
        view.home_links = state.explain(home::link_grants(&state, profile, home))?;
    }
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

    moved.iter().for_each(|moved| view.relocate(moved.clone()));
    view.program_folders = programs::own_folders(profile).collect();

    let base = if subject.is_folder { subject.tree } else { &scratch.path };
    let mut aliases = Vec::from_iter(moved.iter().map(|moved| (moved.prefix.clone(), PathBuf::new())));
    let cwd = match &profile.cwd {
        Some(cwd) => relocate(base.join(cwd).canonicalize().context("use `cwd`")?.as_os_str()).into(),
        // Only from the tree does an argument such as `../data` lead to what it names.
        None if subject.is_folder && subject.command.argv.iter().any(climbs) => tree.clone(),
        None => {
            let folder = state.explain(working::prepare(&state, &tree, subject.names))?;
            aliases.push((folder.clone(), if subject.is_folder { subject.tree.into() } else { TMP.into() }));
            folder
        }
    };
    if !view.allows(&cwd, Access::List) {
        let why = format!("`cwd` is {}, which no grant covers; add it to `read`", cwd.display());
        return Err(Error::Failed(why));
    }
    let mut env = subject.command.environment(profile, &state.path, &scratch.short_path, variables);
    if has(Layer::Seal) {
        point_node_at(&tree.join(crate::command::NODE_CACHE), profile, &mut env);
    }
    if !profile.env.contains_key(OsStr::new("PATH")) {
        offer_programs(&programs, &scratch, &mut view, &mut env).context("link the granted programs")?;
    }
    if !view.allows(TMP.as_ref(), Access::Write) {
        point_java_at(&scratch.short_path, &mut env);
    }
    if has_broker {
        env.entry("CHROME_EXTRA_FLAGS".into()).or_insert(CHROMIUM_OPTIONS.into());
    }
    let injector = injector(profile, &layers, subject.command.argv.iter().chain(env.values()))?;
    if let Some(injector) = &injector {
        injector.set_up(&mut env, &scratch.roots()).context("write the certificates for its credentials")?;
        view.add(&scratch.roots(), Access::Read);
    }
    Ok(Plan {
        profile,
        landlock_abi: if has(Layer::Landlock) { backend::landlock_abi(profile).unwrap_or(1) } else { 0 },
        argv: c_strings(subject.command.argv.iter().map(|word| relocate(word)))?,
        env: c_strings(env.into_iter().map(|(name, value)| [name, relocate(&value)].join("=".as_ref())))?,
        tree: subject.tree,
        seal: subject.seal.filter(|_| has(Layer::Seal)),
        copy,
        aliases,
        layers,
        cwd,
        view,
        scratch,
        has_own_tmp,
        has_relay,
        relay,
        injector,
    })
}

impl Profile {
    /// Refuses the paths among its grants that a launch from `tree` would refuse, and starts nothing. Without
    /// `tool`, it does not know which runtime must stay out of reach.
    pub fn check_grants(&self, tree: &Path, tool: Option<&VerifiedTool>) -> Result<(), Error> {
        let command = tool.map(|tool| Command::new(self, tool, &[])).transpose()?;
        let runtimes = command.map(|command| command.runtimes).unwrap_or_default();
        let mut view = View::new(self, "", tree, &runtimes, &[], &[], true)?;
        refuse_autorun_grants(self, &view)?;
        crate::socket_grants::show(self, &mut view)
    }
}

fn refuse_autorun_grants(profile: &Profile, view: &View) -> Result<(), Error> {
    let rules = Rules::new(&profile.project_configs);
    let found = view.grants.iter().find(|grant| grant.is_writable && rules.forbid_grant(&grant.path));
    let why = "would let the tool change what Git, a shell, an editor or a host runs unasked";
    found.map_or(Ok(()), |grant| Err(refusal("write", &grant.path, why.into())))
}

/// Prepares to inject the profile's credentials, unless the tool could get at one. `given` is all that it is told.
fn injector<'a>(
    profile: &Profile,
    layers: &[Layer],
    given: impl Iterator<Item = &'a OsString> + Clone,
) -> Result<Option<egress::Injector>, Error> {
    if profile.credentials.is_empty() {
        return Ok(None);
    }
    // The launcher and the processes forked from it hold the real values. Either of these keeps the tool from
    // reading their memory and environment.
    if !layers.iter().any(|layer| matches!(layer, Layer::Landlock | Layer::Namespaces)) {
        let why = "`credentials` need landlock or namespaces; stop waiving one of them, or use `pass_env`";
        return Err(Error::Unsafe(why.into()));
    }
    for credential in &profile.credentials {
        if given.clone().any(|text| credential.is_revealed_by(text.as_encoded_bytes())) {
            return Err(Error::Unsafe(format!(
                "an argument or another variable holds the value of the credential {}; remove it there",
                credential.scope().variable
            )));
        }
    }
    egress::Injector::new(&profile.credentials).map(Some).context("prepare its credentials")
}

/// Whether an argument, or an option's value, is a path that starts by leaving the working folder.
fn climbs(word: &OsString) -> bool {
    let text = word.to_string_lossy();
    let mut parts = Path::new(text.rsplit('=').next().unwrap_or_default()).components();
    parts.find(|part| *part != Component::CurDir) == Some(Component::ParentDir)
}

/// Whether the view holds nothing at, above or below a folder.
fn is_unshared(view: &View, folder: &str) -> bool {
    let mut places = view.shares.iter().map(|(path, _)| path).chain(view.links.iter().map(|(link, _)| link));
    !places.any(|place| place.starts_with(folder) || Path::new(folder).starts_with(place))
}

fn c_strings(list: impl Iterator<Item = OsString>) -> Result<Vec<CString>, Error> {
    let converted: Result<_, _> = list.map(|text| CString::new(text.into_vec())).collect();
    converted.map_err(|_| Error::Failed("an argument or variable holds a NUL character".into()))
}
