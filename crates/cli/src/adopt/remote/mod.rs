//! Reads what an entry says about a remote server, whether the host connects to it or `mcp-remote` does.

mod foreign;
mod tools;
mod wrapper;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

pub use foreign::NeedsGrant;
pub use tools::RemoteTools;
pub use wrapper::arguments_from;

use super::edit::{Conversion, Moved};
use super::entry_context::EntryContext;
use super::proposal::refuse_preloading;
use crate::base::http::Endpoint;
use crate::config::{OAuth, is_transport_header};
use crate::hosts::{Entry, Local, Node, URL_KEYS, expand, has_placeholder, is_secret_name};
use crate::install::remote::Access;

/// The settings with which a host proves who it is in ways that we lack.
const OTHER_AUTHORIZATION: &[&str] = &[
    "headersHelper",
    "authProviderType",
    "targetAudience",
    "requestOptions",
    "bearer_token",
    "oauth_resource",
];

/// The last words of the names of headers that plainly hold no secret.
const SETTINGS: &[&str] =
    &["accept", "agent", "features", "readonly", "region", "tools", "toolsets", "type", "version"];

/// A request to add a remote server, and the change to its entry.
pub struct RemoteProposal {
    pub url: Endpoint,
    pub access: Access,
    /// The variables of its headers, with their values for the trial.
    pub variables: BTreeMap<String, String>,
    pub conversion: Conversion,
    /// The names of the person's variables, and of the other placeholders, that its headers draw on.
    personal: BTreeSet<String>,
    /// What the names of its new variables start with.
    prefix: String,
}

impl RemoteProposal {
    /// An error says why the entry is left alone, and quotes no value that may be secret.
    pub fn of_url(entry: &Entry, node: &Node, url: &str, stem: &str) -> Result<Self> {
        // A host ignores the variables of an entry with a URL, and will give them to us.
        own_variables(node).try_for_each(refuse_preloading)?;
        let local = Local::default();
        let (mut proposal, context) = (Self::new(url, stem)?, EntryContext::new(entry, &local)?);
        proposal
            .conversion
            .removed
            .extend(URL_KEYS.into_iter().filter(|key| node.get(key).is_some()).map(String::from));
        ensure!(proposal.conversion.removed.len() == 1, "it has two URLs");
        for setting in node.members().unwrap_or_default() {
            let (key, members) = (setting.key.as_str(), setting.node.members().unwrap_or_default());
            let pairs = members.iter().filter_map(|it| Some((it.key.as_str(), it.node.word()?)));
            match (key, setting.node.word()) {
                ("headers" | "http_headers", _) => {
                    for (name, value) in pairs {
                        proposal.move_header(name, &value, [key, name], "", &context)?;
                    }
                }
                ("env_http_headers", _) => {
                    for (name, variable) in pairs {
                        proposal.forward_header(name, "", &variable)?;
                    }
                }
                ("bearer_token_env_var", Some(variable)) => {
                    proposal.forward_header("Authorization", "Bearer ", &variable)?
                }
                ("oauth" | "auth", _) => proposal.take_oauth(&setting.node.to_value())?,
                ("scopes", _) => proposal.access.oauth.scopes = scopes(&setting.node.to_value()),
                ("transport" | "transportType", Some(_)) => {}
                _ if OTHER_AUTHORIZATION.contains(&key) => bail!("only the host can apply its `{key}`"),
                _ => continue,
            }
            proposal.conversion.removed.push(key.into());
        }
        Ok(proposal)
    }

    fn new(url: &str, stem: &str) -> Result<Self> {
        ensure!(!has_placeholder(url), "a placeholder chooses its URL");
        let url = url.parse()?;
        ensure!(
            is_plain(&url),
            "its URL may hold a key; if our config may keep that, use `mcp-verify add URL`"
        );
        let (access, variables, conversion, personal) = Default::default();
        Ok(Self { url, access, variables, conversion, personal, prefix: format!("MCP_{stem}") })
    }

