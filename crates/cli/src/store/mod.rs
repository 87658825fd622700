//! The folders that `add` and `update` install into. A tree is never changed in place.
//!
//! ```text
//! store/NAME-RANDOM/tree/            absent for a tool that is pinned where it is
//!                   manifest.json
//!                   compile-cache    with compile-cache.manifest.json, for a package whose runtime can use one
//!                   bundle.sha256    the digest of the bundle that it was unpacked from, if any
//!                   pin.sha256       another machine's digest, if the lock pinned it by that
//!                   release.json     what the lock says of it while it is the current install
//!                   publisher.manifest.json    what its publisher signed, if it has a signer
//!                   install.json     without it, the install is unfinished or retired
//!                   in-use           locked by whoever installs or runs it
//! ```

mod publisher;
mod recipe;
mod revoked;
mod source;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{Digest, files};
use serde::{Deserialize, Serialize};

pub use publisher::Publisher;
pub use recipe::{IndexOwner, Options, Recipe};
pub use revoked::add_revoked_installs;
pub use source::Source;

use crate::base::home::Home;
use crate::base::{children, package};
use crate::config::{Config, Release, Tool, ToolName};

/// The file of a tree from a repository that names the commit, so that it is signed and shows in a `diff`.
pub const COMMIT_FILE: &str = "git-commit.txt";
const RECORD: &str = "install.json";
const MANIFEST: &str = "manifest.json";
const BUNDLE_DIGEST: &str = "bundle.sha256";
const PIN: &str = "pin.sha256";
const RELEASE: &str = "release.json";
const IN_USE: &str = "in-use";

/// One folder of the store, locked against removal. If the install is unfinished, dropping it removes it.
pub struct Install {
    folder: PathBuf,
    in_use: File,
}

/// The contents of `install.json`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    /// Several configs can share a store, and each retires only its own installs.
    config: PathBuf,
    tool: ToolName,
    #[serde(flatten)]
    pub recipe: Recipe,
    /// The folder of the install that this one replaced.
    pub previous: Option<String>,
}

impl Install {
    pub fn create(home: &Home, name: &ToolName) -> Result<Self> {
        let store = home.store();
        sweep(&store);
        let create = || -> io::Result<Self> {
            fs::create_dir_all(&store)?;
            // This lock keeps a sweep away from a folder that is made but not yet locked.
            let parent = File::open(&store)?;
            parent.lock_shared()?;
            let folder = tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(&store)?;
            File::create(folder.path().join(IN_USE))?;
            Self::open(folder.keep())
        };
        create().with_context(|| format!("cannot install into {}", store.display()))
    }

    /// The install that a configured tool's manifest is in, if that is in the store.
    pub fn of(home: &Home, tool: &Tool) -> Option<Self> {
        Self::named(home, &folder_name(home, tool)?)
    }

    pub fn named(home: &Home, name: &str) -> Option<Self> {
        Self::open(home.store().join(Path::new(name).file_name()?)).ok()
    }

    fn open(folder: PathBuf) -> io::Result<Self> {
        let in_use = File::open(folder.join(IN_USE))?;
        in_use.lock_shared()?;
        Ok(Self { folder, in_use })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    pub fn manifest(&self) -> PathBuf {
        self.folder.join(MANIFEST)
    }

    pub fn publishers_manifest(&self) -> PathBuf {
        self.folder.join("publisher.manifest.json")
    }

    pub fn sources(&self) -> PathBuf {
        self.folder.join("sources")
    }

    /// Remembers which bundle the tree came from, so that revoking that file revokes the install.
    pub fn set_bundle(&self, digest: Digest) -> Result<()> {
        Ok(files::write(&self.folder.join(BUNDLE_DIGEST), digest.to_string().as_bytes())?)
    }

    /// Remembers another machine's pin of it, so that revoking that digest still revokes the release once `update`
    /// has rewritten the lock.
    pub fn set_pin(&self, digest: Digest) -> Result<()> {
        Ok(files::write(&self.folder.join(PIN), digest.to_string().as_bytes())?)
    }

    /// Gives an empty standard input that keeps the install locked, for an installer that may outlive this
    /// process.
    pub fn hold_as_input(&self) -> io::Result<File> {
        self.in_use.try_clone()
    }

    pub fn record(&self) -> Result<Record> {
        Record::load(&self.folder)
    }

    /// An install that an earlier release of this program made has none.
    pub fn release(&self) -> Result<Option<Release>> {
        release_in(&self.folder)
    }

    pub fn set_release(&self, release: &Release) -> Result<()> {
        let record = serde_json::json!({"format": 1, "release": release});
        Ok(files::write(&self.folder.join(RELEASE), &serde_json::to_vec(&record)?)?)
    }

    pub fn finish(
        &self,
        home: &Home,
        tool: &ToolName,
        recipe: &Recipe,
        previous: Option<String>,
    ) -> Result<()> {
        let (config, tool) = (home.config.clone(), tool.clone());
        let record = Record { format: 1, config, tool, recipe: recipe.clone(), previous };
        Ok(files::write(&self.folder.join(RECORD), &serde_json::to_vec_pretty(&record)?)?)
    }

    /// Takes write access from the group and others, whatever the umask or an archive said.
    pub fn remove_shared_write(&self) -> Result<()> {
        #[cfg(unix)]
        for entry in walkdir::WalkDir::new(&self.folder) {
            use std::os::unix::fs::PermissionsExt;
            let entry = entry?;
            let mode = entry.metadata()?.permissions().mode();
            if !entry.path_is_symlink() && mode & 0o6022 != 0 {
                fs::set_permissions(entry.path(), fs::Permissions::from_mode(mode & 0o755))?;
            }
        }
        Ok(())
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        let _ = self.in_use.unlock();
        remove_if_unwanted(&self.folder);
    }
}

impl Record {
    fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(RECORD);
        serde_json::from_value(read_record(&path, 1)?).with_context(|| path.display().to_string())
    }
}

