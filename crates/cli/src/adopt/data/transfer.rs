//! Copies saved files into a tool's state folder when it is adopted, and back when that is undone.
//!
//! Nothing is deleted or overwritten: a file that is replaced is moved to `adopted/replaced-…`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_sandbox::is_autorun;
use mcp_verify_verifier::{Digest, files};
use serde::{Deserialize, Serialize};

use super::in_home;
use super::state::{self, files_in};
use crate::adopt::access::GrantPolicy;
use crate::base::home::Home;
use crate::base::terminal::{Page, count};
use crate::config::{Tool, ToolName};
use crate::store::read_record;
use crate::tool::{personal, saved_files};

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
pub struct StateOwner {
    pub state: String,
    /// Whether no entry that stays adopted uses the same state folder.
    pub is_released: bool,
    /// The tool's name and its package's, which the places in its `HOME` are compared with.
    names: String,
    tree: PathBuf,
    written: Vec<PathBuf>,
}

impl StateOwner {
    pub fn new(home: &Home, (name, tool): (&ToolName, &Tool)) -> Self {
        let local = tool.local();
        let package = local.and_then(|local| local.package.as_deref()?.rsplit('/').next());
        Self {
            state: local.map_or(name, |local| &local.state).to_string(),
            is_released: true,
            names: format!("{name} {}", package.unwrap_or_default()),
            tree: home.resolve(local.map(|local| local.path.clone()).unwrap_or_default()),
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
        Ok(Self { home, by_origin: serde_json::from_value(read_record(&path, 64)?["origins"].take())? })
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
            move_aside(self.home, &state, saved_files::FOLDER.as_ref())?;
            fs::rename(draft.path(), &saved)?;
        }
        transfer.copied = Some(origin.files.clone());
        self.save()
    }

    /// Says on `page` what [`Self::copy_back`] will do.
    pub fn describe(&self, owner: &StateOwner, page: &mut Page) -> Result<()> {
        let (state, origins) = (&owner.state, self.origins_of(owner));
        let folder = self.home.states().join(state);
        for origin in &origins {
            page.line(format_args!("What {state} saved beside its code goes back to {}", origin.display()));
        }
        let returning = self.for_home(owner)?;
        for place in returning.iter().filter_map(|file| in_home::place_of(file)).collect::<BTreeSet<_>>() {
            page.line(format_args!("What {state} saved as ~/{} goes to your home folder", place.display()));
        }
        let stays = |file: &PathBuf| match file.strip_prefix(saved_files::FOLDER) {
            Ok(file) => !origins.iter().any(|origin| self.may_return(origin, file)),
            Err(_) => !returning.contains(file) && !file.to_string_lossy().starts_with(".gitconfig"),
        };
        if files_in(&folder)?.iter().any(stays) {
            page.line(format_args!("Other files that {state} saved are kept in {}", folder.display()));
        }
        Ok(())
    }

    pub fn copy_back(&mut self, owner: &StateOwner) -> Result<()> {
        let folder = self.home.states().join(&owner.state);
        let saved = folder.join(saved_files::FOLDER);
        for origin in self.origins_of(owner) {
            let now = files_in(&saved)?;
            let returning: Vec<_> = now.iter().filter(|file| self.may_return(&origin, file)).collect();
            let transfer = self.by_origin.get_mut(&origin).context("it has no state folder")?;
            let copied = transfer.copied.get_or_insert_default();
            for file in returning {
                put(self.home, &folder, &Path::new(saved_files::FOLDER).join(file), &origin.join(file))?;
                copied.insert(file.clone());
            }
            for deleted in copied.difference(&now).filter(|_| saved.exists()) {
                set_aside(self.home, &origin.join(deleted))?;
            }
            transfer.copied.take_if(|_| owner.is_released);
            self.save()?;
        }
        let Some(home) = dirs::home_dir() else { return Ok(()) };
        let returning = self.for_home(owner)?;
        returning.iter().try_for_each(|file| put(self.home, &folder, file, &home.join(file)))?;
        // These are moved away, since they would hide the user's files if the tool were adopted again.
        let places: BTreeSet<_> = returning.iter().filter_map(|file| in_home::place_of(file)).collect();
        places.iter().filter(|_| owner.is_released).try_for_each(|it| move_aside(self.home, &folder, it))
    }

    /// Whether a saved file may go among the unconfined server's code. A confined tool wrote it, so it
    /// must have come from there, or else be new and plainly data.
    fn may_return(&self, origin: &Path, file: &Path) -> bool {
        let copied = self.by_origin.get(origin).and_then(|transfer| transfer.copied.as_ref());
        !saved_files::is_code(file)
            && !is_autorun(file)
            && !file.ancestors().any(|part| part != Path::new("") && origin.join(part).is_symlink())
            && (copied.is_some_and(|copied| copied.contains(file)) || is_new_data(origin, file))
    }

