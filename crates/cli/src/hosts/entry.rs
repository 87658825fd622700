//! A server as a host's config describes it, whichever host that is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Node;

/// One server in a host's config. None of these types is `Debug`, because they hold secrets.
#[derive(Clone)]
pub struct Entry {
    pub name: String,
    /// The keys that lead to the entry, ending with its name.
    pub keys: Vec<String>,
    pub line: usize,
    /// The project that the entry is limited to, if any.
    pub project: Option<PathBuf>,
    pub disabled: bool,
    /// The keys with which it says that it is disabled.
    pub(super) off_keys: Vec<&'static str>,
    /// Whether one of the host's extensions starts it, so that the entry names no command.
    pub is_from_extension: bool,
    pub server: Server,
    /// Every named value in the entry, at any depth, since a secret can be in any of them.
    pub settings: Vec<(String, String)>,
}

impl Entry {
    /// The tools that it has mcp-verify start, if it starts mcp-verify. `serve` with none starts them all.
    pub fn guarded_tools(&self) -> Option<Vec<String>> {
        let Server::Local(local) = &self.server else { return None };
        let super::CommandKind::Guarded { command, tools, .. } = super::CommandKind::of(&local.words) else {
            return None;
        };
        (!self.disabled && (command == "serve" || !tools.is_empty())).then_some(tools)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub enum Server {
    Local(Local),
    Remote(Remote),
    /// An entry that cannot be understood. The reason quotes no value.
    Unreadable(String),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Local {
    /// The program, followed by its arguments. It is never empty.
    pub words: Vec<String>,
    /// How many of the words were in the `command` string, as in `"npx -y pkg"`.
    pub joined: usize,
    pub env: BTreeMap<String, String>,
    /// Variables that the host passes on from its own environment.
    pub forwarded: Vec<String>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Remote {
    pub url: String,
    pub headers: BTreeMap<String, String>,
}

/// The keys under which hosts give a command. `cmd` is Goose's.
const COMMAND_KEYS: [&str; 2] = ["command", "cmd"];
pub const URL_KEYS: [&str; 5] = ["url", "httpUrl", "serverUrl", "uri", "baseUrl"];

impl Entry {
    pub(super) fn new(keys: Vec<String>, line: usize, project: Option<PathBuf>, node: &Node) -> Self {
        let says = |key: &str, word: &str| {
            node.get(key).and_then(Node::word).is_some_and(|it| it.eq_ignore_ascii_case(word))
        };
        let mut settings = Vec::new();
        collect_settings(node, &mut settings);
        let off = [("disabled", "true"), ("enabled", "false")].into_iter();
        let off_keys: Vec<_> = off.filter(|(key, word)| says(key, word)).map(|(key, _)| key).collect();
        Self {
            disabled: !off_keys.is_empty(),
            off_keys,
            // Zed lists an extension's server with nothing but its settings.
            is_from_extension: !node.is_server()
                && (says("source", "extension") || node.get("settings").is_some()),
            server: Server::of(node),
            settings,
            ..Self::unreadable(keys, line, project, "")
        }
    }

    pub(super) fn unreadable(keys: Vec<String>, line: usize, project: Option<PathBuf>, why: &str) -> Self {
        Self {
            name: keys.last().cloned().unwrap_or_default(),
            keys,
            line,
            project,
            disabled: false,
            off_keys: Vec::new(),
            is_from_extension: false,
            server: Server::Unreadable(why.into()),
            settings: Vec::new(),
        }
    }
}

fn collect_settings(node: &Node, settings: &mut Vec<(String, String)>) {
    node.items().unwrap_or_default().iter().for_each(|item| collect_settings(item, settings));
    // Codex's `env_http_headers` gives the names of variables, not their values.
    for member in node.members().unwrap_or_default().iter().filter(|it| it.key != "env_http_headers") {
        settings.extend(member.node.word().map(|value| (member.key.clone(), value)));
        collect_settings(&member.node, settings);
    }
}

impl Server {
    pub fn of(entry: &Node) -> Self {
        server(entry).unwrap_or_else(Self::Unreadable)
    }
}

impl Node {
    /// The table that holds an entry's command, and the command's key. Zed once nested it.
    pub fn command_field(&self) -> (&Node, &'static str) {
        match self.get("command") {
            Some(nested) if nested.members().is_some() => (nested, "path"),
            None if self.get("cmd").is_some() => (self, "cmd"),
            _ => (self, "command"),
        }
    }

    /// Whether it has a command or a URL, and so is one server and not a table of them.
    pub(super) fn is_server(&self) -> bool {
        let mut values = COMMAND_KEYS.iter().chain(&URL_KEYS).filter_map(|key| self.get(key));
        values.any(|value| value.members().is_none() || value.get("path").is_some())
    }

    /// The key of an entry's variables.
    pub fn env_key(&self) -> &'static str {
        if self.get("command").is_some_and(|command| command.items().is_some()) {
            "environment"
        } else if self.get("envs").is_some() {
            "envs"
        } else {
            "env"
        }
    }
}

fn server(entry: &Node) -> Result<Server, String> {
    entry.members().ok_or("it is not a table of settings")?;
    if entry.get("<<").is_some() {
        return Err("it takes settings from a YAML alias; write them out".into());
    }
    let (table, key) = entry.command_field();
    let command =
        present(table, key).filter(|command| command.word().is_none_or(|word| !word.trim().is_empty()));
    let url = URL_KEYS.iter().find_map(|key| entry.get(key)?.word().filter(|url| !url.is_empty()));
    let command = match (command, url) {
        (Some(_), Some(_)) => return Err("it has both a command and a URL".into()),
        (None, None) => return Err("it has neither a command nor a URL".into()),
        (None, Some(url)) => {
            let mut headers = pairs(entry, "headers")?;
            headers.extend(pairs(entry, "http_headers")?);
            return Ok(Server::Remote(Remote { url, headers }));
        }
        (Some(command), None) => command,
    };
    let (words, joined) = match command.word() {
        Some(line) => {
            let start = split(&line).ok_or("its command has an unclosed quote")?;
            let joined = start.len();
            ([start, list(table, "args")?].concat(), joined)
        }
        None if present(table, "args").is_some_and(|args| args.items().is_none_or(|it| !it.is_empty())) => {
            return Err("it has both a list as its command and `args`".into());
        }
        None => (list(table, key)?, 0),
    };
    if words.is_empty() {
        return Err("its command is empty".into());
    }
    Ok(Server::Local(Local {
        words,
        joined,
        env: pairs(table, entry.env_key())?,
        forwarded: forwarded(entry)?,
        env_file: entry.get("envFile").and_then(Node::word),
        cwd: entry.get("cwd").and_then(Node::word).filter(|cwd| !cwd.is_empty()),
    }))
}

/// Splits a command as a shell would, unless the whole of it is the path of a program.
fn split(command: &str) -> Option<Vec<String>> {
    let is_windows_path = command.get(1..3) == Some(":\\");
    if !command.contains(char::is_whitespace) || is_windows_path || Path::new(command).is_file() {
        return Some(vec![command.into()]);
    }
    shlex::split(command).filter(|words| !words.is_empty())
}

fn present<'a>(table: &'a Node, key: &str) -> Option<&'a Node> {
    table.get(key).filter(|node| !node.is_null())
}

fn list(table: &Node, key: &str) -> Result<Vec<String>, String> {
    let Some(list) = present(table, key) else { return Ok(Vec::new()) };
    let words = list.items().and_then(|items| items.iter().map(Node::word).collect());
    words.ok_or_else(|| format!("its `{key}` is not a list of strings"))
}

/// Codex's `env_vars`, each a name or a table with a `name`.
fn forwarded(entry: &Node) -> Result<Vec<String>, String> {
    let Some(list) = present(entry, "env_vars") else { return Ok(Vec::new()) };
    let name = |item: &Node| item.get("name").unwrap_or(item).word();
    let names = list.items().and_then(|items| items.iter().map(name).collect());
    names.ok_or_else(|| "its `env_vars` is not a list of names".into())
}

fn pairs(table: &Node, key: &str) -> Result<BTreeMap<String, String>, String> {
    let Some(pairs) = present(table, key) else { return Ok(BTreeMap::new()) };
    let odd = || format!("its `{key}` is not a table of strings");
    let set = pairs.members().ok_or_else(odd)?.iter().filter(|it| !it.node.is_null());
    set.map(|it| Ok((it.key.clone(), it.node.word().ok_or_else(odd)?))).collect()
}
