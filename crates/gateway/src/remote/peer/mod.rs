//! One remote server: what goes out to it, and what is let in from it.

mod exchange;
mod http_sse;
mod session;
mod tokens;

use std::sync::Arc;

use mcp_verify_log::Log;
use mcp_verify_policy::sanitize::HEADER_PLACEHOLDER;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Method, Response, Url};
use serde_json::Value;
use tokio::sync::mpsc;

use self::session::{SESSION, Session};
use super::failure::Failure;
use super::mcp_headers::McpHeaders;
use super::{Remote, Token, body};
use crate::protocol::{Id, Incoming, Message, Reply, code};
use crate::report::Reporter;

const MAX_ERROR_BYTES: usize = 64 << 10;

pub struct Peer {
    pub remote: Remote,
    /// This lock is held through each step of a handshake, which later messages must not overtake.
    pub handshake: tokio::sync::Mutex<()>,
    lines: mpsc::Sender<Vec<u8>>,
    pub state: Mutex<State>,
    /// The newest access token.
    token: Arc<Mutex<Option<Arc<Token>>>>,
}

pub struct State {
    pub session: Session,
    pub mcp_headers: McpHeaders,
    pub reporter: Reporter,
    pub has_answered: bool,
}

impl Peer {
    pub fn new(remote: Remote, log: Log, lines: mpsc::Sender<Vec<u8>>) -> Self {
        let reporter = Reporter::new(&remote.name, move |record| record.write(&log));
        let (session, mcp_headers) = Default::default();
        let state = State { session, mcp_headers, reporter, has_answered: false }.into();
        Self { remote, handshake: tokio::sync::Mutex::default(), lines, state, token: Arc::default() }
    }

