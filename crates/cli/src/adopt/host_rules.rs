//! What a host's other settings say about its servers: lists of disabled ones, rules that deny,
//! allow or ask, filters on tools, and servers of the same name in another scope.
//!
//! Each host has its own syntax for these, and it changes. So no rule is interpreted. A setting that
//! could be about a server is enough to keep that server's name as it is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use mcp_verify_verifier::files;

use crate::base::{canonical, children};
use crate::hosts::{self, Document, Entry, Location, Node, Syntax};

/// Parts of the keys under which rules are kept.
const RULE_KEYS: &[&str] = &[
    "mcp",
    "tool",
    "permission",
    "allow",
    "deny",
    "denied",
    "exclude",
    "disable",
    "enable",
    "approv",
    "matcher",
    "rule",
    "polic",
    "block",
];

/// The folders in which hosts keep rules, besides that of the config itself. A relative one is
/// looked for in the home folder and in each project.
const FOLDERS: &[(&str, &[&str])] = &[
    ("Claude Code", &[".claude", "/etc/claude-code", "/Library/Application Support/ClaudeCode"]),
    ("Gemini CLI", &[".gemini", "/etc/gemini-cli", "/Library/Application Support/GeminiCli"]),
    ("Codex", &[".codex", "/etc/codex"]),
    ("Cursor", &[".cursor"]),
    ("VS Code", &[".vscode", ".github"]),
    ("OpenCode", &[".opencode", ".config/opencode"]),
];

/// The words in the names of a host's settings files, and the subfolders that hold more of them.
const FILES: &[&str] =
    &["settings", "config", "permission", "enablement", "requirements", "defaults", "cli", "hooks"];
const SUBFOLDERS: &[&str] = &["policies", "agents", "agent", "managed-settings.d"];

/// The most text in the keys that lead to a table or list. Each of its values gets a copy of them.
const MAX_KEY_BYTES: usize = 1024;

#[derive(Default)]
pub struct HostRules {
    rules: Vec<Rule>,
    /// The servers in each of the host's configs.
    servers: Vec<(PathBuf, Entry)>,
    /// The errors for files that could not be read, and whose rules are therefore unknown.
    pub unreadable: Vec<anyhow::Error>,
}

struct Rule {
    file: PathBuf,
    /// The project that the rule is limited to, if any.
    project: Option<PathBuf>,
    /// The keys that lead to it, in lower case and joined by dots.
    keys: String,
    /// A string or a key. For a rule about a command, that command's words.
    words: Vec<String>,
}

impl HostRules {
    /// Collects the rules of the host that reads `location`. `document` is that config's text, and `others`
    /// are more configs that are being adopted.
    pub fn of(location: &Location, document: &Document, others: &[Location]) -> Self {
        let own = location.entries(document);
        let mut projects: BTreeSet<_> = own.iter().filter_map(|entry| entry.project.clone()).collect();
        if location.project().is_none() {
            // The user's own config applies in every project, and these are the ones that are known.
            let listed = document.root.get("projects").and_then(Node::members).unwrap_or_default();
            projects.extend(listed.iter().map(|it| PathBuf::from(&it.key)).filter(|it| it.is_absolute()));
            projects.extend(std::env::current_dir());
            projects.extend(others.iter().filter_map(Location::project).map(PathBuf::from));
        }
        let mut found = Self::default();
        found.add(&location.path, document, location.project().map(Into::into), own);

        let (mut seen, mut beside_configs) = (BTreeSet::from([canonical(&location.path)]), BTreeSet::new());
        let home = dirs::home_dir();
        let in_projects = projects.iter().filter(|it| it.is_dir()).flat_map(|it| hosts::discover(Some(it)));
        for other in hosts::discover(None).into_iter().chain(in_projects) {
            if other.host() != location.host() || other.is_yaml() {
                continue;
            }
            // A home or a project's top holds the settings of every other program too.
            let folder = other.path.parent().map(Path::to_path_buf);
            let project = other.project().map(PathBuf::from);
            let folder = folder.filter(|it| Some(it) != home.as_ref() && Some(it) != project.as_ref());
            beside_configs.extend(folder.map(|it| (it, project.clone())));
            if seen.insert(canonical(&other.path)) {
                match other.open() {
                    Ok((_, document)) => found.add(&other.path, &document, project, other.entries(&document)),
                    Err(cause) => found.unreadable.push(cause),
                }
            }
        }
        let roots =
            home.iter().map(|home| (home, None)).chain(projects.iter().map(|it| (it, Some(it.clone()))));
        let known =
            FOLDERS.iter().filter(|(host, _)| *host == location.host()).flat_map(|(_, folders)| *folders);
        let folders =
            roots.flat_map(|(root, project)| known.clone().map(move |it| (root.join(it), project.clone())));
        for (folder, project) in folders.chain(beside_configs) {
            for file in settings_files(&folder).filter(|file| seen.insert(canonical(file))) {
                let text = files::read_text(&file, 16).map_err(Into::into);
                let added = text.and_then(|text| found.add_text(&file, text, project.clone()));
                found.unreadable.extend(added.err());
            }
        }
        found
    }

