//! Compares a config with what a person has accepted of it.
//!
//! Every difference needs acceptance unless it is known to narrow, so a new key of the config is safe by default.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcp_verify_verifier::Digest;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::paths::project;
use crate::base::home::Home;
use crate::base::{canonical, is_within};

/// The lists of which each entry allows something, so that taking one away needs no acceptance.
const ALLOWING: &str = "tools.*.sandbox.read tools.*.sandbox.write tools.*.sandbox.network tools.*.sandbox.sockets \
    tools.*.sandbox.private tools.*.sandbox.waive tools.*.pass_env audit.waive";

/// The lists of which each entry forbids something, so that adding one needs no acceptance.
const FORBIDDING: &str =
    "revoked.keys revoked.digests revoked.versions tools.*.sandbox.require tools.*.guard.deny";

/// The lists whose entries are shown one by one, though any change to them needs acceptance.
const UNORDERED: &str = "routes.allow routes.ask log.alert log.syslog";

/// The keys that name files which decide what is trusted, or which run outside the sandbox.
const NAMING_FILES: &str = "keys.* registry.ca install.trusted_root log.alert tools.*.ca tools.*.runtime \
    tools.*.credentials.*.command tools.*.guard.contracts.*.*";

/// The keys that grant paths.
const GRANTING_PATHS: &str = "tools.*.sandbox.read tools.*.sandbox.write tools.*.sandbox.sockets";

/// Everything that a config says, apart from its layout and comments.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(BTreeSet<Setting>);

/// One value, or one entry of a list whose order means nothing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Setting {
    key: Vec<String>,
    value: String,
    /// The digests of the files that it names, where those are shared along with the config.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<Digest>,
    /// Where its paths really lead, if they pass through links that are shared along with the config.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    targets: Vec<String>,
}

/// A setting that has come or gone, and that may let a tool do more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    setting: Setting,
    is_added: bool,
}

impl Settings {
    pub fn of(home: &Home, text: &str) -> Result<Self> {
        let (mut table, mut settings) = (text.parse::<Table>()?, Self::default());
        table.remove("format");
        settings.add(home, &project(home), Vec::new(), &Value::Table(table));
        Ok(settings)
    }

    fn add(&mut self, home: &Home, project: &Path, key: Vec<String>, value: &Value) {
        let entries = match value {
            Value::Table(table) => {
                for (name, inner) in table {
                    self.add(home, project, [&key[..], std::slice::from_ref(name)].concat(), inner);
                }
                return;
            }
            Value::Array(list) if [ALLOWING, FORBIDDING, UNORDERED].iter().any(|it| is_among(&key, it)) => {
                list
            }
            _ => std::slice::from_ref(value),
        };
        for entry in entries {
            // A pull can change a script, a key or a link without changing the line that names it.
            let names_files = is_among(&key, NAMING_FILES);
            let has_paths = names_files || is_among(&key, GRANTING_PATHS);
            let paths = if has_paths { named_paths(home, entry) } else { Vec::new() };
            let shared =
                paths.iter().filter(|path| names_files && path.is_file() && is_within(path, project));
            let files = shared.flat_map(|file| Digest::of_file(file)).collect();
            let targets = paths.iter().filter_map(|path| target_of_shared_link(path, project)).collect();
            self.0.insert(Setting { key: key.clone(), value: entry.to_string(), files, targets });
        }
    }

    /// Lists the changes from `accepted` to these settings that need acceptance, in order.
    pub fn changes_since(&self, accepted: &Self) -> Vec<Change> {
        let tools: BTreeSet<_> = self.0.iter().filter_map(Setting::tool).collect();
        let added = self.0.difference(&accepted.0).filter(|it| !is_among(&it.key, FORBIDDING));
        let removed = accepted
            .0
            .difference(&self.0)
            .filter(|it| !is_among(&it.key, ALLOWING) && it.tool().is_none_or(|tool| tools.contains(tool)));
        let change = |is_added| move |setting: &Setting| Change { setting: setting.clone(), is_added };
        let mut changes: Vec<_> = added.map(change(true)).chain(removed.map(change(false))).collect();
        changes.sort();
        changes
    }

    /// Returns these settings as they would be without some changes.
    pub fn apart_from(mut self, changes: &[Change]) -> Self {
        for Change { setting, is_added } in changes {
            _ = if *is_added { self.0.remove(setting) } else { self.0.insert(setting.clone()) };
        }
        self
    }
}

