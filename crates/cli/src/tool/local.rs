//! A configured tool, as the verifier and the launcher take it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use mcp_verify_sandbox::{Profile, Sandbox};
use mcp_verify_verifier::{Code, Digest, Finding, Pin, Refusal, Trust, VerifiedTool};

use crate::config::{Config, Local, Tool, ToolName};
use crate::scan::{Blocker, Collector};
use crate::tool::personal::locale;
use crate::tool::report::Verdict;
use crate::tool::revocations;
use crate::tool::{protected, saved_files};

/// A configured local tool and the trust that it must meet. It logs each refusal itself, so that no
/// command can find a changed tool without the log and its alerts being told.
pub struct LocalTool<'a> {
    pub config: &'a Config,
    pub name: &'a ToolName,
    pub tool: &'a Tool,
    pub settings: &'a Local,
    pub pin: Option<&'a Pin>,
    pub path: PathBuf,
    pub manifest: PathBuf,
    trust: Trust,
}

impl<'a> LocalTool<'a> {
    pub fn new(config: &'a Config, configured: (&'a ToolName, &'a Tool)) -> Result<Self> {
        let mut local = Self::ignoring_lock(config, configured)?;
        if let Some(lock) = &config.lock {
            local.pin = lock.tools.get(local.name);
            local.trust = local.trust.locked(local.pin.cloned());
        }
        Ok(local)
    }

    /// Every demand but the lock's, for the commands that move it.
    pub fn ignoring_lock(config: &'a Config, configured: (&'a ToolName, &'a Tool)) -> Result<Self> {
        let signers = &Self::settings_of(configured)?.signers;
        let keys: Result<Vec<_>> = signers.iter().map(|signer| config.key(signer)).collect();
        keys.and_then(|keys| Self::with_signers(config, configured, Trust::new(keys))).inspect_err(|cause| {
            Verdict::unchecked(configured.0.as_str(), cause).record_or_warn(&config.log())
        })
    }

