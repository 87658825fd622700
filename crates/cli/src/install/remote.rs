//! Adds and updates a remote server, of which only the URL and the definitions can be pinned.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_log::Event;
use mcp_verify_policy::secrets::is_secret_name;
use mcp_verify_policy::surface::canonical;
use mcp_verify_verifier::Pin;
use serde_json::json;
use toml_edit::{DocumentMut, InlineTable, Item, Table, value};

use super::{candidate, config_table};
use crate::base::home::Home;
use crate::base::http::Endpoint;
use crate::base::log::record_or_warn;
use crate::base::terminal::{self, Page};
use crate::config::{Config, Edit, OAuth, Tool, ToolName};
use crate::launch::trial;
use crate::release::summary;
use crate::tool::grants::Grants;
use crate::tool::pinning;
use crate::tool::remote::RemoteTool;
use crate::tool::report::REMOTE_CAVEAT;
use crate::tool::rules;
use crate::tool::surface::{Definitions, Withheld};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "For a URL")]
pub struct Access {
    /// A header for every request, such as 'Authorization: Bearer ${TOKEN}' with --pass-env TOKEN
    #[arg(long, value_name = "'NAME: VALUE'")]
    pub header: Vec<String>,
    /// A PEM bundle to trust beside the system's roots
    #[arg(long, value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// Sign in first, even with no terminal
    #[arg(long)]
    pub login: bool,
    #[command(flatten)]
    pub oauth: OAuth,
    /// The tools to hide.
    #[arg(skip)]
    pub deny: Vec<String>,
}

/// A remote server that waits for the user's approval.
pub struct RemoteCandidate {
    pub name: ToolName,
    shown: Definitions,
    /// The config as the change would leave it.
    config: Config,
    change: Change,
    pin: Pin,
    notes: Vec<String>,
    variables: BTreeMap<String, String>,
    /// Whether any sign-in is for this change alone, and must be deleted unless that is committed.
    has_own_login: bool,
}

/// A server demands a sign-in, and the person was not there or did not want to.
#[derive(Debug)]
pub struct NeedsSignIn;

impl fmt::Display for NeedsSignIn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("it needs a sign-in")
    }
}

enum Change {
    Add(Table),
    Move { from: Endpoint, to: Endpoint },
}

impl RemoteCandidate {
    pub fn new_tool(
        home: &Home,
        url: &Endpoint,
        name: Option<ToolName>,
        access: &Access,
        grants: &Grants,
    ) -> Result<Self> {
        let name = name.or_else(|| default_name(url)).context("choose a --name for this server")?;
        super::require_free(&Config::load_or_empty(home.clone())?, &name)?;
        let (mut table, mut headers, mut notes) = (Table::new(), InlineTable::new(), Vec::new());
        for header in &access.header {
            let (key, text) = header.split_once(':').context("--header takes 'Name: value'")?;
            ensure!(headers.insert(key.trim(), text.trim().into()).is_none(), "one --header is given twice");
            if is_secret_name(key) && !text.contains("${") {
                notes.push(format!(
                    "the value of {key} is written to the config; to keep it out, use ${{VAR}} in single quotes, and --pass-env VAR"
                ));
            }
        }
        table["url"] = value(url.url().to_string());
        if !headers.is_empty() {
            table["headers"] = value(headers);
        }
        if let Some(ca) = &access.ca {
            table["ca"] = value(config_table::absolute(ca)?);
        }
        config_table::set_list(&mut table, "pass_env", grants.pass_env.clone());
        if access.oauth.is_set() {
            table["oauth"] =
                Item::Table(toml::to_string(&access.oauth)?.parse::<DocumentMut>()?.into_table());
        }
        if !access.deny.is_empty() {
            table["guard"]["deny"] = value(toml_edit::Array::from_iter(&access.deny));
        }
        config_table::set_sandbox(&mut table, grants)?;
        let mut candidate = Self::new(home, name, Change::Add(table))?;
        candidate.notes = notes;
        Ok(candidate)
    }

    /// Prepares to move a tool from one URL to another, which may be the same.
    pub fn moved(home: &Home, name: &ToolName, from: Endpoint, to: Endpoint) -> Result<Self> {
        Self::new(home, name.clone(), Change::Move { from, to })
    }

    /// Gives the trial values for the variables of its headers.
    pub fn set_variables(&mut self, variables: BTreeMap<String, String>) {
        self.variables = variables;
    }

    pub fn sign_in(&mut self) -> Result<()> {
        self.has_own_login |= !self.is_signed_in()?;
        self.remote()?.0.sign_in(true)
    }

    /// Lists a configured server's definitions. `login` knows only the URL that is in the config, so the
    /// sign-in at a new one is made here.
    pub fn try_out(&mut self) -> Result<()> {
        if matches!(&self.change, Change::Move { from, to } if from == to) {
            return self.list();
        }
        self.try_out_signing_in(|| {
            ensure!(io::stdin().is_terminal(), "that URL needs a sign-in; run this on a terminal");
            Ok(())
        })
    }

    /// Lists a new server's definitions. If it demands a sign-in, that is made unless `consent` fails.
    pub fn try_out_signing_in(&mut self, consent: impl FnOnce() -> Result<()>) -> Result<()> {
        self.has_own_login |= !self.is_signed_in()?;
        if !self.remote()?.0.lacks_sign_in()? {
            let listed = self.list();
            // Some servers ask for a token only after the handshake.
            if listed.is_ok() || !self.remote()?.0.account().is_some_and(|account| account.was_turned_away())
            {
                return listed;
            }
        }
        consent()?;
        self.sign_in()?;
        self.list()
    }