impl Setting {
    fn tool(&self) -> Option<&str> {
        self.key.get(1).filter(|_| self.key[0] == "tools").map(String::as_str)
    }
}

impl Change {
    /// The tool that it is about, unless it is about the whole config.
    pub fn tool(&self) -> Option<&str> {
        self.setting.tool()
    }

    pub fn key(&self) -> String {
        let parts = self.setting.key.iter().map(|part| toml_edit::Key::new(part).to_string());
        parts.collect::<Vec<_>>().join(".")
    }

    pub fn is_about_log(&self) -> bool {
        self.setting.key[0] == "log"
    }

    /// Says what is at stake, where the key may not.
    pub fn caution(&self) -> Option<&'static str> {
        let is = |keys| self.is_added && is_among(&self.setting.key, keys);
        if is("log.alert tools.*.credentials.*.command") {
            Some("this command runs outside the sandbox, with all of your rights")
        } else if is("tools.*.runtime") {
            Some("this program is started outside the sandbox when the tool is installed")
        } else if is("log.syslog") {
            Some("your security log is sent there")
        } else if is("tools.*.sandbox.waive") {
            Some("the tool may run without this layer of the sandbox")
        } else {
            is("tools.*.url")
                .then_some("this server gets your calls, and the variables that its headers name")
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", if self.is_added { '+' } else { '-' }, self.key(), self.setting.value)?;
        self.setting.targets.iter().try_for_each(|target| write!(f, " (a link to {target})"))?;
        self.setting.files.iter().try_for_each(|digest| write!(f, " (file {digest:.12})"))
    }
}

fn is_among(key: &[String], patterns: &str) -> bool {
    patterns.split(' ').any(|pattern| {
        pattern.split('.').count() == key.len()
            && pattern.split('.').zip(key).all(|(wanted, part)| wanted == "*" || wanted == part)
    })
}

/// Reads each word of a value, and each option's value, as a path.
fn named_paths(home: &Home, value: &Value) -> Vec<PathBuf> {
    match value {
        Value::Array(list) => list.iter().flat_map(|inner| named_paths(home, inner)).collect(),
        Value::Table(table) => table.values().flat_map(|inner| named_paths(home, inner)).collect(),
        Value::String(word) => {
            let paths = [Some(&**word), word.split_once('=').map(|(_, value)| value)].into_iter().flatten();
            // Collecting the parts drops a final `/`, with which a link would be followed.
            paths.map(|path| home.resolve(path).components().collect()).collect()
        }
        _ => Vec::new(),
    }
}

/// Says where a path leads, if a link in the project decides that.
fn target_of_shared_link(path: &Path, project: &Path) -> Option<String> {
    let is_shared = |link: &Path| link.parent().is_some_and(|folder| canonical(folder).starts_with(project));
    path.ancestors().find(|step| step.is_symlink() && is_shared(step))?;
    Some(
        mcp_verify_sandbox::real_path(path)
            .map_or("an unknown place".into(), |real| real.display().to_string()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_that_is_known_to_narrow_needs_no_acceptance() {
        let home = Home::locate(Some("/nowhere/team.toml".as_ref()), Some("/nowhere".as_ref())).unwrap();
        let of = |lines: &str| Settings::of(&home, &format!("tools.a.source = 'x'\n{lines}")).unwrap();
        for (old, new, changes) in [
            ("tools.a.sandbox.read = ['x', 'y']", "tools.a.sandbox.read = ['y']", 0),
            ("tools.a.sandbox.read = ['y']", "tools.a.sandbox.read = ['x', 'y']", 1),
            ("tools.a.sandbox.read = ['x']", "tools.a.sandbox.write = ['x']", 1),
            ("", "revoked.versions = ['a@1']", 0),
            ("revoked.versions = ['a@1']", "", 1),
            ("tools.a.guard.allow = []", "", 1),
            ("tools.a.args = ['x', 'y']", "tools.a.args = ['y', 'x']", 2),
            ("tools.b.guard.strict = true", "", 0),
            ("", "novel = true", 1),
        ] {
            assert_eq!(of(new).changes_since(&of(old)).len(), changes, "{old} to {new}");
        }
    }
}