    fn settings_of((name, tool): (&ToolName, &'a Tool)) -> Result<&'a Local> {
        tool.local().with_context(|| {
            format!("{name} is a remote server, with no files to verify or launch; use `run` or `serve`")
        })
    }

    /// The same with other signers, for a trial launch.
    pub fn with_signers(
        config: &'a Config,
        (name, tool): (&'a ToolName, &'a Tool),
        signers: Trust,
    ) -> Result<Self> {
        let settings = Self::settings_of((name, tool))?;
        let (path, manifest) = (config.home.resolve(&settings.path), config.home.resolve(&settings.manifest));
        let package = settings.package.as_deref().unwrap_or(name.as_str());
        let mut trust =
            signers.threshold(settings.threshold).name(package).revoke(&revocations::in_force(config)?);
        if let Some(requirement) = &settings.version {
            trust = trust.version(requirement.clone());
        }
        if settings.flat {
            trust = trust.flat();
        }
        if settings.code.is_set() {
            trust = trust.inspected_by(Arc::new(Blocker(settings.code.clone())));
        }
        Ok(Self { config, name, tool, settings, pin: None, path, manifest, trust })
    }

    /// The collector takes over the blocking of patterns.
    pub fn inspected_by(self, collector: Arc<Collector>) -> Self {
        Self { trust: self.trust.inspected_by(collector), ..self }
    }

    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    pub fn verify(&self) -> Result<VerifiedTool, Refusal> {
        self.verify_into(None)
    }

    pub fn verify_into(&self, sandbox: Option<&Sandbox>) -> Result<VerifiedTool, Refusal> {
        self.log_refusal(self.judge(sandbox))
    }

    /// Passes a verdict on this tool through, and logs it if it is a refusal.
    pub fn log_refusal<T>(&self, verdict: Result<T, Refusal>) -> Result<T, Refusal> {
        let name = self.name.as_str();
        verdict.inspect_err(|refusal| Verdict::refused(name, refusal).record_or_warn(&self.config.log()))
    }

    fn judge(&self, sandbox: Option<&Sandbox>) -> Result<VerifiedTool, Refusal> {
        let tool =
            self.trust().verify_into(&self.path, &self.manifest, sandbox.map(|sandbox| sandbox as _))?;
        if let Some(pinned) = self.pin.and_then(|pin| pin.runtime) {
            self.check_runtime(&tool, pinned)
                .map_err(|why| Finding::new(Code::RuntimeMismatch, why.to_string()))?;
        }
        Ok(tool)
    }

    /// The verdict that a launch would give, which for excluded paths depends on whether it is sealed.
    pub fn verify_for_launch(&self) -> Result<VerifiedTool, Refusal> {
        let tool = self.verify()?;
        let sealable = || {
            let sandbox = Sandbox::new(self.profile());
            self.judge(Some(&sandbox)).is_ok_and(|copy| sandbox.has_sealed(&copy))
        };
        match tool.require_no_excluded() {
            Err(refusal) if !sealable() => self.log_refusal(Err(refusal)),
            _ => Ok(tool),
        }
    }

    fn check_runtime(&self, tool: &VerifiedTool, pinned: Digest) -> Result<()> {
        let runtime =
            self.profile().runtime_of(tool)?.context("the lock pins a runtime, and none would be used")?;
        ensure!(
            Digest::of_file(&runtime)? == pinned,
            "{} is not the runtime that the lock pins",
            runtime.display()
        );
        Ok(())
    }

    pub fn profile(&self) -> Profile {
        let (home, sandbox) = (&self.config.home, &self.tool.sandbox);
        let paths = |list: &[String]| list.iter().map(|path| home.resolve(path)).collect::<Vec<_>>();
        let mut profile = Profile::new(self.name.as_str(), self.state(), home.scratch());
        profile.limits = sandbox.limits();
        profile.read = paths(&sandbox.read);
        profile.write = paths(&sandbox.write);
        profile.tainted =
            self.config.file.tools.values().flat_map(|tool| paths(&tool.sandbox.write)).collect();
        profile.tainted.push(home.states());
        protected::apply(self.config, &mut profile);
        // The config was validated, and no grant is the safe reading of one that is not.
        profile.network = sandbox.network().unwrap_or_default();
        profile.landlock_abi = sandbox.landlock_abi.map(Into::into);
        profile.require = sandbox.require.clone();
        profile.waive = sandbox.waive.clone();
        profile.account = sandbox.uid.zip(sandbox.gid);
        profile.cwd = self.settings.cwd.as_ref().map(|cwd| home.resolve(self.expand(cwd)));
        profile.runtime = self.settings.runtime.as_ref().map(|runtime| home.resolve(runtime));
        let passed =
            self.tool.pass_env.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        let fixed = self.settings.env.iter().map(|(name, value)| (name.into(), self.expand(value)));
        let own = self.settings.locale.iter().flat_map(locale::following);
        profile.env = own.chain(fixed).chain(passed).collect();
        if let Some(folder) = &self.settings.saves_beside {
            let tree = self.path.parent().filter(|_| self.path.is_file()).unwrap_or(&self.path);
            saved_files::redirect(&mut profile, home, &tree.join(folder));
        }
        profile
    }

    /// The configured arguments, then `more`.
    pub fn args(&self, more: &[OsString]) -> Vec<OsString> {
        self.settings.args.iter().map(|arg| self.expand(arg)).chain(more.iter().cloned()).collect()
    }

    fn state(&self) -> PathBuf {
        self.config.home.states().join(self.settings.state.as_str())
    }

    fn expand(&self, text: &str) -> OsString {
        let with_tree = |piece: &str| {
            piece.split("${tree}").map(OsString::from).collect::<Vec<_>>().join(self.path.as_os_str())
        };
        text.split("${state}").map(with_tree).collect::<Vec<_>>().join(self.state().as_os_str())
    }
}
