//! The fuzz targets for reading a host's config, rewriting it and undoing that, and for what else `adopt` reads.

use mcp_verify_verifier::Digest;
use serde_json::json;

use super::edit::{Conversion, GuardedEntry, MergePlan, Moved, ReplaceConnection, RewriteCommand, Step};
use super::env_file;
use super::host_rules::{HostRules, header_words};
use super::remote::{RemoteProposal, arguments_from};
use crate::hosts::fuzz::entry_at;
use crate::hosts::{CommandKind, Document, Node, Server, Syntax};

pub fn seeds() -> Vec<Vec<u8>> {
    let configs = [
        r#"{"s": {"a": {"command": "npx", /* c */ "args": ["-y", "@a/b@1", 2,]}, "b": {"command": "b", "env": {"A": "é"}}}}"#,
        "{\"s\": { // c\r\n\"a\": {\"command\": [\"docker\", \"run\", \"-e\", \"A\", \"b\"]}, \"b\": {\"command\": {\"path\": \"b\"}}}}",
        "[s.a] # c\ncommand = 'uvx --from a==1 b'\n[s.b]\ncommand = \"b\"\nargs = [\n]\nenv.A = '''b'''\n",
        r#"{"s": {"a": {"command": " ''", "args": ["a"]}, "b": {"command": "'/no such/b'"}}}"#,
        "[s]\na = { command = 'a', env = { A = 'b' } }\nb.command = 'b'\nc.url = 'https://a.test'",
        r#"{"s": {"a": {"headers": {"A": "b"}, /* c */ "type": "sse", "url": "u", "env": {},}}}"#,
        r#"{"s": {"a": {"headers": {"A": "b"}, "url": "u", "envs": {"B": "c"}}}}"#,
        "[s.a]\nurl = 'u' # c\nenv.B = 'c'\n[s.a.headers]\nA = \"it's\"",
    ];
    configs.map(Vec::from).into()
}

/// The servers are in the table `s`. An edit may be refused, but one that is made can be undone.
pub fn host_config(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let syntax = if text.starts_with('{') { Syntax::Json } else { Syntax::Toml };
    let before = Document::parse(syntax, text.into()).ok()?;
    let words = |line: String| line.split(' ').map(String::from).collect::<Vec<_>>();
    let (table, mut document, mut steps) = (["s".to_owned()], before.clone(), Vec::new());
    let keys = |name: &str| ["s".to_owned(), name.to_owned()];
    let server = |document: &Document, name| document.at(&keys(name)).map(Server::of);
    let mut names: Vec<_> = before.at(&table)?.members()?.iter().map(|member| &*member.key).collect();
    // A name that is used twice is never adopted.
    if (1..names.len()).any(|index| names[..index].contains(&names[index])) {
        return None;
    }
    for (number, name) in names.iter().enumerate() {
        let tool = format!("t{number}");
        let new = words(format!("mcp-verify run {tool}"));
        if let Some(Server::Remote(remote)) = server(&before, name) {
            let moved = |name: &String| Moved {
                place: ["headers".into(), name.clone()],
                start: String::new(),
                variable: format!("{tool}{name}"),
            };
            let (removed, moved) = (words("url headers".into()), remote.headers.keys().map(moved).collect());
            let change = Conversion { removed, moved, ..Conversion::default() };
            if let Ok((edited, step)) = ReplaceConnection::apply(&document, &keys(name), &change, &tool, &new)
            {
                document = edited;
                steps.push(Step::Remote(step));
            }
        }
        let Some(Server::Local(local)) = server(&before, name) else { continue };
        if matches!(CommandKind::of(&local.words), CommandKind::Guarded { .. }) {
            return None;
        }
        let count = local.joined.max(1);
        let Ok((edited, step)) = RewriteCommand::apply(&document, &keys(name), count, &tool, &new) else {
            continue;
        };
        let now = GuardedEntry::at(&edited, &keys(name), "run").expect("the entry is guarded");
        assert_eq!(now.local.words[now.args_from..], local.words[count..]);
        document = edited;
        steps.push(Step::Run(step));
    }
    let mut plan = MergePlan::new(&document, &table);
    let tools = names.iter().enumerate().filter(|(_, name)| plan.add(name).is_ok());
    let tools: String = tools.map(|(number, _)| format!(" t{number}")).collect();
    if let Ok((edited, step)) = plan.apply(&words(format!("mcp-verify serve{tools}"))) {
        document = edited;
        steps.push(Step::Serve(step));
    }
    for step in steps.iter().rev() {
        document = step.undo(&document).unwrap().expect("the step is still in force");
    }
    names.retain(|name| server(&document, name) != server(&before, name));
    assert!(names.is_empty(), "{names:?} differ in {}", document.text);
    assert_eq!(document.comments.len(), before.comments.len());
    steps.first().map(drop)
}

pub fn rule_seeds() -> Vec<Vec<u8>> {
    let files = [
        r#"{"permissions": {"deny": ["Bash(git *)", "mcp__a*"]}, "projects": {"/a": {"mcp": [{"command": ["b", 1]}]}}}"#,
        "permissions.deny = ['Mcp(a:*)']\n[[rule]]\ntoolName = 'é?'",
        "---\nname: a\ntools: [Bash, 'b/*']\nmcpServers:\n  - cd\n---\ne",
    ];
    files.map(Vec::from).into()
}

