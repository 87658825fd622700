//! A server's answers to the handshake and to listings, kept so that it need not run to give them again.
//!
//! They hold what pins do not: the revisions and capabilities of the server, the order of its items, and which
//! variant of an item each client gets. They are not trusted, so the guard judges them as it would the server's.

mod recorder;

use std::collections::BTreeMap;

use mcp_verify_policy::surface::is_same;
pub(crate) use recorder::Recorder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, Method, Reply, code, mcp};

/// How many clients are remembered, besides those of a trial launch.
const MAX_CLIENTS: usize = 8;

/// What a server has answered to each kind of client, before its first call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recording(Vec<Entry>);

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    client: Client,
    /// The answers by method.
    answers: BTreeMap<String, Recorded>,
}

/// All that a server is told of its client.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Client {
    version: String,
    capabilities: Value,
    /// It is `None` for a trial launch, which stands in for other clients.
    name: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Recorded {
    answer: Answer,
    /// An answer that has changed is not used until another run of the server has repeated it.
    is_stable: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    /// An offer, or the items of all pages of a list. It is JSON text, which takes far less memory than a value.
    Result(String),
    NoSuchMethod,
    /// It was an error, or a list that is too long or that holds resources, so the server must be asked.
    NotKept,
}

impl Recording {
    /// Whether it holds no answer.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The JSON text of each answer, to be searched or rewritten.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let answers = self.0.iter_mut().flat_map(|entry| entry.answers.values_mut());
        answers.filter_map(|kept| if let Answer::Result(json) = &mut kept.answer { Some(json) } else { None })
    }

    /// Whether some client's answer to this method was kept.
    pub(crate) fn keeps(&self, method: &Method) -> bool {
        let mut answers = self.0.iter().filter_map(|entry| entry.answers.get(&**method));
        answers.any(|kept| kept.answer != Answer::NotKept)
    }

    fn exact(&self, client: &Client, method: &Method) -> Option<&Recorded> {
        self.0.iter().find(|entry| entry.client == *client)?.answers.get(&**method)
    }

    /// Returns what this client was told, or else what the trial launch shows that it would be told.
    fn find(&self, client: &Client, method: &Method) -> Option<&Answer> {
        let found = self.exact(client, method).or_else(|| self.of_trial(client, method))?;
        Some(&found.answer).filter(|answer| found.is_stable && **answer != Answer::NotKept)
    }

    /// A trial asks with every capability and with none. If the answers agree, they hold for any capabilities.
    fn of_trial(&self, client: &Client, method: &Method) -> Option<&Recorded> {
        let is_trial = |tried: &Client| tried.name.is_none() && tried.is_modern() == client.is_modern();
        let trials = self.0.iter().filter(|entry| is_trial(&entry.client));
        let answers: Vec<_> = trials
            .filter_map(|entry| Some((&entry.client.capabilities, entry.answers.get(&**method)?)))
            .collect();
        let alike = answers.iter().find(|(capabilities, _)| **capabilities == client.capabilities);
        match (alike, &answers[..]) {
            (Some((_, found)), _) => Some(found),
            (None, [(_, only)]) if only.answer == Answer::NoSuchMethod => Some(only),
            (None, [(_, one), (_, other)])
                if other.is_stable && one.answer.is_same(&other.answer, method) =>
            {
                Some(one)
            }
            _ => None,
        }
    }

    /// Keeps an answer, and returns whether that is a change.
    fn insert(&mut self, client: &Client, method: &Method, recorded: Recorded) -> bool {
        let is_known = |known: &Recorded| {
            known.is_stable == recorded.is_stable && known.answer.is_same(&recorded.answer, method)
        };
        if self.exact(client, method).is_some_and(is_known) {
            return false;
        }
        let at = self.0.iter().position(|entry| entry.client == *client);
        let mut answers = at.map(|at| self.0.remove(at).answers).unwrap_or_default();
        answers.insert(method.to_string(), recorded);
        self.0.push(Entry { client: client.clone(), answers });
        let hosts: Vec<_> = (0..self.0.len()).filter(|at| self.0[*at].client.name.is_some()).collect();
        if hosts.len() > MAX_CLIENTS {
            self.0.remove(hosts[0]);
        }
        true
    }
}

