//! The legacy era's session: its handshake, the server's own stream, and a new one when it expires.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::Peer;
use super::http_sse::Channel;
use crate::protocol::{Call, Id, Message, Method, ReplayedRequests, Reply, mcp};
use crate::remote::body::Resume;
use crate::remote::failure::Failure;
use crate::remote::mcp_headers::VERSION;

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

/// The time limit for a request of our own, which no host waits for and so none will cancel.
const INTERNAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the first call waits for the server's stream, whose head some send only with an event.
const STREAM_WAIT: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The guard lets a server have as many requests open.
const MAX_QUESTIONS: usize = 64;

#[derive(Default)]
pub struct Session {
    /// Its id, if the server gave one, and its revision.
    headers: HeaderMap,
    /// Counts the sessions, so that requests which find one expired start only one more.
    number: u64,
    /// The `initialize` that began it, and the capabilities that the server offered.
    initialize: Option<(Call, Value)>,
    replayed: ReplayedRequests,
    listener: Option<AbortHandle>,
    /// It is set if the server speaks only HTTP+SSE.
    channel: Option<Arc<Channel>>,
    /// The server's open requests, each with the request of ours on whose stream it came.
    questions: VecDeque<(Id, Id)>,
}

impl Session {
    /// Notes that the server's answer to `own` waits for the host's answer to `question`.
    pub fn note_question(&mut self, question: &Id, own: &Id) {
        if self.questions.len() == MAX_QUESTIONS {
            self.questions.pop_front();
        }
        self.questions.push_back((question.clone(), own.clone()));
    }

    /// The request of ours that waits for the host's answer to `question`.
    pub fn take_question(&mut self, question: &Id) -> Option<Id> {
        let position = self.questions.iter().rposition(|(id, _)| id == question)?;
        self.questions.remove(position).map(|(_, own)| own)
    }
}

impl Peer {
    pub async fn request_in_session(self: &Arc<Self>, id: &Id, call: &Call) -> Result<Reply, Failure> {
        let handshake = self.handshake.lock().await;
        if call.method == Method::Initialize {
            return self.open(id, call).await;
        }
        let number = self.state.lock().session.number;
        drop(handshake);
        let reply = match self.exchange(id, call).await {
            // It was turned away unread, so sending it again cannot run it twice.
            Err(Failure::Expired) => {
                // The renewal is a task of its own, since cancelling this request must not leave half a
                // handshake.
                let renewal = tokio::spawn(timeout(INTERNAL_REQUEST_TIMEOUT, self.clone().renew(number)));
                renewal.await.map_err(|_| Failure::Expired)?.map_err(|_| Failure::Expired)??;
                self.exchange(id, call).await?
            }
            other => other?,
        };
        if call.method == Method::Unsubscribe {
            self.state.lock().session.replayed.end(call);
        } else if reply.outcome.is_ok() {
            self.state.lock().session.replayed.note(call);
        }
        Ok(reply)
    }

    /// Sends a notification or a response, which only a session has a place for.
    pub async fn notify(self: &Arc<Self>, message: Message) -> Result<(), Failure> {
        // A response may be what the handshake is waiting for.
        if let Message::Notification(call) = &message {
            let _handshake = self.handshake.lock().await;
            if self.state.lock().session.initialize.is_none() {
                return Ok(());
            }
            if call.method == Method::Initialized {
                return self.finish_handshake().await;
            }
        }
        match self.post_notice(message).await {
            // What it was about has ended with the session.
            Err(Failure::Expired) => Ok(()),
            other => other,
        }
    }

    pub async fn end_session(&self) {
        let headers = self.session_headers();
        if headers.contains_key(SESSION) {
            let _ = self.send(reqwest::Method::DELETE, headers, None).await;
        }
    }

    async fn exchange(&self, id: &Id, call: &Call) -> Result<Reply, Failure> {
        if let Some(channel) = self.channel() {
            return self.request_on(&channel, id, call).await;
        }
        let headers = self.session_headers();
        self.answer(id, self.post(id, call, headers.clone()).await?, Some(&headers)).await
    }

