//! Follows the messages of one run of a server, and keeps its recording up to date.

use std::collections::HashMap;

use mcp_verify_policy::surface::Scratch;
use serde_json::Value;

use super::{Answer, Client, Recorded, Recording, list_of};
use crate::protocol::{Call, Message, Method, Next, Pager, Reply, code, mcp};

/// A longer list is not kept. The longest that was measured has a tenth of this.
const MAX_LIST_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Recorder {
    pub recording: Recording,
    /// Whether the recording has changed since this was last cleared.
    pub is_changed: bool,
    is_trial: bool,
    scratch: Scratch,
    /// The client of this run's `initialize`.
    legacy_client: Option<Client>,
    /// A call can change what a server lists, so nothing that is asked after one is recorded.
    is_called: bool,
    asked: HashMap<u64, Asked>,
    /// The lists whose last page has yet to come, by method.
    unfinished: HashMap<String, Unfinished>,
    /// What was recorded in this run, each with the answer that an earlier run gave.
    noted: Vec<(Client, Method, Option<Answer>)>,
}

struct Asked {
    client: Client,
    method: Method,
    cursor: Option<String>,
    is_before_calls: bool,
}

#[derive(Default)]
struct Unfinished {
    pager: Pager,
    items: Vec<Value>,
    bytes: usize,
}

/// A whole list that the server gave, as it gave it.
pub(crate) struct Listed {
    pub method: Method,
    answer: Answer,
}

impl Listed {
    /// Whether it says the same as this reply from the recording.
    pub fn matches(&self, replayed: &Reply) -> bool {
        let items = list_of(&self.method).zip(replayed.outcome.as_ref().ok());
        let replayed =
            items.map_or(Answer::NoSuchMethod, |((field, _), page)| Answer::Result(page[field].to_string()));
        self.answer.is_same(&replayed, &self.method)
    }
}

impl Recorder {
    /// Begins a run of a server whose own folders are `scratch`.
    pub fn new(recording: Recording, scratch: Scratch) -> Self {
        Self { recording, scratch, ..Self::default() }
    }

    /// Begins a run whose answers also hold for other clients.
    pub fn for_trial(recording: Recording, scratch: Scratch) -> Self {
        Self { is_trial: true, ..Self::new(recording, scratch) }
    }

    /// Returns the recorded answer to a request, if there is one.
    pub fn replay(&self, call: &Call) -> Option<Reply> {
        let client = self.client_of(call)?;
        self.recording.find(&client, &call.method)?.reply(&client, &call.method)
    }

    /// Returns the capabilities that the server offers to the client of a request.
    pub fn offered_to(&self, call: &Call) -> Option<Value> {
        let client = self.client_of(call)?;
        let opening = if client.is_modern() { Method::Discover } else { Method::Initialize };
        Some(self.recording.find(&client, &opening)?.value()?.get_mut("capabilities")?.take())
    }

    /// Whether the client of a request has roots to give.
    pub fn has_roots(&self, call: &Call) -> bool {
        self.client_of(call).is_some_and(|client| client.capabilities.get("roots").is_some())
    }

    /// Takes note of a request that is answered from the recording.
    pub fn on_replayed(&mut self, call: &Call) {
        if call.method == Method::Initialize {
            self.legacy_client = self.client_of(call);
        }
    }

    pub fn on_sent(&mut self, message: &Message) {
        let Message::Request(id, call) = message else { return };
        self.is_called |= call.method.is_action();
        self.on_replayed(call);
        let is_offer = matches!(call.method, Method::Initialize | Method::Discover);
        if (is_offer || list_of(&call.method).is_some())
            && let Some((id, client)) = id.as_u64().zip(self.client_of(call))
        {
            let (method, cursor) = (call.method.clone(), call.params["cursor"].as_str().map(Into::into));
            self.asked.insert(id, Asked { client, method, cursor, is_before_calls: !self.is_called });
        }
    }

