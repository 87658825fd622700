//! `[tools.NAME]`, which describes either a local tool or a remote server.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_verifier::{Digest, Requirement};
use serde::Deserialize;

use super::ToolName;
use super::credential::Credentials;
use super::guard::Guard;
use super::headers::Headers;
use super::oauth::OAuth;
use super::placed::Shared;
use super::sandbox::Sandbox;
use crate::base::http::Endpoint;
use crate::scan::Blocklist;

/// A configured tool whose settings have been validated.
pub struct Tool {
    pub kind: Kind,
    pub pass_env: Vec<String>,
    pub credentials: Credentials,
    /// For a remote server, this holds only the grants and limits that the guard applies to calls.
    pub sandbox: Sandbox,
    pub guard: Guard,
}

pub enum Kind {
    Local(Box<Local>),
    Remote(Box<Remote>),
}

/// The settings of a tool that is verified and launched on this machine.
pub struct Local {
    /// For a shared tool, this machine's record gives the path and the manifest, and there are no signers.
    pub shared: Option<Shared>,
    pub path: PathBuf,
    pub manifest: PathBuf,
    pub signers: Vec<String>,
    /// The name that its manifest must carry, if that is not the tool's own.
    pub package: Option<String>,
    pub threshold: NonZeroUsize,
    pub version: Option<Requirement>,
    pub runtime: Option<PathBuf>,
    pub cwd: Option<String>,
    /// The time zone and locale variables that were set when its definitions were listed.
    pub locale: Option<BTreeMap<String, String>>,
    /// The folder of its tree below which new files are redirected to its state folder.
    pub saves_beside: Option<PathBuf>,
    /// The name of its state folder, which is its own name unless it shares another tool's folder.
    pub state: ToolName,
    pub flat: bool,
    /// Whether `serve` starts it at once, and not at its first use.
    pub eager: bool,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub code: Blocklist,
}

/// The settings of a server that is reached over HTTP.
pub struct Remote {
    pub url: Endpoint,
    pub headers: Headers,
    pub ca: Option<PathBuf>,
    pub oauth: OAuth,
}

impl Tool {
    pub fn local(&self) -> Option<&Local> {
        if let Kind::Local(local) = &self.kind { Some(local) } else { None }
    }

    pub fn remote(&self) -> Option<&Remote> {
        if let Kind::Remote(remote) = &self.kind { Some(remote) } else { None }
    }
}

impl Remote {
    /// The digest of its URL, which locks and revocations use in place of a manifest's digest.
    pub fn digest(&self) -> Digest {
        Digest::of(self.url.url().as_str())
    }

    /// The only part of the URL that is ever shown, since some services put a token in the path or query.
    pub fn origin(&self) -> String {
        self.url.origin()
    }
}

/// The table as it is written. It has the keys of both kinds, so that an error can name a misplaced one.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Table {
    source: Option<String>,
    path: Option<PathBuf>,
    manifest: Option<PathBuf>,
    url: Option<Endpoint>,
    headers: Headers,
    ca: Option<PathBuf>,
    oauth: OAuth,
    signers: Vec<String>,
    package: Option<String>,
    threshold: Option<Threshold>,
    version: Option<Requirement>,
    runtime: Option<PathBuf>,
    cwd: Option<String>,
    locale: Option<BTreeMap<String, String>>,
    saves_beside: Option<PathBuf>,
    state: Option<ToolName>,
    flat: bool,
    eager: bool,
    args: Vec<String>,
    pass_env: Vec<String>,
    credentials: Credentials,
    env: BTreeMap<String, String>,
    sandbox: Sandbox,
    guard: Guard,
    code: Blocklist,
}

#[derive(Deserialize)]
#[serde(try_from = "usize")]
struct Threshold(NonZeroUsize);

impl TryFrom<usize> for Threshold {
    type Error = &'static str;

    fn try_from(count: usize) -> Result<Self, Self::Error> {
        NonZeroUsize::new(count).map(Self).ok_or("`threshold` must be at least 1")
    }
}

