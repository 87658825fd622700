//! Finds or prepares the tool for a remote entry.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use super::RemoteProposal;
use crate::base::terminal::{self, Page};
use crate::config::{Config, Tool, ToolName};
use crate::install::remote::{NeedsSignIn, RemoteCandidate};
use crate::tool::grants::Grants;
use crate::tool::remote::RemoteTool;

/// The remote servers that wait for the person's yes.
#[derive(Default)]
pub struct RemoteTools(BTreeMap<ToolName, RemoteCandidate>);

impl RemoteTools {
    pub fn has(&self, name: &ToolName) -> bool {
        self.0.contains_key(name)
    }

    /// Makes `name` the tool for a server, unless another server has that name. `login` says whether to sign
    /// in where that is demanded; with `None`, the person is asked.
    pub fn provide(
        &mut self,
        config: &Config,
        name: &ToolName,
        wanted: &RemoteProposal,
        login: Option<bool>,
        page: &mut Page,
    ) -> Result<bool> {
        let consent = || {
            let question = format!("{name} needs a sign-in at {}. Sign in now?", wanted.url.origin());
            let is_wanted = match login {
                Some(is_wanted) => is_wanted,
                None => io::stdin().is_terminal() && terminal::ask(&question)?,
            };
            ensure!(is_wanted, NeedsSignIn);
            anyhow::Ok(())
        };
        let configured = config.file.tools.get_key_value(name);
        let fresh = self.0.get(name).map(RemoteCandidate::remote).transpose()?;
        if let Some(tool) = configured.map(|(_, tool)| tool).or(fresh.map(|(_, tool)| tool)) {
            let Some(settings) = tool.remote().filter(|_| is_same_server(config, tool, wanted)) else {
                return Ok(false);
            };
            let remote =
                RemoteTool { variables: wanted.variables.clone(), ..RemoteTool::new(config, name, settings) };
            if configured.is_some() {
                ensure!(remote.admit().is_ok(), "{name} is refused; `mcp-verify check {name}` says why");
                if remote.lacks_sign_in()? {
                    consent()?;
                    remote.sign_in(true)?;
                }
            }
            page.line(format_args!("{name}: the same tool serves this entry too"));
            return Ok(true);
        }

        let grants = Grants { pass_env: wanted.variables.keys().cloned().collect(), ..Grants::default() };
        let mut candidate = RemoteCandidate::new_tool(
            &config.home,
            &wanted.url,
            Some(name.clone()),
            &wanted.access,
            &grants,
        )?;
        candidate.set_variables(wanted.variables.clone());
        candidate.try_out_signing_in(consent)?;
        // `mcp-remote` ignores letter case in these names, and `deny` does not.
        let is_listed = |tool: &String| candidate.shown().contains_key(&format!("tool:{tool}"));
        ensure!(
            wanted.access.deny.iter().all(is_listed),
            "its --ignore-tool does not spell a tool's name exactly"
        );
        candidate.describe(page)?;
        self.0.insert(name.clone(), candidate);
        Ok(true)
    }

    /// The names of the MCP tools that a server of this run listed.
    pub fn offered_by(&self, name: &str) -> Option<Vec<String>> {
        let keys = self.0.get(name)?.shown().keys();
        Some(keys.filter_map(|key| key.strip_prefix("tool:")).map(Into::into).collect())
    }

    /// Configures and pins each server. Returns the errors of those that failed.
    pub fn commit(&mut self) -> Vec<(ToolName, anyhow::Error)> {
        let fresh = std::mem::take(&mut self.0).into_iter();
        fresh.filter_map(|(name, candidate)| Some((name, candidate.commit().err()?))).collect()
    }
}

/// Whether a tool reaches the wanted server in the same way. It may have gained settings since.
fn is_same_server(config: &Config, tool: &Tool, wanted: &RemoteProposal) -> bool {
    let (access, Some(remote)) = (&wanted.access, tool.remote()) else { return false };
    let headers: Vec<_> = remote.headers.0.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    remote.url == wanted.url
        && headers.len() == access.header.len()
        && access.header.iter().all(|header| headers.contains(header))
        && (!access.oauth.is_set() || remote.oauth == access.oauth)
        && (access.ca.is_none() || remote.ca.as_ref().map(|ca| config.home.resolve(ca)) == access.ca)
        && access.deny.iter().all(|name| tool.guard.deny.contains(name))
}