    /// Takes in a message from the server, and returns the list that it completes.
    pub fn on_received(&mut self, message: &Message) -> Option<Listed> {
        let (asked, reply) = match message {
            Message::Response(id, reply) => (self.asked.remove(&id.as_u64()?)?, reply),
            Message::Notification(call) => {
                self.on_notification(&call.method);
                return None;
            }
            Message::Request(..) => return None,
        };
        let Some(list) = list_of(&asked.method) else {
            self.note(&asked, Answer::of_offer(&asked.method, &reply.outcome));
            return None;
        };
        let answer = match &reply.outcome {
            Ok(page) => self.add_page(&asked, list, page)?,
            Err(error) if error["code"] == code::METHOD => Answer::NoSuchMethod,
            Err(_) => Answer::NotKept,
        };
        self.note(&asked, answer.clone());
        Some(Listed { method: asked.method, answer })
    }

    fn client_of(&self, call: &Call) -> Option<Client> {
        if call.method != Method::Initialize && !mcp::is_modern(call) {
            return self.legacy_client.clone();
        }
        let client = Client::of(call)?;
        Some(Client { name: client.name.filter(|_| !self.is_trial), ..client })
    }

    /// Returns the whole list, if this page ends it.
    fn add_page(&mut self, asked: &Asked, (field, name): (&str, &str), page: &Value) -> Option<Answer> {
        let key = asked.method.to_string();
        // Resources have no pins and follow the server's data, so only their absence is kept.
        let has_resources = asked.method == Method::ListResources
            && (page[field].get(0).is_some() || page["nextCursor"].is_string());
        if has_resources || !page[field].is_array() {
            return Some(Answer::NotKept);
        }
        let mut list = match asked.cursor.as_deref() {
            None => Unfinished::default(),
            cursor if self.unfinished.get(&key)?.pager.is_continued_by(cursor) => {
                self.unfinished.remove(&key)?
            }
            _ => return None,
        };
        self.unfinished.remove(&key);
        list.bytes += page.to_string().len();
        if list.bytes > MAX_LIST_BYTES {
            return Some(Answer::NotKept);
        }
        let mut page = page.clone();
        let next = list.pager.turn(&mut page, field, name);
        list.items.append(page[field].as_array_mut()?);
        match next {
            Next::Page(_) => self.unfinished.insert(key, list).and(None),
            Next::End => Some(Answer::Result(Value::Array(list.items).to_string())),
            Next::TooLong => Some(Answer::NotKept),
        }
    }

    fn note(&mut self, Asked { client, method, is_before_calls, .. }: &Asked, answer: Answer) {
        if !is_before_calls {
            return;
        }
        let answer = match answer.value().map(|value| self.scratch.pinned(&value).to_string()) {
            Some(json) if json.len() <= MAX_LIST_BYTES => Answer::Result(json),
            Some(_) => Answer::NotKept,
            None => answer,
        };
        let at = self.noted.iter().position(|noted| noted.0 == *client && noted.1 == *method);
        let at = at.unwrap_or_else(|| {
            let earlier = self.recording.exact(client, method).map(|earlier| earlier.answer.clone());
            self.noted.push((client.clone(), method.clone(), earlier));
            self.noted.len() - 1
        });
        let is_stable = self.noted[at].2.as_ref().is_none_or(|earlier| earlier.is_same(&answer, method));
        self.is_changed |= self.recording.insert(client, method, Recorded { answer, is_stable });
    }

    /// A list that changes may stay changed, so the next run of the server must be asked for it.
    fn on_notification(&mut self, notification: &Method) {
        let Some((changed, _)) = mcp::LIST_CHANGES.iter().find(|change| change.1 == *notification) else {
            return;
        };
        for (client, method, _) in self.noted.iter().filter(|noted| noted.1.starts_with(changed)) {
            if let Some(known) = self.recording.exact(client, method).filter(|known| known.is_stable) {
                let doubted = Recorded { answer: known.answer.clone(), is_stable: false };
                self.is_changed |= self.recording.insert(client, method, doubted);
            }
        }
    }
}
