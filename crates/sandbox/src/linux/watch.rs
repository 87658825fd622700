use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Pid;

use super::broker::Broker;
use super::sampler::{Family, IDLE, Memory, Sampler};
use crate::egress::Gate;
use crate::event::Events;
use crate::unix::Plan;
use crate::unix::setup::Items;
use crate::{Breach, Event, Layer};

/// The launcher's side of a running tool: the broker, the egress gate and the sampler.
pub struct Watch {
    sampler: Sampler,
    masks: Vec<(PathBuf, Option<u64>)>,
    events: Events,
    _gate: Option<Arc<Gate>>,
}

impl Watch {
    pub fn start(plan: &mut Plan<'_>, warden: Pid, items: Items, events: &Events) -> io::Result<Self> {
        let [_, shared_memory, listener, resolver, filter] = items;
        let (profile, limits) = (plan.profile, plan.profile.limits);
        let start_gate = |listener| {
            Gate::start(profile.network.clone(), &limits, listener, resolver.map(Into::into), events.clone())
        };
        let gate = plan.gate.take().or(listener.map(Into::into)).map(start_gate).transpose()?.map(Arc::new);
        let hears_forks = filter.is_some() && limits.processes.is_some();
        let memory = Memory::new(shared_memory);
        let family = Arc::new(Family::new(warden, plan.has(Layer::Namespaces), hears_forks, memory)?);
        let masks = plan.view.masks.iter().map(|mask| (mask.clone(), inode(mask))).collect();
        if let Some(filter) = filter {
            let (family, gate, events) = (family.clone(), gate.clone(), events.clone());
            let broker = Broker {
                family,
                view: std::mem::take(&mut plan.view),
                limits,
                account: profile.account,
                gate,
                events,
            };
            std::thread::Builder::new().name("broker".into()).spawn(move || broker.serve(&filter))?;
        }
        Ok(Self {
            sampler: Sampler::new(family, limits, plan.scratch.path.clone(), events.clone()),
            masks,
            events: events.clone(),
            _gate: gate,
        })
    }

    /// Returns when to sample again, or that the tool must be stopped, with the limit if one is the cause.
    pub fn sample(&mut self) -> Result<Duration, Option<Breach>> {
        // Replacing a path from outside takes away the mount that kept it read-only.
        if let Some((path, _)) = self.masks.iter().find(|(path, original)| inode(path) != *original) {
            self.events.report(Event::Unmasked(path.clone()));
            return Err(None);
        }
        let pause = self.sampler.sample().map_err(Some)?;
        Ok(if self.masks.is_empty() { pause } else { pause.min(IDLE) })
    }

    /// What becomes readable if a sample is wanted sooner.
    pub fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        self.sampler.wakers()
    }

    pub fn finish(self) {
        self.sampler.notice_full_memory();
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|metadata| metadata.ino())
}
