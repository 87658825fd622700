//! Finds the servers in a parsed config.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};

use super::{Entry, Node, Server};

/// The most text in all of a file's entries together. Commands are split into words, which take
/// many times their text. It is room for some ten thousand real entries.
const MAX_ENTRY_MIB: usize = 4;
/// What each entry and each value counts as beside its text.
const ENTRY_BYTES: usize = 256;
const VALUE_BYTES: usize = 8;

/// The keys of a table of servers wherever they stand, in lower case and without punctuation.
const TABLE_KEYS: &[&str] = &["mcpservers", "contextservers", "modelcontextprotocolservers"];

/// What a file is for, which decides what to make of a shape that we do not know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    /// A host's settings, which need not name a server.
    Settings,
    /// A list of servers, in which anything with a command or a URL is one.
    OnlyServers,
    /// A file that somebody named as a host's config.
    Unknown,
}

pub struct Search<'a> {
    text: &'a str,
    root: &'a Node,
    project: Option<&'a Path>,
    /// The entries found so far. Until the search ends, each `line` holds an offset in the text.
    entries: Vec<Entry>,
    /// The tables and entries that have been read.
    seen: HashSet<*const Node>,
    bytes: usize,
    reads_lists: bool,
}

impl<'a> Search<'a> {
    pub fn new(text: &'a str, root: &'a Node, project: Option<&'a Path>) -> Self {
        Self { text, root, project, entries: Vec::new(), seen: HashSet::new(), bytes: 0, reads_lists: false }
    }

    /// The entries of the tables that `patterns` lead to. The keys of each lead to it.
    pub fn in_tables(mut self, patterns: &[&str]) -> Vec<Entry> {
        self.follow(patterns);
        self.finish()
    }

    /// Finds the entries of those tables, and whatever else in the file names a server. Hosts change their
    /// formats, and a server in an unknown one must not go unseen.
    pub fn everywhere(mut self, patterns: &[&str], contents: Contents) -> Result<Vec<Entry>> {
        self.reads_lists = true;
        self.follow(patterns);
        self.descend(self.root, &mut Vec::new(), false);
        if contents == Contents::OnlyServers || contents == Contents::Unknown && self.seen.is_empty() {
            self.descend(self.root, &mut Vec::new(), true);
            let mut members = self.root.members().unwrap_or_default().iter();
            let is_blank = members.all(|member| ["$schema", "inputs"].contains(&&*member.key));
            ensure!(is_blank || !self.seen.is_empty(), "no table of servers was found in it");
        }
        Ok(self.finish())
    }

    fn follow(&mut self, patterns: &[&str]) {
        for pattern in patterns {
            let inner = format!("{pattern}/servers");
            for (keys, table) in matching(self.root, pattern) {
                // OpenCode 1 may have a server that is named `servers`.
                if pattern.ends_with("/servers") && table.is_server() {
                    continue;
                }
                let project = pattern.split('/').position(|key| key == "*").map(|at| Path::new(keys[at]));
                self.table(&keys, table, project.or(self.project), patterns.contains(&&*inner));
            }
        }
    }

    /// Reads each table whose key says that it holds servers, and if `takes_any`, each value that
    /// looks like a server.
    fn descend(&mut self, node: &'a Node, keys: &mut Vec<&'a str>, takes_any: bool) {
        if self.seen.contains(&std::ptr::from_ref(node)) {
            return;
        }
        let has_tables = node.items().unwrap_or_default().iter().any(|item| item.members().is_some());
        if is_table_of_servers(keys) && (node.members().is_some() || has_tables) {
            return self.table(keys, node, self.project, false);
        }
        if takes_any && node.is_server() {
            self.add(keys, node.span.start, self.project, node);
            return;
        }
        node.items().unwrap_or_default().iter().for_each(|item| self.descend(item, keys, takes_any));
        // VS Code's `inputs` can name one of the editor's own commands.
        for member in node.members().unwrap_or_default().iter().filter(|member| member.key != "inputs") {
            keys.push(&member.key);
            self.descend(&member.node, keys, takes_any);
            keys.pop();
        }
    }

