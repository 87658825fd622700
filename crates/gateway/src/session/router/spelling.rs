//! Finds routes whose action the target does not have, since a misspelt `ask` route would protect nothing.

use mcp_verify_policy::is_misspelling;
use mcp_verify_policy::routes::Route;

use super::Router;
use crate::protocol::Method;
use crate::session::guard::Guard;

impl Router {
    /// Makes an `ask` route hold for the action that it nearly spells.
    pub(super) fn correct_spelling(&mut self, guard: &Guard, action: &str) {
        let target = guard.reporter.name.as_str();
        if !self.spellchecked.insert((target.into(), action.into())) {
            return;
        }
        let is_meant =
            |route: &&Route| is_misspelling(route.action(), action) && !exists(guard, route.action());
        let misspelt: Vec<_> = self.routing.routes.asking_about(target).filter(is_meant).cloned().collect();
        for route in misspelt {
            if let Ok(meant) = format!("{}::{}::{action}", route.source(), route.target()).parse()
                && self.routing.routes.add_ask(meant)
            {
                guard.reporter.warn(format_args!(
                    "warning: the route {route} is taken to mean {action}; correct it under [routes]"
                ));
            }
        }
    }

    /// Warns once of each route that names this server and an action which it does not have.
    pub fn on_tools_listed(&mut self, guard: &Guard) {
        if !self.compared.insert(guard.reporter.name.clone()) {
            return;
        }
        for route in
            self.routing.routes.to(&guard.reporter.name).filter(|route| !exists(guard, route.action()))
        {
            guard
                .reporter
                .warn(format!("warning: the route {route} names an action that the server does not list"));
        }
    }
}

fn exists(guard: &Guard, action: &str) -> bool {
    let method = Method::from(action);
    action == "*" || method.is_routed() && method != Method::CallTool || guard.has_tool(action)
}
