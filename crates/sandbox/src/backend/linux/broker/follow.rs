//! Keeps each grant on its path when the file or folder there is replaced.
//!
//! Mounts and Landlock rules hold on to inodes. So before the tool looks at any path, the broker checks what
//! the grants lead to now. With namespaces it mounts what is new, and without them it opens that for the tool.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{Signal, kill_process};

use super::credentials::as_tool;
use super::place::{self, Place};
use super::request::{self, Request};
use super::{Answer, Broker, Call, remount, sidecars};
use crate::Event;
use crate::view::{Share, View};

/// A device, an inode, its type and, where it matters, the time of its last change. The number of a removed
/// inode is soon used again, unless a mount or a rule holds it.
type Stamp = (u64, u64, fs::FileType, Option<(i64, i64)>);

pub struct Follower {
    /// What the tool has at each path.
    shares: BTreeMap<PathBuf, Share>,
    /// The paths to check, as they last were. There are none before the first check.
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    temporary: Vec<PathBuf>,
    /// The shares that Landlock has no rule for.
    without_rule: BTreeSet<PathBuf>,
}

impl Follower {
    pub fn new(view: &View) -> Self {
        let listed = view.granted.iter().filter(|(_, share)| **share == Share::Listed);
        Self {
            shares: view.granted.clone(),
            stamps: Vec::new(),
            temporary: Vec::new(),
            without_rule: listed.map(|(path, _)| path.clone()).collect(),
        }
    }

    /// Brings the tool's view up to date, given the temporary files that it has made beside granted ones.
    pub fn refresh(&mut self, broker: &Broker, call: &Call<'_>, temporary: Vec<PathBuf>) -> io::Result<()> {
        let is_same = |(path, stamp): &(PathBuf, Option<Stamp>)| self.stamp(path) == *stamp;
        if !self.stamps.is_empty() && temporary == self.temporary && self.stamps.iter().all(is_same) {
            return Ok(());
        }
        let view = &broker.view;
        let beside: Vec<_> =
            view.grants.iter().flat_map(sidecars::journals).chain(temporary.clone()).collect();
        let listed = self.shares.iter().filter(|(_, share)| **share == Share::Listed).map(|(path, _)| path);
        let links = view.grants.iter().flat_map(|grant| &grant.links);
        let named = view.grants.iter().map(|grant| &grant.path).chain(links.clone().map(|(link, _)| link));
        let watched = named.chain(&beside).chain(listed);
        // These are taken first, so that a change during the survey shows at the next check.
        let mut stamps: Vec<_> = watched.map(|path| (path.clone(), self.stamp(path))).collect();
        let shares = view.survey(&beside);
        // Only a launch checks that a grant may lead where it does.
        let leads_elsewhere = |(link, target): &&(PathBuf, PathBuf)| match link.read_link() {
            Ok(now) => now != *target,
            Err(_) => link.exists() && !shares.contains_key(link),
        };
        if let Some((link, _)) = links.clone().find(leads_elsewhere) {
            return Err(stop(broker, link));
        }

        let paths: BTreeSet<_> = self.shares.keys().chain(shares.keys()).collect();
        let changed = paths.into_iter().filter(|path| self.shares.get(*path) != shares.get(*path));
        let changes: Vec<_> = changed
            .filter(|path| !view.fixed.iter().any(|fixed| path.starts_with(fixed)))
            .map(|path| (path.as_path(), shares.get(path)))
            .collect();
        if changes.iter().any(|(_, share)| *share == Some(&Share::Listed)) {
            stamps.clear();
        }
        if !broker.processes.has_namespaces {
            self.without_rule.extend(changes.iter().map(|(path, _)| path.to_path_buf()));
            self.without_rule.retain(|path| shares.contains_key(path));
        } else if let Some((first, _)) = changes.first() {
            // A new mount would cover the tool's verified tree or its runtime with files from the disk.
            let covering =
                changes.iter().find(|(path, _)| view.fixed.iter().any(|fixed| fixed.starts_with(path)));
            if covering.is_some() || remount::apply(call, &changes).is_err() {
                // A caller that has gone is the one harmless cause, and the next call tries again.
                call.confirm(())?;
                return Err(stop(broker, covering.map_or(*first, |(path, _)| *path)));
            }
        }
        (self.shares, self.stamps, self.temporary) = (shares, stamps, temporary);
        Ok(())
    }

    /// Opens for reading what a grant covers but Landlock would refuse.
    pub(super) fn open(&self, broker: &Broker, call: &Call<'_>, request: &Request) -> io::Result<Answer> {
        let &Request::Open(name, flags, _) = request else { return Ok(Answer::Proceed) };
        if broker.processes.has_namespaces
            || self.without_rule.is_empty()
            || request::changes(flags)
            || flags.contains(OFlags::PATH)
        {
            return Ok(Answer::Proceed);
        }
        let place = call.path(name.index).ok().and_then(|named| {
            let path = place::locate(broker, call, name.folder, &named, name.flags)?;
            let grant = path.ancestors().find(|above| self.without_rule.contains(*above))?;
            let is_shared = match self.shares.get(grant)? {
                Share::Whole { is_folder, .. } => *is_folder || grant == path,
                Share::Listed => grant == path && path.is_dir(),
                Share::Link(_) => false,
            };
            is_shared.then(|| Place { grant: grant.into(), path: path.clone() })
        });
        let Some(place) = place else { return Ok(Answer::Proceed) };
        // The root has no folder above it to be an entry of.
        let file = match place.path.parent() {
            Some(_) => place.entry(broker)?.found.ok_or(Errno::NOENT)?.0,
            None => fs::File::open("/")?,
        };
        if !file.metadata().is_ok_and(|found| found.is_file() || found.is_dir()) {
            return Ok(Answer::Proceed);
        }
        call.give(&as_tool(broker.account, || place::reopen(&file, flags))?, flags)
    }

    /// A folder that is shared entry by entry also counts as changed when its entries do.
    fn stamp(&self, path: &Path) -> Option<Stamp> {
        let found = fs::symlink_metadata(path).ok()?;
        let is_listed = self.shares.get(path) == Some(&Share::Listed);
        let changed = (is_listed || found.is_symlink()).then(|| (found.ctime(), found.ctime_nsec()));
        Some((found.dev(), found.ino(), found.file_type(), changed))
    }
}

/// Ends a tool that would otherwise go on with files that are no longer at their path.
fn stop(broker: &Broker, replaced: &Path) -> io::Error {
    broker.events.report(Event::Replaced(replaced.into()));
    broker.processes.members().into_iter().for_each(|member| _ = kill_process(member, Signal::KILL));
    Errno::STALE.into()
}