/// Reads the input as a host's settings, as an agent's definition and as a server's name. No rule that denies is
/// missed, and line ends make no difference to a definition.
pub fn host_rules(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let read = |file: &str, text: String| {
        let mut rules = HostRules::default();
        rules.add_text(file.as_ref(), text, None).ok().map(|()| rules)
    };
    for (file, syntax) in [("a.json", Syntax::Json), ("a.toml", Syntax::Toml)] {
        let Some(rules) = read(file, text.into()) else { continue };
        let document = Document::parse(syntax, text.into()).unwrap();
        let denied = document.at(&["permissions".into(), "deny".into()]).and_then(Node::items);
        for name in denied.unwrap_or_default().iter().filter_map(Node::word) {
            assert!(rules.is_listed(&[name], None));
        }
        _ = rules.file_naming(&["a", "é b"], None);
    }
    assert!(header_words(text).eq(header_words(&text.replace('\n', "\r\n"))));
    let agent = read("a.md", format!("---\ntools: a,\tmcp__notes__b\n{text}")).unwrap();
    assert!(agent.is_listed(&["a".into()], None) && agent.file_naming(&["notes"], None).is_some());
    let settings = read("a.json", json!({"deny": [format!("mcp__{text}__a")]}).to_string())?;
    assert!(settings.file_naming(&[text], None).is_some());
    Some(())
}

pub fn wrapper_seeds() -> Vec<Vec<u8>> {
    let lines = [
        "https://a.test/mcp\n--header\nX-Key:Basic ${KEY}\n--header\nAccept: a\n--header\nX-B: é\n--debug",
        "--transport\nhttp-only\nhttp://localhost:1/sse\n--allow-http\n--ignore-tool\na",
        "https://a.test\n3334\n--host\n127.0.0.1\n--static-oauth-client-info\n{\"client_id\":\"a\"}\n\
         --static-oauth-client-metadata\n{\"scope\":\"a b\"}",
    ];
    lines.map(Vec::from).into()
}

/// Takes one argument of `mcp-remote` on each line, and puts a secret header before them. That secret gets into
/// no error, no setting and no record, and the change to the entry can be undone. No record holds a client's secret.
pub fn wrapper(input: &[u8]) -> Option<()> {
    let (text, secret) = (str::from_utf8(input).ok()?, Digest::of(input).to_string());
    let header = format!("Authorization: Bearer {secret}");
    let args: Vec<_> =
        ["-y", "mcp-remote", "--header", &header].into_iter().chain(text.split('\n')).collect();
    let client = json!({"client_secret": secret}).to_string();
    let with_client = [&args[..4], &["--static-oauth-client-info", &client], &args[4..]].concat();
    let keys = ["s".to_owned(), "a".to_owned()];
    let propose = |args: &[&str]| {
        let config = json!({"s": {"a": {"command": "npx", "args": args, "env": {"KEY": "b"}}}});
        let document = Document::parse(Syntax::Json, config.to_string()).ok()?;
        let entry = entry_at(&document, &keys);
        let Server::Local(local) = &entry.server else { return None };
        let proposal = RemoteProposal::of_wrapper(
            &entry,
            document.at(&keys)?,
            local,
            arguments_from(&local.words)?,
            "a",
        );
        Some((proposal.inspect_err(|cause| assert!(!format!("{cause:#}").contains(&secret))).ok()?, document))
    };
    assert!(propose(&with_client).is_none());
    let (proposal, before) = propose(&args)?;
    assert!(proposal.access.header.iter().all(|header| !header.contains(&secret)));
    assert!(proposal.variables.values().any(|value| value.contains(&secret)));
    let new = ["mcp-verify", "run", "a"].map(String::from);
    let (edited, step) = ReplaceConnection::apply(&before, &keys, &proposal.conversion, "a", &new).ok()?;
    assert!(!serde_json::to_string(&step).unwrap().contains(&secret));
    let undone = Step::Remote(step).undo(&edited).unwrap().expect("the step is still in force");
    assert!(entry_at(&undone, &keys).server == entry_at(&before, &keys).server);
    Some(())
}

pub fn variable_seeds() -> Vec<Vec<u8>> {
    vec!["# a\nexport A=b # c\nB = \"d 'e'\"\nC='f\nZm8='".into()]
}

/// Takes an `envFile`. Line ends make no difference, nothing hides a later line, and a quoted value reads back.
pub fn variables(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let found = env_file::parse(text);
    assert_eq!(env_file::parse(&text.replace('\n', "\r\n")), found);
    assert_eq!(env_file::parse(&format!("{text}\nNODE_OPTIONS=a"))["NODE_OPTIONS"], "a");
    for (name, value) in found.iter().filter(|(_, value)| !value.contains('\'')) {
        assert!(!name.is_empty());
        assert_eq!(&env_file::parse(&format!("{name}='{value}' # a"))[name], value);
    }
    found.keys().next().map(drop)
}
