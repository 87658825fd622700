//! Parses the command lines of runners, such as `npx`, `uvx` and `uv run`, by one table of their options.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Registry {
    Npm,
    Pypi,
}

/// What a runner's option does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It makes no difference to what runs.
    Harmless,
    /// It names the package, so that the first operand is a program.
    From,
    /// It names more packages.
    With,
    Python,
    Registry,
    /// It changes the working folder.
    Directory,
    Project,
    NoProject,
    /// The first operand is a Python module.
    Module,
    /// It ignores what `uv tool install` has installed.
    Isolated,
    SystemCertificates,
    /// Bun runs the program in place of Node.
    Bun,
    /// It changes what runs in a way that is not modelled. An option that no table lists has this role.
    Other,
}

/// A runner's command line, up to its first operand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Runner {
    /// The runner's command, such as `npx` or `pnpm dlx`.
    pub name: &'static str,
    pub registry: Registry,
    /// Each option's role, flag and value. A switch has an empty value.
    options: Vec<(Role, String, String)>,
    /// Where the first operand is among the words.
    pub operand: usize,
}

/// Each row gives a role and the flags that have it. A flag that ends in `=` takes a value.
type Options = &'static [(Role, &'static str)];

const RUNNERS: &[(&str, Registry, &[Options])] = &[
    ("npx", Registry::Npm, &[NPM]),
    ("npm exec", Registry::Npm, &[NPM]),
    ("npm x", Registry::Npm, &[NPM]),
    ("bunx", Registry::Npm, &[BUN, NPM]),
    ("bun x", Registry::Npm, &[BUN, NPM]),
    ("pnpx", Registry::Npm, &[PNPM, NPM]),
    ("pnx", Registry::Npm, &[PNPM, NPM]),
    ("pnpm dlx", Registry::Npm, &[PNPM, NPM]),
    ("yarn dlx", Registry::Npm, &[NPM]),
    ("uvx", Registry::Pypi, &[UV]),
    ("uv tool run", Registry::Pypi, &[UV]),
    ("uv run", Registry::Pypi, &[UV_RUN, UV]),
    ("pipx run", Registry::Pypi, &[PIPX]),
];

const NPM: Options = &[
    (Role::From, "-p= --package="),
    (Role::Registry, "--registry="),
    (
        Role::Harmless,
        "-y --yes -q --quiet -s --silent --verbose --loglevel= --prefer-online --prefer-offline --no-cache \
         --no-progress --no-audit --no-fund --no-color --no-update-notifier --ignore-scripts --allow-scripts= \
         --allow-git= --ignore-existing",
    ),
    (
        Role::Other,
        "-c= --call= --cache= --userconfig= --prefix= --node-options= -w= --workspace= --before= --tag=",
    ),
];
const BUN: Options = &[(Role::Bun, "-b --bun")];
const PNPM: Options = &[(Role::Harmless, "--reporter= --allow-build="), (Role::Other, "-c -C= --dir=")];

const UV: Options = &[
    (Role::From, "--from="),
    (Role::With, "-w= --with="),
    (Role::Python, "-p= --python="),
    (Role::Directory, "--directory="),
    (Role::Project, "--project="),
    (Role::Isolated, "--isolated"),
    (Role::SystemCertificates, "--system-certs --native-tls"),
    (
        Role::Harmless,
        "-q -qq --quiet -v -vv --verbose --color= --no-progress -n --no-cache --refresh --refresh-package= -U \
         --upgrade -P= --upgrade-package= --reinstall --reinstall-package= --link-mode= --compile-bytecode \
         --no-env-file --no-build --no-python-downloads --managed-python --no-managed-python --python-preference=",
    ),
    (
        Role::Other,
        "--with-editable= --with-requirements= -c= --constraints= -b= --build-constraints= --overrides= \
         --env-file= -i= --index= --index-url= --default-index= --extra-index-url= --index-strategy= -f= \
         --find-links= --keyring-provider= --resolution= --prerelease= --exclude-newer= --cache-dir= -C= \
         --config-setting= --config-file= --allow-insecure-host= --python-platform= --torch-backend=",
    ),
];
const UV_RUN: Options = &[
    (Role::Module, "-m --module"),
    (Role::NoProject, "--no-project"),
    // These choose what uv puts in the project's environment, which is pinned as it is.
    (
        Role::Harmless,
        "-s --script --frozen --locked --no-sync --offline --exact --no-dev --extra= --all-extras --group= \
         --all-groups --no-group= --no-default-groups --no-editable --package= --all-packages",
    ),
];
const PIPX: Options = &[
    (Role::From, "--spec="),
    (Role::With, "--with="),
    (Role::Python, "--python="),
    (Role::Harmless, "-q --quiet -v --verbose --no-cache --refresh --no-path-check --skip-maintenance"),
    (Role::Other, "-i= --index-url= --pip-args= --python-args= --backend= --cooldown= --fetch-python="),
];

