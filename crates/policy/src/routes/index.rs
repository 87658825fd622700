use std::collections::HashMap;

use super::{ANY, Route};

type ByName<T> = HashMap<Box<str>, T>;

/// Routes by target, action and source.
#[derive(Clone, Debug, Default)]
pub(super) struct Index(ByName<ByName<ByName<Route>>>);

/// The routes that match one target and action, the most exact first.
pub(super) struct Matching<'a>(Vec<&'a ByName<Route>>);

impl Index {
    pub fn of(routes: impl IntoIterator<Item = Route>) -> Self {
        let mut index = Self::default();
        routes.into_iter().for_each(|route| _ = index.insert(route));
        index
    }

    /// Returns whether the route is new.
    pub fn insert(&mut self, route: Route) -> bool {
        let actions = self.0.entry(route.target().into()).or_default();
        actions.entry(route.action().into()).or_default().insert(route.source().into(), route).is_none()
    }

    /// The routes whose target is written exactly so.
    pub fn to(&self, target: &str) -> impl Iterator<Item = &Route> + use<'_> {
        self.0.get(target).into_iter().flat_map(HashMap::values).flat_map(HashMap::values)
    }

    pub fn all(&self) -> impl Iterator<Item = &Route> {
        self.0.values().flat_map(HashMap::values).flat_map(HashMap::values)
    }

    pub fn matching(&self, target: &str, action: &str) -> Matching<'_> {
        let targets = [target, ANY].into_iter().filter_map(|target| self.0.get(target));
        Matching(targets.flat_map(|actions| [actions.get(action), actions.get(ANY)]).flatten().collect())
    }
}

impl<'a> Matching<'a> {
    /// The route whose source is written exactly so.
    pub fn from(&self, source: &str) -> Option<&'a Route> {
        self.0.iter().find_map(|sources| sources.get(source))
    }

    /// The `ask` route for this source. `a::*::*` is about other servers: a server is asked about its own
    /// calls only by a route that names it twice.
    pub fn asking(&self, source: &str, target: &str) -> Option<&'a Route> {
        self.from(source).filter(|route| source != target || route.target() == target)
    }
}
