//! Tells which package a runner, such as `npx` or `uvx`, fetches.

use std::sync::LazyLock;

use regex::Regex;

use super::{Registry, Role, Runner};
use crate::base::regex;

/// A package that a runner fetches when the host starts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    pub runner: Runner,
    /// The package as the command spells it, such as `pkg@latest`.
    pub specifier: String,
    /// The name with any extras, as in `pkg[cli]`. It is `None` for a URL, a repository or a folder.
    pub name: Option<String>,
    /// A version, a range or a tag, without `@` or `==`. `latest` is `None`.
    pub version: Option<String>,
    /// The program to run, where the command names one apart from the package.
    pub bin: Option<String>,
    /// Where the server's own arguments start among the words.
    pub args_from: usize,
}

static NPM: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^((?:@[A-Za-z0-9][A-Za-z0-9_.-]*/)?[A-Za-z0-9][A-Za-z0-9_.-]*)(?:@([A-Za-z0-9 .^~<>=*|+-]*))?$")
});
static PYPI: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^([A-Za-z0-9][A-Za-z0-9_.-]*(?:\[[A-Za-z0-9_., -]+\])?) *(?:(?:@|==|([<>~!])) *([A-Za-z0-9 .,<>=!~*+-]+))?$",
    )
});
static EXACT_NPM: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^[0-9]+\.[0-9]+\.[0-9]+([-+][A-Za-z0-9.+-]+)?$"));
static EXACT_PYPI: LazyLock<Regex> = LazyLock::new(|| regex(r"^[0-9][A-Za-z0-9.!+-]*$"));

impl Package {
    /// The package that an option names, or else the first operand.
    pub(super) fn of(runner: Runner, words: &[String]) -> Self {
        let named = runner.values(Role::From).next().map(String::from);
        Self::new(runner, named, words)
    }

    /// With a `named` package, the first operand is its program.
    pub fn new(runner: Runner, named: Option<String>, words: &[String]) -> Self {
        let (at, first) = (runner.operand, &words[runner.operand]);
        let bin = named.as_ref().map(|_| first.clone());
        let specifier = named.unwrap_or_else(|| first.clone());
        let (name, version) = name_and_version(runner.registry, &specifier).unzip();
        // `npm exec` takes the first separator for itself; the others pass it on.
        let separator = runner.name.starts_with("npm ")
            && words[at - 1] != "--"
            && words.get(at + 1).is_some_and(|word| word == "--");
        Self {
            runner,
            specifier,
            name,
            version: version.flatten(),
            bin,
            args_from: at + 1 + usize::from(separator),
        }
    }

    /// Whether the version names one release. Its dependencies still float.
    pub fn is_exact(&self) -> bool {
        let exact = if self.runner.registry == Registry::Npm { &EXACT_NPM } else { &EXACT_PYPI };
        self.version.as_ref().is_some_and(|version| exact.is_match(version))
    }
}

fn name_and_version(registry: Registry, text: &str) -> Option<(String, Option<String>)> {
    let parts = if registry == Registry::Npm { &NPM } else { &PYPI }.captures(text)?;
    let is_file = [".tgz", ".tar.gz", ".whl", ".py"].iter().any(|ending| parts[1].ends_with(ending));
    let version: String = parts.iter().skip(2).flatten().map(|part| part.as_str()).collect();
    let version = Some(version).filter(|version| !version.is_empty() && version != "latest");
    (!is_file).then(|| (parts[1].into(), version))
}