    /// Fails if the host keeps this entry from starting, or judges it by its command. An entry with a URL has no `words`.
    pub fn require_adoptable(&self, entry: &Entry, words: &[String]) -> Result<()> {
        for rule in self.applying_to(entry.project.as_deref()) {
            let (file, last) = (rule.file.display(), rule.keys.rsplit('.').next().unwrap_or_default());
            ensure!(
                !last.contains("command")
                    || rule.words.first() != words.first()
                    || !words.starts_with(&rule.words),
                "a rule in {file} names its command, and would no longer match"
            );
            ensure!(
                !words.is_empty() || !rule.keys.ends_with("serverurl"),
                "a rule in {file} judges servers by their URL, and would no longer apply to it"
            );
            let switches_off = ["disabledmcp", "mcp.excluded", "excludemcp", "deniedmcp"];
            // A server that one project disables still runs in the others.
            ensure!(
                rule.project.is_some() && entry.project.is_none()
                    || !switches_off.iter().any(|key| rule.keys.contains(key))
                    || rule.words != std::slice::from_ref(&entry.name),
                "it is disabled in {file}"
            );
        }
        Ok(())
    }

    /// Fails if a setting may refer to this entry, or to one of its `tools`, by a name that a gateway would change.
    pub fn require_unnamed(&self, config: &Path, entry: &Entry, tools: &[String]) -> Result<()> {
        if let Some(file) = self.other_server(config, &entry.keys, entry.project.as_deref()) {
            bail!("{} has a server of the same name, and one of them hides the other", file.display());
        }
        let names: Vec<_> = [&entry.name].into_iter().chain(tools).map(String::as_str).collect();
        if let Some(file) = self.file_naming(&names, entry.project.as_deref()) {
            bail!("a rule in {} names it or one of its tools, and would no longer match", file.display());
        }
        Ok(())
    }

    /// The file of the first rule that may refer to one of these servers or tools.
    pub(super) fn file_naming<'a>(&'a self, names: &[&str], project: Option<&'a Path>) -> Option<&'a Path> {
        let is_named = |rule: &&Rule| names.iter().any(|name| rule.may_refer_to(name));
        self.applying_to(project).find(is_named).map(|rule| rule.file.as_path())
    }

    /// Whether a rule, or a server in another scope, already has a meaning for the last of these keys.
    pub fn is_taken(&self, config: &Path, keys: &[String], project: Option<&Path>) -> bool {
        self.other_server(config, keys, project).is_some() || self.is_listed(keys, project)
    }

    /// Whether a rule is about the whole of the server at these keys, as a list of allowed servers is.
    pub fn is_listed(&self, keys: &[String], project: Option<&Path>) -> bool {
        self.applying_to(project)
            .any(|rule| keys.last().is_some_and(|name| rule.words == std::slice::from_ref(name)))
    }

    fn other_server(&self, config: &Path, keys: &[String], project: Option<&Path>) -> Option<&Path> {
        let is_other = |(file, other): &&(PathBuf, Entry)| {
            keys.last() == Some(&other.name)
                && (file != config || other.keys != keys)
                && overlap(other.project.as_deref(), project)
        };
        self.servers.iter().find(is_other).map(|(file, _)| file.as_path())
    }

