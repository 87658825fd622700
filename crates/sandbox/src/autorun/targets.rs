//! Files with ordinary names that run because something points at them: a link with a protected name, a
//! setting of Git's, or `PATH`.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::names::{self, Names, WORKTREES, normalize};
use super::{TEXT_LIMIT_MIB, git, git_config, read_text};
use crate::paths;

/// How many entries the search of a whole grant reads, which keeps it well under a second.
const SEARCH_LIMIT: u32 = 100_000;
/// How many entries of one protected folder are checked for links.
const FOLDER_LIMIT: usize = 256;
/// Git's own limit on nested includes.
const INCLUDE_DEPTH: u8 = 10;

/// What has been found so far. Nothing is forgotten, so a tool gains nothing by hiding a pointer later.
#[derive(Default)]
pub struct Targets {
    /// Canonical paths, as normalized names.
    paths: BTreeSet<Vec<String>>,
    /// The relative paths of files in the settings that hold in every repository, since any folder can become one.
    at_any_depth: Names,
    /// Whether a Git config was too large to read, so that every path may be a target.
    has_unread_config: bool,
    /// The device and inode of each protected file that has a second name.
    inodes: HashSet<(u64, u64)>,
    /// When each folder is next worth reading.
    due: HashMap<PathBuf, Instant>,
    searched: HashSet<PathBuf>,
    /// Entries and settings read, as a measure of cost.
    work: u32,
}

impl Targets {
    /// Looks for pointers that could lead to `path`: once in the whole grant, and from then on in the folders
    /// above the path and in the person's home.
    pub fn update(&mut self, names: &Names, path: &Path, grant: &Path) {
        if self.searched.insert(grant.into()) {
            self.search(names, grant);
        }
        let home = std::env::home_dir();
        for folder in path.ancestors().skip(1).chain(home.as_deref()) {
            if self.due.get(folder).is_some_and(|due| Instant::now() < *due) {
                continue;
            }
            self.work = 0;
            self.examine(names, folder);
            if Some(folder) == home.as_deref() {
                self.shared_configs();
            }
            if self.due.len() > 4096 {
                self.due.clear();
            }
            // The pause grows with the folder, so that filling a large one does not take quadratic time.
            let pause = Duration::from_millis(2) + Duration::from_micros(50) * self.work;
            self.due.insert(folder.into(), Instant::now() + pause);
        }
    }

    /// Whether a path is or lies in a target. One above the grant, which is its first `granted` parts, does
    /// not count.
    pub fn cover(&self, path: &[String], granted: usize) -> bool {
        self.has_unread_config
            || self.at_any_depth.end_at(path)
            || (granted..=path.len()).any(|length| self.paths.contains(&path[..length]))
    }

    /// Whether a target lies below a path.
    pub fn lie_below(&self, path: &[String]) -> bool {
        self.at_any_depth.begin_at(path)
            || self.paths.range(path.to_vec()..).next().is_some_and(|next| next.starts_with(path))
    }

    /// Whether a file is a protected one under another name.
    pub fn include(&self, file: &Metadata) -> bool {
        file.nlink() > 1 && self.inodes.contains(&(file.dev(), file.ino()))
    }

