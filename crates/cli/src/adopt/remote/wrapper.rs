//! Reads the command line of `mcp-remote`, which connects hosts that only start programs.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::Value;

use super::{RemoteProposal, is_variable, placeholders, refuse_preloading};
use crate::adopt::entry_context::EntryContext;
use crate::base::regex;
use crate::hosts::{CommandKind, Entry, Local, Node};
use crate::install::non_secret;

const WRAPPER: &str = "mcp-remote";

static HEADER: LazyLock<Regex> = LazyLock::new(|| regex(r"^(([A-Za-z0-9_-]+):\s*)(.*)$"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$\{\w+\}"));
/// A value that is one variable, perhaps after a scheme such as `Bearer`.
static ONE_VARIABLE: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:[A-Za-z]{1,8} )?\$\{(\w+)\}$"));

/// If a command starts `mcp-remote`, returns where its arguments start among the words.
pub fn arguments_from(words: &[String]) -> Option<usize> {
    match CommandKind::of(words) {
        CommandKind::Package(package) => {
            let is_wrapper = package.name? == WRAPPER && package.bin.is_none_or(|bin| bin == WRAPPER);
            is_wrapper.then_some(package.args_from)
        }
        _ => (words.first()?.rsplit('/').next()? == WRAPPER).then_some(1),
    }
}

impl RemoteProposal {
    /// The old command is recorded for `--undo`, so each of its words must be understood to be no secret.
    pub fn of_wrapper(entry: &Entry, node: &Node, local: &Local, from: usize, stem: &str) -> Result<Self> {
        ensure!(node.command_field().1 == "command", "its command is nested");
        let is_plain = |word: &String| non_secret::is_flag(word) || !word.contains([':', '=']);
        ensure!(local.words[..from].iter().all(is_plain), "its runner has an option that may hold a secret");
        let context = EntryContext::new(entry, local)?;
        context.written.keys().try_for_each(|name| refuse_preloading(name))?;
        let (mut options, mut operands) = (Vec::new(), Vec::new());
        let mut words = local.words.iter().map(String::as_str).enumerate().skip(from);
        while let Some((_, word)) = words.next() {
            match word {
                // We choose the transport ourselves, always follow the proxy variables, and keep our own log.
                "--allow-http" | "--debug" | "--silent" | "--enable-proxy" => {}
                _ if word.starts_with('-') => options.push((word, words.next().unwrap_or_default())),
                _ => operands.push(word),
            }
        }
        let (url, port) = match operands[..] {
            [url] => (url, None),
            [url, port] if port.parse::<u16>().is_ok() => (url, Some(port)),
            _ => bail!("its {WRAPPER} is not given one URL"),
        };
        let (mut proposal, mut host, mut client) = (Self::new(url, stem)?, "localhost", None::<Value>);
        for (flag, (at, value)) in options {
            let json = || {
                serde_json::from_str(value)
                    .ok()
                    .with_context(|| format!("its {flag} is not written out as JSON"))
            };
            match flag {
                "--header" => {
                    let list = if local.joined == 0 { "command" } else { "args" };
                    proposal.take_header(
                        value,
                        at.checked_sub(local.joined).map(|index| (list, index)),
                        &context,
                    )?
                }
                "--transport" | "--auth-timeout" => {}
                "--host" => host = value,
                "--ignore-tool" if !value.contains('*') => proposal.access.deny.push(value.into()),
                "--static-oauth-client-metadata" => proposal.take_oauth(&json()?)?,
                "--static-oauth-client-info" => {
                    // Only one is examined for a secret.
                    ensure!(client.replace(json()?).is_none(), "it has {flag} twice")
                }
                _ if non_secret::is_flag(flag) => {
                    bail!("its {flag} cannot be carried over; `mcp-verify add URL` can guard it")
                }
                _ => bail!("its {WRAPPER} has an option that cannot be carried over"),
            }
        }
        if let Some(client) = client {
            proposal.access.oauth.redirect_uri =
                port.map(|port| format!("http://{host}:{port}/oauth/callback"));
            proposal.take_oauth(&client)?;
        }
        proposal.access.ca = context.written.get("NODE_EXTRA_CA_CERTS").and_then(|path| context.path(path));
        proposal.conversion.removed.push("command".into());
        Ok(proposal)
    }

    /// `place` is the list that holds the argument and its index there, unless it is part of a command line.
    fn take_header(
        &mut self,
        text: &str,
        place: Option<(&str, usize)>,
        context: &EntryContext<'_>,
    ) -> Result<()> {
        let parts = HEADER.captures(text).context("its --header is not 'Name: value'")?;
        let (start, name, value) = (&parts[1], &parts[2], &parts[3]);
        // The wrapper fills in `${NAME}` from its own environment, and so do we.
        let named = ONE_VARIABLE.captures(value);
        if let Some(variable) = named
            .as_ref()
            .map(|named| &named[1])
            .filter(|it| is_variable(it) || context.written.contains_key(*it))
        {
            self.access.header.push(format!("{name}: {value}"));
            self.personal.extend(placeholders(context.written.get(variable).map_or(value, String::as_str)));
            return self.use_variable(variable, context.variable(variable));
        }
        ensure!(!VARIABLE.is_match(value), "its header {name} mixes a variable with other text");
        let (list, index) = place.context("its `command` holds a header; put the arguments in `args`")?;
        self.move_header(name, value, [list, &index.to_string()], start, context)
    }
}