    /// One HTTP request, up to the head of a successful response.
    pub async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        message: Option<Message>,
    ) -> Result<Response, Failure> {
        self.send_to(&self.remote.url, method, headers, message).await
    }

    async fn send_to(
        &self,
        url: &Url,
        method: Method,
        headers: HeaderMap,
        message: Option<Message>,
    ) -> Result<Response, Failure> {
        // The protocol's headers replace the operator's. `RequestBuilder::header` would send both.
        let replacing = |name, value| HeaderMap::from_iter([(name, HeaderValue::from_static(value))]);
        let has_session = headers.contains_key(SESSION);
        let is_closing = method == Method::DELETE;
        let request = self
            .remote
            .client
            .request(method, url.clone())
            .headers(self.remote.headers.clone())
            .headers(headers);
        let request = match message {
            Some(message) => request
                .headers(replacing(ACCEPT, "application/json, text/event-stream"))
                .headers(replacing(CONTENT_TYPE, "application/json"))
                .body(message.into_line()),
            None => request.headers(replacing(ACCEPT, "text/event-stream")),
        };
        // A renewal must not start when the process is about to end.
        let mut response = if is_closing {
            let token = self.token.lock().clone();
            tokens::with_token(request, token.as_deref()).send().await?
        } else {
            self.send_authorized(request).await?
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status.is_redirection() {
            return Err(Failure::Redirected(self.destination(&response)));
        }
        let bare = Failure::Status(status, None);
        if bare.affects_all_requests() {
            return Err(bare);
        }
        let text = body::read_to_end(&mut response, MAX_ERROR_BYTES).await.unwrap_or_default();
        let mut answer: Value = serde_json::from_slice(&text).unwrap_or_default();
        let error = answer.get_mut("error").map(Value::take);
        let error = error.filter(|error| error["code"].is_i64() && error["message"].is_string());
        // The specification says 404. The reference server, and the many copied from it, say 400.
        let blames_session =
            |error: &Value| error["message"].to_string().to_lowercase().contains("session id");
        if has_session && (status == 404 || status == 400 && error.as_ref().is_some_and(blames_session)) {
            return Err(Failure::Expired);
        }
        Err(Failure::Status(status, error))
    }

    /// Passes on what came unasked. A response counts only on the stream of its own request.
    pub async fn deliver_unrequested(&self, incoming: Incoming) {
        let why = match incoming {
            Incoming::Message(Message::Response(..)) => "it answers no request of that stream",
            Incoming::Message(message) => return self.deliver(message).await,
            Incoming::Invalid { id, is_request: true, why, .. } if id != Id::Unknown => {
                let _ = self.post_notice(Message::Response(id, Reply::error(code::REQUEST, why))).await;
                why
            }
            Incoming::Invalid { why, .. } => why,
            Incoming::Stray(_) => "it is not JSON-RPC",
        };
        self.complain("protocol", &format!("dropped a message from the server: {why}"));
    }

    /// Hands a message to the guard, and waits if that is not reading.
    pub async fn deliver(&self, message: Message) {
        let mut line = String::from_utf8(message.into_line()).expect("JSON is UTF-8");
        // Replacing within the line itself would break it where a key of digits comes back as a number.
        if self.holds_secret(&line) {
            line = match serde_json::from_str(&line) {
                Ok(Value::Object(fields)) => {
                    let scrubbed = fields.into_iter().map(|(key, value)| match key.as_str() {
                        "jsonrpc" | "id" => (key, value),
                        _ => (self.scrub(key), self.scrub_value(value)),
                    });
                    format!("{}{}", scrubbed.collect::<Value>(), &line[line.trim_end().len()..])
                }
                _ => self.scrub(line),
            };
        }
        let _ = self.lines.send(line.into()).await;
    }

    fn holds_secret(&self, text: &str) -> bool {
        self.remote.secrets.is_in(text)
            || self.token.lock().as_ref().is_some_and(|token| token.secrets.is_in(text))
    }

    fn scrub_value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.scrub(text).into(),
            Value::Number(number) if self.holds_secret(number.as_str()) => {
                self.scrub(number.to_string()).into()
            }
            Value::Array(items) => items.into_iter().map(|item| self.scrub_value(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, field)| (self.scrub(key), self.scrub_value(field))).collect()
            }
            other => other,
        }
    }

    /// Tells the operator, and returns what the host may be told.
    pub fn report(&self, failure: &Failure) -> String {
        let summary = failure.summary(&self.remote.name);
        let detail = failure.detail().map(|detail| format!(" ({})", self.scrub(detail))).unwrap_or_default();
        let reporter = &mut self.state.lock().reporter;
        if reporter.may_complain() {
            reporter.warn(format_args!("{summary}{detail}"));
        }
        summary
    }

    pub fn complain(&self, rule: &str, why: &str) {
        self.state.lock().reporter.complaint(rule, "", why);
    }

    /// The guard cleans what reaches the host. This also covers what is shown for review, and pinned.
    pub fn scrub(&self, text: String) -> String {
        if !self.holds_secret(&text) {
            return text;
        }
        let token = self.token.lock().clone();
        let secrets = token.iter().map(|token| &token.secrets).chain([&self.remote.secrets]);
        let scrubbed =
            secrets.fold(text, |text, secrets| secrets.replace(&text, HEADER_PLACEHOLDER).into_owned());
        self.complain("secrets", "redacted the value of a header, which the server sent back");
        scrubbed
    }

    /// Describes where a redirect leads. It names no path, since ours may hold a token that the server
    /// repeats.
    fn destination(&self, response: &Response) -> String {
        let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
        let url = &self.remote.url;
        let Some(to) = location.and_then(|location| url.join(location).ok()) else {
            return "it names no address".into();
        };
        match (url.path(), to.path()) {
            _ if to.origin() != url.origin() => format!("it leads to {}", to.origin().ascii_serialization()),
            (from, to) if to.strip_suffix('/') == Some(from) => "add a slash to the end of the path".into(),
            (from, to) if from.strip_suffix('/') == Some(to) => {
                "take the slash off the end of the path".into()
            }
            _ => "it leads to another path of the same host".into(),
        }
    }
}

/// Whether a response's id is that of our request, however its number is spelt.
fn is_answer_to(own: &Id, id: &Id) -> bool {
    id == own || id.as_u64().is_some_and(|id| own.as_u64() == Some(id))
}
