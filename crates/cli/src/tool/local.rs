//! Turns a local tool's settings into the `Trust` that verifies it and the `Profile` that confines it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use mcp_verify_sandbox::{Error, Profile, Sandbox};
use mcp_verify_verifier::{Pin, Refusal, Trust, VerifiedTool};

use crate::base::canonical;
use crate::config::{Config, Local, Tool, ToolName};
use crate::scan::{Blocker, Collector};
use crate::store;
use crate::tool::compile_cache::CompileCache;
use crate::tool::personal::{self, locale};
use crate::tool::report::Verdict;
use crate::tool::revocations;
use crate::tool::{floor, profile, saved_files};

/// A configured local tool and the trust that it must meet. It logs each refusal itself, so that no
/// command can find a changed tool without the log and its alerts being told.
pub struct LocalTool<'a> {
    pub config: &'a Config,
    pub name: &'a ToolName,
    pub tool: &'a Tool,
    pub settings: &'a Local,
    /// Its entry in the lock, if the lock is in force and is not being ignored.
    pub pin: Option<&'a Pin>,
    pub path: PathBuf,
    pub manifest: PathBuf,
    trust: Trust,
}

impl<'a> LocalTool<'a> {
    /// Demands what the config and the lock say. It fails for a remote server, or if a key cannot be read.
    pub fn new(config: &'a Config, configured: (&'a ToolName, &'a Tool)) -> Result<Self> {
        let mut local = Self::ignoring_lock(config, configured)?;
        if let Some(lock) = &config.lock {
            local.pin = lock.tools.get(local.name);
            local.trust = local.trust.locked(local.pin.map(|pin| local.settings.for_this_machine(pin)));
        }
        Ok(local)
    }

    /// Demands only what the config says, for the commands that change the lock.
    pub fn ignoring_lock(config: &'a Config, configured: (&'a ToolName, &'a Tool)) -> Result<Self> {
        let keys = config.signers(Self::settings_of(configured)?);
        keys.and_then(|keys| Self::with_signers(config, configured, Trust::new(keys))).inspect_err(|cause| {
            Verdict::unchecked(configured.0.as_str(), cause).record_or_warn(&config.log())
        })
    }

