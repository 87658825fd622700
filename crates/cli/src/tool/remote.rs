//! A configured remote server. Its code cannot be verified, so trust rests on its URL and its pins.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use mcp_verify_gateway::Connection;
use mcp_verify_verifier::{Code, Digest, Finding, Pin, Refusal};
use reqwest::header::HeaderMap;

use crate::base::http;
use crate::config::{Config, Remote, ToolName};
use crate::oauth::{Account, Renewer};
use crate::tool::report::Verdict;
use crate::tool::{floor, revocations};

/// The lock records this where a manifest's version would.
pub const VERSION: &str = "remote";

pub struct RemoteTool<'a> {
    pub config: &'a Config,
    pub name: &'a ToolName,
    pub settings: &'a Remote,
    /// Values for the variables of its headers, which a host will give and our environment lacks.
    pub variables: BTreeMap<String, String>,
}

impl<'a> RemoteTool<'a> {
    pub fn new(config: &'a Config, name: &'a ToolName, settings: &'a Remote) -> Self {
        Self { config, name, settings, variables: BTreeMap::new() }
    }

    pub fn digest(&self) -> Digest {
        self.settings.digest()
    }

    pub fn origin(&self) -> String {
        self.settings.origin()
    }

    /// Returns its entry in the lock that is in force.
    pub fn pin(&self) -> Option<&'a Pin> {
        self.config.lock.as_ref()?.tools.get(self.name)
    }

    /// Returns a pin for its URL unless that is revoked, for the commands that change the lock.
    pub fn new_pin(&self) -> Result<Pin, Refusal> {
        self.config.require_accepted(self.name.as_str()).inspect_err(|refusal| self.log_refusal(refusal))?;
        self.check_revocations().inspect_err(|refusal| self.log_refusal(refusal))?;
        Ok(Pin::new(VERSION, self.digest()))
    }

    fn log_refusal(&self, refusal: &Refusal) {
        self.verdict(&Err(refusal.clone())).record_or_warn(&self.config.log());
    }

    pub fn check_revocations(&self) -> Result<(), Refusal> {
        let revoked = revocations::in_force(self.config)
            .map_err(|cause| Finding::new(Code::Unreadable, format!("{cause:#}")))?;
        // A person hashes the URL with or without the `/` that parsing adds, and `echo` adds a line end.
        let url = self.settings.url.url().as_str();
        let spellings = [url, url.strip_suffix('/').unwrap_or(url)];
        let mut digests = spellings.iter().flat_map(|url| [Digest::of(url), Digest::of(format!("{url}\n"))]);
        if let Some(digest) = digests.find(|digest| revoked.digests.contains(digest)) {
            let finding = Finding::new(Code::Revoked, format!("the digest of its URL is revoked: {digest}"));
            return Err(floor::name_revocation(self.config, finding.into()));
        }
        Ok(())
    }

    /// Checks it against the administrator's floor, and logs a refusal.
    pub fn check_floor(&self) -> Result<(), Refusal> {
        floor::check_remote(self.config, self.settings).inspect_err(|refusal| self.log_refusal(refusal))
    }

    /// Checks it against the floor, the revocations and the lock, and logs a refusal. This uses no network.
    pub fn admit(&self) -> Result<(), Refusal> {
        self.check_floor()?;
        self.new_pin()?;
        self.check_lock().inspect_err(|refusal| self.log_refusal(refusal))
    }

    pub fn check_lock(&self) -> Result<(), Refusal> {
        let digest = self.digest();
        let why = match self.pin() {
            None if self.config.lock.is_some() => "the lock is missing, or does not pin this tool".into(),
            Some(pin) if pin.version != VERSION => {
                format!("the lock pins a verified release, {}, and this is a remote server", pin.version)
            }
            Some(pin) if pin.digest != digest => {
                format!("the lock pins another URL ({:.12}), and this is {:.12}", pin.digest, digest)
            }
            _ => return Ok(()),
        };
        Err(Finding::new(Code::LockMismatch, why).into())
    }

    /// Prepares a connection whatever the lock says. Nothing is sent before its first message.
    pub fn connection(&self) -> Result<Connection> {
        floor::check_remote(self.config, self.settings)?;
        self.config.require_accepted(self.name.as_str())?;
        let Remote { url, headers, ca, .. } = self.settings;
        let (headers, secrets) = headers.expand(&self.variables)?;
        let ca = ca.as_ref().map(|ca| self.config.home.resolve(ca));
        let client = http::client(url, ca.as_deref())?;
        let mut remote = mcp_verify_gateway::Remote::new(self.name.as_str(), url.url().clone(), client);
        (remote.headers, remote.secrets) = (headers, secrets);
        if let Some(account) = self.account() {
            remote.authorize(Renewer::new(account));
        }
        Ok(Connection::remote(remote, self.config.log())?)
    }

    /// Asks the server whether it needs a sign-in, unless there is one already.
    pub fn lacks_sign_in(&self) -> Result<bool> {
        self.config.require_accepted(self.name.as_str())?;
        match self.account() {
            Some(account) if !account.is_signed_in() => {
                account.demands_sign_in(self.settings.headers.expand(&self.variables)?.0)
            }
            _ => Ok(false),
        }
    }

    pub fn sign_in(&self, opens_browser: bool) -> Result<()> {
        self.config.require_accepted(self.name.as_str())?;
        let account = self
            .account()
            .context("it is sent an `Authorization` header; to sign in instead, take that out of `headers`");
        let signed_in = account.and_then(|account| account.sign_in(self.headers_at_hand(), opens_browser));
        signed_in.with_context(|| format!("cannot sign in to {}", self.name))
    }

    /// A sign-in must also work from a shell that lacks the variables which the host sets.
    fn headers_at_hand(&self) -> HeaderMap {
        self.settings.headers.expand(&self.variables).unwrap_or_default().0
    }

    pub fn account(&self) -> Option<Account> {
        Account::new(&self.config.home, self.name, self.settings)
    }

    pub fn verdict(&self, admitted: &Result<(), Refusal>) -> Verdict {
        let mut verdict = Verdict::remote(self.name.as_str(), self.origin(), self.digest(), admitted);
        if verdict.ok && self.pin().is_none_or(|pin| pin.approved.is_empty()) {
            verdict.warnings.push(format!(
                "no definition is pinned, so they can change between connections; run `mcp-verify approve {}`",
                self.name
            ));
        }
        verdict
    }
}
