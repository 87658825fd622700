//! The fuzz target for finding the servers in a host's config of any syntax.

use super::search::{Contents, Search};
use super::table::UNKNOWN;
use super::{Document, Entry, Server, Syntax, yaml};

pub fn seeds() -> Vec<Vec<u8>> {
    let configs = [
        r#"{"a": {"mcp-servers": [{"name": "b", "command": ["c"]}]}, "mcpServers": {"d": {"serverUrl": "u", "disabled": true}}}"#,
        "[mcp_servers.a]\ncommand = 'b \"c d\"'\nenv_vars = ['A', { name = 'B' }]\nenv.C = 0x1\n",
        "extensions:\n  a: &a\n    cmd: b\n    args: [c, 1]\n    envs: {A: ~}\n  d:\n    <<: *a\n---\nmcpServers:\n- {name: e, url: u}\n",
    ];
    configs.map(Vec::from).into()
}

/// Each entry has a line of the file and a program, and a search of the whole file misses none that `adopt` finds.
pub fn entries(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let parse = |syntax| Document::parse(syntax, text.into()).map(|document| document.root);
    let root = parse(Syntax::Json).or_else(|_| parse(Syntax::Toml)).or_else(|_| yaml::parse(text)).ok()?;
    let all = Search::new(text, &root, None).everywhere(UNKNOWN.servers, Contents::OnlyServers).ok()?;
    for entry in &all {
        assert!((1..=text.split('\n').count()).contains(&entry.line));
        assert!(!matches!(&entry.server, Server::Local(local) if local.words.len() < local.joined.max(1)));
    }
    for known in Search::new(text, &root, None).in_tables(UNKNOWN.servers) {
        let is_unreadable = matches!(known.server, Server::Unreadable(_));
        assert!(is_unreadable || all.iter().any(|entry| entry.server == known.server));
    }
    all.first().map(drop)
}

/// The entry at these keys, for the checks of other modules.
pub fn entry_at(document: &Document, keys: &[String]) -> Entry {
    Entry::new(keys.into(), 1, None, document.at(keys).unwrap())
}