    pub fn settings_of((name, tool): (&ToolName, &'a Tool)) -> Result<&'a Local> {
        tool.local().with_context(|| {
            format!("{name} is a remote server, with no files to verify or launch; use `run` or `serve`")
        })
    }

    /// Like [`Self::ignoring_lock`], with other signers than the configured ones, for a trial launch.
    pub fn with_signers(
        config: &'a Config,
        (name, tool): (&'a ToolName, &'a Tool),
        signers: Trust,
    ) -> Result<Self> {
        let settings = Self::settings_of((name, tool))?;
        config.require_synced(name.as_str(), settings).map_err(Error::Refused)?;
        let (path, manifest) = (config.home.resolve(&settings.path), config.home.resolve(&settings.manifest));
        let mut trust = demands(name, settings, signers).revoke(&revocations::in_force(config)?);
        if settings.code.is_set() {
            trust = trust.inspected_by(Arc::new(Blocker(settings.code.clone())));
        }
        Ok(Self { config, name, tool, settings, pin: None, path, manifest, trust })
    }

    /// Shows each file to `collector`, which also takes over the blocking of patterns.
    pub fn inspected_by(self, collector: Arc<Collector>) -> Self {
        Self { trust: self.trust.inspected_by(collector), ..self }
    }

    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// Verifies its files, its compile cache, and its runtime if the lock pins that.
    pub fn verify(&self) -> Result<VerifiedTool, Refusal> {
        let tool = self.log_refusal(self.trust.verify(&self.path, &self.manifest))?;
        if tool.pinned_runtime().is_some() {
            self.log_refusal(self.profile().check_runtime(&tool))?;
        }
        self.compile_cache(&tool).map(|_| tool)
    }

    /// Verifies its compile cache, if it has one.
    pub fn compile_cache(&self, tool: &VerifiedTool) -> Result<Option<CompileCache>, Refusal> {
        self.log_refusal(CompileCache::verified(&self.config.home, self.settings, tool))
    }

    /// Verifies its files and its runtime, and copies the files into the sandbox's seal. The floor must admit
    /// its source.
    pub fn verify_into(&self, sandbox: &Sandbox) -> Result<VerifiedTool, Refusal> {
        let tool = self.log_refusal(sandbox.verify(&self.trust, &self.path, &self.manifest))?;
        self.log_refusal(floor::check_installed(self.config, self.tool, &tool)).map(|()| tool)
    }

    /// Passes a verdict on this tool through, and logs it if it is a refusal.
    pub fn log_refusal<T>(&self, verdict: Result<T, Refusal>) -> Result<T, Refusal> {
        let name = self.name.as_str();
        let verdict = verdict.map_err(|refusal| floor::name_revocation(self.config, refusal));
        verdict.inspect_err(|refusal| Verdict::refused(name, refusal).record_or_warn(&self.config.log()))
    }

    /// Gives the verdict that a launch would give. Excluded paths pass only if a copy would leave them out.
    pub fn verify_for_launch(&self) -> Result<VerifiedTool, Refusal> {
        let tool = self.verify()?;
        let floor = floor::in_force(self.config)?;
        self.log_refusal(floor::check_installed(self.config, self.tool, &tool))?;
        self.log_refusal(floor::confine(floor, &mut self.profile(), &self.path))?;
        let sealable = || {
            let sandbox = Sandbox::new(self.profile());
            sandbox
                .verify(&self.trust, &self.path, &self.manifest)
                .is_ok_and(|copy| sandbox.has_sealed(&copy))
        };
        match tool.require_no_excluded() {
            Err(refusal) if !sealable() => self.log_refusal(Err(refusal)),
            _ => Ok(tool),
        }
    }

    /// Prepares its install and its state folder for a launch, and returns the profile to launch with.
    pub fn prepare_launch(&self) -> Result<Profile> {
        store::hold(&self.config.home, self.tool);
        if self.settings.saves_beside.is_some() {
            saved_files::write_modules(&self.config.home)?;
        }
        let (mut profile, grants) = (self.profile(), &self.tool.sandbox);
        // A tool with no grant on a path can reach no repository, so it does not get the Git identity.
        if !grants.read.is_empty() || !grants.write.is_empty() {
            personal::pass_on_settings(&mut profile)?;
        }
        Ok(profile)
    }

    /// Returns its configured grants, limits and environment.
    pub fn profile(&self) -> Profile {
        let (home, sandbox) = (&self.config.home, &self.tool.sandbox);
        let paths = |list: &[String]| list.iter().map(|path| home.resolve(path)).collect::<Vec<_>>();
        let mut profile = profile::new(self.config, self.name.as_str(), self.state(), home.scratch());
        profile.limits = sandbox.limits();
        profile.read = paths(&sandbox.read);
        profile.write = paths(&sandbox.write);
        profile.sockets = paths(&sandbox.sockets);
        // Validation has ruled out an error here, and the fallback grants no host.
        profile.network = sandbox.network().unwrap_or_default();
        profile.landlock_abi = sandbox.landlock_abi.map(Into::into);
        profile.require = sandbox.require.clone();
        profile.waive = sandbox.waive.clone();
        profile.account = sandbox.uid.zip(sandbox.gid);
        profile.cwd = self.settings.cwd.as_ref().map(|cwd| home.resolve(self.expand(cwd)));
        profile.runtime = self.settings.runtime.as_ref().map(|runtime| home.resolve(runtime));
        let inherited = |name: &str| Some((name.into(), std::env::var_os(name)?));
        let passed = self.tool.pass_env.iter().filter_map(|name| inherited(name));
        // Clients of databases and of SSH take their default account from these.
        let user = ["USER", "LOGNAME"].into_iter().filter_map(inherited);
        let fixed = self.settings.env.iter().map(|(name, value)| (name.into(), self.expand(value)));
        let own = self.settings.locale.iter().flat_map(locale::with_recorded);
        profile.env = own.chain(user).chain(fixed).chain(passed).collect();
        if let Some(folder) = &self.settings.saves_beside {
            saved_files::redirect(&mut profile, home, &self.path, folder);
        }
        profile
    }

    /// Returns the configured arguments, followed by `more`.
    pub fn args(&self, more: &[OsString]) -> Vec<OsString> {
        self.settings.args.iter().map(|arg| self.expand(arg)).chain(more.iter().cloned()).collect()
    }

    fn state(&self) -> PathBuf {
        self.config.home.states().join(self.settings.state.as_str())
    }

    /// Replaces `${tree}` and `${state}` with the paths of those folders, and for a shared tool also `${home}` and
    /// `${config}`, which is the config's folder.
    fn expand(&self, text: &str) -> OsString {
        // The sandbox knows the tree only by its real path.
        let tree = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let mut folders = vec![("${state}", self.state()), ("${tree}", tree)];
        if self.settings.shared.is_some() {
            folders.push(("${config}", canonical(self.config.home.resolve(""))));
            folders.extend(dirs::home_dir().map(|home| ("${home}", home)));
        }
        replace_names(text, &folders)
    }
}

/// Adds to the trusted `signers` what a tool's settings demand of its manifest.
pub fn demands(name: &ToolName, settings: &Local, signers: Trust) -> Trust {
    let package = settings.package.as_deref().unwrap_or(name.as_str());
    let mut trust = signers.threshold(settings.threshold).name(package);
    if let Some(requirement) = &settings.version {
        trust = trust.version(requirement.clone());
    }
    if settings.flat { trust.flat() } else { trust }
}

fn replace_names(text: &str, folders: &[(&str, PathBuf)]) -> OsString {
    let Some(((name, folder), others)) = folders.split_first() else { return text.into() };
    text.split(name).map(|piece| replace_names(piece, others)).collect::<Vec<_>>().join(folder.as_os_str())
}