    /// Gives a header's value to a new variable of the entry, in which the host fills in placeholders as before.
    fn move_header(
        &mut self,
        name: &str,
        value: &str,
        place: [&str; 2],
        start: &str,
        context: &EntryContext<'_>,
    ) -> Result<()> {
        let last = name.rsplit('-').next().unwrap_or_default().to_ascii_lowercase();
        // In a variable, a list of tools would be taken for a secret, and redacted from what the server says.
        if SETTINGS.contains(&last.as_str()) && !is_secret_name(name) && !has_placeholder(value) {
            self.access.header.extend((!is_transport_header(name)).then(|| format!("{name}: {value}")));
            return Ok(());
        }
        let variable = format!("{}_{name}", self.prefix)
            .to_ascii_uppercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        ensure!(!variable.starts_with("MCP_VERIFY_"), "its header would set {variable}; rename the entry");
        ensure!(self.conversion.moved.iter().all(|it| it.variable != variable), "it has one header twice");
        self.conversion.moved.push(Moved {
            place: place.map(String::from),
            start: start.into(),
            variable: variable.clone(),
        });
        if is_transport_header(name) || value.trim().is_empty() {
            return Ok(());
        }
        self.access.header.push(format!("{name}: ${{{variable}}}"));
        self.personal.extend(placeholders(value));
        self.use_variable(&variable, context.expand(value))
    }

    /// Sends a header whose value Codex takes from its own environment.
    fn forward_header(&mut self, name: &str, scheme: &str, variable: &str) -> Result<()> {
        ensure!(is_variable(variable), "its header {name} does not name a variable");
        self.access.header.push(format!("{name}: {scheme}${{{variable}}}"));
        self.conversion.forwarded.push(variable.into());
        self.use_variable(variable, None)
    }

    fn use_variable(&mut self, variable: &str, value: Option<String>) -> Result<()> {
        self.personal.extend(value.is_none().then(|| variable.to_owned()));
        let value = value.or_else(|| std::env::var(variable).ok());
        let value = value.with_context(|| {
            format!("only the host knows one of its headers; set {variable} to its value, and adopt again")
        })?;
        self.variables.insert(variable.into(), value);
        Ok(())
    }

    /// Takes a host's settings for signing in, each host having its own spelling of them.
    fn take_oauth(&mut self, settings: &Value) -> Result<()> {
        const FLAGS: &str =
            "use `mcp-verify add URL` with --client-id, --client-secret-env and --redirect-uri";
        ensure!(
            settings.is_object() || settings.is_boolean() || settings == "oauth",
            "only the host can apply its `auth`"
        );
        let OAuth { client_id, redirect_uri, scopes: wanted, .. } = &mut self.access.oauth;
        for (key, value) in settings.as_object().into_iter().flatten() {
            ensure!(
                !value.as_str().is_some_and(has_placeholder),
                "a placeholder chooses how it signs in; {FLAGS}"
            );
            match key.to_ascii_lowercase().replace('_', "").as_str() {
                "enabled" => {}
                "clientid" => *client_id = value.as_str().map(Into::into),
                "redirecturi" => *redirect_uri = value.as_str().map(Into::into),
                "callbackport" => {
                    _ = redirect_uri.get_or_insert(format!("http://localhost:{value}/callback"))
                }
                "scope" | "scopes" => *wanted = scopes(value),
                _ => bail!("its sign-in has `{key}`, which is not carried over; {FLAGS}"),
            }
        }
        ensure!(
            client_id.is_none() || redirect_uri.is_some(),
            "its OAuth client is registered for the host; {FLAGS}"
        );
        Ok(())
    }
}

/// The names of the variables that an entry sets, under any host's key for them.
fn own_variables(node: &Node) -> impl Iterator<Item = &str> {
    let tables = ["env", "envs", "environment"].into_iter().filter_map(|key| node.get(key)?.members());
    tables.flatten().map(|variable| variable.key.as_str())
}

/// The names in a text's placeholders, without their defaults, which may be secret.
fn placeholders(text: &str) -> Vec<String> {
    let names = RefCell::new(Vec::new());
    expand(text, |name| {
        names.borrow_mut().push(name.to_owned());
        None
    });
    names.into_inner()
}

fn scopes(value: &Value) -> Vec<String> {
    let texts =
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str);
    texts.flat_map(str::split_whitespace).map(String::from).collect()
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// Whether a URL plainly holds no key: after its host come only lower-case words, and short parts such as `v1`.
fn is_plain(endpoint: &Endpoint) -> bool {
    const LONGEST_WORD: usize = 20;
    let url = endpoint.url();
    let is_word = |part: &str| {
        part.len() <= 3 || part.len() <= LONGEST_WORD && part.bytes().all(|it| it.is_ascii_lowercase())
    };
    url[url::Position::BeforePath..].split(|c: char| !c.is_ascii_alphanumeric()).all(is_word)
        && !url.query_pairs().any(|(name, _)| is_secret_name(&name))
}
