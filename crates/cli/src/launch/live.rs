//! Keeps a running server in step with its grants in the config, and puts to the person the hosts that it lacks.

use std::sync::Arc;

use anyhow::Result;
use mcp_verify_gateway::{Permission, Refusal, Regrant, SandboxEvents};
use mcp_verify_policy::network::{Asker, RefusedHost};
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_sandbox::{Event, Handle};

use super::explain;
use super::refusals::Observer;
use crate::base::home::Home;
use crate::base::terminal;
use crate::config::Config;
use crate::config::credential::Credentials;
use crate::tool::grants::{self, Grant, Kind};
use crate::tool::rules;

/// A running local server, and the grants that are in force for it.
pub(super) struct Live {
    pub handle: Handle,
    pub grants: Vec<Grant>,
    pub credentials: Credentials,
}

impl Live {
    pub fn follow_config(&mut self, config: &Config, name: &str) -> Result<Option<Regrant>> {
        let home = &config.home;
        // A tool that has left the config, or whose rules no longer load, is refused when it starts again.
        let Ok((_, tool)) = config.tool(name) else { return Ok(Some(Regrant::Narrower)) };
        if let Err(refusal) = config.require_accepted(name) {
            // A grant that was taken away goes at once, whatever else waits for `sync`.
            let now = Grant::all_of(home, tool);
            let keeps_all = self.grants.iter().all(|grant| now.contains(grant))
                && self.credentials.iter().all(|(variable, old)| tool.credentials.get(variable) == Some(old));
            return if keeps_all { Err(refusal.into()) } else { Ok(Some(Regrant::Narrower)) };
        }
        // Even a new credential can narrow a tool, by its rules for a host that was granted already.
        if std::mem::replace(&mut self.credentials, tool.credentials.clone()) != tool.credentials {
            return Ok(Some(Regrant::Narrower));
        }
        let (before, now) = (&self.grants, Grant::all_of(home, tool));
        let lost: Vec<_> = before.iter().filter(|grant| !now.contains(grant)).collect();
        let gained: Vec<_> = now.iter().filter(|grant| !before.contains(grant)).collect();
        let is_host = |grant: &&Grant| matches!(grant.kind, Kind::Network | Kind::Private);
        if lost.is_empty() && gained.is_empty() {
            return Ok(None);
        }
        let Ok(rules) = rules::for_server(config, name, tool) else { return Ok(Some(Regrant::Narrower)) };
        let is_replaced = self.handle.replace_network(rules.network.clone());
        let is_followed = |changes: &[&Grant]| changes.iter().all(|grant| is_host(grant) && is_replaced);
        let regrant = match (is_followed(&lost), is_followed(&gained)) {
            (false, _) => Regrant::Narrower,
            (true, false) => Regrant::Wider(rules.into()),
            (true, true) => Regrant::Network(rules.into()),
        };
        self.grants = now;
        Ok(Some(regrant))
    }
}

/// Returns an observer that tells the gateway of each refusal.
pub(super) fn observer(events: Arc<dyn SandboxEvents>) -> Observer {
    Arc::new(move |event, text, wanted| {
        if !matches!(event, Event::SetAside { .. }) {
            events.refused(refusal(event, text, wanted));
        }
    })
}

/// Has the gateway ask the person about each public host that the server lacks.
pub(super) struct HostAsker {
    pub home: Home,
    pub name: String,
    pub sanitizer: Sanitizer,
    pub events: Arc<dyn SandboxEvents>,
}

impl Asker for HostAsker {
    fn can_ask(&self, refused: &RefusedHost) -> bool {
        // A question would show a secret in the name to the host. The refusal that follows is cleaned.
        let is_clean = |entry: &&String| self.sanitizer.text(entry).0 == **entry;
        refused.network.as_ref().filter(is_clean).is_some_and(|entry| self.events.can_ask(entry))
    }

    fn ask(&self, refused: &RefusedHost) -> bool {
        let Self { home, name, events, .. } = self;
        let Some(entry) = refused.network.as_ref().filter(|_| self.can_ask(refused)) else { return false };
        let event = Event::Network(refused.clone());
        let wanted = Grant::wanted_by(&event);
        // The server may give up on its connection before the person answers.
        events.refused(refusal(&event, &explain::event(name, &event), &wanted));
        let permission = events.ask(entry);
        if permission == Some(Permission::Always) {
            match grants::give(home, name, &wanted) {
                // The connection then rests on the grant, and is closed if that is revoked.
                Ok(_) => events.granted(),
                Err(cause) => {
                    terminal::warn(format_args!("{name} may reach {entry} for this call only: {cause:#}"))
                }
            }
        }
        permission.is_some()
    }
}

fn refusal(event: &Event, text: &str, wanted: &[Grant]) -> Refusal {
    let host = if let Event::Network(refused) = event { refused.network.clone() } else { None };
    let (what, flags) =
        (format!("{text:.400}{}", explain::warnings(wanted)), wanted.iter().map(Grant::to_string));
    Refusal { what, flags: flags.collect(), host }
}
