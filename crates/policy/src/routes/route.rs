use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::ANY;
use crate::Escaped;
use crate::sanitize::is_plain_name;

/// `source::target::action`, where `*` stands for a whole part.
///
/// A source is a server or `server/tool`. An action is a tool's name, or `resources/read`,
/// `resources/subscribe`, `prompts/get` or `completion/complete`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, derive_more::Display)]
#[display("{}", _0.join("::"))]
#[serde(try_from = "String")]
pub struct Route(Arc<[Box<str>; 3]>);

/// A text that is no [`Route`].
#[derive(Debug, thiserror::Error)]
#[error("`{:.200}` is not a route: {why}", Escaped(text))]
pub struct InvalidRoute {
    text: String,
    why: &'static str,
}

impl Route {
    /// The route for exactly this hop. `None` if a name cannot be written in a route, so that a tool
    /// called `*` never becomes a wildcard.
    pub fn exact(source: &str, target: &str, action: &str) -> Option<Self> {
        let route: Self = format!("{source}::{target}::{action}").parse().ok()?;
        let parts = [source, target, action];
        (!parts.contains(&ANY) && parts == [route.source(), route.target(), route.action()]).then_some(route)
    }

    /// What the model has read.
    pub fn source(&self) -> &str {
        &self.0[0]
    }

    /// The server that it calls.
    pub fn target(&self) -> &str {
        &self.0[1]
    }

    /// What it asks of that server.
    pub fn action(&self) -> &str {
        &self.0[2]
    }
}

impl FromStr for Route {
    type Err = InvalidRoute;

    fn from_str(text: &str) -> Result<Self, InvalidRoute> {
        let invalid = |why| Err(InvalidRoute { text: text.into(), why });
        let [source, target, action] = text.splitn(3, "::").collect::<Vec<_>>()[..] else {
            return invalid("write SOURCE::TARGET::ACTION");
        };
        if [source, target, action].iter().any(|part| *part != ANY && part.contains('*')) {
            return invalid("`*` stands only for a whole part");
        }
        let is_server = |name: &str| {
            !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"*-_.".contains(&c))
        };
        let is_tool = |name: &str| {
            !name.is_empty() && name == name.trim() && !name.starts_with(':') && is_plain_name(name)
        };
        if !source
            .split_once('/')
            .map_or(is_server(source), |(server, tool)| is_server(server) && is_tool(tool))
        {
            return invalid("its source must be a server, SERVER/TOOL or `*`");
        }
        if !is_server(target) {
            return invalid("its target must be a server or `*`");
        }
        if !is_tool(action) {
            return invalid("its action must be a tool's name, a method such as resources/read, or `*`");
        }
        Ok(Self(Arc::new([source, target, action].map(Box::from))))
    }
}

try_from_string!(Route);

impl Serialize for Route {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
