//! Copies saved files into a tool's state folder when it is adopted, and back when that is undone.
//!
//! Nothing is deleted or overwritten: a file that gives way is moved to `adopted/replaced-…`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{Digest, files};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::in_home;
use crate::adopt::access::Policy;
use crate::config::{Tool, ToolName};
use crate::home::Home;
use crate::terminal::{Page, count};
use crate::{personal, saved_files};

/// The folder in which an unconfined server saves, and the files there that are its data.
#[derive(Clone)]
pub struct Origin {
    pub folder: PathBuf,
    pub files: BTreeSet<PathBuf>,
}

/// Which state folder holds the data of which origin. It is saved beside the record for `--undo`,
/// and that record's lock covers it.
pub struct Transfers<'a> {
    home: &'a Home,
    by_origin: BTreeMap<PathBuf, Transfer>,
}

#[derive(Serialize, Deserialize)]
struct Transfer {
    state: String,
    /// The files that were copied, while the state folder has the current data. Undo clears this.
    copied: Option<BTreeSet<PathBuf>>,
}

/// A tool whose entry is being undone.
pub struct Owner {
    pub state: String,
    /// Whether no entry that stays adopted uses the same state folder.
    pub is_released: bool,
    /// The words that its server goes by.
    names: String,
    tree: PathBuf,
    written: Vec<PathBuf>,
}

impl Owner {
    pub fn new(home: &Home, (name, tool): (&ToolName, &Tool)) -> Self {
        let package = tool.package.as_deref().and_then(|package| package.rsplit('/').next());
        Self {
            state: tool.state.as_ref().unwrap_or(name).to_string(),
            is_released: true,
            names: format!("{name} {}", package.unwrap_or_default()),
            tree: home.resolve(tool.path.clone().unwrap_or_default()),
            written: tool.sandbox.write.iter().map(|path| home.resolve(path)).collect(),
        }
    }
}

impl Origin {
    pub fn describe(&self) -> String {
        let (first, folder) =
            (self.files.first().map_or("".as_ref(), PathBuf::as_path), self.folder.display());
        let total = count(self.files.len(), "saved file");
        format!("its state folder gets a copy of {total}, such as {}, from {folder}", first.display())
    }
}

impl<'a> Transfers<'a> {
    pub fn load(home: &'a Home) -> Result<Self> {
        let path = home.adopted().join("data.json");
        if !path.try_exists()? {
            return Ok(Self { home, by_origin: BTreeMap::new() });
        }
        let mut json: serde_json::Value =
            serde_json::from_slice(&files::read(&path, 64)?).with_context(|| path.display().to_string())?;
        ensure!(json["format"] == 1, "{} is not of format 1; upgrade mcp-verify", path.display());
        Ok(Self { home, by_origin: serde_json::from_value(json["origins"].take())? })
    }

    /// The state folder for an origin's data: the one that has it already, or else `own`. Entries
    /// that shared their data before they were adopted go on sharing it.
    pub fn assign(&mut self, origin: &Origin, own: &ToolName) -> String {
        let new = || Transfer { state: own.to_string(), copied: None };
        self.by_origin.entry(origin.folder.clone()).or_insert_with(new).state.clone()
    }

    pub fn copy_in(&mut self, origin: &Origin) -> Result<()> {
        let transfer = self.by_origin.get_mut(&origin.folder).context("it has no state folder")?;
        let state = self.home.states().join(&transfer.state);
        let saved = state.join(saved_files::FOLDER);
        if transfer.copied.is_some() && saved.exists() {
            return Ok(());
        }
        if !origin.files.is_empty() {
            // The tool can write its state folder, so the copy is made outside it and then moved in.
            personal::make_state(&state)?;
            let draft = tempfile::tempdir_in(self.home.states())?;
            for file in &origin.files {
                copy(&origin.folder.join(file), &draft.path().join(file))?;
            }
            set_aside(self.home, &saved)?;
            fs::rename(draft.path(), &saved)?;
        }
        transfer.copied = Some(origin.files.clone());
        self.save()
    }

    /// Says on `page` what [`Self::copy_back`] will do.
    pub fn describe(&self, owner: &Owner, page: &mut Page) -> Result<()> {
        let (state, origins) = (&owner.state, self.origins_of(owner));
        let folder = self.home.states().join(state);
        for origin in &origins {
            page.line(format_args!("What {state} saved beside its code goes back to {}", origin.display()));
        }
        let returning = self.for_home(owner)?;
        for place in returning.iter().filter_map(|file| in_home::place_of(file)).collect::<BTreeSet<_>>() {
            page.line(format_args!("What {state} saved as ~/{} goes to your home folder", place.display()));
        }
        let stays = |file: &PathBuf| match file.starts_with(saved_files::FOLDER) {
            true => origins.is_empty(),
            false => !returning.contains(file) && !file.to_string_lossy().starts_with(".gitconfig"),
        };
        if files_in(&folder)?.iter().any(stays) {
            page.line(format_args!("Other files that {state} saved are kept in {}", folder.display()));
        }
        Ok(())
    }

