use std::path::Path;

use crate::draft::describe;
use crate::manifest::Predicate;
use crate::tree::{Listing, Node, in_parallel};
use crate::{Code, Error, Finding, Inspector, Manifest, packages};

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
        let packages = packages::scan(&listing, &entries)?;
        let bare = Predicate::bare("unsigned".into(), "0".into(), listing.kind, entries);
        Ok(Self { manifest: Manifest::new(Predicate { packages, ..bare })?, unread })
    }
}
