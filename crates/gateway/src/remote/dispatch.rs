//! Makes a task of each message for the server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::peer::Peer;
use crate::protocol::{Call, Id, Incoming, Message, Method, Reply, code, mcp};

/// Each open request may be buffering a message, so this bounds memory. Further ones wait.
const MAX_REQUESTS: usize = 64;
/// A server that asks without end, and never accepts the answers, must not get a connection for each.
const MAX_NOTICES: u32 = 8;
/// The time for each of the two steps of closing. The gateway leaves a remote server after four seconds.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(1500);

pub enum Event {
    Incoming(Incoming),
    End(Result<(), String>),
}

struct Dispatcher {
    peer: Arc<Peer>,
    events: mpsc::Sender<Event>,
    /// Each request's task, and whether the request is a modern one.
    open: HashMap<Id, (AbortHandle, bool)>,
    requests: Arc<Semaphore>,
    notices: Arc<Semaphore>,
}

pub async fn run(
    peer: Peer,
    events: mpsc::Sender<Event>,
    mut inbox: mpsc::Receiver<Event>,
) -> Result<(), String> {
    let mut dispatcher = Dispatcher {
        peer: Arc::new(peer),
        events,
        open: HashMap::new(),
        requests: Arc::new(Semaphore::new(MAX_REQUESTS)),
        notices: Arc::new(Semaphore::new(MAX_NOTICES as usize)),
    };
    let outcome = loop {
        match inbox.recv().await {
            Some(Event::Incoming(incoming)) => dispatcher.dispatch(incoming).await,
            Some(Event::End(outcome)) => break outcome,
            None => break Ok(()),
        }
    };
    dispatcher.open.values().for_each(|(task, _)| task.abort());
    let _ = timeout(SHUTDOWN_TIMEOUT, dispatcher.notices.acquire_many(MAX_NOTICES)).await;
    let _ = timeout(SHUTDOWN_TIMEOUT, dispatcher.peer.end_session()).await;
    dispatcher.peer.finish_renewal().await;
    outcome
}

impl Dispatcher {
    async fn dispatch(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Message(Message::Request(id, call)) => self.request(id, call),
            Incoming::Message(other) => self.notice(other).await,
            // A message that was within the limits can pass them once the guard has written it anew.
            Incoming::Invalid { id, is_request, why, .. } if id != Id::Unknown => {
                let error = Message::Response(id, Reply::error(code::REQUEST, why));
                if is_request { self.peer.deliver(error).await } else { self.notice(error).await }
            }
            _ => {}
        }
    }

    fn request(&mut self, id: Id, call: Call) {
        let (peer, events, requests) = (self.peer.clone(), self.events.clone(), self.requests.clone());
        let (key, is_modern) = (id.clone(), mcp::is_modern(&call));
        let task = tokio::spawn(async move {
            // A subscription stays open for good, and would use up the permits.
            let _permit = if call.method == Method::Listen { None } else { requests.acquire().await.ok() };
            let reply = match peer.request(&id, &call).await {
                Ok(reply) => reply,
                Err(failure) => {
                    let why = peer.report(&failure);
                    // Like a local server that does not start, it must hold no others back.
                    if failure.affects_all_requests() && !peer.state.lock().has_answered {
                        return drop(events.send(Event::End(Err(why))).await);
                    }
                    Reply::error(code::INTERNAL, format!("the server {} failed: {why}", peer.remote.name))
                }
            };
            peer.deliver(Message::Response(id, reply)).await;
        });
        self.open.retain(|_, (task, _)| !task.is_finished());
        self.open.insert(key, (task.abort_handle(), is_modern));
    }

    async fn notice(&mut self, message: Message) {
        if let Message::Notification(call) = &message
            && call.method == Method::Cancelled
        {
            let cancelled = Id::parse(&call.params["requestId"]).and_then(|id| self.open.remove(&id));
            let Some((task, is_modern)) = cancelled else { return };
            task.abort();
            if is_modern {
                return;
            }
        }
        let (peer, permit) = (self.peer.clone(), self.notices.clone().acquire_owned().await);
        let events = self.events.clone();
        let waiting = match &message {
            Message::Response(id, _) => peer.state.lock().session.take_question(id),
            _ => None,
        };
        tokio::spawn(async move {
            let failure = peer.notify(message).await.err().map(|failure| peer.report(&failure));
            drop(permit);
            // The server would wait for the lost answer, and the host for the server, without end.
            if let Some((why, id)) = failure.zip(waiting) {
                let cancel = Call::new(Method::Cancelled, json!({"requestId": id.to_value()}));
                let why =
                    format!("the server {} did not take the answer to its request: {why}", peer.remote.name);
                peer.deliver(Message::Response(id, Reply::error(code::INTERNAL, why))).await;
                drop(events.send(Event::Incoming(Incoming::Message(Message::Notification(cancel)))).await);
            }
        });
    }
}