impl Table {
    /// Validates the table. `keys` is the config's `[keys]`.
    pub fn into_tool(mut self, name: &ToolName, keys: &BTreeMap<String, PathBuf>) -> Result<Tool> {
        let mut variables = self.pass_env.iter().chain(self.env.keys());
        if variables.any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            bail!("a variable's name is empty or holds `=`; `pass_env` takes names, and `env` takes values");
        }
        if let Some(name) = self.locale.iter().flat_map(BTreeMap::keys).find(|it| !is_locale_variable(it)) {
            bail!("`locale` takes TZ, LANG, LANGUAGE and the LC_ variables; set {name} in `env`");
        }
        for (variable, credential) in &self.credentials {
            credential
                .validate(variable, self.pass_env.contains(variable) || self.env.contains_key(variable))?;
            self.sandbox.credential_hosts.extend(credential.hosts.iter().map(|host| host.grant()));
        }
        self.guard.validate(&self.sandbox)?;
        let kind = if let Some(url) = self.url.clone() {
            self.validate_remote(&url)?;
            Kind::Remote(Remote { url, headers: self.headers, ca: self.ca, oauth: self.oauth }.into())
        } else {
            let has_runtime = self.runtime.is_some();
            let shared = self.source.map(|source| Shared { source, has_runtime, ..Shared::default() });
            let (path, manifest) = if shared.is_some() {
                ensure!(
                    self.path.is_none() && self.manifest.is_none() && self.signers.is_empty() && !self.flat,
                    "`source` takes the place of `path`, `manifest`, `signers` and `flat`; remove one or the others"
                );
                Default::default()
            } else {
                let path = self.path.context("`path` is missing; a remote server takes `url` instead")?;
                ensure!(!path.as_os_str().is_empty(), "`path` is empty");
                (path, self.manifest.context("`manifest` is missing")?)
            };
            ensure!(
                self.headers.0.is_empty() && self.ca.is_none() && !self.oauth.is_set(),
                "`headers`, `ca` and `oauth` are only for a tool with `url`"
            );
            ensure!(
                shared.is_some() || !self.signers.is_empty(),
                "`signers` is missing or empty; name a key from [keys]"
            );
            if let Some(unknown) = self.signers.iter().find(|signer| !keys.contains_key(*signer)) {
                bail!("the signer {unknown} is not under [keys]");
            }
            self.sandbox.validate()?;
            Kind::Local(Box::new(Local {
                shared,
                path,
                manifest,
                signers: self.signers,
                package: self.package,
                threshold: self.threshold.map_or(NonZeroUsize::MIN, |threshold| threshold.0),
                version: self.version,
                runtime: self.runtime,
                cwd: self.cwd,
                locale: self.locale,
                saves_beside: self.saves_beside,
                state: self.state.unwrap_or_else(|| name.clone()),
                flat: self.flat,
                eager: self.eager,
                args: self.args,
                env: self.env,
                code: self.code,
            }))
        };
        Ok(Tool {
            kind,
            pass_env: self.pass_env,
            credentials: self.credentials,
            sandbox: self.sandbox,
            guard: self.guard,
        })
    }

    fn validate_remote(&self, url: &Endpoint) -> Result<()> {
        let local = [
            ("source", self.source.is_some()),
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
            ("eager", self.eager),
            ("code", self.code.is_set()),
            ("args", !self.args.is_empty()),
            ("env", !self.env.is_empty()),
            ("credentials", !self.credentials.is_empty()),
        ];
        if let Some((key, _)) =
            local.into_iter().chain(self.sandbox.launch_only_keys()).find(|(_, is_set)| *is_set)
        {
            bail!(
                "`{key}` means nothing beside `url`, since a remote server is neither verified nor confined; remove one of them"
            );
        }
        ensure!(
            !["${", "$%7B"].iter().any(|start| url.url().as_str().contains(start)),
            "variables are not expanded in `url`; send a token in `headers`"
        );
        ensure!(
            !(self.oauth.is_set() && self.headers.has_authorization()),
            "`oauth` and an `Authorization` header exclude each other; remove one of them"
        );
        self.oauth.validate()?;
        self.headers.validate(&self.pass_env)?;
        self.sandbox.validate_for_guard()
    }
}

/// Whether a variable chooses the time zone or a part of the locale.
pub fn is_locale_variable(name: &str) -> bool {
    const CATEGORIES: &str =
        "ALL ADDRESS COLLATE CTYPE MEASUREMENT MESSAGES MONETARY NAME NUMERIC PAPER TELEPHONE TIME";
    ["TZ", "LANG", "LANGUAGE"].contains(&name)
        || name.strip_prefix("LC_").is_some_and(|name| CATEGORIES.split(' ').any(|known| known == name))
}
