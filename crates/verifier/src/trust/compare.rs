//! Holds the files on disk to a manifest.

use std::cmp::Reverse;
use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use rayon::prelude::*;

use crate::tree::{Listing, Node, in_parallel, link_target};
use crate::{Code, Content, Entry, Finding, Inspector, Kind, Manifest, Refusal, VerifiedTool};

/// A file counts as large from this size, which takes about a tenth of a millisecond to hash.
const LARGE_BYTES: u64 = 128 << 10;

/// Receives a copy of a tool, written from the very bytes that are hashed.
pub trait Mirror: Sync {
    /// Called once the manifest is trusted, to make its folders and links. `false` declines the copy.
    fn begin(&self, manifest: &Manifest) -> io::Result<bool>;

    /// Creates the file for an entry. It is called from many threads.
    fn create(&self, entry: &Entry) -> io::Result<File>;

    /// Called only if the whole copy matched the manifest.
    fn finish(&self, tool: &VerifiedTool);
}

impl Manifest {
    /// Compares the files at `path` with this manifest. It says nothing of who signed it, and so
    /// gives nothing that can be launched.
    pub fn compare(&self, path: &Path) -> Result<(), Refusal> {
        let findings = compare(self, &Listing::read_excluding(path, self.exclude())?, None, None);
        if findings.is_empty() { Ok(()) } else { Err(self.refused(findings)) }
    }
}

/// Every difference between what is on disk and what was signed, in path order.
pub(crate) fn compare(
    manifest: &Manifest,
    listing: &Listing,
    mirror: Option<&dyn Mirror>,
    inspector: Option<&dyn Inspector>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut present = Vec::with_capacity(listing.nodes.len());
    match (manifest.kind(), listing.kind) {
        // A download may rename a single file, so its name is not compared.
        (Kind::File, Kind::File) => present.push((&manifest.entries()[0], &listing.nodes[0].1)),
        (Kind::Tree, Kind::Tree) => pair(manifest, listing, &mut present, &mut findings),
        (signed, _) => {
            let (signed, found) = if signed == Kind::File { ("file", "folder") } else { ("folder", "file") };
            let message = format!("a {signed} was signed, but {} is a {found}", listing.root.display());
            findings.push(Finding::new(Code::FileMissing, message));
        }
    }
    let judge = |(entry, node): &(&Entry, &Node)| {
        let path = entry.path.as_str();
        let found = differences(entry, node, listing, mirror, inspector);
        let found = found.unwrap_or_else(|cause| vec![Finding::new(Code::Unreadable, cause.to_string())]);
        found.into_iter().map(|finding| finding.at(path)).collect::<Vec<_>>()
    };
    // One file cannot be split between cores, so the largest start first and small ones fill the gaps.
    // #[gamma::skip(relational, reason = "It changes only the order of hashing.")]
    let mut large: Vec<_> = present.extract_if(.., |(entry, _)| entry.size() >= LARGE_BYTES).collect();
    // #[gamma::skip(iter, reason = "It changes only the order of hashing.")]
    large.sort_by_key(|(entry, _)| Reverse(entry.size()));
    let (large, small) = rayon::join(
        || large.iter().par_bridge().map(judge).collect::<Vec<_>>(),
        || in_parallel(&present, judge),
    );
    findings.extend(large.into_iter().chain(small).flatten());
    findings.sort_by(|left, right| left.path.cmp(&right.path));
    findings
}

/// Merges the two sorted lists. What is in only one of them is a finding.
fn pair<'a>(
    manifest: &'a Manifest,
    listing: &'a Listing,
    present: &mut Vec<(&'a Entry, &'a Node)>,
    findings: &mut Vec<Finding>,
) {
    let mut signed = manifest.entries().iter().peekable();
    let mut missing = Vec::new();
    let mut unreadable = Vec::new();
    for (path, node) in &listing.nodes {
        missing.extend(std::iter::from_fn(|| signed.next_if(|entry| entry.path.as_str() < path.as_str())));
        match signed.next_if(|entry| entry.path.as_str() == path) {
            Some(entry) => present.push((entry, node)),
            None => findings.push(unsigned(node).at(path)),
        }
        if let Node::Unreadable(_) = node {
            unreadable.push(path.as_str());
        }
    }
    // What lies in an unreadable folder is not known to be missing, and the folder is a finding.
    let hidden = |entry: &Entry| entry.path.folders().any(|folder| unreadable.binary_search(&folder).is_ok());
    for entry in missing.into_iter().chain(signed).filter(|entry| !hidden(entry)) {
        findings.push(Finding::new(Code::FileMissing, "it was signed and is gone").at(entry.path.as_str()));
    }
}

fn unsigned(node: &Node) -> Finding {
    match node {
        Node::File | Node::Link => Finding::new(Code::FileAdded, "it is not in the manifest"),
        Node::NonUtf8Name => {
            Finding::new(Code::FileAdded, "it is not in the manifest, and its name is not UTF-8")
        }
        Node::Special => Finding::new(Code::SpecialFile, "it is a FIFO, socket or device"),
        Node::Unreadable(cause) => Finding::new(Code::Unreadable, cause),
    }
}

fn differences(
    entry: &Entry,
    node: &Node,
    listing: &Listing,
    mirror: Option<&dyn Mirror>,
    inspector: Option<&dyn Inspector>,
) -> io::Result<Vec<Finding>> {
    let name = entry.path.as_str();
    let inspect = |metadata: Option<&Metadata>, bytes: &[u8]| {
        inspector.map(|it| it.inspect(name, metadata, bytes)).unwrap_or_default()
    };
    let link_changed = |message: String| Ok(vec![Finding::new(Code::LinkChanged, message)]);
    match (&entry.content, node) {
        (&Content::File { size, sha256, executable }, Node::File) => {
            let mut findings = Vec::new();
            let mut file = listing.open(name)?;
            // #[gamma::skip(logical.and_remove_left, reason = "The digest would differ too.")]
            let intact = file.metadata.len() == size && {
                let copy = mirror.map(|mirror| mirror.create(entry)).transpose()?;
                let (digest, kept) = file.hash(copy.as_ref(), inspector.map_or(0, |it| it.wanted(name)))?;
                findings = inspect(Some(&file.metadata), &kept);
                // Python trusts compiled bytecode only while its source keeps its time.
                copy.map(|copy| copy.set_modified(file.metadata.modified()?)).transpose()?;
                digest == sha256
            };
            if !intact {
                findings.push(Finding::new(Code::FileModified, "its content differs from what was signed"));
            }
            if file.executable().is_some_and(|found| found != executable) {
                let change = if executable { "it is no longer executable" } else { "it became executable" };
                findings.push(Finding::new(Code::ModeChanged, change));
            }
            Ok(findings)
        }
        (Content::Link(signed), Node::Link) => match link_target(&listing.locate(name))? {
            target if target == *signed => Ok(inspect(None, &[])),
            target => link_changed(format!("it points to {target}, not to {signed}")),
        },
        (Content::File { .. }, Node::Link) => link_changed("a file was signed, and this is a link".into()),
        (Content::Link(signed), Node::File) => link_changed(format!("a link to {signed} became a file")),
        (_, other) => Ok(vec![unsigned(other)]),
    }
}
