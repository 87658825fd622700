//! Works out what `uvx NAME` and `pipx run NAME` run, and in which environments they have run it before.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mcp_verify_verifier::files;

use super::entry_context::EntryContext;
use crate::base::children;
use crate::base::python::name_in;
use crate::hosts::{Package, Role};
use crate::install::site_packages;

/// An environment, and one package that it holds.
pub struct Environment {
    pub site_packages: PathBuf,
    pub name: String,
    pub version: String,
    /// The package's own top-level modules.
    pub modules: BTreeSet<PathBuf>,
    /// Whether pip or uv took it from an index, and not from a folder, a repository or a system's package.
    pub is_from_index: bool,
    /// Whether `uv tool install` made it. uvx then runs this version, and does not look for a later one.
    pub is_installed_tool: bool,
}

impl Environment {
    /// Lists the packages of a `site-packages`.
    pub fn all_in(site_packages: &Path) -> impl Iterator<Item = Self> {
        children(site_packages).filter_map(|info| Self::of(&info, None))
    }

    pub fn holding(site_packages: &Path, name: &str) -> Option<Self> {
        children(site_packages).find_map(|info| Self::of(&info, Some(name)))
    }

    fn of(info: &Path, wanted: Option<&str>) -> Option<Self> {
        let (name, version) = info.file_name()?.to_str()?.strip_suffix(".dist-info")?.split_once('-')?;
        let (name, site_packages) =
            (Some(name_in(name)).filter(|it| wanted.is_none_or(|name| name == it))?, info.parent()?);
        let record = files::read_text(&info.join("RECORD"), 16).ok()?;
        let tops = record
            .lines()
            .filter_map(|line| line.split(['/', ',']).next())
            .filter(|top| !["", ".."].contains(top));
        let installer = files::read_text(&info.join("INSTALLER"), 1).unwrap_or_default();
        Some(Self {
            name,
            version: version.into(),
            modules: tops.map(|top| site_packages.join(top)).collect(),
            is_from_index: ["pip", "uv"].contains(&installer.trim())
                && !info.join("direct_url.json").exists(),
            is_installed_tool: false,
            site_packages: site_packages.into(),
        })
    }
}

/// Lists the environments that hold the package, with the most recently changed last. An error says why `add
/// pypi:NAME` would install something else.
pub fn environments(package: &Package, context: &EntryContext<'_>) -> Result<Vec<Environment>> {
    for (variable, value) in context.variables() {
        let moves_settings = ["HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"].contains(&variable);
        ensure!(
            !moves_settings || std::env::var(variable).is_ok_and(|own| own == value),
            "its {variable} gives {} other settings than yours; use `mcp-verify add`",
            package.runner.name
        );
    }
    let folder = |variable: &str| context.variable(variable).map(PathBuf::from);
    let home = dirs::home_dir().unwrap_or_default();
    let cache = folder("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"));
    let Some(name) = package.name.as_deref().map(name_in) else { return Ok(Vec::new()) };
    let holding = |environment: &Path| {
        let site_packages = site_packages(environment).filter(|_| environment.join("pyvenv.cfg").exists())?;
        let found = Environment::holding(&site_packages, &name);
        found.filter(|found| !package.is_exact() || package.version.as_ref() == Some(&found.version))
    };

    let caches = if package.runner.name.starts_with("uv") {
        let is_isolated = package.specifier.ends_with("@latest")
            || package.runner.flag(Role::Isolated).is_some()
            || package.runner.name == "uv run";
        let data = folder("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share"));
        let tool = folder("UV_TOOL_DIR").unwrap_or_else(|| data.join("uv/tools")).join(&name);
        if let Some(found) = holding(&tool).filter(|_| !is_isolated) {
            require_plain(&tool.join("uv-receipt.toml"), &name)?;
            return Ok(vec![Environment { is_installed_tool: true, ..found }]);
        }
        let cache = folder("UV_CACHE_DIR").or_else(configured_cache).unwrap_or_else(|| cache.join("uv"));
        let is_archive = |path: &PathBuf| {
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"archive-"))
        };
        children(&cache).filter(is_archive).collect()
    } else {
        let own = folder("PIPX_HOME").unwrap_or_else(|| home.join(".local/pipx"));
        vec![own.join(".cache"), cache.join("pipx")]
    };
    let mut found: Vec<_> =
        caches.iter().flat_map(|cache| children(cache)).filter_map(|it| holding(&it)).collect();
    found.sort_by_cached_key(|found| {
        let entries = walkdir::WalkDir::new(&found.site_packages).into_iter().flatten();
        entries.filter_map(|entry| entry.metadata().ok()?.modified().ok()).max()
    });
    Ok(found)
}

/// Fails if `uv tool install` took the tool from a repository, a folder or an index of its own.
fn require_plain(receipt: &Path, name: &str) -> Result<()> {
    let receipt = files::read_text(receipt, 1).ok().and_then(|text| text.parse::<toml::Table>().ok());
    let tool = receipt.as_ref().and_then(|receipt| receipt.get("tool"));
    let has_only = |table: &toml::Value, keys: &[&str]| {
        table.as_table().is_some_and(|table| table.keys().all(|key| keys.contains(&key.as_str())))
    };
    let is_plain = tool.is_some_and(|tool| {
        let requirements = tool.get("requirements").and_then(toml::Value::as_array);
        matches!(requirements.map(Vec::as_slice), Some([only]) if has_only(only, &["name", "specifier"]))
            && tool.get("options").is_none_or(|options| has_only(options, &[]))
    });
    ensure!(
        is_plain,
        "uvx runs the {name} that `uv tool install` took from a source or with options of its own; \
         pin that with `mcp-verify add`"
    );
    Ok(())
}

fn configured_cache() -> Option<PathBuf> {
    let settings: toml::Table =
        files::read_text(&dirs::config_dir()?.join("uv/uv.toml"), 1).ok()?.parse().ok()?;
    settings.get("cache-dir")?.as_str().map(Into::into)
}
