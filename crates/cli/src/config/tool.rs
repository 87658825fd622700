use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_verifier::Requirement;
use serde::Deserialize;

use super::guard::Guard;
use super::headers::Headers;
use super::sandbox::Sandbox;
use super::{File, ToolName};
use crate::base::http::Endpoint;
use crate::scan::Blocklist;
use crate::tool::personal::locale;

/// `[tools.NAME]`: a local tool, with `path`, `manifest` and `signers`, or a remote one, with `url`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub path: Option<PathBuf>,
    pub manifest: Option<PathBuf>,
    pub url: Option<Endpoint>,
    #[serde(default)]
    pub headers: Headers,
    pub ca: Option<PathBuf>,
    #[serde(default)]
    pub signers: Vec<String>,
    pub package: Option<String>,
    pub threshold: Option<Threshold>,
    pub version: Option<Requirement>,
    pub runtime: Option<PathBuf>,
    pub cwd: Option<String>,
    /// The zone and locale variables that were set when its definitions were listed.
    pub locale: Option<BTreeMap<String, String>>,
    /// The folder of its tree below which new files go to its state folder.
    pub saves_beside: Option<PathBuf>,
    /// The name of its state folder, where it shares another tool's.
    pub state: Option<ToolName>,
    #[serde(default)]
    pub flat: bool,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub pass_env: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub sandbox: Sandbox,
    #[serde(default)]
    pub guard: Guard,
    #[serde(default)]
    pub code: Blocklist,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub struct Threshold(pub NonZeroUsize);

impl TryFrom<usize> for Threshold {
    type Error = &'static str;

    fn try_from(count: usize) -> Result<Self, Self::Error> {
        NonZeroUsize::new(count).map(Self).ok_or("`threshold` must be at least 1")
    }
}

impl Tool {
    pub fn threshold(&self) -> NonZeroUsize {
        self.threshold.map_or(NonZeroUsize::MIN, |threshold| threshold.0)
    }

    pub(super) fn validate(&self, file: &File) -> Result<()> {
        let mut variables = self.pass_env.iter().chain(self.env.keys());
        if variables.any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            bail!("a variable's name is empty or holds `=`; `pass_env` takes names, and `env` takes values");
        }
        if let Some(name) =
            self.locale.iter().flatten().map(|(name, _)| name).find(|it| !locale::is_variable(it))
        {
            bail!("`locale` takes TZ, LANG, LANGUAGE and the LC_ variables; set {name} in `env`");
        }
        self.guard.validate(&self.sandbox)?;
        self.url.as_ref().map_or_else(|| self.validate_local(file), |url| self.validate_remote(url))
    }

    fn validate_local(&self, file: &File) -> Result<()> {
        let path = self.path.as_ref().context("`path` is missing; a remote server takes `url` instead")?;
        ensure!(!path.as_os_str().is_empty(), "`path` is empty");
        ensure!(self.manifest.is_some(), "`manifest` is missing");
        ensure!(
            self.headers.is_empty() && self.ca.is_none(),
            "`headers` and `ca` are only for a tool with `url`"
        );
        ensure!(!self.signers.is_empty(), "`signers` is missing or empty; name a key from [keys]");
        if let Some(unknown) = self.signers.iter().find(|signer| !file.keys.contains_key(*signer)) {
            bail!("the signer {unknown} is not under [keys]");
        }
        self.sandbox.validate()
    }

    fn validate_remote(&self, url: &Endpoint) -> Result<()> {
        let local = [
            ("path", self.path.is_some()),
            ("manifest", self.manifest.is_some()),
            ("signers", !self.signers.is_empty()),
            ("package", self.package.is_some()),
            ("threshold", self.threshold.is_some()),
            ("version", self.version.is_some()),
            ("runtime", self.runtime.is_some()),
            ("cwd", self.cwd.is_some()),
            ("locale", self.locale.is_some()),
            ("saves_beside", self.saves_beside.is_some()),
            ("state", self.state.is_some()),
            ("flat", self.flat),
            ("code", self.code.is_set()),
            ("args", !self.args.is_empty()),
            ("env", !self.env.is_empty()),
        ];
        if let Some((key, _)) =
            local.into_iter().chain(self.sandbox.confinements()).find(|(_, is_set)| *is_set)
        {
            bail!(
                "`{key}` means nothing beside `url`, since a remote server is neither verified nor confined; remove one of them"
            );
        }
        ensure!(
            !["${", "$%7B"].iter().any(|start| url.url().as_str().contains(start)),
            "variables are not expanded in `url`; send a token in `headers`"
        );
        self.headers.validate(&self.pass_env)?;
        self.sandbox.validate_for_guard()
    }
}
