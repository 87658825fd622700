//! Parses the command lines of package runners, such as `npx` and `uvx`.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registry {
    Npm,
    Pypi,
}

/// A package that a runner fetches when the host starts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    /// The runner's command, such as `npx` or `pnpm dlx`.
    pub runner: &'static str,
    pub registry: Registry,
    /// The package as the command spells it, such as `pkg@latest`.
    pub specifier: String,
    /// The name with any extras, as in `pkg[cli]`. It is `None` for a URL, a repository or a folder.
    pub name: Option<String>,
    /// A version, a range or a tag, without `@` or `==`. `latest` is `None`.
    pub version: Option<String>,
    /// The program to run, where the command names one apart from the package.
    pub bin: Option<String>,
    /// The runner's options that change what is installed, without their values.
    pub options: Vec<String>,
    /// Where the server's own arguments start among the words.
    pub args_from: usize,
}

const RUNNERS: &[(&str, Registry)] = &[
    ("npx", Registry::Npm),
    ("npm exec", Registry::Npm),
    ("npm x", Registry::Npm),
    ("bunx", Registry::Npm),
    ("bun x", Registry::Npm),
    ("pnpx", Registry::Npm),
    ("pnpm dlx", Registry::Npm),
    ("yarn dlx", Registry::Npm),
    ("uvx", Registry::Pypi),
    ("uv tool run", Registry::Pypi),
    ("pipx run", Registry::Pypi),
];

/// Options that make no difference to what is installed.
const HARMLESS: &[&str] = &[
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "-s",
    "--silent",
    "--prefer-online",
    "--prefer-offline",
    "--no-cache",
    "--refresh",
    "--isolated",
    "--no-progress",
    "--native-tls",
    "--ignore-scripts",
    "--",
];

const WITH_VALUE: &[&str] = &[
    "--registry",
    "--cache",
    "--userconfig",
    "--prefix",
    "--node-options",
    "-c",
    "--call",
    "--loglevel",
    "-w",
    "--with",
    "--with-editable",
    "--with-requirements",
    "-p",
    "--python",
    "-i",
    "--index",
    "--index-url",
    "--default-index",
    "--extra-index-url",
    "-f",
    "--find-links",
    "--constraints",
    "--overrides",
    "--env-file",
    "--directory",
    "--project",
    "--prerelease",
    "--exclude-newer",
    "--refresh-package",
    "--cache-dir",
    "--pip-args",
];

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
    /// Returns `None` unless `program`, with the words after it, is a runner that is given a package.
    pub(super) fn parse(program: &str, words: &[String]) -> Option<Self> {
        let starts = |runner: &str| {
            let given = [program].into_iter().chain(words.iter().skip(1).map(String::as_str));
            given.take(runner.split(' ').count()).eq(runner.split(' '))
        };
        let &(runner, registry) = RUNNERS.iter().find(|(runner, _)| starts(runner))?;
        let naming: &[&str] =
            if registry == Registry::Npm { &["-p", "--package"] } else { &["--from", "--spec"] };
        let (mut at, mut named, mut options) = (runner.split(' ').count(), None, Vec::new());
        while let Some(word) = words.get(at).filter(|word| word.starts_with('-')) {
            let (flag, mut value) =
                word.split_once('=').map_or((&**word, None), |(flag, value)| (flag, Some(value)));
            at += 1;
            if value.is_none() && (naming.contains(&flag) || WITH_VALUE.contains(&flag)) {
                value = words.get(at).map(String::as_str);
                at += 1;
            }
            if naming.contains(&flag) && named.is_none() {
                named = value;
            } else if !HARMLESS.contains(&flag) {
                options.push(flag.split_whitespace().next().unwrap_or_default().into());
            }
        }
        let first = words.get(at)?;
        let (name, version) = specifier(registry, named.unwrap_or(first)).unzip();
        // `npm exec` takes the separator for itself; the others pass it on.
        let separator = runner.starts_with("npm ") && words.get(at + 1).is_some_and(|word| word == "--");
        Some(Self {
            runner,
            registry,
            specifier: named.unwrap_or(first).into(),
            name,
            version: version.flatten(),
            bin: named.map(|_| first.clone()),
            options,
            args_from: at + 1 + usize::from(separator),
        })
    }

    /// Whether the version names one release. Its dependencies still float.
    pub fn is_exact(&self) -> bool {
        let exact = if self.registry == Registry::Npm { &EXACT_NPM } else { &EXACT_PYPI };
        self.version.as_ref().is_some_and(|version| exact.is_match(version))
    }
}

fn specifier(registry: Registry, text: &str) -> Option<(String, Option<String>)> {
    let parts = if registry == Registry::Npm { &NPM } else { &PYPI }.captures(text)?;
    let is_file = [".tgz", ".tar.gz", ".whl", ".py"].iter().any(|ending| parts[1].ends_with(ending));
    let version: String = parts.iter().skip(2).flatten().map(|part| part.as_str()).collect();
    let version = Some(version).filter(|version| !version.is_empty() && version != "latest");
    (!is_file).then(|| (parts[1].into(), version))
}
