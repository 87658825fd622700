use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::folders;
use super::scratch::Scratch;
use crate::autorun::Rules;
use crate::command::Command;
use crate::error::Doing;
use crate::view::{Access, View, refusal};
use crate::{Error, Layer, Profile, backend};

pub const TMP: &str = "/tmp";
/// Where the C library keeps shared memory and semaphores. With namespaces, a tool has its own.
pub const SHARED_MEMORY: &str = "/dev/shm";

/// What is to be launched.
pub struct Subject<'a> {
    pub command: Command,
    /// The canonical path of the tree, or of the one file.
    pub tree: &'a Path,
    pub is_folder: bool,
    pub seal: Option<BorrowedFd<'a>>,
}

/// All that the forked processes need, worked out beforehand.
pub struct Plan<'a> {
    pub profile: &'a Profile,
    pub layers: Vec<Layer>,
    /// 0 without Landlock.
    pub landlock_abi: u8,
    pub argv: Vec<CString>,
    pub env: Vec<CString>,
    pub cwd: PathBuf,
    pub view: View,
    pub tree: &'a Path,
    pub seal: Option<BorrowedFd<'a>>,
    pub scratch: Scratch,
    /// Whether the tool gets a `/tmp` of its own. It takes only files that have no name, as C's
    /// `tmpfile` makes them: a named one would seem to be saved where the host cannot find it.
    pub has_own_tmp: bool,
    /// The egress gate's socket on the host's loopback, where there is no private network.
    pub gate: Option<TcpListener>,
}

impl<'a> Plan<'a> {
    pub fn new(profile: &'a Profile, subject: &Subject<'a>, layers: Vec<Layer>) -> Result<Self, Error> {
        let has = |layer| layers.contains(&layer);
        let (private, state) = (has(Layer::Namespaces), folders::state(profile)?);
        let has_gate = wants_gate(profile, &layers);
        let gate = (has_gate && !private).then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose();
        let gate = gate.doing("listen on loopback for the tool's connections")?;
        let (variables, certificates) = match has_gate {
            true => backend::egress_settings(gate.as_ref(), has(Layer::Seccomp)).doing("set up egress")?,
            false => Default::default(),
        };

        Scratch::sweep(&profile.scratch);
        let scratch = Scratch::new(profile)?;
        let runtimes = &subject.command.runtimes;
        let own_resolver = private && has_gate;
        let mut view =
            View::new(profile, subject.tree, runtimes, &certificates, own_resolver, has(Layer::Seccomp))?;
        let rules = Rules::new(&profile.project_configs);
        if let Some(grant) =
            view.grants.iter().find(|grant| grant.is_writable && rules.forbid_grant(&grant.path))
        {
            let why = "would let the tool change what Git, a shell, an editor or a host runs unasked";
            return Err(refusal("write", &grant.path, why.into()));
        }
        view.add(subject.tree, Access::Read);
        view.add(&state, Access::Write);
        view.links.extend(crate::paths::resolve(&profile.state).doing("find the state folder")?.links);
        let scratch_access = if profile.limits.scratch_mb == Some(0) { Access::Read } else { Access::Write };
        view.add(&scratch.path, scratch_access);
        if private {
            view.add(SHARED_MEMORY.as_ref(), Access::Write);
        }
        // Landlock is what refuses the names.
        let has_own_tmp =
            private && has(Layer::Landlock) && scratch_access == Access::Write && is_unshared(&view, TMP);

        let base = if subject.is_folder { subject.tree } else { &scratch.path };
        let cwd = profile.cwd.as_ref().map_or(Ok(base.to_owned()), |cwd| base.join(cwd).canonicalize());
        let cwd = cwd.doing("use `cwd`")?;
        if !view.allows(&cwd, Access::List) {
            return Err(Error::Failed(format!(
                "`cwd` is {}, which no grant covers; add it to `read`",
                cwd.display()
            )));
        }
        let mut env = subject.command.environment(profile, &state, &scratch.path, variables);
        if !view.allows(TMP.as_ref(), Access::Write) {
            point_java_at(&scratch.path, &mut env);
        }
        Ok(Self {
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
            gate,
        })
    }

    pub fn has(&self, layer: Layer) -> bool {
        self.layers.contains(&layer)
    }

    pub fn has_gate(&self) -> bool {
        wants_gate(self.profile, &self.layers)
    }
}

/// To explain, a gate runs with no grant too: it is what learns the names of the hosts.
fn wants_gate(profile: &Profile, layers: &[Layer]) -> bool {
    let can_hold = layers.contains(&Layer::Seccomp) || layers.contains(&Layer::Namespaces);
    can_hold && (profile.explain || !profile.network.is_empty())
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