    /// Lists the folders that a tool's saved files go back to. A tree that is pinned in place is left out
    /// while other entries run it, since a new file would fail their verification.
    fn origins_of(&self, owner: &StateOwner) -> Vec<PathBuf> {
        let own = self.by_origin.iter().filter(|(_, it)| it.state == owner.state && it.copied.is_some());
        let is_free = |origin: &PathBuf| owner.is_released || !origin.starts_with(&owner.tree);
        own.map(|(origin, _)| origin.clone()).filter(|origin| origin.is_dir() && is_free(origin)).collect()
    }

    /// The files in a tool's `HOME` that belong in the user's. A confined tool wrote them, so they
    /// go only to a place that bears its name, and never into a folder that is there already.
    fn for_home(&self, owner: &StateOwner) -> Result<BTreeSet<PathBuf>> {
        let Some(home) = dirs::home_dir() else { return Ok(BTreeSet::new()) };
        let mut files = files_in(&self.home.states().join(&owner.state))?;
        let places: BTreeSet<_> = files.iter().filter_map(|file| in_home::place_of(file)).collect();
        let belongs = |place: &PathBuf| {
            let full = home.join(place);
            in_home::has_server_name(place, &owner.names)
                && !place.starts_with(saved_files::FOLDER)
                && !place.to_string_lossy().starts_with(".gitconfig")
                && in_home::is_unused_by_others(place, &home, &GrantPolicy::default())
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

fn is_new_data(origin: &Path, file: &Path) -> bool {
    const DATA: &str = "json jsonl ndjson db db-wal db-shm db-journal sqlite sqlite-wal sqlite-shm sqlite3 \
        sqlite3-wal sqlite3-shm duckdb wal dat bin bak txt csv tsv log md yaml yml xml png jpg jpeg pdf";
    // These tell a runtime or an installer which code to load.
    const SETTINGS: &str =
        "package-lock npm-shrinkwrap pnpm- tsconfig jsconfig deno. requirements constraints .";
    let is_settings = |part: &std::ffi::OsStr| {
        let part = part.to_string_lossy().to_ascii_lowercase();
        SETTINGS.split(' ').any(|start| part.starts_with(start))
    };
    // `require("./user.db")` prefers a file of that very name to `user.db.js`.
    let is_taken = ["", ".js", ".json", ".node"].iter().any(|ending| {
        let mut path = origin.join(file).into_os_string();
        path.push(ending);
        Path::new(&path).exists()
    });
    file.extension().is_some_and(|own| DATA.split_ascii_whitespace().any(|known| own == known))
        && !file.iter().any(is_settings)
        && !is_taken
}

/// Copies a file out of a state folder. What it replaces is kept, if that differs.
fn put(home: &Home, state: &Path, file: &Path, to: &Path) -> Result<()> {
    let failed = || format!("cannot copy {} to {}", state.join(file).display(), to.display());
    let draft = state::open(state, file).and_then(|from| temporary_copy(from, to)).with_context(failed)?;
    if to.exists() {
        if Digest::of_file(draft.path())? == Digest::of_file(to)? {
            return Ok(());
        }
        copy(to, &new_backup(home, to)?)?;
    }
    draft.persist(to).map(drop).with_context(failed)
}

/// Copies a file, replacing `to` atomically.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let copied = || -> io::Result<File> { Ok(temporary_copy(files::open_regular(from)?, to)?.persist(to)?) };
    copied().map(drop).with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

/// Makes a temporary copy beside `to`, which only its owner can read.
fn temporary_copy(mut from: File, to: &Path) -> io::Result<tempfile::NamedTempFile> {
    if !from.metadata()?.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    let folder = to.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut from, &mut draft)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

/// Moves a file to the backups. It is copied and not renamed, since a cache can be on another file system.
fn set_aside(home: &Home, file: &Path) -> Result<()> {
    if file.is_file() {
        copy(file, &new_backup(home, file)?)?;
        fs::remove_file(file)?;
    }
    Ok(())
}

fn move_aside(home: &Home, state: &Path, path: &Path) -> Result<()> {
    let full = state.join(path);
    if full.symlink_metadata().is_err() {
        return Ok(());
    }
    state::move_out(state, path, &new_backup(home, path)?)
        .with_context(|| format!("cannot move {}", full.display()))
}

fn new_backup(home: &Home, path: &Path) -> Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix("replaced-").tempdir_in(home.adopted())?.keep();
    Ok(folder.join(path.file_name().unwrap_or_default()))
}
