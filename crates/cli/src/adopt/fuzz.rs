//! The fuzz target for reading a host's config, rewriting it and undoing that.

use super::edit::{Conversion, GuardedEntry, MergePlan, Moved, ReplaceConnection, RewriteCommand, Step};
use crate::hosts::{CommandKind, Document, Server, Syntax};

pub fn seeds() -> Vec<Vec<u8>> {
    let configs = [
        r#"{"s": {"a": {"command": "npx", /* c */ "args": ["-y", "@a/b@1", 2,]}, "b": {"command": "b", "env": {"A": "é"}}}}"#,
        "{\"s\": { // c\r\n\"a\": {\"command\": [\"docker\", \"run\", \"-e\", \"A\", \"b\"]}, \"b\": {\"command\": {\"path\": \"b\"}}}}",
        "[s.a] # c\ncommand = 'uvx --from a==1 b'\n[s.b]\ncommand = \"b\"\nargs = [\n]\nenv.A = '''b'''\n",
        r#"{"s": {"a": {"command": " ''", "args": ["a"]}, "b": {"command": "'/no such/b'"}}}"#,
        "[s]\na = { command = 'a', env = { A = 'b' } }\nb.command = 'b'\nc.url = 'https://a.test'",
        r#"{"s": {"a": {"headers": {"A": "b"}, /* c */ "type": "sse", "url": "u", "env": {},}}}"#,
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
