//! Floors, configs and folders for unit tests, which must not depend on those of this machine.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::Floor;
use crate::base::home::Home;
use crate::config::Config;

pub fn floor(text: &str) -> Floor {
    Floor::parse(text).unwrap()
}

/// Gives a config the floor with this text, which may be unusable, in place of the machine's.
pub fn set_floor(config: &Config, text: &str) {
    assert!(config.floor.set(Floor::parse(text).map(Arc::new)).is_ok(), "the machine's floor was read");
}

/// A temporary folder with a canonical path.
pub struct Folder(TempDir);

impl Folder {
    /// Makes the folders that `paths` lists, with spaces between them.
    pub fn with(paths: &str) -> Self {
        let folder = Self(tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap());
        paths.split_whitespace().for_each(|path| fs::create_dir_all(folder.at(path)).unwrap());
        folder
    }

    pub fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path).components().collect()
    }

    /// Replaces each `$` with the folder's path.
    pub fn expand(&self, text: &str) -> String {
        text.replace('$', self.0.path().to_str().unwrap())
    }

    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.at(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.at(path)).unwrap();
    }

    /// The places of a config and its data, which are both in `data`.
    pub fn home(&self) -> Home {
        Home::locate(Some(&self.at("data/mcp-verify.toml")), Some(&self.at("data"))).unwrap()
    }

    /// Parses a config and puts it under a floor. Both texts are [expanded](Self::expand).
    pub fn config(&self, text: &str, floor: &str) -> Config {
        let config = Config::parse(self.home(), &self.expand(text)).unwrap();
        set_floor(&config, &self.expand(floor));
        config
    }
}
