//! One request, from its POST to its answer.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Response;
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::Peer;
use crate::protocol::{Call, Id, Incoming, Message, Method, Noise, Reply, code, mcp};
use crate::remote::body::{Body, Resume};
use crate::remote::failure::Failure;

/// How often in a row a stream is taken up again without bringing a new event.
const MAX_RESUMES: usize = 3;
/// How long a stream may stay open after its answer.
const LINGER: Duration = Duration::from_secs(1);

impl Peer {
    pub async fn request(self: &Arc<Self>, id: &Id, call: &Call) -> Result<Reply, Failure> {
        self.state.lock().reporter.allow_complaint();
        let outcome = if mcp::is_modern(call) {
            self.request_stateless(id, call).await
        } else {
            self.request_in_session(id, call).await
        };
        let mut reply = match outcome {
            Err(failure) if failure.means_legacy() && call.method == Method::Discover => {
                Reply::error(code::METHOD, "the server does not take `server/discover`; use `initialize`")
            }
            Err(Failure::Status(_, Some(error))) => Reply { outcome: Err(error), extra: Box::default() },
            other => other?,
        };
        self.state.lock().has_answered = true;
        if let Ok(result) = &mut reply.outcome
            && call.method == mcp::TOOLS.method
            && let Some(Value::Array(tools)) = result.get_mut(mcp::TOOLS.field)
        {
            tools.retain(|tool| self.may_list(tool, mcp::is_modern(call)));
        }
        Ok(reply)
    }

    pub async fn post(&self, id: &Id, call: &Call, headers: HeaderMap) -> Result<Response, Failure> {
        self.send(reqwest::Method::POST, headers, Some(Message::Request(id.clone(), call.clone()))).await
    }

    /// Reads up to the answer. With the headers of a `session`, a stream that breaks off is taken up
    /// again. The request itself is never repeated, since it may have run.
    pub async fn answer(
        &self,
        id: &Id,
        response: Response,
        session: Option<&HeaderMap>,
    ) -> Result<Reply, Failure> {
        let (mut body, mut resumes) = (Body::new(response, Resume::default())?, 0);
        loop {
            let before = body.resume.last_event.clone();
            match self.find_answer(id, &mut body).await {
                Ok(Some(reply)) => {
                    tokio::spawn(timeout(LINGER, body.drain()));
                    return Ok(reply);
                }
                Ok(None) | Err(Failure::Dropped) if body.is_stream() => {}
                Ok(None) => return Err(Failure::Malformed("it holds no response with the request's id")),
                Err(failure) => return Err(failure),
            }
            resumes = if body.resume.last_event == before { resumes + 1 } else { 0 };
            let may_resume = body.resume.last_event.is_some() && resumes < MAX_RESUMES;
            let session = session.filter(|_| may_resume).ok_or(Failure::Dropped)?;
            sleep(body.resume.pause).await;
            body = self.stream(session, body.resume).await.map_err(|_| Failure::Dropped)?;
        }
    }

    /// Opens the server's own stream, or goes on with one that broke off.
    pub async fn stream(&self, session: &HeaderMap, resume: Resume) -> Result<Body, Failure> {
        let mut headers = session.clone();
        if let Some(id) = &resume.last_event {
            headers.insert("last-event-id", id.clone());
        }
        Body::new(self.send(reqwest::Method::GET, headers, None).await?, resume)
    }

    async fn request_stateless(&self, id: &Id, call: &Call) -> Result<Reply, Failure> {
        let headers = self.state.lock().mcp_headers.headers(call);
        self.answer(id, self.post(id, call, headers).await?, None).await
    }

    async fn find_answer(&self, own: &Id, body: &mut Body) -> Result<Option<Reply>, Failure> {
        while let Some(incoming) = body.next().await? {
            let is_own = |id: &Id| super::is_answer_to(own, id);
            match incoming {
                Incoming::Message(Message::Response(id, reply)) if is_own(&id) || id == Id::Unknown => {
                    return Ok(Some(reply));
                }
                Incoming::Invalid { id, method: None, why, .. } if is_own(&id) || id == Id::Unknown => {
                    return Err(Failure::Malformed(why));
                }
                Incoming::Stray(text)
                    if Noise::default().messages(&text).iter().filter_map(Incoming::id).any(is_own) =>
                {
                    return Err(Failure::Malformed("there is other text around the JSON"));
                }
                Incoming::Message(Message::Request(id, call)) if call.method != Method::Ping => {
                    self.state.lock().session.note_question(&id, own);
                    self.deliver(Message::Request(id, call)).await;
                }
                other => self.deliver_unrequested(other).await,
            }
        }
        Ok(None)
    }

    /// Only in the modern era does `x-mcp-header` mean anything.
    fn may_list(&self, tool: &Value, is_modern: bool) -> bool {
        let learnt = self.state.lock().mcp_headers.learn(tool);
        let Some(why) = learnt.err().filter(|_| is_modern) else { return true };
        let name = self.scrub(tool["name"].to_string());
        self.complain("surface", &format!("the tool {name:.128} is withheld: its `x-mcp-header` {why}"));
        false
    }
}
