//! Starts the threads that serve a running tool.

use std::io;
use std::sync::{Arc, Weak};

use mcp_verify_egress::{self as egress, Relay};
use rustix::process::Pid;

use super::broker::{Broker, Files, Peers, Sockets};
use super::sampler::{Memory, ProcessTree, Sampler};
use crate::event::Events;
use crate::process::Plan;
use crate::process::setup::Items;
use crate::{Layer, Limits};

/// The launcher's side of a running tool: the broker, the egress relay and the sampler.
pub struct Monitor {
    pub sampler: Sampler,
    relay: Option<Arc<Relay>>,
}

impl Monitor {
    pub fn start(plan: &mut Plan<'_>, reaper: Pid, items: Items, events: &Events) -> io::Result<Self> {
        let [_, shared_memory, listener, resolver, filter] = items;
        let (profile, limits) = (plan.profile, plan.profile.limits);
        let injector = plan.injector.take();
        let start_relay = |listener| {
            let Limits { network_requests, network_per_minute, .. } = limits;
            let (limits, events) = (egress::Limits { network_requests, network_per_minute }, events.clone());
            let (reports_probes, on_activity) = (profile.explain, events.on_activity.clone());
            let report = move |refusal| match refusal {
                egress::Refusal::Network(refused) if refused.is_probe() && !reports_probes => {}
                refusal => events.report(refusal.into()),
            };
            Relay::start(
                profile.network.clone(),
                profile.proxies.as_ref(),
                limits,
                (listener, resolver.map(Into::into)),
                injector,
                report,
                move |traffic| on_activity(traffic.into()),
            )
        };
        let relay =
            plan.relay.take().or(listener.map(Into::into)).map(start_relay).transpose()?.map(Arc::new);
        let broker_sees_forks = filter.is_some() && limits.processes.is_some();
        let memory = Memory::new(shared_memory, plan.scratch.shared_memory());
        let processes =
            Arc::new(ProcessTree::new(reaper, plan.has(Layer::Namespaces), broker_sees_forks, memory)?);
        if let Some(filter) = filter {
            let (processes, relay, events) = (processes.clone(), relay.clone(), events.clone());
            let files = Files::new(profile, &plan.view).map_err(io::Error::other)?;
            let sockets = Sockets::new(profile)?;
            let (view, account, reports_probes) =
                (std::mem::take(&mut plan.view), profile.account, profile.explain);
            let homes = profile.state.canonicalize().ok().zip(profile.home.clone());
            let broker = Broker {
                processes,
                view,
                limits,
                account,
                reports_probes,
                homes,
                relay,
                peers: Peers::default(),
                events,
            };
            std::thread::Builder::new()
                .name("broker".into())
                .spawn(move || broker.serve(&filter, files, sockets))?;
        }
        let sampler = Sampler::new(processes, limits, plan.scratch.path.clone(), events.clone());
        Ok(Self { sampler, relay })
    }

    pub fn relay(&self) -> Weak<Relay> {
        self.relay.as_ref().map(Arc::downgrade).unwrap_or_default()
    }
}
