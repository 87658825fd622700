//! A client that only lists a server's definitions.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_policy::surface::{Kind, Scratch};
use serde_json::{Value, json};

use super::Definitions;
use crate::io::connection::{Connection, Peer, relay_errors};
use crate::io::outbox::Outbox;
use crate::protocol::{Call, Id, Incoming, Message, Method, Next, Pager, Reader, Recorder, Reply, code, mcp};
use crate::report::stderr;
use crate::{Error, Recording};

/// How long one connection may take. The official clients allow as long for one request.
const CAPTURE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a remote server's session may take to end. The bridge itself allows three seconds.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server gets to show that it has no resources.
const RESOURCES_TIMEOUT: Duration = Duration::from_secs(2);

/// The kind of host that the client stands in for.
#[derive(Clone, Copy)]
pub(super) enum Host {
    /// It declares every capability, since a server may show more to a host that has them.
    Capable,
    /// It declares none, since a server may show something else in their place.
    Plain,
}

impl Host {
    fn capabilities(self) -> Value {
        match self {
            Self::Capable => json!({
                "roots": {"listChanged": true},
                "sampling": {"context": {}, "tools": {}},
                "elicitation": {"form": {}, "url": {}},
                "tasks": {"list": {}, "cancel": {}, "requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}},
                "extensions": {mcp::TASKS: {}, mcp::APPS: {"mimeTypes": ["text/html;profile=mcp-app"]}},
            }),
            Self::Plain => json!({}),
        }
    }

    fn modern_params(self) -> Value {
        json!({"_meta": {mcp::VERSION: mcp::MODERN, mcp::CLIENT_CAPABILITIES: self.capabilities(), mcp::CLIENT_INFO: mcp::own_info()}})
    }
}

pub(super) struct Client {
    outbox: Outbox,
    incoming: Receiver<Incoming>,
    started: Instant,
    /// How long after the start it stops waiting.
    timeout: Duration,
    last_id: u64,
    /// The parameters that every request carries.
    params: Value,
    has_changed: bool,
    scratch: Scratch,
    recorder: Recorder,
    /// The parameters under which the definitions were listed, for each kind of host so far.
    listed_as: Vec<Value>,
}

impl Client {
    /// Does `work` on a connection, and stops the server. Its standard error is passed on through
    /// `sanitizer`, and without one it is dropped. Its answers are added to `recording`.
    pub fn session<T>(
        Connection { pipes, peer, scratch }: Connection,
        sanitizer: Option<&Sanitizer>,
        recording: &mut Recording,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let errors = pipes.errors.and_then(|mut errors| match sanitizer {
            Some(sanitizer) => Some(relay_errors(errors, io::stderr(), sanitizer)),
            None => {
                thread::spawn(move || io::copy(&mut errors, &mut io::sink()));
                None
            }
        });
        let (sender, incoming) = mpsc::sync_channel(0);
        thread::spawn(move || {
            Reader::new(pipes.output).try_for_each(|message| sender.send(message).map_err(drop))
        });
        // A server that has resources, or that fails to say so, is asked for them only once.
        let asks_for_resources = matches!(peer, Peer::Local(_))
            && (recording.is_empty() || recording.keeps(&Method::ListResources));
        let mut client = Self {
            outbox: Outbox::new(pipes.input, || {})?,
            incoming,
            started: Instant::now(),
            timeout: CAPTURE_TIMEOUT,
            last_id: 0,
            params: json!({}),
            has_changed: false,
            recorder: Recorder::for_trial(std::mem::take(recording), scratch.clone()),
            listed_as: Vec::new(),
            scratch,
        };
        let outcome = work(&mut client);
        if asks_for_resources && outcome.is_ok() {
            client.record_resources();
        }
        client.outbox.close();
        *recording = std::mem::take(&mut client.recorder.recording);
        match peer {
            Peer::Local(process) => drop(process),
            Peer::Remote(bridge) => {
                // A server that asks much and accepts no answer would keep the bridge busy for hours.
                let (sender, ended) = mpsc::channel();
                thread::spawn(move || sender.send(bridge.wait()));
                let ended = ended.recv_timeout(DISCONNECT_TIMEOUT).unwrap_or(Ok(()));
                stderr::flush();
                ended.map_err(Error::Remote)?;
            }
        }
        errors.into_iter().for_each(|errors| _ = errors.join());
        outcome
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// Opens in the legacy era, or else in the modern one. Returns the server's offer, and whether
    /// it is a legacy one.
    pub fn open(&mut self, host: Host) -> Result<(Value, bool), Error> {
        let hello = json!({"protocolVersion": mcp::LEGACY[0], "capabilities": host.capabilities(), "clientInfo": mcp::own_info()});
        let refusal = match self.request(Method::Initialize, hello)? {
            Ok(offer) => {
                self.params = json!({});
                self.send(Message::notification(Method::Initialized, Value::Null));
                return Ok((offer, true));
            }
            Err(refusal) => refusal,
        };
        self.params = host.modern_params();
        let offer = self.request(Method::Discover, self.params.clone())?;
        Ok((offer.map_err(|_| refused(&Method::Initialize, &refusal))?, false))
    }

    /// The server's offer in the modern era, or `None` if it answers that it has none.
    pub fn discover(&mut self, host: Host, wait: Duration) -> Result<Option<Value>, Error> {
        (self.params, self.timeout) = (host.modern_params(), CAPTURE_TIMEOUT.min(self.age() + wait));
        let offer = self.request(Method::Discover, self.params.clone());
        self.timeout = CAPTURE_TIMEOUT;
        Ok(offer?.ok().filter(mcp::speaks_modern))
    }

    /// Lists all that the server shows after it has made this offer.
    pub fn definitions(&mut self, mut offer: Value) -> Result<Definitions, Error> {
        let mut surface = Definitions::new();
        // Servers add tools once they know the client, and say so.
        for _ in 0..3 {
            for listing in mcp::LISTINGS {
                self.list(listing, &offer, &mut surface)?;
            }
            if !std::mem::take(&mut self.has_changed) {
                break;
            }
        }
        self.listed_as.push(self.params.clone());
        let instructions = Some(offer["instructions"].take()).filter(|text| !text.is_null());
        surface.extend(instructions.map(|text| (Kind::Instructions.key(""), text)));
        let scratch = &self.scratch;
        Ok(surface.iter().map(|(key, shown)| (scratch.pinned_text(key), scratch.pinned(shown))).collect())
    }

    /// Resources are not pinned, so only the recording needs these answers. They are asked for last, so that a
    /// server which exits or hangs on them loses no definition.
    fn record_resources(&mut self) {
        self.timeout = self.age() + RESOURCES_TIMEOUT;
        let mut hosts = std::mem::take(&mut self.listed_as).into_iter();
        let _ = hosts.try_for_each(|params| self.request(Method::ListResources, params).map(drop));
    }

    fn list(
        &mut self,
        listing: &mcp::Listing,
        offer: &Value,
        surface: &mut Definitions,
    ) -> Result<(), Error> {
        let (mut params, mut pager, mut bytes) = (self.params.clone(), Pager::default(), 0);
        let is_offered =
            offer["capabilities"].get(listing.method.split('/').next().unwrap_or_default()).is_some();
        loop {
            let mut page = match self.request(listing.method.clone(), params.clone())? {
                Ok(page) => page,
                Err(error) if !is_offered || error["code"] == code::METHOD => return Ok(()),
                Err(error) => return Err(refused(&listing.method, &error)),
            };
            let next = pager.turn(&mut page, listing.field, listing.name);
            bytes += page.to_string().len();
            if bytes > mcp::MAX_SURFACE_BYTES {
                return Err(Error::ListTooLarge(listing.field));
            }
            // The guard serves the first of two items with one name, so that is the one to pin.
            for item in page[listing.field].as_array_mut().into_iter().flatten().rev() {
                let key = item[listing.name].as_str().map(|name| listing.kind.key(name));
                surface.extend(key.map(|key| (key, item.take())));
            }
            match next {
                Next::Page(cursor) => params["cursor"] = cursor.into(),
                Next::End => return Ok(()),
                Next::TooLong => return Err(Error::EndlessList(listing.field)),
            }
        }
    }

    fn request(&mut self, method: Method, params: Value) -> Result<Result<Value, Value>, Error> {
        self.last_id += 1;
        let own = Id::Number(self.last_id.into());
        self.send(Message::Request(own.clone(), Call::new(method.clone(), params)));
        let method = method.to_string();
        loop {
            let left = self.timeout.checked_sub(self.age()).ok_or(RecvTimeoutError::Timeout);
            let received = left.and_then(|left| self.incoming.recv_timeout(left));
            if let Ok(Incoming::Message(message)) = &received {
                self.recorder.on_received(message);
            }
            match received {
                Ok(Incoming::Message(Message::Response(id, reply))) if id.as_u64() == own.as_u64() => {
                    return Ok(reply.outcome);
                }
                Ok(Incoming::Message(Message::Request(id, call))) if !self.outbox.is_congested() => {
                    let reply = match &call.method {
                        Method::Ping => Reply::result(json!({})),
                        Method::ListRoots => Reply::result(json!({"roots": []})),
                        _ => Reply::error(code::REFUSED, "this client only lists definitions"),
                    };
                    self.send(Message::Response(id, reply));
                }
                Ok(Incoming::Message(Message::Notification(call))) => {
                    self.has_changed |= call.method.ends_with("/list_changed")
                }
                Ok(Incoming::Invalid { id, why, .. }) if id.as_u64() == own.as_u64() => {
                    return Err(Error::InvalidAnswer { method, why });
                }
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => return Err(Error::TimedOut { method }),
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Ended { method }),
            }
        }
    }

    fn send(&mut self, message: Message) {
        self.recorder.on_sent(&message);
        self.outbox.send(message.into_line());
    }
}

fn refused(method: &Method, error: &Value) -> Error {
    let message = error["message"].as_str().unwrap_or_default().into();
    Error::Refused { method: method.to_string(), message }
}