impl Runner {
    /// Returns `None` unless `program`, with the words after it, is a runner that has an operand.
    pub(super) fn parse(program: &str, words: &[String]) -> Option<Self> {
        RUNNERS.iter().find_map(|&(name, registry, tables)| {
            let mut subcommands = name.split(' ');
            subcommands.next().filter(|first| *first == program)?;
            let (mut rest, mut options) = (words.iter().enumerate().skip(1), Vec::new());
            // Options may stand before a subcommand too, as in `uv --directory DIR run`.
            let operand = loop {
                let (at, word) = rest.next()?;
                if word == "--" && subcommands.clone().next().is_none() {
                    break rest.next()?.0;
                } else if word.starts_with('-') {
                    options.push(option(tables, word, || Some(rest.next()?.1))?);
                } else if let Some(subcommand) = subcommands.next() {
                    (subcommand == word).then_some(())?;
                } else {
                    break at;
                }
            };
            Some(Self { name, registry, options, operand })
        })
    }

    pub fn values(&self, role: Role) -> impl DoubleEndedIterator<Item = &str> {
        self.options.iter().filter(move |option| option.0 == role).map(|option| option.2.as_str())
    }

    /// The value of the last option with this role, which is the one that counts.
    pub fn value(&self, role: Role) -> Option<&str> {
        self.values(role).next_back()
    }

    /// The flag of the first option with this role.
    pub fn flag(&self, role: Role) -> Option<&str> {
        self.options.iter().find(|option| option.0 == role).map(|option| option.1.as_str())
    }

    /// The packages that its options name, in order.
    pub fn packages(&self) -> Vec<&str> {
        self.values(Role::From).chain(self.values(Role::With).flat_map(split_packages)).collect()
    }
}

/// Splits the value of `--with`. A comma starts another package, unless it is among extras or between the parts
/// of a version range.
pub fn split_packages(list: &str) -> Vec<&str> {
    let (mut packages, mut start, mut in_extras) = (Vec::new(), 0, false);
    for (at, letter) in list.char_indices() {
        in_extras = letter == '[' || in_extras && letter != ']';
        if letter == ',' && !in_extras && !list[at + 1..].trim_start().starts_with(['<', '>', '=', '!', '~'])
        {
            packages.push(list[start..at].trim());
            start = at + 1;
        }
    }
    packages.push(list[start..].trim());
    packages
}

/// Reads one option. Its value follows `=`, is joined to a short flag, or is the `next` word.
fn option<'a>(
    tables: &[Options],
    word: &str,
    next: impl FnOnce() -> Option<&'a String>,
) -> Option<(Role, String, String)> {
    let (flag, value) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
    let rows = tables.iter().copied().flatten();
    for (role, known) in rows.flat_map(|(role, flags)| flags.split(' ').map(move |flag| (*role, flag))) {
        let value = match known.strip_suffix('=') {
            Some(known) if known == flag => value.or_else(|| next().map(String::as_str))?,
            Some(short) if short.len() == 2 && word.starts_with(short) => &word[2..],
            None if known == flag && value.is_none_or(|value| value == "true") => "",
            _ => continue,
        };
        return Some((role, known.trim_end_matches('=').into(), value.into()));
    }
    // Only the flag is kept, since the rest may be a secret.
    Some((Role::Other, flag.split_whitespace().next()?.into(), String::new()))
}
