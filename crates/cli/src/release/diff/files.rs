use std::collections::{BTreeSet, HashMap};

use mcp_verify_verifier::{Content, Entry, Manifest, Owners, Package};
use serde::Serialize;

#[derive(Serialize)]
pub struct FileChange<'a> {
    pub path: &'a str,
    pub change: Change,
    /// The name and version of the package that owns it.
    pub package: Option<String>,
    /// Whether the other manifest has the same release of that package, with this file different.
    pub same_version: bool,
    /// Whether that package is the tool itself.
    #[serde(skip)]
    pub is_own: bool,
    pub risks: Vec<Risk>,
    pub old: Option<&'a Entry>,
    pub new: Option<&'a Entry>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Removed,
    Modified,
}

/// A way for a file to run that reading the source would not show.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Risk {
    NewExecutable,
    NativeModule,
    /// Python runs these at every start.
    PthFile,
    EscapingLink,
}

struct Tree<'a> {
    manifest: &'a Manifest,
    owners: Owners<'a>,
    by_name: HashMap<&'a str, Vec<&'a Package>>,
}

/// Lists every path that differs, in order.
pub fn changes<'a>(old: &'a Manifest, new: &'a Manifest) -> Vec<FileChange<'a>> {
    let paths: BTreeSet<_> =
        old.entries().iter().chain(new.entries()).map(|entry| entry.path.as_str()).collect();
    let (before, after) = (Tree::new(old), Tree::new(new));
    let compare = |path| {
        let (old, new) = (old.entry(path), new.entry(path));
        let change = match (old, new) {
            _ if old == new => return None,
            (None, _) => Change::Added,
            (_, None) => Change::Removed,
            _ => Change::Modified,
        };
        // An installer can move a package, which changes every path and no file. So each file is compared
        // with its counterpart in the other tree's copy of the same release.
        let (was, is) = (old.and(before.owners.of(path)), new.and(after.owners.of(path)));
        let changed_in_new = is.filter(|is| {
            before.counterpart(is, path).is_some_and(|other| other != new.map(|new| &new.content))
        });
        let changed_in_old = was.filter(|was| match after.counterpart(was, path) {
            Some(Some(other)) => new.is_some() && old.is_some_and(|old| old.content != *other),
            other => other.is_some(),
        });
        let changed_in = changed_in_new.or(changed_in_old);
        let package = changed_in.or(is).or(was).map(Package::to_string);
        let risks = new.map(|new| risks(after.manifest, old, new)).unwrap_or_default();
        let is_own = is.is_some_and(|it| after.is_tool(it)) || was.is_some_and(|it| before.is_tool(it));
        Some(FileChange {
            path,
            change,
            package,
            same_version: changed_in.is_some(),
            is_own,
            risks,
            old,
            new,
        })
    };
    paths.into_iter().filter_map(compare).collect()
}

impl<'a> Tree<'a> {
    fn new(manifest: &'a Manifest) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for package in manifest.packages() {
            by_name.entry(package.name.as_str()).or_default().push(package);
        }
        Self { manifest, owners: Owners::new(manifest.packages()), by_name }
    }

    fn is_tool(&self, package: &Package) -> bool {
        package.name == self.manifest.name() || package.paths.first().is_some_and(|path| path == ".")
    }

    /// Finds what this tree's copy of `package` holds in place of `path`. The outer `None` means that this
    /// tree lacks the release, and the inner one that its copy lacks the file.
    fn counterpart(&self, package: &Package, path: &str) -> Option<Option<&'a Content>> {
        let copies =
            self.by_name.get(package.name.as_str())?.iter().filter(|copy| copy.is_same_release(package));
        let copy = copies.min_by_key(|copy| copy.paths.first() != package.paths.first())?;
        Some(self.manifest.entry(&package.path_in(copy, path)).map(|entry| &entry.content))
    }
}

fn risks(manifest: &Manifest, old: Option<&Entry>, new: &Entry) -> Vec<Risk> {
    let executable = |entry: &Entry| matches!(entry.content, Content::File { executable: true, .. });
    let name = new.path.as_str().rsplit('/').next().unwrap_or_default().to_lowercase();
    let native = [".node", ".so", ".dylib", ".dll", ".pyd", ".exe", ".wasm"];
    let risks = [
        (Risk::NewExecutable, executable(new) && !old.is_some_and(executable)),
        (Risk::NativeModule, native.iter().any(|suffix| name.ends_with(suffix)) || name.contains(".so.")),
        (Risk::PthFile, name.ends_with(".pth")),
        (Risk::EscapingLink, manifest.escaping_link(new).is_some()),
    ];
    risks.into_iter().filter_map(|(risk, present)| present.then_some(risk)).collect()
}