    fn search(&mut self, names: &Names, grant: &Path) {
        for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
            // A person who grants such a folder itself means the tool to write there.
            if folder.is_absolute() && folder.canonicalize().ok().is_none_or(|folder| folder != grant) {
                self.add(&folder);
            }
        }
        self.shared_configs();
        self.work = 0;
        let mut folders = VecDeque::from([grant.to_owned()]);
        while let Some(folder) = folders.pop_front().filter(|_| self.work < SEARCH_LIMIT) {
            folders.extend(self.examine(names, &folder));
        }
    }

    /// Notes where the pointers in one folder lead, and returns the folders in it that are worth searching.
    fn examine(&mut self, names: &Names, folder: &Path) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            self.work += 1;
            let name = normalize(&entry.file_name());
            for rest in names.after(&name) {
                self.follow(&entry.path().join(rest).components().collect::<PathBuf>(), 2);
            }
            match &*name {
                ".git" => self.work_tree(folder, &entry.path()),
                "head" if git::is_repository(folder) => self.repository(folder, folder),
                "node_modules" => {}
                _ if entry.file_type().is_ok_and(|kind| kind.is_dir()) => folders.push(entry.path()),
                _ => {}
            }
        }
        folders
    }

    /// Notes the other names of a protected path, and of what it holds down to `depth` levels.
    fn follow(&mut self, path: &Path, depth: u8) {
        if paths::resolve(path).is_ok_and(|found| !found.links.is_empty()) {
            self.add(path);
        }
        self.follow_inside(path, depth);
    }

    fn follow_inside(&mut self, path: &Path, depth: u8) {
        self.work += 1;
        let Ok(found) = path.metadata() else { return };
        if found.is_file() && found.nlink() > 1 {
            self.inodes.insert((found.dev(), found.ino()));
        }
        if !found.is_dir() || depth == 0 {
            return;
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten().take(FOLDER_LIMIT) {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.add(&entry.path());
            }
            if entry.file_name() != WORKTREES {
                self.follow_inside(&entry.path(), depth - 1);
            }
        }
    }

    /// Protects where a path leads, and each link on the way.
    fn add(&mut self, path: &Path) {
        if let Ok(found) = paths::resolve(path) {
            self.paths.extend(found.places().map(names::parts));
        }
    }

    fn work_tree(&mut self, top: &Path, dot_git: &Path) {
        let named =
            read_text(dot_git).ok().and_then(|text| Some(top.join(text.strip_prefix("gitdir:")?.trim())));
        if let Ok(own) = named.as_deref().unwrap_or(dot_git).canonicalize() {
            self.follow_inside(dot_git, 0);
            self.repository(&own, top);
        }
    }

    /// Reads the settings of the repository whose own folder is `own`, and whose hooks run in `top`.
    fn repository(&mut self, own: &Path, top: &Path) {
        let common =
            read_text(&own.join("commondir")).ok().and_then(|to| own.join(to.trim()).canonicalize().ok());
        let common = common.as_deref().unwrap_or(own);
        self.follow(&common.join("hooks"), 2);
        let mut read = HashSet::new();
        for config in git_config::shared_files().chain([common.join("config"), own.join("config.worktree")]) {
            self.config(&config, Some(top), INCLUDE_DEPTH, &mut read);
        }
    }

    /// Reads the person's and the machine's settings, which hold in every repository, even one that is made later.
    fn shared_configs(&mut self) {
        let mut read = HashSet::new();
        git_config::shared_files().for_each(|config| self.config(&config, None, INCLUDE_DEPTH, &mut read));
    }

    /// Reads one config. A relative path in it starts at `top`, or with `None` at any folder.
    fn config(&mut self, file: &Path, top: Option<&Path>, depth: u8, read: &mut HashSet<PathBuf>) {
        self.follow(file, 0);
        if depth == 0 || !file.canonicalize().is_ok_and(|file| read.insert(file)) {
            return;
        }
        if file.metadata().is_ok_and(|found| found.len() > TEXT_LIMIT_MIB << 20) {
            // Git still reads it, and it could point anywhere.
            self.has_unread_config = true;
        }
        for (key, value) in git_config::settings(&read_text(file).unwrap_or_default()) {
            self.work += 1;
            let paths = match &*key {
                _ if value.is_empty() => continue,
                "include.path" | "includeif.path" => {
                    for included in
                        git_config::expand(&value).iter().map(|path| file.with_file_name("").join(path))
                    {
                        self.config(&included, top, depth - 1, read);
                        self.protect(&included, top);
                    }
                    continue;
                }
                "core.hookspath" => {
                    git_config::expand(&value).iter().flat_map(|folder| hooks_in(folder, top)).collect()
                }
                "core.fsmonitor" => git_config::files_of_command(&value),
                "init.templatedir" => git_config::expand(&value),
                _ => continue,
            };
            paths.iter().for_each(|path| self.protect(path, top));
        }
    }

    fn protect(&mut self, path: &Path, top: Option<&Path>) {
        if top.is_none() && path.is_relative() {
            let names = path.iter().rev().take_while(|name| *name != ".." && *name != ".");
            let tail = PathBuf::from_iter(Vec::from_iter(names).iter().rev());
            return self.at_any_depth.insert(&tail);
        }
        let target = top.unwrap_or(path).join(path);
        self.add(&target);
        self.follow_inside(&target, 2);
    }
}

/// What to protect of a folder of hooks. Where it may hold sources too, that is only the hooks.
fn hooks_in(folder: &Path, top: Option<&Path>) -> Vec<PathBuf> {
    let may_hold_sources = top.map_or(folder.is_relative(), |top| {
        top.join(folder).canonicalize().is_ok_and(|hooks| top.starts_with(hooks))
    });
    match may_hold_sources {
        true => git::HOOKS.split_ascii_whitespace().map(|hook| folder.join(hook)).collect(),
        false => vec![folder.into()],
    }
}
