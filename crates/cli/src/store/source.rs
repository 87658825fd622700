//! Where a tool comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::config::ToolName;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// `version` is whatever npm takes after `@`: a version, a tag or a range.
    Npm {
        name: String,
        version: Option<String>,
    },
    /// `name` may end in `[extras]`.
    Pypi {
        name: String,
        version: Option<String>,
    },
    /// A folder or file that is pinned in place. An empty `command` is worked out from the files.
    Path {
        path: PathBuf,
        command: Vec<String>,
    },
    Bundle(PathBuf),
}

impl Source {
    pub fn parse(text: &str) -> Result<Self> {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "npm" => match rest.rsplit_once('@').filter(|(name, _)| !name.is_empty()) {
                Some((name, version)) => Self::npm(name, Some(version)),
                None => Self::npm(rest, None),
            },
            "pypi" => match rest.split_once("==").or(rest.split_once('@')) {
                Some((name, version)) => Self::pypi(name.trim(), Some(version.trim())),
                None => Self::pypi(rest, None),
            },
            _ => Self::local(text.as_ref()),
        }
    }

    /// Checks an npm package. Its name and version become npm's arguments, so neither may be a flag, path or
    /// URL.
    pub fn npm(name: &str, version: Option<&str>) -> Result<Self> {
        let parts = name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')).unwrap_or((name, name));
        ensure!(
            is_plain(parts.0, "-._") && is_plain(parts.1, "-._"),
            "{name:?} is no name of an npm package"
        );
        if let Some(version) = version {
            let core = version.trim_start_matches(['^', '~', '<', '>', '=']);
            ensure!(
                core == "*" || is_plain(core, "-.+*<>= ") && !is_archive(core),
                "{version:?} is no version, tag or range"
            );
        }
        ensure!(!is_archive(name), "npm would take {name} for a file; unpack it, and add the folder");
        Ok(Self::Npm { name: name.into(), version: version.map(Into::into) })
    }

    pub fn pypi(name: &str, version: Option<&str>) -> Result<Self> {
        ensure!(
            is_plain(name, "-._[],") && !is_archive(name),
            "{name:?} is no name of a PyPI package; write pypi:NAME or pypi:NAME==VERSION"
        );
        let version = version.filter(|version| *version != "latest");
        if let Some(version) = version {
            ensure!(is_plain(version, "-._+!*") && !is_archive(version), "{version:?} is no version");
        }
        Ok(Self::Pypi { name: name.into(), version: version.map(Into::into) })
    }

    pub fn local(path: &Path) -> Result<Self> {
        let real = path.canonicalize().with_context(|| {
            format!(
                "{} is no npm:NAME, pypi:NAME or https:// URL, and cannot be used as a path",
                path.display()
            )
        })?;
        let is_bundle =
            |extension: &std::ffi::OsStr| ["mcpb", "dxt"].iter().any(|e| extension.eq_ignore_ascii_case(e));
        Ok(match real.is_file() && path.extension().is_some_and(is_bundle) {
            true => Self::Bundle(real),
            false => Self::Path { path: real, command: Vec::new() },
        })
    }

    /// The same source at `version`, or at its latest. A bundle's version is another file.
    pub fn at(&self, version: Option<&str>) -> Result<Self> {
        match (self, version) {
            (Self::Npm { name, .. }, _) => Self::npm(name, version),
            (Self::Pypi { name, .. }, _) => Self::pypi(name, version),
            (_, None) => Ok(self.clone()),
            (Self::Bundle(_), Some(file)) => Path::new(file)
                .canonicalize()
                .map(Self::Bundle)
                .with_context(|| format!("for a bundle, --to takes the new file, and {file} cannot be used")),
            (Self::Path { path, .. }, Some(_)) => {
                bail!("--to does not apply: `update` pins what is at {}", path.display())
            }
        }
    }

    /// Derives a tool's name, such as `filesystem` for `@modelcontextprotocol/server-filesystem` and
    /// `playwright` for `@playwright/mcp`.
    pub fn default_name(&self) -> Result<ToolName> {
        let full = match self {
            Self::Npm { name, .. } | Self::Pypi { name, .. } => name.split('[').next().unwrap_or(name).into(),
            Self::Path { path, .. } if path.is_dir() => path.to_string_lossy(),
            Self::Path { path, .. } | Self::Bundle(path) => {
                path.with_extension("").to_string_lossy().into_owned().into()
            }
        };
        let short_name = |part: &str| {
            let words = part.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_ascii_lowercase);
            let words: Vec<_> =
                words.filter(|word| !["", "mcp", "server"].contains(&word.as_str())).collect();
            ToolName::try_from(format!("{:.32}", words.join("-"))).ok()
        };
        full.rsplit('/').take(2).find_map(short_name).with_context(|| format!("choose a --name for {self}"))
    }
}

/// Shows the source as `add` takes it, without a version.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Npm { name, .. } => write!(f, "npm:{name}"),
            Self::Pypi { name, .. } => write!(f, "pypi:{name}"),
            Self::Path { path, .. } | Self::Bundle(path) => path.display().fmt(f),
        }
    }
}

fn is_plain(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_archive(text: &str) -> bool {
    [".tgz", ".tar", ".gz", ".whl", ".zip"].iter().any(|ending| text.to_ascii_lowercase().ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_parse_and_get_short_names() {
        for (text, name, version) in [
            ("npm:@modelcontextprotocol/server-filesystem", "filesystem", None),
            ("npm:@playwright/mcp@latest", "playwright", Some("latest")),
            ("NPM:Some_Tool-mcp@^1.2", "some-tool", Some("^1.2")),
            ("pypi:mcp-server-git==1!2.0.post1", "git", Some("1!2.0.post1")),
            ("pypi:weather[cli]@latest", "weather", None),
        ] {
            let source = Source::parse(text).unwrap();
            assert_eq!(source.default_name().unwrap().as_str(), name);
            let (Source::Npm { version: parsed, .. } | Source::Pypi { version: parsed, .. }) = source else {
                panic!("{text} is a package")
            };
            assert_eq!(parsed.as_deref(), version);
        }
    }

    #[test]
    fn nothing_but_a_registry_package_reaches_an_installer() {
        for text in [
            "npm:",
            "npm:--global",
            "npm:user/repo",
            "npm:../folder",
            "npm:x.tgz",
            "npm:x@github:user/repo",
            "npm:x@npm:y",
            "npm:x@.",
            "npm:x@y.tgz",
            "pypi:-rfile",
            "pypi:x.whl",
            "pypi:x @ https://example.com/x",
            "pypi:x==1; os_name",
        ] {
            assert!(Source::parse(text).is_err(), "{text}");
        }
    }
}