    fn applying_to<'a>(&'a self, project: Option<&'a Path>) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().filter(move |rule| overlap(rule.project.as_deref(), project))
    }

    pub(super) fn add_text(&mut self, file: &Path, text: String, project: Option<PathBuf>) -> Result<()> {
        let extension = file.extension().unwrap_or_default();
        if extension == "md" {
            let words = header_words(&text);
            self.rules.extend(words.map(|word| Rule::new(file, &project, "tools", vec![word.into()])));
            return Ok(());
        }
        let syntax = if extension == "toml" { Syntax::Toml } else { Syntax::Json };
        let document = Document::parse(syntax, text).with_context(|| file.display().to_string())?;
        self.add(file, &document, project, Vec::new());
        Ok(())
    }

    fn add(&mut self, file: &Path, document: &Document, project: Option<PathBuf>, entries: Vec<Entry>) {
        let skipped: BTreeSet<_> = entries.iter().map(|entry| entry.keys.clone()).collect();
        // Gemini CLI keeps a file whose top-level keys are the names of servers.
        let is_list = file.file_name().is_some_and(|name| name.to_string_lossy().contains("enablement"));
        let mut pending = vec![(Vec::<String>::new(), &document.root)];
        while let Some((keys, node)) = pending.pop() {
            let has_values = node.members().is_some() || node.items().is_some();
            if has_values && keys.iter().map(String::len).sum::<usize>() > MAX_KEY_BYTES {
                self.unreadable.push(anyhow!("{} has keys of over {MAX_KEY_BYTES} bytes", file.display()));
                continue;
            }
            let (project, below) = match keys.as_slice() {
                [first, folder, below @ ..] if first == "projects" => (Some(folder.into()), below),
                all => (project.clone(), all),
            };
            let path = below.join(".").to_ascii_lowercase();
            let is_rule = is_list || RULE_KEYS.iter().any(|key| path.contains(key));
            let mut keep =
                |words| self.rules.extend(is_rule.then(|| Rule::new(file, &project, &path, words)));
            match (node.members(), node.items()) {
                (Some(members), _) => {
                    for member in members {
                        let keys = [&keys[..], std::slice::from_ref(&member.key)].concat();
                        if !skipped.contains(&keys) {
                            keep(vec![member.key.clone()]);
                            pending.push((keys, &member.node));
                        }
                    }
                }
                (_, Some(items)) if path.ends_with("command") => {
                    keep(items.iter().filter_map(Node::word).collect())
                }
                (_, Some(items)) if is_rule => pending.extend(items.iter().map(|item| (keys.clone(), item))),
                _ => node.word().into_iter().for_each(|word| keep(vec![word])),
            }
        }
        self.servers.extend(entries.into_iter().map(|entry| (file.into(), entry)));
    }
}

impl Rule {
    fn new(file: &Path, project: &Option<PathBuf>, keys: &str, words: Vec<String>) -> Self {
        Self { file: file.into(), project: project.clone(), keys: keys.into(), words }
    }

    /// Whether this may refer to a server or tool of that name, in any host's spelling.
    fn may_refer_to(&self, name: &str) -> bool {
        let [text] = self.words.as_slice() else { return false };
        // `Bash(git *)` is about a shell command, and `Mcp(git:*)` is about a server.
        let is_other = text.split_once('(').is_some_and(|(kind, _)| {
            !kind.is_empty() && kind.chars().all(char::is_alphabetic) && !kind.eq_ignore_ascii_case("mcp")
        });
        if is_other || text.contains(' ') && !name.contains(' ') || self.keys.ends_with("command") {
            return false;
        }
        let name = format!("_{}_", normalize(name));
        let pieces: Vec<_> = text.split(['*', '?']).map(normalize).collect();
        // Next to a wildcard, a part of the name is enough.
        let is_part = |piece: &String| {
            let mut words = piece.split('_').filter(|word| word.len() > 1 && *word != "mcp");
            pieces.len() > 1 && words.next_back().is_some_and(|word| name.contains(word))
        };
        format!("_{}_", normalize(text)).contains(&name) || pieces.iter().any(is_part)
    }
}

/// The words of an agent's definition that may name its tools, which are in a header between two lines of dashes.
pub(super) fn header_words(text: &str) -> impl Iterator<Item = &str> {
    let header = text.strip_prefix("---").and_then(|rest| rest.split("\n---").next()).unwrap_or_default();
    let lines = header.lines().filter(|line| !line.starts_with("description:") && !line.starts_with("name:"));
    let words = lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || ",[]\"'".contains(c)));
    words.filter(|word| word.contains(char::is_alphanumeric))
}

/// Hosts put `_` in the place of characters that a model's API does not take.
fn normalize(text: &str) -> String {
    text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_")
}

fn overlap(left: Option<&Path>, right: Option<&Path>) -> bool {
    left.zip(right).is_none_or(|(left, right)| left.starts_with(right) || right.starts_with(left))
}

/// The files in one of a host's folders that may hold rules.
fn settings_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let has = |file: &Path, extensions: &[&str]| {
        file.is_file() && file.extension().is_some_and(|own| extensions.iter().any(|it| own == *it))
    };
    let is_settings = move |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        has(file, &["json", "jsonc", "toml"]) && FILES.iter().any(|word| name.contains(word))
    };
    let more = SUBFOLDERS.iter().flat_map(move |name| children(&folder.join(name)));
    children(folder).filter(is_settings).chain(more.filter(move |file| has(file, &["json", "toml", "md"])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_unreadable_if_a_very_long_key_leads_to_its_rules() {
        for (length, is_read) in [(MAX_KEY_BYTES - 4, true), (MAX_KEY_BYTES, false)] {
            let (mut rules, key) = (HostRules::default(), "k".repeat(length));
            rules.add_text("a.json".as_ref(), format!(r#"{{"{key}": {{"deny": ["a"]}}}}"#), None).unwrap();
            assert_eq!(
                (rules.is_listed(&["a".into()], None), rules.unreadable.is_empty()),
                (is_read, is_read)
            );
        }
    }
}
