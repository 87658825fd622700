//! Reads the ways in which npm and pip name a package in a Git repository.

use std::fmt;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Registry;
use crate::base::regex;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    /// The kind of package that it holds, and so where its dependencies come from.
    pub registry: Registry,
    /// The address as Git takes it.
    pub url: String,
    /// A branch, a tag or a commit. With none, the default branch is taken.
    pub reference: Option<String>,
    /// The folder of a Python package that is not at the top.
    pub subdirectory: Option<String>,
    /// A Python package's extras, as in `[cli]`. It is empty if there are none.
    pub extras: String,
}

/// npm's short forms, and the hosts that they stand for.
const HOSTS: &[(&str, &str)] =
    &[("github:", "github.com"), ("gitlab:", "gitlab.com"), ("bitbucket:", "bitbucket.org")];

/// The `NAME[EXTRAS] @ ` that may come before an address.
static NAMED: LazyLock<Regex> = LazyLock::new(|| regex(r"^@?[\w./-]+(\[[\w., -]+\])? *@ *(git.*)$"));
/// An address that holds no password or token, since it is stored and shown.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:(?:https?|git)://|ssh://(?:\w[\w.-]*@)?)\w[\w.-]*(?::[0-9]+)?/[\w./~%+-]+$|^file:///[^@#?]+$")
});
/// npm also takes the colon of `git@host:owner/name` in an `ssh://` address.
static SCP_STYLE: LazyLock<Regex> = LazyLock::new(|| regex(r"^(ssh://[^/:]+):([^0-9])"));
static PLAIN: LazyLock<Regex> = LazyLock::new(|| regex(r"^\w[\w./+@-]*$"));

impl Repository {
    /// Reads a repository as npm or pip spells it. Returns `None` if the text names none.
    pub fn parse(registry: Registry, text: &str) -> Option<Result<Self>> {
        let named = NAMED.captures(text);
        let part = |index| Some(named.as_ref()?.get(index)?.as_str());
        let (extras, text) = (part(1).unwrap_or_default(), part(2).unwrap_or(text));
        let short = HOSTS
            .iter()
            .find_map(|(start, host)| Some(format!("https://{host}/{}", text.strip_prefix(start)?)));
        let is_plain_url =
            text.starts_with("git://") || HOSTS.iter().any(|(_, host)| is_project_page(text, host));
        let url = text.strip_prefix("git+").or(is_plain_url.then_some(text)).map(String::from).or(short)?;
        Some(Self::new(registry, &url, extras))
    }

    fn new(registry: Registry, url: &str, extras: &str) -> Result<Self> {
        let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
        let url = SCP_STYLE.replace(url, "$1/$2");
        let (url, reference, subdirectory) = match registry {
            Registry::Npm => (&*url, Some(fragment).filter(|it| !it.is_empty()), None),
            Registry::Pypi => {
                let path = url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at);
                let at = url[path..].find('@').map(|at| path + at);
                let folder = fragment.split('&').find_map(|pair| pair.strip_prefix("subdirectory="));
                (&url[..at.unwrap_or(url.len())], at.map(|at| &url[at + 1..]), folder)
            }
        };
        ensure!(
            ADDRESS.is_match(url),
            "a repository's address must be https://, ssh:// or file://, with no password or token in it; \
             keep those in Git's credential helper"
        );
        ensure!(
            subdirectory.is_none_or(|folder| PLAIN.is_match(folder) && !folder.contains("..")),
            "its `subdirectory` is no folder of the repository"
        );
        let (subdirectory, extras) = (subdirectory.map(Into::into), extras.replace(' ', ""));
        Self { registry, url: url.into(), reference: None, subdirectory, extras }.at(reference)
    }

    /// The same repository at another branch, tag or commit. With none, it stays at the one that it has.
    pub fn at(&self, reference: Option<&str>) -> Result<Self> {
        let Some(reference) = reference else { return Ok(self.clone()) };
        PLAIN.find(reference).with_context(|| format!("{reference:?} is no branch, tag or commit"))?;
        Ok(Self { reference: Some(reference.into()), ..self.clone() })
    }

    /// The path whose last part names the package, until that is fetched.
    pub fn path(&self) -> &str {
        self.subdirectory.as_deref().unwrap_or(self.url.trim_end_matches('/').trim_end_matches(".git"))
    }
}

/// Whether a URL is that of a repository on a known host, which npm takes without `git+`.
fn is_project_page(text: &str, host: &str) -> bool {
    let path = text.strip_prefix("https://").and_then(|rest| rest.strip_prefix(host)?.strip_prefix('/'));
    path.is_some_and(|path| {
        path.split('#').next().unwrap_or(path).trim_end_matches('/').matches('/').count() == 1
    })
}

/// Shows the repository as `add` takes it.
impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, mark) = if self.registry == Registry::Npm { ("npm", '#') } else { ("pypi", '@') };
        write!(f, "{scheme}:git+{}", self.url)?;
        self.reference.iter().try_for_each(|reference| write!(f, "{mark}{reference}"))?;
        self.subdirectory.iter().try_for_each(|folder| write!(f, "#subdirectory={folder}"))
    }
}