    async fn open(self: &Arc<Self>, id: &Id, call: &Call) -> Result<Reply, Failure> {
        let mut headers = HeaderMap::new();
        let reply = match self.post(id, call, HeaderMap::new()).await {
            Ok(response) => {
                headers.extend(response.headers().get(SESSION).map(|id| (SESSION, id.clone())));
                // The server may ping before it answers, and the pong needs the id.
                self.state.lock().session.headers.extend(headers.clone());
                self.state.lock().session.channel = None;
                self.answer(id, response, Some(&headers)).await?
            }
            // By these answers, the specification tells a server that may speak only HTTP+SSE.
            Err(failure @ Failure::Status(status, _))
                if matches!(status.as_u16(), 400 | 404 | 405) && failure.means_legacy() =>
            {
                let channel = self.open_channel().await?.ok_or(failure)?;
                self.state.lock().session.channel = Some(channel);
                self.exchange(id, call).await?
            }
            Err(failure) => return Err(failure),
        };
        if let Ok(offer) = &reply.outcome {
            let version = offer["protocolVersion"].as_str().and_then(|text| HeaderValue::from_str(text).ok());
            let version = version.ok_or(Failure::Malformed("its `protocolVersion` is not a revision"))?;
            headers.insert(VERSION, version);
            let session = &mut self.state.lock().session;
            (session.headers, session.number) = (headers, session.number + 1);
            session.initialize = Some((call.clone(), offer["capabilities"].clone()));
        }
        Ok(reply)
    }

    async fn finish_handshake(self: &Arc<Self>) -> Result<(), Failure> {
        self.post_notice(Message::notification(Method::Initialized, Value::Null)).await?;
        if self.channel().is_some() {
            return Ok(());
        }
        let (opened, is_open) = oneshot::channel();
        let listener = tokio::spawn(self.clone().listen(opened)).abort_handle();
        self.state.lock().session.listener.replace(listener).inspect(|old| old.abort());
        let _ = timeout(STREAM_WAIT, is_open).await;
        Ok(())
    }

    async fn renew(self: Arc<Self>, expired: u64) -> Result<(), Failure> {
        let _handshake = self.handshake.lock().await;
        let (initialize, replayed) = match &self.state.lock().session {
            session if session.number != expired => return Ok(()),
            session => (session.initialize.clone(), session.replayed.clone()),
        };
        let (initialize, offered) = initialize.ok_or(Failure::Expired)?;
        let own = |step: usize| Id::Text(format!("renewal-{step}"));
        self.open(&own(0), &initialize).await?.outcome.map_err(|_| Failure::Expired)?;
        self.finish_handshake().await?;
        for (step, call) in replayed.calls().enumerate() {
            self.exchange(&own(step + 1), call).await?;
        }
        // It may be another program now, so the guard and the host must look again.
        for (_, changed) in mcp::LIST_CHANGES.into_iter().filter(|(list, _)| offered.get(list).is_some()) {
            self.deliver(Message::notification(changed, Value::Null)).await;
        }
        Ok(())
    }

    /// Keeps the server's own stream open, for as long as it offers one.
    async fn listen(self: Arc<Self>, opened: oneshot::Sender<()>) {
        let (headers, mut opened) = (self.session_headers(), Some(opened));
        let (mut resume, mut backoff) = (Resume::default(), Duration::ZERO);
        loop {
            let stream = self.stream(&headers, resume.clone()).await;
            opened.take();
            match stream {
                Ok(mut body) if body.is_stream() => {
                    let end = loop {
                        match body.next().await {
                            Ok(Some(incoming)) => self.deliver_unrequested(incoming).await,
                            end => break end,
                        }
                    };
                    if let Err(failure @ Failure::Malformed(_)) = end {
                        self.report(&failure);
                        // Later requests of the server's need the stream. Resuming it would repeat this event.
                        resume = Resume::default();
                        backoff = (backoff * 2 + resume.pause).min(LONGEST_PAUSE);
                    } else {
                        (resume, backoff) = (body.resume, Duration::ZERO);
                    }
                }
                // With 409, the server has not yet noticed that the last stream is gone.
                Err(Failure::Status(status, _)) if !matches!(status.as_u16(), 409 | 429 | 502..=504) => {
                    return;
                }
                Err(
                    Failure::Unreachable(_) | Failure::Dropped | Failure::Status(..) | Failure::NoToken(_),
                ) => {
                    backoff = (backoff * 2 + resume.pause).min(LONGEST_PAUSE);
                }
                _ => return,
            }
            sleep(resume.pause.max(backoff)).await;
        }
    }

    pub async fn post_notice(&self, message: Message) -> Result<(), Failure> {
        let sending = async {
            match self.channel() {
                Some(channel) => self.post_on(&channel, message).await,
                None => {
                    self.send(reqwest::Method::POST, self.session_headers(), Some(message)).await.map(drop)
                }
            }
        };
        timeout(INTERNAL_REQUEST_TIMEOUT, sending).await.map_err(|_| Failure::Dropped)?
    }

    fn channel(&self) -> Option<Arc<Channel>> {
        self.state.lock().session.channel.clone()
    }

    fn session_headers(&self) -> HeaderMap {
        self.state.lock().session.headers.clone()
    }
}
