//! Audits the files of a tree, whether or not it is signed.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow};
use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::{self as verifier, Kind, Manifest, Owners, Survey};

use super::{Finding, Subject, permissions, report};
use crate::advisories::releases;
use crate::base::terminal::count;
use crate::config::Config;
use crate::scan::Collector;
use crate::tool::revocations;

/// The extensions of archives, whose files no search would see.
const ARCHIVES: &[&str] = &["mcpb", "dxt", "zip", "whl", "tgz", "tar", "gz", "xz", "bz2", "zst"];

pub struct Tree<'a> {
    pub root: &'a Path,
    pub manifest: &'a Manifest,
}

/// Audits a folder or file that is no configured tool. Revocations apply to it all the same.
pub fn unconfigured(root: &Path, config: &Config) -> Subject {
    let mut subject = Subject::new(report::Kind::Path, root.display(), root);
    let is_archive = root.is_file()
        && root.extension().is_some_and(|own| ARCHIVES.iter().any(|it| own.eq_ignore_ascii_case(it)));
    let surveyed = if is_archive {
        Err(anyhow!("it is an archive; unpack it, and audit the folder"))
    } else {
        survey(root).and_then(|(survey, mut found)| {
            let revoked = revocations::in_force(config)?.in_tree(&survey.manifest);
            found.extend(revoked.iter().map(|finding| refusal(root, finding)));
            Ok((survey, found))
        })
    };
    (subject.summary, subject.findings) = match surveyed {
        Ok((survey, found)) => {
            let tree = Tree { root, manifest: &survey.manifest };
            subject.packages = tree.packages();
            let unread = survey.unread.iter().map(|finding| refusal(root, finding));
            (format!("not verified, {}", tree.summary()), unread.chain(found).collect())
        }
        Err(cause) => ("not audited".into(), vec![unreadable(&cause).in_file(root)]),
    };
    subject
}

/// Reads and audits a tree as it is now, with no manifest to compare it to.
pub fn survey(root: &Path) -> Result<(Survey, Vec<Finding>)> {
    let collector = Collector::default();
    let survey = Survey::new(root, &collector)?;
    let findings = Tree { root, manifest: &survey.manifest }.findings(&collector);
    Ok((survey, findings))
}

/// Turns a reason for which `check` would refuse into a high finding.
pub fn refusal(root: &Path, found: &verifier::Finding) -> Finding {
    let finding =
        Finding::new(found.code, Severity::High, &found.message, crate::tool::report::advice(found.code));
    let file = found.path.as_ref().map(|path| if root.is_dir() { root.join(path) } else { root.into() });
    Finding { path: found.path.clone(), file, ..finding }
}

pub fn unreadable(cause: &anyhow::Error) -> Finding {
    refusal(Path::new(""), &verifier::Finding::new(verifier::Code::Unreadable, format!("{cause:#}")))
}

impl Tree<'_> {
    pub fn summary(&self) -> String {
        let (files, packages) = (self.manifest.entries().len(), self.manifest.packages().len());
        format!("{}, {}", count(files, "file"), count(packages, "package"))
    }

    pub fn packages(&self) -> report::Packages {
        report::Packages { root: self.root.into(), releases: releases(self.root, self.manifest.packages()) }
    }

    /// Gives the tree's findings. `collector` must have inspected this tree's files.
    pub fn findings(&self, collector: &Collector) -> Vec<Finding> {
        let writable = permissions::within(self.root, self.manifest, collector);
        let at_paths = writable.into_iter().chain(hints(self.manifest, collector));
        let at_paths = at_paths.map(|(path, finding)| self.at(&path, finding));
        self.links().chain(permissions::of(self.root, Severity::Medium)).chain(at_paths).collect()
    }

    fn at(&self, path: &str, finding: Finding) -> Finding {
        let file = if self.manifest.kind() == Kind::Tree { self.root.join(path) } else { self.root.into() };
        Finding { path: Some(path.into()), file: Some(file), ..finding }
    }

    fn links(&self) -> impl Iterator<Item = Finding> {
        let mut has_named_interpreter = false;
        self.manifest.entries().iter().filter_map(move |entry| {
            let (path, target) = (entry.path.as_str(), self.manifest.escaping_link(entry)?);
            let (severity, message, fix) = if !self.is_interpreter(path) {
                let fix = "Put a copy in the link's place, or remove it, and sign again.";
                (Severity::Medium, format!("it leads to {target}, which no signature covers"), fix)
            } else if !std::mem::replace(&mut has_named_interpreter, true) {
                let fix = "Every virtual environment has this link. `mcp-verify lock --runtime` pins the interpreter.";
                (Severity::Low, "it leads to the interpreter, outside the tree".into(), fix)
            } else {
                return None;
            };
            Some(self.at(path, Finding::new("link-leaves-tree", severity, message, fix)))
        })
    }

    /// Whether a link is one of a virtual environment's several names for its Python.
    fn is_interpreter(&self, path: &str) -> bool {
        let Some((venv, name)) = path.rsplit_once("bin/") else { return false };
        let is_python = |name: &str| name.starts_with("python") || name.starts_with("pypy");
        // A version may follow, with the letters of a free-threaded or debug build.
        let bare = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".tdm".contains(c));
        let real = |path: &str| self.root.join(path).canonicalize().ok();
        let target = real(path);
        ["python", "pypy", "𝜋thon"].contains(&bare)
            && self.manifest.entry(&format!("{venv}pyvenv.cfg")).is_some()
            && target == real(&format!("{venv}bin/python"))
            // A link that leads nowhere runs nothing.
            && target.is_none_or(|real| real.file_name().and_then(|name| name.to_str()).is_some_and(is_python))
    }
}

/// Sums up the hints as one finding for each kind in each package, with the path of its first file. A rare
/// hint, or one in a file outside any package, gets a finding of its own.
fn hints(manifest: &Manifest, collector: &Collector) -> Vec<(String, Finding)> {
    let (owners, seen) = (Owners::new(manifest.packages()), collector.seen());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (path, seen) in seen.iter() {
        for found in &seen.matches {
            let package = owners.of(path);
            let alone = (package.is_none() || found.severity > Severity::Low).then_some(path);
            groups.entry((found.hint, package, alone)).or_default().push((path, found));
        }
    }
    let summaries = groups.into_iter().map(|((hint, package, _), files)| {
        let (path, found) = files[0];
        let mut message = format!("it {}", found.what);
        if let Some(package) = package {
            message += &match files.len() - 1 {
                0 => format!(" (in {package})"),
                more => format!(" (in {package}, with {})", count(more, "more such file")),
            };
        }
        let finding = Finding {
            hint: true,
            is_routine: found.severity == Severity::Low && files.iter().all(|(path, _)| is_installed(path)),
            line: found.line,
            package: package.map(|package| package.name.clone()),
            ..Finding::new(hint, found.severity, message, hint.fix())
        };
        (path.clone(), finding)
    });
    summaries.collect()
}

/// Whether npm or pip put a file there, as opposed to the tool's own author or its user.
fn is_installed(path: &str) -> bool {
    path.split('/').any(|name| ["node_modules", "site-packages"].contains(&name))
}
