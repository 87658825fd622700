//! Where a tool comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::base::python::without_extras;
use crate::config::ToolName;
use crate::hosts::{Registry, Repository};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// `version` is whatever npm takes after `@`: a version, a tag or a range.
    Npm {
        name: String,
        version: Option<String>,
    },
    /// `name` may end in `[extras]`. `version` is what follows `==`, or a range with its operator.
    Pypi {
        name: String,
        version: Option<String>,
    },
    Git(Repository),
    /// A folder or file that is pinned in place. An empty `command` is worked out from the files.
    Path {
        path: PathBuf,
        command: Vec<String>,
    },
    Bundle(PathBuf),
}

/// The characters with which a range of Python versions starts.
const OPERATORS: [char; 5] = ['<', '>', '=', '~', '!'];

impl Source {
    pub fn parse(text: &str) -> Result<Self> {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "npm" => Self::package(Registry::Npm, rest),
            "pypi" => Self::package(Registry::Pypi, rest),
            _ if Repository::parse(Registry::Npm, text).is_some() => {
                bail!("say which kind of package the repository holds: put npm: or pypi: before its address")
            }
            _ => Self::local(text.as_ref()),
        }
    }

    /// Reads a package as its registry's installer spells it.
    pub fn package(registry: Registry, text: &str) -> Result<Self> {
        if let Some(repository) = Repository::parse(registry, text) {
            return repository.map(Self::Git);
        }
        if registry == Registry::Npm {
            return match text.rsplit_once('@').filter(|(name, _)| !name.is_empty()) {
                Some((name, version)) => Self::npm(name, Some(version)),
                None => Self::npm(text, None),
            };
        }
        let text = text.replace(' ', "");
        let (name, version) = text.split_at(text.find(['=', '@', '<', '>', '~', '!']).unwrap_or(text.len()));
        let exact =
            version.strip_prefix("==").filter(|rest| !rest.starts_with('=')).or(version.strip_prefix('@'));
        Self::pypi(name, exact.or(Some(version).filter(|range| !range.is_empty())))
    }

    /// The argument that has an installer take this package from its registry.
    pub fn requirement(&self) -> Result<String> {
        Ok(match self {
            Self::Npm { name, version } => format!("{name}@{}", version.as_deref().unwrap_or("latest")),
            Self::Pypi { name, version: Some(range) } if range.starts_with(OPERATORS) => {
                format!("{name}{range}")
            }
            Self::Pypi { name, version: Some(version) } => format!("{name}=={version}"),
            Self::Pypi { name, version: None } => name.clone(),
            other => bail!("{other} is no package of a registry"),
        })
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
                core == "*" || is_plain(core, "-.+*<>=^~| ") && !is_archive(core),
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
            let core = version.trim_start_matches(OPERATORS);
            ensure!(is_plain(core, "-._+!*,<>=~") && !is_archive(core), "{version:?} is no version or range");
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

    /// The same source at `version`, or at its latest. A repository's version is a branch, tag or commit, and
    /// a bundle's is another file.
    pub fn at(&self, version: Option<&str>) -> Result<Self> {
        match (self, version) {
            (Self::Npm { name, .. }, _) => Self::npm(name, version),
            (Self::Pypi { name, .. }, _) => Self::pypi(name, version),
            (Self::Git(repository), _) => repository.at(version).map(Self::Git),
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
            Self::Npm { name, .. } | Self::Pypi { name, .. } => without_extras(name).into(),
            Self::Git(repository) => repository.path().into(),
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
            Self::Git(repository) => repository.fmt(f),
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
            ("pypi:weather[a, b] >= 1, <2", "weather", Some(">=1,<2")),
            ("pypi:weather[cli]@latest", "weather", None),
            ("pypi:weather===1.0", "weather", Some("===1.0")),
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
    fn no_flag_path_or_url_reaches_an_installer() {
        for text in [
            "npm:",
            "npm:--global",
            "npm:user/repo",
            "npm:../folder",
            "npm:x.tgz",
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

    #[test]
    fn each_spelling_of_a_repository_gives_its_address_and_reference() {
        for (text, shown, name) in [
            ("npm:github:o/notes-mcp", "npm:git+https://github.com/o/notes-mcp", "notes"),
            ("npm:x@gitlab:o/r#v1.2", "npm:git+https://gitlab.com/o/r#v1.2", "r"),
            ("npm:https://github.com/o/r#a/b", "npm:git+https://github.com/o/r#a/b", "r"),
            ("npm:git+ssh://git@host:o/r.git", "npm:git+ssh://git@host/o/r.git", "r"),
            ("pypi:git+ssh://git@host/o/r.git@a/b", "pypi:git+ssh://git@host/o/r.git@a/b", "r"),
            (
                "pypi:x[a, b] @ git+https://host/r@v1#egg=x&subdirectory=src/time",
                "pypi:git+https://host/r@v1#subdirectory=src/time",
                "time",
            ),
        ] {
            let source = Source::parse(text).unwrap();
            assert_eq!((&*source.to_string(), source.default_name().unwrap().as_str()), (shown, name));
        }
    }

    #[test]
    fn no_secret_option_or_other_transport_reaches_git() {
        for text in [
            "npm:git+https://hunter2@host/r",
            "pypi:git+https://me:hunter2@host/r",
            "npm:git+ssh://-oProxyCommand=x/r",
            "npm:git+ext::sh",
            "npm:github:o/r#--orphan",
            "npm:github:o/r#semver:^1",
            "pypi:git+https://host/r#subdirectory=a/../..",
        ] {
            assert!(!format!("{:#}", Source::parse(text).unwrap_err()).contains("hunter2"), "{text}");
        }
    }
}