    /// Reads a table of servers. With `has_settings`, some hosts keep settings in the same table, which are
    /// skipped.
    fn table(&mut self, keys: &[&str], table: &Node, project: Option<&Path>, has_settings: bool) {
        self.seen.insert(table);
        if let Some(members) = table.members() {
            let mut uses = HashMap::<_, usize>::new();
            members.iter().for_each(|member| *uses.entry(&member.key).or_default() += 1);
            for member in members {
                let node = &member.node;
                let is_setting = node.members().is_none() || ["servers", "timeout"].contains(&&*member.key);
                if !node.is_server() && (has_settings && is_setting || is_built_in(node)) {
                    continue;
                }
                let entry = self.add(&[keys, &[&member.key]].concat(), member.key_span.start, project, node);
                if let Some(entry) = entry.filter(|_| uses[&member.key] > 1) {
                    entry.server = Server::Unreadable("its name is used twice; delete one".into());
                    entry.disabled = false;
                }
            }
        } else if let Some(items) = table.items().filter(|items| self.reads_lists || items.is_empty()) {
            for (item, number) in items.iter().zip(1..) {
                let name = item.get("name").and_then(Node::word).unwrap_or_else(|| format!("#{number}"));
                // Continue's older config nests the command.
                let node = item.get("transport").filter(|nested| nested.is_server()).unwrap_or(item);
                self.add(&[keys, &[&name]].concat(), item.span.start, project, node);
            }
        } else if table.word().is_some_and(|file| file.trim_start_matches("./") == ".mcp.json") {
            // A plugin's manifest points to the file beside it, which is found and read in its own right.
        } else if !table.is_null()
            && let Some(entry) = self.add(keys, table.span.start, project, table)
        {
            entry.server = Server::Unreadable("it is not a table of servers by name".into());
        }
    }

    /// Records an entry. Returns `None` once the file is past its limit, which one last entry then reports.
    fn add(&mut self, keys: &[&str], at: usize, project: Option<&Path>, node: &Node) -> Option<&mut Entry> {
        if self.bytes > MAX_ENTRY_MIB << 20 {
            return None;
        }
        self.seen.insert(node);
        self.bytes += ENTRY_BYTES + keys.iter().map(|key| key.len()).sum::<usize>() + size(node);
        if self.bytes > MAX_ENTRY_MIB << 20 {
            let why = format!(
                "the file's entries pass the limit of {MAX_ENTRY_MIB} MiB here, and the rest is not read"
            );
            self.entries.push(Entry::unreadable(vec!["servers".into()], at, None, &why));
            return None;
        }
        let keys = if keys.is_empty() { &["server"] } else { keys };
        let keys = keys.iter().map(|key| (*key).into()).collect();
        self.entries.push(Entry::new(keys, at, project.map(Into::into), node));
        self.entries.last_mut()
    }

    fn finish(mut self) -> Vec<Entry> {
        self.entries.sort_by_key(|entry| entry.line);
        let (mut line, mut from) = (1, 0);
        for entry in &mut self.entries {
            line += self.text[from..entry.line].matches('\n').count();
            from = std::mem::replace(&mut entry.line, line);
        }
        self.entries
    }
}

fn matching<'a>(root: &'a Node, pattern: &str) -> Vec<(Vec<&'a str>, &'a Node)> {
    pattern.split('/').fold(vec![(Vec::new(), root)], |found, key| {
        let below = found.into_iter().flat_map(|(keys, node)| {
            let members: Vec<_> = match key {
                "*" => node.members().unwrap_or_default().iter().collect(),
                key => node.member(key).into_iter().collect(),
            };
            members.into_iter().map(move |it| ([&keys[..], &[it.key.as_str()]].concat(), &it.node))
        });
        below.collect()
    })
}

/// Whether these keys name a table of servers. A key may be dotted, as in `amp.mcpServers`.
fn is_table_of_servers(keys: &[&str]) -> bool {
    let is_known = |key: &str| {
        let letters =
            || key.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
        TABLE_KEYS.iter().any(|known| letters().eq(known.bytes()))
    };
    match keys {
        [.., "mcp", "servers"] => true,
        [.., key] => key.len() < 100 && (is_known(key) || key.rsplit('.').next().is_some_and(is_known)),
        [] => false,
    }
}

/// Whether an entry is one of Goose's own features, which it lists beside the servers that it starts.
fn is_built_in(node: &Node) -> bool {
    node.get("type")
        .and_then(Node::word)
        .is_some_and(|kind| ["builtin", "platform", "frontend"].contains(&&*kind))
}

fn size(node: &Node) -> usize {
    let members = node.members().unwrap_or_default().iter().map(|it| it.key.len() + size(&it.node));
    let items = node.items().unwrap_or_default().iter().map(size);
    VALUE_BYTES + node.word().map_or(0, |word| word.len()) + members.chain(items).sum::<usize>()
}
