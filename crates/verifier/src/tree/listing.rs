use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Exclusions, OpenFile, in_parallel};
use crate::entry::MAX_ENTRIES;
use crate::error::invalid;
use crate::{Error, Kind};

/// Twice the limit leaves room for excluded files that were listed before the exclusions came.
const MAX_LISTED: usize = 2 * MAX_ENTRIES;

/// What is on disk under a root, by name and type alone. No link below the root is followed.
pub(crate) struct Listing {
    /// The canonical path of the folder or file.
    pub root: PathBuf,
    /// The root, opened, so that its own path is not walked again for each file.
    pub folder: Option<File>,
    pub kind: Kind,
    /// The paths and what is at each, in byte order.
    pub nodes: Vec<(String, Node)>,
    pub excluded: BTreeSet<String>,
}

pub(crate) enum Node {
    File,
    Link,
    Special,
    /// Its name is not UTF-8, so no manifest can hold it.
    NonUtf8Name,
    /// A folder that could not be listed.
    Unreadable(String),
}

impl Listing {
    /// Lists `path`. The exclusions may arrive while the walk is under way, which lets a
    /// manifest be parsed meanwhile; `None` calls the walk off.
    pub fn read(path: &Path, exclusions: &OnceLock<Option<Exclusions>>) -> Result<Self, Error> {
        let root = fs::canonicalize(path).map_err(Error::io(path))?;
        let root_type = fs::metadata(&root).map_err(Error::io(path))?.file_type();
        let mut listing =
            Self { root, folder: None, kind: Kind::Tree, nodes: Vec::new(), excluded: BTreeSet::new() };
        if root_type.is_dir() {
            listing.walk(exclusions)?;
            #[cfg(unix)]
            {
                // The `.` makes it fail, and not wait, if the folder was just swapped for a FIFO.
                listing.folder = Some(File::open(listing.root.join(".")).map_err(Error::io(path))?);
            }
        } else {
            let name = listing.root.file_name().unwrap_or_default().to_string_lossy().into_owned();
            listing.nodes.push((name, if root_type.is_file() { Node::File } else { Node::Special }));
            listing.kind = Kind::File;
        }
        Ok(listing)
    }

    /// Lists `path` without what these globs exclude.
    pub fn read_excluding(path: &Path, globs: &[String]) -> Result<Self, Error> {
        let exclusions = OnceLock::from(Some(Exclusions::new(globs)?));
        let mut listing = Self::read(path, &exclusions)?;
        exclusions.get().into_iter().flatten().for_each(|exclusions| listing.exclude(exclusions));
        Ok(listing)
    }

    /// Moves the excluded paths from `nodes` to `excluded`.
    pub fn exclude(&mut self, exclusions: &Exclusions) {
        self.nodes.retain(|(path, _)| {
            exclusions.covering(path).map(|outermost| self.excluded.insert(outermost.to_owned())).is_none()
        });
    }

    pub fn locate(&self, path: &str) -> PathBuf {
        match self.kind {
            Kind::Tree => self.root.join(path),
            Kind::File => self.root.clone(),
        }
    }

    pub fn open(&self, path: &str) -> io::Result<OpenFile> {
        match &self.folder {
            Some(folder) => OpenFile::new(Some(folder), path.as_ref()),
            None => OpenFile::new(None, &self.locate(path)),
        }
    }

    /// Lists one level of folders at a time, on all cores.
    fn walk(&mut self, exclusions: &OnceLock<Option<Exclusions>>) -> Result<(), Error> {
        let (mut level, count) = (vec![String::new()], AtomicUsize::new(0));
        while !level.is_empty() && !matches!(exclusions.get(), Some(None)) {
            let listed = in_parallel(&level, |folder| match exclusions.get() {
                Some(None) => None,
                Some(Some(known)) if !folder.is_empty() && known.covering(folder).is_some() => None,
                _ => Some(Children::of(&self.root, folder, &count)),
            });
            for (folder, children) in std::mem::take(&mut level).into_iter().zip(listed) {
                match children {
                    Some(Ok(children)) => {
                        self.nodes.extend(children.nodes);
                        level.extend(children.folders);
                    }
                    Some(Err(cause)) if folder.is_empty() => {
                        return Err(Error::Io { path: self.root.clone(), cause });
                    }
                    Some(Err(cause)) => self.nodes.push((folder, Node::Unreadable(cause.to_string()))),
                    // `exclude` moves it out of the nodes, as it does what was listed earlier.
                    None => self.nodes.push((folder, Node::Special)),
                }
            }
            if count.load(Relaxed) > MAX_LISTED {
                return Err(invalid!("{} holds more than the limit of 500,000 entries", self.root.display()));
            }
        }
        // This sort merges the runs that the folders gave.
        self.nodes.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(())
    }
}

/// What one folder holds, by path from the root.
#[derive(Default)]
struct Children {
    /// All but its folders, in byte order.
    nodes: Vec<(String, Node)>,
    folders: Vec<String>,
}

impl Children {
    /// Adds each node to `count`, and stops short once that has passed the limit.
    fn of(root: &Path, folder: &str, count: &AtomicUsize) -> io::Result<Self> {
        let (mut children, separator) = (Self::default(), if folder.is_empty() { "" } else { "/" });
        for child in fs::read_dir(root.join(folder))? {
            let child = child?;
            let name = child.file_name();
            let path = [folder, separator, &name.to_string_lossy()].concat();
            let node = match child.file_type()? {
                _ if name.to_str().is_none() => Node::NonUtf8Name,
                found if found.is_file() => Node::File,
                found if found.is_symlink() => Node::Link,
                found if found.is_dir() => {
                    children.folders.push(path);
                    continue;
                }
                _ => Node::Special,
            };
            children.nodes.push((path, node));
            if count.fetch_add(1, Relaxed) >= MAX_LISTED {
                break;
            }
        }
        children.nodes.sort_by(|left, right| left.0.cmp(&right.0));
        children.folders.sort_unstable();
        Ok(children)
    }
}