fn release_in(folder: &Path) -> Result<Option<Release>> {
    let path = folder.join(RELEASE);
    let read = || Ok(serde_json::from_value(read_record(&path, 64)?["release"].take())?);
    path.exists().then(read).transpose()
}

/// Reads a JSON file that this program has stored, and fails unless it is of format 1.
pub fn read_record(path: &Path, limit_mib: u64) -> Result<serde_json::Value> {
    let (json, shown) = (package::json_up_to(path, limit_mib)?, path.display());
    ensure!(json["format"] == 1, "{shown} is not of format 1, which this release reads; upgrade mcp-verify");
    Ok(json)
}

/// Keeps a tool's install until this process ends, whatever `update` or `remove` do meanwhile.
pub fn hold(home: &Home, tool: &Tool) {
    static HELD: Mutex<BTreeMap<PathBuf, Install>> = Mutex::new(BTreeMap::new());
    if let (Some(install), Ok(mut held)) = (Install::of(home, tool), HELD.lock()) {
        held.entry(install.folder.clone()).or_insert(install);
    }
}

/// Retires the installs of `name`, except those that the config uses and their predecessors. The caller must
/// hold the config's lock.
pub fn retire_unused(config: &Config, name: &ToolName) {
    let (home, store) = (&config.home, config.home.store());
    let current = config.file.tools.values().filter_map(|tool| folder_name(home, tool));
    let previous = |folder: &String| Record::load(&store.join(folder)).ok()?.previous;
    let wanted = current.flat_map(|folder| [previous(&folder), Some(folder)]).flatten();
    let wanted: Vec<_> = wanted.map(|folder| store.join(folder)).collect();
    // A tool can run from an install and keep its manifest elsewhere, or name the store through a link.
    let paths = config.file.local_tools().flat_map(|tool| [&tool.path, &tool.manifest]);
    let used: Vec<_> = paths.flat_map(|path| home.resolve(path).canonicalize()).collect();
    let is_used = |folder: &Path| {
        folder.canonicalize().is_ok_and(|real| used.iter().any(|path| path.starts_with(&real)))
    };
    for folder in children(&store).filter(|folder| !wanted.contains(folder) && !is_used(folder)) {
        if Record::load(&folder).is_ok_and(|record| record.config == home.config && record.tool == *name) {
            let _ = fs::remove_file(folder.join(RECORD));
        }
    }
    sweep(&store);
}

fn folder_name(home: &Home, tool: &Tool) -> Option<String> {
    let manifest = home.resolve(&tool.local()?.manifest);
    Some(manifest.parent()?.strip_prefix(home.store()).ok()?.to_str()?.to_owned())
}

/// Removes what was retired while in use, or left by a kill.
fn sweep(store: &Path) {
    if let Some(_alone) = File::open(store).ok().filter(|store| store.try_lock().is_ok()) {
        children(store).for_each(|folder| remove_if_unwanted(&folder));
    }
}

fn remove_if_unwanted(folder: &Path) {
    let in_use = folder.join(IN_USE);
    let Some(_alone) = File::open(&in_use).ok().filter(|in_use| in_use.try_lock().is_ok()) else { return };
    if folder.join(RECORD).try_exists().is_ok_and(|exists| !exists) {
        // The `in-use` file goes last, so that an interrupted removal is taken up again.
        children(folder).filter(|inside| inside.is_dir()).for_each(|inside| _ = fs::remove_dir_all(inside));
        let _ = fs::remove_dir_all(folder);
    }
}
