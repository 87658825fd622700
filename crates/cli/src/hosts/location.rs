//! A host's config file: where such files are found, and how one is read and saved.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::search::{Contents, Search};
use super::table::{HOSTS, Host, UNKNOWN};
use super::{Document, Entry, Syntax, places, yaml};
use crate::base::canonical;
use crate::base::text_file::TextFile;

/// Claude Code keeps its history in the same file, which grows to tens of megabytes.
const MAX_MIB: u64 = 64;
/// The configs that are YAML hold only settings, and its parser may look ahead through a whole file.
const MAX_YAML_MIB: u64 = 1;

const DEPENDENCIES: &[&str] = &[".git", "node_modules", "site-packages"];

static PROJECT_PLACES: LazyLock<Vec<(&'static Host, PathBuf)>> = LazyLock::new(|| {
    let places = |host: &'static Host| {
        host.project.iter().flat_map(|place| places::alternatives(place)).map(move |it| (host, it.into()))
    };
    HOSTS.iter().flat_map(places).collect()
});

#[derive(Clone)]
pub struct Location {
    pub path: PathBuf,
    pub scope: Scope,
    host: &'static Host,
}

/// Who wrote a config, and so how far it can be trusted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    User,
    Machine,
    /// The author of the repository in this folder wrote it.
    Project(PathBuf),
}

/// The configs that exist for the user, the machine and a project's folder, each once. One that
/// may exist but cannot be reached is among them.
pub fn discover(project: Option<&Path>) -> Vec<Location> {
    existing(fixed_places().chain(project.into_iter().flat_map(in_project)))
}

/// What [`discover`] finds for a working folder, with the configs of the folders above it, which
/// hosts read too. At the top of a repository, those of the folders below it are included.
pub fn discover_around(folder: Option<&Path>) -> Vec<Location> {
    let above = folder.into_iter().flat_map(Path::ancestors).flat_map(in_project);
    let repository = folder.filter(|it| it.join(".git").exists() && Some(*it) != dirs::home_dir().as_deref());
    existing(fixed_places().chain(above).chain(repository.into_iter().flat_map(discover_below)))
}

/// The configs of a project and of every project within it. Installed dependencies are left out,
/// since no host reads a config that a package happens to ship.
pub fn discover_below(folder: &Path) -> Vec<Location> {
    let is_own =
        |entry: &DirEntry| entry.depth() == 0 || !DEPENDENCIES.iter().any(|it| entry.file_name() == *it);
    let tops: HashSet<_> =
        project_configs().iter().filter_map(|it| Some(it.iter().next()?.to_owned())).collect();
    let is_config = |path: &Path| has_config_name(path) || has_settings_name(path);
    let (mut known, mut others) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_own) {
        let unknown = |path: &Path| {
            let scope = Scope::Project(path.parent().unwrap_or(folder).into());
            Location { path: path.into(), scope, host: &UNKNOWN }
        };
        match entry {
            Ok(entry) if tops.contains(entry.file_name()) => {
                let places = entry.path().parent().into_iter().flat_map(in_project);
                known.extend(places.filter(|place| place.path.starts_with(entry.path())));
            }
            Ok(entry) if !entry.file_type().is_dir() && is_config(entry.path()) => {
                others.push(unknown(entry.path()));
            }
            Ok(_) => {}
            Err(cause) => others.extend(cause.path().map(unknown)),
        }
    }
    let real = canonical(folder);
    let own = fixed_places().filter(|place| place.path.starts_with(&real));
    let mut found = existing(own.chain(known));
    let seen: HashSet<_> = found.iter().map(|it| canonical(&it.path)).collect();
    found.extend(existing(others.into_iter()).into_iter().filter(|it| !seen.contains(&canonical(&it.path))));
    found
}

/// Every path that must stay unwritable so that no host's config for the user or the machine can
/// be made or changed, whether or not it exists.
pub fn user_configs() -> Vec<PathBuf> {
    let guards = |(_, _, pattern): (_, _, PathBuf)| {
        [vec![places::path_to_protect(&pattern)], places::matches(&pattern)]
    };
    let mut paths: Vec<_> = fixed_patterns().flat_map(guards).flatten().collect();
    paths.dedup();
    paths
}

/// Where hosts keep a config within a project.
pub fn project_configs() -> Vec<PathBuf> {
    PROJECT_PLACES.iter().map(|(_, place)| place.clone()).collect()
}

impl Location {
    /// Locates a file that the user named, and infers its host from its path.
    pub fn named(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let exists = path.try_exists().with_context(|| path.display().to_string())?;
        ensure!(exists, "there is no host config at {}", path.display());
        let in_project = |(host, place): &(&'static Host, PathBuf)| {
            let root = path.ancestors().nth(place.components().count()).filter(|_| path.ends_with(place))?;
            Some(Self { path: path.clone(), scope: Scope::Project(root.into()), host })
        };
        let known = fixed_places()
            .find(|place| place.path == path)
            .or_else(|| PROJECT_PLACES.iter().find_map(in_project));
        Ok(known.unwrap_or(Self { path, scope: Scope::User, host: &UNKNOWN }))
    }