impl Client {
    /// The client that a request names, which only `initialize` and modern requests do.
    fn of(call: &Call) -> Option<Self> {
        let (params, meta) = (&call.params, &call.params["_meta"]);
        let (known, version, capabilities, info): (&[&str], _, _, _) = match call.method {
            Method::Initialize => {
                (&mcp::LEGACY, &params["protocolVersion"], &params["capabilities"], &params["clientInfo"])
            }
            _ => (
                &[mcp::MODERN],
                &meta[mcp::VERSION],
                &meta[mcp::CLIENT_CAPABILITIES],
                &meta[mcp::CLIENT_INFO],
            ),
        };
        let version =
            version.as_str().filter(|version| known.contains(version) && capabilities.is_object())?;
        let name = Some(info["name"].as_str().unwrap_or_default().into());
        Some(Self { version: version.into(), capabilities: capabilities.clone(), name })
    }

    fn is_modern(&self) -> bool {
        self.version == mcp::MODERN
    }
}

impl Answer {
    /// Reduces the answer to `initialize` or `server/discover` to what a merged session uses.
    fn of_offer(method: &Method, outcome: &Result<Value, Value>) -> Self {
        let is_usable = |offer: &Value| match method {
            Method::Discover => mcp::speaks_modern(offer),
            _ => mcp::LEGACY.iter().any(|known| offer["protocolVersion"] == *known),
        };
        // Legacy servers refuse `server/discover` with any of these.
        let refusals = [code::METHOD, code::PARAMS, code::REQUEST];
        match outcome {
            Ok(offer) if is_usable(offer) => {
                let keys = ["protocolVersion", "supportedVersions", "capabilities", "instructions"];
                let kept = keys.into_iter().filter_map(|key| Some((key, offer.get(key)?.clone())));
                Self::Result(Value::from_iter(kept).to_string())
            }
            Err(error)
                if *method == Method::Discover && refusals.iter().any(|code| error["code"] == *code) =>
            {
                Self::NoSuchMethod
            }
            _ => Self::NotKept,
        }
    }

    fn value(&self) -> Option<Value> {
        if let Self::Result(json) = self { serde_json::from_str(json).ok() } else { None }
    }

    /// Whether two answers say the same. Some servers list their items in another order at each start.
    fn is_same(&self, other: &Self, method: &Method) -> bool {
        if self == other {
            return true;
        }
        let sorted = |answer: &Self| match (answer.value()?, list_of(method)) {
            (Value::Array(mut items), Some((_, name))) => {
                items.sort_by(|one, other| one[name].as_str().cmp(&other[name].as_str()));
                Some(items)
            }
            (offer, _) => Some(vec![offer]),
        };
        sorted(self).zip(sorted(other)).is_some_and(|(one, other)| {
            one.len() == other.len() && one.iter().zip(&other).all(|(one, other)| is_same(one, other))
        })
    }

    fn reply(&self, client: &Client, method: &Method) -> Option<Reply> {
        if *self == Self::NoSuchMethod {
            return Some(Reply::error(code::METHOD, "the server has no such method"));
        }
        let mut result = match list_of(method) {
            Some((field, _)) => json!({field: self.value().filter(Value::is_array)?}),
            None => self.value().filter(Value::is_object)?,
        };
        // A trial asks for the newest revision, and a server agrees to an older one that it is asked for.
        if let Some(Value::String(agreed)) = result.get_mut("protocolVersion")
            && *agreed > client.version
        {
            agreed.clone_from(&client.version);
        }
        Some(Reply::result(result))
    }
}

/// Tasks belong to one session, so their list is not recorded.
fn list_of(method: &Method) -> Option<(&'static str, &'static str)> {
    mcp::list_of(method).filter(|_| *method != Method::ListTasks)
}
