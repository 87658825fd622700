//! The HTTP+SSE transport of 2024-11-05. One stream carries all that the server sends, and its first event
//! says where to post.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Method, Url};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::Peer;
use crate::protocol::{Call, Id, Incoming, Message, Reply};
use crate::remote::body::{Body, Resume};
use crate::remote::failure::Failure;

/// A server of this transport names its endpoint at once. Any other may leave the stream silent.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

/// The requests that wait for an answer. It is `None` once the stream has ended, and the session with it.
type Waiting = Mutex<Option<Vec<(Id, oneshot::Sender<Result<Reply, Failure>>)>>>;

pub struct Channel {
    endpoint: Url,
    waiting: Arc<Waiting>,
    reader: AbortHandle,
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

impl Peer {
    /// Opens the stream. Returns `None` if the server does not speak this transport.
    pub async fn open_channel(self: &Arc<Self>) -> Result<Option<Arc<Channel>>, Failure> {
        let opening = async {
            let mut body = self.stream(&HeaderMap::new(), Resume::default()).await?;
            Ok::<_, Failure>(body.endpoint().await?.map(|endpoint| (endpoint, body)))
        };
        let (endpoint, body) = match timeout(ENDPOINT_TIMEOUT, opening).await {
            Ok(Ok(Some(opened))) => opened,
            Ok(Err(failure)) if failure.affects_all_requests() => return Err(failure),
            _ => return Ok(None),
        };
        let url = &self.remote.url;
        let endpoint = url
            .join(&endpoint)
            .ok()
            .filter(|it| it.origin() == url.origin() && it.authority() == url.authority());
        let endpoint = endpoint
            .ok_or(Failure::Malformed("it asks for messages at another origin than that of `url`"))?;
        let waiting = Arc::new(Mutex::new(Some(Vec::new())));
        let reader = tokio::spawn(self.clone().read_channel(body, waiting.clone())).abort_handle();
        Ok(Some(Arc::new(Channel { endpoint, waiting, reader })))
    }

    pub async fn request_on(&self, channel: &Channel, id: &Id, call: &Call) -> Result<Reply, Failure> {
        let (sender, answer) = oneshot::channel();
        if let Some(waiting) = channel.waiting.lock().as_mut() {
            waiting.retain(|(_, sender)| !sender.is_closed());
            waiting.push((id.clone(), sender));
        }
        self.post_on(channel, Message::Request(id.clone(), call.clone())).await?;
        answer.await.unwrap_or(Err(Failure::Dropped))
    }

    pub async fn post_on(&self, channel: &Channel, message: Message) -> Result<(), Failure> {
        if channel.waiting.lock().is_none() {
            return Err(Failure::Expired);
        }
        match self.send_to(&channel.endpoint, Method::POST, HeaderMap::new(), Some(message)).await {
            Err(Failure::Status(status, _)) if status == 404 => Err(Failure::Expired),
            other => other.map(drop),
        }
    }

    async fn read_channel(self: Arc<Self>, mut body: Body, waiting: Arc<Waiting>) {
        let answer = |id: &Id, outcome| {
            let mut waiting = waiting.lock();
            let Some(waiting) = waiting.as_mut() else { return };
            // The answer to a cancelled request has nobody waiting.
            if let Some(position) = waiting.iter().position(|(own, _)| super::is_answer_to(own, id)) {
                let _ = waiting.remove(position).1.send(outcome);
            }
        };
        let end = loop {
            match body.next().await {
                Ok(Some(Incoming::Message(Message::Response(id, reply)))) => answer(&id, Ok(reply)),
                Ok(Some(Incoming::Invalid { id, method: None, why, .. })) if id != Id::Unknown => {
                    answer(&id, Err(Failure::Malformed(why)))
                }
                Ok(Some(other)) => self.deliver_unrequested(other).await,
                end => break end,
            }
        };
        if let Err(failure @ Failure::Malformed(_)) = end {
            self.report(&failure);
        }
        waiting.lock().take();
    }
}