    pub fn host(&self) -> &'static str {
        self.host.name
    }

    /// Whether it lies where a host is known to look, which is where no tool can write.
    pub fn is_known(&self) -> bool {
        let real = self.path.canonicalize().ok();
        self.host.name != UNKNOWN.name || user_configs().iter().any(|it| it.canonicalize().ok() == real)
    }

    /// Whether someone else may have written it.
    pub fn is_foreign(&self) -> bool {
        matches!(self.scope, Scope::Project(_)) || !self.is_known()
    }

    /// Whether an entry says that it is turned off with a key that its host reads.
    pub fn turns_off(&self, entry: &Entry) -> bool {
        entry.off_keys.iter().any(|key| self.host.off_keys.contains(key))
    }

    /// Every server in the file, in its order, also in shapes that cannot be edited. An error is
    /// about the whole file, and quotes none of it.
    pub fn read(&self) -> Result<Vec<Entry>> {
        let text = TextFile::load(&self.path, if self.is_yaml() { MAX_YAML_MIB } else { MAX_MIB })?.text;
        let parsed = match self.is_yaml() {
            true => yaml::parse(&text).map(|root| (text, root)),
            false => Document::parse(self.syntax(), text).map(|document| (document.text, document.root)),
        };
        let is_unknown = self.host.name == UNKNOWN.name && !has_settings_name(&self.path);
        let contents = match has_config_name(&self.path) {
            true => Contents::OnlyServers,
            false if is_unknown => Contents::Unknown,
            false => Contents::Settings,
        };
        let search = |(text, root): (String, _)| {
            Search::new(&text, &root, self.project()).everywhere(self.host.servers, contents)
        };
        parsed.and_then(search).with_context(|| self.path.display().to_string())
    }

    pub fn is_yaml(&self) -> bool {
        self.ends_in("yaml") || self.ends_in("yml")
    }

    fn ends_in(&self, extension: &str) -> bool {
        self.path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    pub fn open(&self) -> Result<(TextFile, Document)> {
        ensure!(!self.is_yaml(), "{} is YAML, which is not handled", self.path.display());
        let file = TextFile::load(&self.path, MAX_MIB)?;
        let document = Document::parse(self.syntax(), file.text.clone())
            .with_context(|| self.path.display().to_string())?;
        Ok((file, document))
    }

    /// Saves an edit, unless the file has changed since it was `opened`. A running host may write it at any
    /// time.
    pub fn save(&self, opened: &TextFile, edited: &str) -> Result<()> {
        ensure!(
            TextFile::load(&self.path, MAX_MIB)?.text == opened.text,
            "{} has just been changed, and is left as it is; run the command again",
            self.path.display()
        );
        opened.save(edited)
    }

    /// The entries in the tables that its host is known to read, in the order of the file.
    pub fn entries(&self, document: &Document) -> Vec<Entry> {
        Search::new(&document.text, &document.root, self.project()).in_tables(self.host.servers)
    }

    fn syntax(&self) -> Syntax {
        if self.ends_in("toml") { Syntax::Toml } else { Syntax::Json }
    }

    pub fn project(&self) -> Option<&Path> {
        if let Scope::Project(root) = &self.scope { Some(root) } else { None }
    }
}

/// Whether a file's name says that it lists MCP servers, wherever it lies.
fn has_config_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase().replace('-', "_");
    let Some(stem) = [".json", ".jsonc"].iter().find_map(|ending| name.strip_suffix(ending)) else {
        return false;
    };
    ["mcp", "mcp_config", "mcp_servers", "mcp_settings", "cline_mcp_settings"]
        .contains(&stem.trim_start_matches('.'))
}

/// Whether a file's name is that of a host's settings, which may list servers among other things.
fn has_settings_name(path: &Path) -> bool {
    ["claude_desktop_config.json", ".claude.json", "gemini-extension.json", ".claude-plugin/plugin.json"]
        .iter()
        .any(|name| path.ends_with(name))
        || path.extension().is_some_and(|extension| extension == "code-workspace")
}

fn existing(places: impl Iterator<Item = Location>) -> Vec<Location> {
    let mut seen = HashSet::new();
    let is_new = |place: &Location| match place.path.canonicalize() {
        Err(cause) if places::is_not_found(&cause) => false,
        real => seen.insert((real.unwrap_or_else(|_| place.path.clone()), place.host.servers)),
    };
    places.filter(is_new).collect()
}

/// Gives the scope of a config at some path. A plugin's config counts as a project's.
type ScopeOf = fn(&Path) -> Scope;

fn fixed_patterns() -> impl Iterator<Item = (&'static Host, ScopeOf, PathBuf)> {
    HOSTS.iter().flat_map(|host| {
        let lists: [(_, ScopeOf); 3] = [
            (host.user, |_| Scope::User),
            (host.machine, |_| Scope::Machine),
            (host.plugins, |file| Scope::Project(file.parent().unwrap_or(file).into())),
        ];
        lists.into_iter().flat_map(move |(list, scope)| {
            list.iter().flat_map(|place| places::patterns(place)).map(move |pattern| (host, scope, pattern))
        })
    })
}

fn fixed_places() -> impl Iterator<Item = Location> {
    fixed_patterns().flat_map(|(host, scope, pattern)| {
        places::matches(&pattern).into_iter().map(move |path| Location { scope: scope(&path), path, host })
    })
}

fn in_project(root: &Path) -> impl Iterator<Item = Location> {
    PROJECT_PLACES.iter().flat_map(move |(host, place)| {
        let path = root.join(place);
        let paths = if path.extension().is_none() && path.is_dir() {
            ["*.json", "*.yaml", "*.yml"].map(|files| places::matches(&path.join(files))).concat()
        } else {
            vec![path]
        };
        paths.into_iter().map(move |path| Location { path, scope: Scope::Project(root.into()), host })
    })
}
