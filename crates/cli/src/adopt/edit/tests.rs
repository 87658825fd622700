use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::hosts::Syntax;

/// In every value that must never reach a record: arguments that are kept, variables and comments.
const SECRET: &str = "s3cr3t";

/// Writes a config in one of many manners, as a list of random choices says.
struct Writer {
    syntax: Syntax,
    choices: std::vec::IntoIter<u8>,
}

impl Writer {
    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[usize::from(self.choices.next().unwrap_or(0)) % options.len()]
    }

    fn chance(&mut self) -> bool {
        self.pick(&["", "yes"]) == "yes"
    }

    fn gap(&mut self) -> &'static str {
        match self.syntax {
            Syntax::Json => self.pick(&[
                "",
                " ",
                " ",
                "\n  ",
                "\n\t\t",
                " /* s3cr3t, */ ",
                " // s3cr3t, \"é\"\n ",
                "\n // s3cr3t\n",
            ]),
            Syntax::Toml => self.pick(&["", " ", " ", "\n  ", " # s3cr3t, \"é\"\n ", "\n# s3cr3t\n"]),
        }
    }

    fn line_end(&mut self) -> &'static str {
        self.pick(&["\n", "\n", "\n\n", " # s3cr3t\n", "\n  # s3cr3t\n"])
    }

    fn text(&mut self, text: &str) -> String {
        match (self.syntax, self.chance()) {
            (Syntax::Toml, true) => format!("'{text}'"),
            (Syntax::Json, true) => format!("\"{}\"", text.replace('/', "\\/")),
            _ => format!("\"{text}\""),
        }
    }

    fn group(&mut self, [open, close]: [&str; 2], items: Vec<String>) -> String {
        let last = items.len();
        let mut text = open.to_owned();
        for (index, item) in items.into_iter().enumerate() {
            let comma = if index + 1 < last || self.chance() { "," } else { "" };
            text += &[self.gap(), &item, self.gap(), comma].concat();
        }
        text + self.gap() + close
    }

    fn list(&mut self, words: &[&str]) -> String {
        let items = words.iter().map(|word| self.text(word)).collect();
        self.group(["[", "]"], items)
    }

    fn table(&mut self, fields: &[(String, String)]) -> String {
        let sign = if self.syntax == Syntax::Toml { " = " } else { ": " };
        self.group(["{", "}"], fields.iter().map(|(key, value)| format!("\"{key}\"{sign}{value}")).collect())
    }

    /// An entry's settings, and how many of its words are to be replaced.
    fn entry(&mut self, name: &str) -> (Vec<(String, String)>, usize) {
        let head = self.pick(&["server", "npx -y @a/b", "uvx -q --from a b /x /y --z 1"]);
        let kept = self.pick(&["", "", "", "s3cr3t", "--token s3cr3t ${workspaceFolder}"]);
        let words: Vec<_> = head.split(' ').chain(kept.split_whitespace()).collect();
        let count = head.split(' ').count();
        let mut fields = Vec::new();
        let mut env = "env";
        match self.pick(&["split", "split", "joined", "argv"]) {
            "split" => {
                fields.push(("command", self.text(words[0])));
                fields.extend((words.len() > 1 || self.chance()).then(|| ("args", self.list(&words[1..]))));
            }
            "joined" => {
                fields.push(("command", self.text(head)));
                fields.extend((words.len() > count).then(|| ("args", self.list(&words[count..]))));
            }
            _ => {
                fields.push(("command", self.list(&words)));
                env = "environment";
            }
        }
        if self.chance() {
            let variables = [(self.pick(&["SHARED", name]).to_owned(), self.text(SECRET))];
            fields.push((env, self.table(&variables)));
        }
        match self.pick(&["", "", "type", "excludeTools"]) {
            "" => {}
            key => fields.push((key, self.text("stdio"))),
        }
        if self.chance() {
            fields.reverse();
        }
        (fields.into_iter().map(|(key, value)| (key.into(), value)).collect(), count)
    }

    fn config(&mut self, names: &[&str]) -> (String, Vec<usize>) {
        let (entries, counts): (Vec<_>, _) = names.iter().map(|name| self.entry(name)).unzip();
        let manner = if self.syntax == Syntax::Toml {
            self.pick(&["header", "header", "inline", "dotted"])
        } else {
            "json"
        };
        let mut text = String::new();
        if manner == "json" {
            let servers: Vec<_> =
                names.iter().zip(&entries).map(|(name, it)| ((*name).into(), self.table(it))).collect();
            let servers = self.table(&servers);
            text = self.table(&[("theme".into(), "1.50".into()), ("servers".into(), servers)]);
        } else {
            text += if manner == "header" { "theme = 1.50\n" } else { "[servers]\n" };
            for (name, fields) in names.iter().zip(&entries) {
                let lines: Vec<_> = match manner {
                    "inline" => vec![format!("{name} = {}", self.table(fields))],
                    "dotted" => fields.iter().map(|(key, value)| format!("{name}.{key} = {value}")).collect(),
                    _ => [format!("[servers.{name}]")]
                        .into_iter()
                        .chain(fields.iter().map(|(key, value)| format!("{key} = {value}")))
                        .collect(),
                };
                text.extend(lines.into_iter().map(|line| line + self.line_end()));
            }
        }
        if self.chance() {
            text.truncate(text.trim_end().len());
        }
        (if self.chance() { text.replace('\n', "\r\n") } else { text }, counts)
    }
}