    fn is_signed_in(&self) -> Result<bool> {
        Ok(self.remote()?.0.account().is_some_and(|account| account.is_signed_in()))
    }

    /// Connects to the server, and records its definitions.
    fn list(&mut self) -> Result<()> {
        let (remote, tool) = self.remote()?;
        terminal::note(format_args!("connecting to {}, to list its definitions", remote.origin()));
        self.shown = trial::unpinned_remote(&remote, &rules::sanitizer(tool)?)?;
        self.pin.approved = self.shown.iter().map(|(key, shown)| (key.clone(), canonical(shown))).collect();
        Ok(())
    }

    pub fn shown(&self) -> &Definitions {
        &self.shown
    }

    pub fn pin(&self) -> &Pin {
        &self.pin
    }

    /// Describes what the user is about to trust.
    pub fn describe(&self, page: &mut Page) -> Result<()> {
        let (remote, tool) = self.remote()?;
        let headers = Vec::from_iter(remote.settings.headers.0.keys().cloned());
        page.line(format_args!("{}: remote, at {}", self.name, remote.origin()));
        summary::describe_surface(Some(&self.shown).filter(|shown| !shown.is_empty()), page);
        if !headers.is_empty() {
            page.field("headers", headers.join(", "));
        }
        if !tool.pass_env.is_empty() {
            page.field("variables", tool.pass_env.join(", "));
        }
        self.cautions(page);
        Ok(())
    }

    pub fn cautions(&self, page: &mut Page) {
        page.field("warning", REMOTE_CAVEAT);
        if self.shown.is_empty() {
            page.field("warning", "no definition is pinned, so it may show any");
        }
        candidate::concerns(&self.name, Some(&self.shown), page);
        page.fields("note", &self.notes);
    }

    /// Switches config and lock to it in one step.
    pub fn commit(mut self) -> Result<()> {
        let mut edit = Edit::begin_sharing(self.config.home.clone())?;
        edit.change(|config, document| self.change.apply(config, document, &self.name))?;
        let mut lock = pinning::lock_in_force(&edit)?.context("mend or remove that tool first")?;
        lock.tools.insert(self.name.clone(), self.pin.clone());
        edit.commit(&lock)?;
        self.has_own_login = false;
        Withheld::new(&self.config.home, self.name.as_str(), self.pin.digest).clear();
        let approval = json!({
            "digest": self.pin.digest,
            "remote": self.remote()?.0.origin(),
            "code": "unverified",
            "definitions": self.shown.keys().collect::<Vec<_>>(),
        });
        record_or_warn(&edit.config.log(), Event::Approval, self.name.as_str(), approval);
        Ok(())
    }

    fn new(home: &Home, name: ToolName, change: Change) -> Result<Self> {
        let config = Config::preview(home.clone(), |config, document| change.apply(config, document, &name))?;
        remote_in(&config, &name)?.0.check_floor()?;
        let pin = remote_in(&config, &name)?.0.new_pin()?;
        Ok(Self {
            name,
            shown: Definitions::new(),
            config,
            change,
            pin,
            notes: Vec::new(),
            variables: BTreeMap::new(),
            has_own_login: false,
        })
    }

    pub fn remote(&self) -> Result<(RemoteTool<'_>, &Tool)> {
        let (remote, tool) = remote_in(&self.config, &self.name)?;
        Ok((RemoteTool { variables: self.variables.clone(), ..remote }, tool))
    }
}

impl Drop for RemoteCandidate {
    /// Deletes the tokens of a server that did not get into the config.
    fn drop(&mut self) {
        let account =
            self.remote().ok().filter(|_| self.has_own_login).and_then(|(remote, _)| remote.account());
        account.inspect(|account| account.discard());
    }
}

fn remote_in<'a>(config: &'a Config, name: &ToolName) -> Result<(RemoteTool<'a>, &'a Tool)> {
    let (name, tool) = config.tool(name.as_str())?;
    Ok((RemoteTool::new(config, name, tool.remote().context("it has no `url`")?), tool))
}

impl Change {
    fn apply(&self, config: &Config, document: &mut DocumentMut, name: &ToolName) -> Result<()> {
        let tool = config.file.tools.get(name);
        match self {
            Self::Add(table) if tool.is_none() => {
                config_table::insert(document, "tools", name.as_str(), Item::Table(table.clone()))?
            }
            Self::Move { from, to } if tool.and_then(Tool::remote).is_some_and(|it| it.url == *from) => {
                if from != to {
                    let url = &mut document["tools"][name.as_str()]["url"];
                    config_table::replace(url, value(to.url().to_string()));
                }
            }
            _ => bail!("{name} was changed meanwhile; run the command again"),
        }
        Ok(())
    }
}

/// Derives a tool's name from a URL, such as `linear` for `mcp.linear.app`.
pub fn default_name(url: &Endpoint) -> Option<ToolName> {
    let (labels, _) = url.url().domain()?.rsplit_once('.')?;
    labels.split('.').find(|label| !["api", "mcp", "www"].contains(label))?.to_owned().try_into().ok()
}
