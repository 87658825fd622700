//! Describes what is on disk, to sign it or to audit it.

use std::path::Path;

use jiff::Timestamp;

use crate::entry::MAX_ENTRIES;
use crate::error::invalid;
use crate::manifest::Predicate;
use crate::tree::{Listing, Node, in_parallel, link_target};
use crate::{Code, Content, Entry, Error, Finding, Inspector, Manifest, packages};

/// What a publisher says of a tool, before its files are read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Draft {
    /// The package name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// When the manifest stops being valid.
    pub expires: Option<Timestamp>,
    /// Globs for paths to leave unsigned.
    pub exclude: Vec<String>,
    /// The launch command.
    pub command: Vec<String>,
    /// Whether the manifest is to quote the install scripts of npm packages, for a reviewer who has no files.
    pub lists_install_scripts: bool,
}

impl Draft {
    /// A draft with no expiry, exclusion or command.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        let (expires, exclude, command, lists_install_scripts) = Default::default();
        Self { name: name.into(), version: version.into(), expires, exclude, command, lists_install_scripts }
    }

    /// Hashes a folder or one file. The same input gives the same manifest.
    pub fn scan(self, path: &Path) -> Result<Manifest, Error> {
        let Self { name, version, expires, mut exclude, command, lists_install_scripts } = self;
        exclude.sort();
        exclude.dedup();
        let listing = Listing::read_excluding(path, &exclude)?;
        match listing.nodes.len() {
            0 => return Err(invalid!("{} holds no file to sign", path.display())),
            1..=MAX_ENTRIES => {}
            _ => return Err(invalid!("{} holds more than the limit of 500,000 entries", path.display())),
        }
        let entries = in_parallel(&listing.nodes, |(path, node)| describe(path, node, &listing, None));
        let entries: Vec<_> = entries.into_iter().collect::<Result<_, _>>()?;
        let bare = Predicate::bare(name, version, listing.kind, entries);
        let manifest =
            packages::add(Manifest::new(Predicate { expires, exclude, command, ..bare })?, &listing)?;
        if lists_install_scripts { packages::add_install_scripts(manifest, &listing) } else { Ok(manifest) }
    }
}

/// A folder or file as it is now, whoever signed it and whatever is wrong with it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The entries that could be read, with their packages. Its name and version mean nothing.
    pub manifest: Manifest,
    /// One finding for each path that could not be read.
    pub unread: Vec<Finding>,
}

impl Survey {
    /// Shows each file and link to `inspector`, whose findings are dropped.
    pub fn new(path: &Path, inspector: &dyn Inspector) -> Result<Self, Error> {
        let listing = Listing::read_excluding(path, &[])?;
        let described = in_parallel(&listing.nodes, |(path, node)| {
            describe(path, node, &listing, Some(inspector)).map_err(|cause| {
                match node {
                    Node::Special => Finding::new(Code::SpecialFile, "it is a FIFO, socket or device"),
                    _ => Finding::new(Code::Unreadable, cause.to_string()),
                }
                .at(path)
            })
        });
        let mut unread = Vec::new();
        let entries: Vec<_> =
            described.into_iter().filter_map(|entry| entry.map_err(|why| unread.push(why)).ok()).collect();
        let bare = Predicate::bare("unsigned".into(), "0".into(), listing.kind, entries);
        Ok(Self { manifest: packages::add(Manifest::new(bare)?, &listing)?, unread })
    }
}

fn describe(
    path: &str,
    node: &Node,
    listing: &Listing,
    inspector: Option<&dyn Inspector>,
) -> Result<Entry, Error> {
    let on_disk = &listing.locate(path);
    let unsignable = |why: &str| invalid!("{}: {why}; remove it or exclude it", on_disk.display());
    let content = match node {
        Node::File => {
            let mut file = listing.open(path).map_err(Error::io(on_disk))?;
            let keep = inspector.map_or(0, |inspector| inspector.wanted(path));
            let (sha256, kept) = file.hash(None, keep).map_err(Error::io(on_disk))?;
            inspector.inspect(|inspector| drop(inspector.inspect(path, Some(&file.metadata), &kept)));
            Content::File { size: file.metadata.len(), sha256, executable: file.executable() == Some(true) }
        }
        Node::Link => {
            inspector.inspect(|inspector| drop(inspector.inspect(path, None, &[])));
            Content::Link(link_target(on_disk).map_err(Error::io(on_disk))?)
        }
        Node::Special => return Err(unsignable("a FIFO, socket or device cannot be signed")),
        Node::NonUtf8Name => return Err(unsignable("its name is not UTF-8")),
        Node::Unreadable(cause) => return Err(unsignable(cause)),
    };
    Ok(Entry { path: path.to_owned().try_into()?, content })
}