fn keys(name: &str) -> Vec<String> {
    vec!["servers".into(), name.into()]
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(Into::into).collect()
}

fn local(document: &Document, name: &str) -> Local {
    let Server::Local(local) = Server::of(document.at(&keys(name)).unwrap()) else {
        panic!("{name} has no command")
    };
    local
}

fn adopt(before: &Document, names: &[&str], counts: &[usize], gateway: bool) -> (Document, Vec<Step>) {
    let (mut document, mut steps) = (before.clone(), Vec::new());
    for (name, count) in names.iter().zip(counts) {
        let new = words(&format!("/bin/mcp-verify run {name}"));
        let (edited, step) = RewriteCommand::apply(&document, &keys(name), *count, name, &new).unwrap();
        let now = GuardedEntry::at(&edited, &keys(name), "run").unwrap();
        assert_eq!(now.local.words[..3], new);
        assert_eq!(now.local.words[now.args_from..], local(before, name).words[*count..]);
        document = edited;
        steps.push(Step::Run(step));
    }
    let table = words("servers");
    let mut plan = MergePlan::new(&document, &table);
    let joined: Vec<_> =
        names.iter().filter(|name| gateway && plan.add(name).is_ok()).map(|name| &**name).collect();
    if joined.is_empty() {
        return (document, steps);
    }
    let (edited, step) = plan.apply(&words(&format!("/bin/mcp-verify serve {}", joined.join(" ")))).unwrap();
    for name in joined {
        assert!(edited.at(&keys(name)).is_none());
        assert!(
            local(before, name).env.iter().all(|(name, value)| local(&edited, GATEWAY).env[name] == *value)
        );
    }
    steps.push(Step::Serve(step));
    (edited, steps)
}

fn undo(document: Document, steps: &[Step]) -> Document {
    steps.iter().rev().fold(document, |document, step| step.undo(&document).unwrap().unwrap())
}

prop_compose! {
    fn configs()(is_toml: bool, size in 1..=4_usize, choices in prop::collection::vec(any::<u8>(), 400))
        -> (Syntax, &'static [&'static str], String, Vec<usize>)
    {
        let (syntax, names) = (if is_toml { Syntax::Toml } else { Syntax::Json }, &["a", "b", "c", "d"][..size]);
        let (text, counts) = Writer { syntax, choices: choices.into_iter() }.config(names);
        (syntax, names, text, counts)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn undoing_gives_back_every_byte_and_the_record_holds_no_secret((syntax, names, text, counts) in configs(), gateway: bool) {
        let (adopted, steps) = adopt(&Document::parse(syntax, text.clone()).unwrap(), names, &counts, gateway);
        let record = serde_json::to_string(&steps).unwrap();
        prop_assert!(!record.contains(SECRET), "{}", record);
        prop_assert_eq!(undo(adopted, &serde_json::from_str::<Vec<_>>(&record).unwrap()).text, text);
    }

    #[test]
    fn undoing_keeps_edits_to_secrets_and_comments((syntax, names, text, counts) in configs(), gateway: bool) {
        let edited = |text: &str| Document::parse(syntax, text.replace(SECRET, "a-longer-one")).unwrap();
        let (adopted, steps) = adopt(&Document::parse(syntax, text.clone()).unwrap(), names, &counts, gateway);
        let (restored, expected) = (undo(edited(&adopted.text), &steps), edited(&text));
        prop_assert_eq!(restored.comments.len(), expected.comments.len());
        for name in names {
            prop_assert!(local(&restored, name) == local(&expected, name), "{}", restored.text);
        }
    }
}