    pub fn copy_back(&mut self, owner: &Owner) -> Result<()> {
        let folder = self.home.states().join(&owner.state);
        let saved = folder.join(saved_files::FOLDER);
        for origin in self.origins_of(owner) {
            let transfer = self.by_origin.get_mut(&origin).context("it has no state folder")?;
            let (copied, now) = (transfer.copied.clone().unwrap_or_default(), files_in(&saved)?);
            for file in now.iter().filter(|file| copied.contains(*file) || !is_code(&origin, file)) {
                put(self.home, &saved.join(file), &origin.join(file))?;
            }
            for deleted in copied.difference(&now).filter(|_| saved.exists()) {
                set_aside(self.home, &origin.join(deleted))?;
            }
            transfer.copied.take_if(|_| owner.is_released);
            self.save()?;
        }
        let Some(home) = dirs::home_dir() else { return Ok(()) };
        let returning = self.for_home(owner)?;
        returning.iter().try_for_each(|file| put(self.home, &folder.join(file), &home.join(file)))?;
        // Left there, these would hide the person's files if the tool were adopted again.
        let places: BTreeSet<_> = returning.iter().filter_map(|file| in_home::place_of(file)).collect();
        places.iter().filter(|_| owner.is_released).try_for_each(|it| set_aside(self.home, &folder.join(it)))
    }

    /// A new file in a tree that is pinned where it is would stop the entries that still run it.
    fn origins_of(&self, owner: &Owner) -> Vec<PathBuf> {
        let own = self.by_origin.iter().filter(|(_, it)| it.state == owner.state && it.copied.is_some());
        let is_free = |origin: &PathBuf| owner.is_released || !origin.starts_with(&owner.tree);
        own.map(|(origin, _)| origin.clone()).filter(|origin| origin.is_dir() && is_free(origin)).collect()
    }

    /// The files in a tool's `HOME` that belong in the person's. A confined tool wrote them, so they
    /// go only to a place that bears its name, and never into a folder that is there already.
    fn for_home(&self, owner: &Owner) -> Result<BTreeSet<PathBuf>> {
        let Some(home) = dirs::home_dir() else { return Ok(BTreeSet::new()) };
        let mut files = files_in(&self.home.states().join(&owner.state))?;
        let places: BTreeSet<_> = files.iter().filter_map(|file| in_home::place_of(file)).collect();
        let belongs = |place: &PathBuf| {
            let full = home.join(place);
            in_home::is_namesake(&place.file_name().unwrap_or_default().to_string_lossy(), &owner.names)
                && !place.starts_with(saved_files::FOLDER)
                && !place.to_string_lossy().starts_with(".gitconfig")
                && !in_home::is_another_programs(place, &home)
                && Policy::default().danger(&full).is_none()
                && (full.symlink_metadata().is_err() || full.is_file() && owner.written.contains(&full))
        };
        let places: Vec<_> = places.into_iter().filter(belongs).collect();
        files.retain(|file| places.iter().any(|place| file.starts_with(place)));
        Ok(files)
    }

    fn save(&self) -> Result<()> {
        let json = serde_json::to_vec_pretty(&serde_json::json!({"format": 1, "origins": self.by_origin}))?;
        Ok(files::write(&self.home.adopted().join("data.json"), &json)?)
    }
}

/// The regular files below a folder, as relative paths. No link is followed, since a tool may have made it.
fn files_in(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    if folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        for entry in WalkDir::new(folder) {
            let entry = entry?;
            if entry.file_type().is_file() {
                found.insert(entry.path().strip_prefix(folder)?.to_owned());
            }
        }
    }
    Ok(found)
}

/// Whether a runtime could load a file of this name in the place of the package's own code.
fn is_code(origin: &Path, file: &Path) -> bool {
    const CODE: &[&str] = &["js", "mjs", "cjs", "ts", "node", "wasm", "py", "pyc", "pth", "so"];
    file.iter().any(|part| part == "node_modules" || part == "package.json")
        || file.extension().map_or_else(|| origin.join(file).exists(), |own| CODE.iter().any(|it| own == *it))
}

fn put(home: &Home, from: &Path, to: &Path) -> Result<()> {
    if to.is_file() && Digest::of_file(from)? == Digest::of_file(to)? {
        return Ok(());
    }
    if to.exists() {
        copy(to, &new_backup(home, to)?)?;
    }
    copy(from, to)
}

/// Replaces `to` in one step. Only its owner can read the copy.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let copied = || -> std::io::Result<()> {
        let folder = to.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        std::io::copy(&mut files::open_regular(from)?, &mut draft)?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(to).map(drop)?)
    };
    copied().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

fn set_aside(home: &Home, path: &Path) -> Result<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    let backup = new_backup(home, path)?;
    // A runner's cache can be on another file system.
    if found.is_file() {
        copy(path, &backup)?;
        return Ok(fs::remove_file(path)?);
    }
    fs::rename(path, backup).with_context(|| format!("cannot move {}", path.display()))
}

fn new_backup(home: &Home, path: &Path) -> Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix("replaced-").tempdir_in(home.adopted())?.keep();
    Ok(folder.join(path.file_name().unwrap_or_default()))
}
