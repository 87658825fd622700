//! The entries of `allow` and `deny`, and the identities that they are matched with.
//!
//! A doubt counts against the source both ways: `allow` matches only the plain spelling, and `deny` every one.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use url::Url;

use super::urls::{UrlRule, matches_glob};
use crate::base::python::{normal_name, without_extras};

const PUBLIC_REGISTRIES: [&str; 2] = ["https://registry.npmjs.org", "https://pypi.org"];

/// Where a tool or a part of it comes from, whatever the config calls it.
#[derive(Clone, Debug)]
pub enum Identity {
    Npm(String),
    Pypi(String),
    Repository(Url),
    Remote(Url),
    /// An npm registry or a Python index, which decides what a package's name stands for.
    Registry(Url),
    /// A folder or file that is pinned in place, by its canonical path.
    Path(PathBuf),
    Bundle(PathBuf),
}

pub(super) struct SourceRule {
    pub written: String,
    pattern: Pattern,
}

enum Pattern {
    Npm(String),
    Pypi(String),
    Repository(UrlRule),
    Remote(UrlRule),
    Registry(UrlRule),
    Path(String),
}

impl Identity {
    pub(super) fn is_public_registry(&self) -> bool {
        matches!(self, Self::Registry(url) if PUBLIC_REGISTRIES.contains(&&*url.origin().ascii_serialization()))
    }
}

/// Shows only the origin of a server or a registry, since some put a token in the path.
impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Npm(name) => write!(f, "npm:{name}"),
            Self::Pypi(name) => write!(f, "pypi:{name}"),
            Self::Repository(url) => write!(f, "git+{url}"),
            Self::Remote(url) => write!(f, "its URL at {}", url.origin().ascii_serialization()),
            Self::Registry(url) => write!(f, "registry:{}", url.origin().ascii_serialization()),
            Self::Path(path) | Self::Bundle(path) => path.display().fmt(f),
        }
    }
}

impl SourceRule {
    /// Fails on an entry that could match nothing, since an administrator would take that for a rule in force.
    pub fn parse(written: &str) -> Result<Self> {
        let (kind, rest) = written.split_once(':').unwrap_or_default();
        let repository = |url| UrlRule::parse(url, &["https", "http", "ssh", "git"]).map(Pattern::Repository);
        let web = |url| UrlRule::parse(url, &["https", "http"]);
        let pattern = match kind.to_ascii_lowercase().as_str() {
            _ if written.starts_with('/') => {
                Pattern::Path(PathBuf::from_iter(Path::new(written).components()).display().to_string())
            }
            "npm" | "pypi" if rest.starts_with("git+") => repository(&rest["git+".len()..])?,
            "npm" => Pattern::Npm(npm_name(rest)?.into()),
            "pypi" => Pattern::Pypi(normal_name(plain_name(rest)?)),
            "registry" => Pattern::Registry(web(rest)?),
            "https" | "http" => Pattern::Remote(web(written)?),
            kind if kind.starts_with("git+") => repository(&written["git+".len()..])?,
            _ => bail!("write npm:NAME, pypi:NAME, https://HOST/PATH, git+URL, registry:URL or a full path"),
        };
        Ok(Self { written: written.into(), pattern })
    }

    pub fn allows(&self, identity: &Identity) -> bool {
        match (&self.pattern, identity) {
            // Old npm packages differ by letter case alone.
            (Pattern::Npm(glob), Identity::Npm(name)) => matches_glob(glob, name),
            (Pattern::Pypi(glob), Identity::Pypi(name)) => {
                matches_glob(glob, &normal_name(without_extras(name)))
            }
            (Pattern::Repository(rule), Identity::Repository(url)) => rule.allows_repository(url),
            (Pattern::Remote(rule), Identity::Remote(url))
            | (Pattern::Registry(rule), Identity::Registry(url)) => rule.allows(url),
            (Pattern::Path(glob), Identity::Path(path)) => matches_glob(glob, &path.to_string_lossy()),
            _ => false,
        }
    }

    pub fn denies(&self, identity: &Identity) -> bool {
        match (&self.pattern, identity) {
            (Pattern::Npm(glob), Identity::Npm(name)) => {
                matches_glob(&glob.to_lowercase(), &name.to_lowercase())
            }
            (
                Pattern::Remote(rule),
                Identity::Remote(url) | Identity::Repository(url) | Identity::Registry(url),
            )
            | (Pattern::Repository(rule), Identity::Repository(url))
            | (Pattern::Registry(rule), Identity::Registry(url)) => rule.denies(url),
            (Pattern::Path(glob), Identity::Path(path) | Identity::Bundle(path)) => {
                // An identity has no links in it, and the entry may name one.
                let (fixed, rest) = glob.split_at(
                    glob.find('*').map_or(glob.len(), |at| glob[..at].rfind('/').unwrap_or_default()),
                );
                let real = format!("{}{rest}", crate::base::canonical(fixed).display());
                path.ancestors()
                    .any(|it| [glob, &real].iter().any(|glob| matches_glob(glob, &it.to_string_lossy())))
            }
            _ => self.allows(identity),
        }
    }
}

/// Returns `name` if some npm package could match it.
fn npm_name(name: &str) -> Result<&str> {
    let bare = name.strip_prefix('@').unwrap_or(name);
    let is_whole = match bare.split_once('/') {
        Some((scope, package)) => {
            plain_name(scope).and(plain_name(package))?;
            name.starts_with(['@', '*'])
        }
        None => plain_name(bare)? == name || name.contains('*'),
    };
    ensure!(is_whole, "write a scope's packages as @scope/name or @scope/*");
    Ok(name)
}

/// Returns `name` if it has only wildcards and the characters of a package's name.
fn plain_name(name: &str) -> Result<&str> {
    ensure!(
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._*".contains(c)),
        "write a package's name alone; versions go under [revoked]"
    );
    Ok(name)
}
