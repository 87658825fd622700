use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use mcp_verify_egress::{self as egress, Relay};
use rustix::process::Pid;

use super::broker::{Broker, Files};
use super::sampler::{Memory, ProcessTree, Sampler};
use crate::event::Events;
use crate::process::Plan;
use crate::process::setup::Items;
use crate::{Breach, Layer, Limits};

/// The launcher's side of a running tool: the broker, the egress gate and the sampler.
pub struct Monitor {
    sampler: Sampler,
    _gate: Option<Arc<Relay>>,
}

impl Monitor {
    pub fn start(plan: &mut Plan<'_>, reaper: Pid, items: Items, events: &Events) -> io::Result<Self> {
        let [_, shared_memory, listener, resolver, filter] = items;
        let (profile, limits) = (plan.profile, plan.profile.limits);
        let start_gate = |listener| {
            let Limits { network_requests, network_per_minute, .. } = limits;
            let (limits, events) = (egress::Limits { network_requests, network_per_minute }, events.clone());
            let report = move |refusal: egress::Refusal| events.report(refusal.into());
            Relay::start(profile.network.clone(), limits, listener, resolver.map(Into::into), report)
        };
        let gate = plan.gate.take().or(listener.map(Into::into)).map(start_gate).transpose()?.map(Arc::new);
        let hears_forks = filter.is_some() && limits.processes.is_some();
        let memory = Memory::new(shared_memory);
        let processes = Arc::new(ProcessTree::new(reaper, plan.has(Layer::Namespaces), hears_forks, memory)?);
        if let Some(filter) = filter {
            let (processes, gate, events) = (processes.clone(), gate.clone(), events.clone());
            let files = Files::new(profile, &plan.view).map_err(io::Error::other)?;
            let broker = Broker {
                processes,
                view: std::mem::take(&mut plan.view),
                limits,
                account: profile.account,
                explains: profile.explain,
                gate,
                events,
            };
            std::thread::Builder::new().name("broker".into()).spawn(move || broker.serve(&filter, files))?;
        }
        Ok(Self {
            sampler: Sampler::new(processes, limits, plan.scratch.path.clone(), events.clone()),
            _gate: gate,
        })
    }

    /// Returns when to sample again, or that the tool must be stopped, with the limit if one is the cause.
    pub fn sample(&mut self) -> Result<Duration, Option<Breach>> {
        self.sampler.sample().map_err(Some)
    }

    /// What becomes readable if a sample is wanted sooner.
    pub fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        self.sampler.wakers()
    }

    pub fn finish(self) {
        self.sampler.notice_full_memory();
        self.sampler.notice_full_file();
    }
}
