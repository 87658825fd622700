//! The messages in a response, which is one JSON document or a stream of events.

use std::collections::VecDeque;
use std::io::Cursor;
use std::num::NonZeroUsize;
use std::time::Duration;

use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use sse_core::{SseDecoder, SseEvent};

use super::failure::Failure;
use crate::protocol::{Incoming, Reader};

/// The largest message. This is above the 10 MiB that the official clients take from a pipe.
const MAX_BYTES: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();
const TOO_LARGE: Failure = Failure::Malformed("the message is larger than the limit of 16 MiB");
const UNKNOWN_FORMAT: Failure =
    Failure::Malformed("it is neither JSON nor an event stream, so `url` may be wrong");
const MAX_EVENT_ID: usize = 1024;

pub struct Body {
    response: Response,
    format: Format,
    ready: VecDeque<Incoming>,
    pub resume: Resume,
}

enum Format {
    Json,
    /// An event stream, with the bytes that have arrived and are not yet decoded.
    Events(Box<SseDecoder>, Cursor<Vec<u8>>),
    Finished,
}

/// Where and when to take up a stream that has ended.
#[derive(Clone)]
pub struct Resume {
    pub last_event: Option<HeaderValue>,
    pub pause: Duration,
}

impl Default for Resume {
    fn default() -> Self {
        Self { last_event: None, pause: Duration::from_secs(1) }
    }
}

impl Body {
    pub fn new(response: Response, resume: Resume) -> Result<Self, Failure> {
        let kind =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let format = match kind.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "application/json" => Format::Json,
            "text/event-stream" => {
                Format::Events(SseDecoder::with_limit(MAX_BYTES).into(), Cursor::default())
            }
            _ => return Err(UNKNOWN_FORMAT),
        };
        Ok(Self { response, format, ready: VecDeque::new(), resume })
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.format, Format::Events(..))
    }

    pub async fn next(&mut self) -> Result<Option<Incoming>, Failure> {
        while self.ready.is_empty() {
            let Some(mut text) = self.next_text("message").await? else { return Ok(None) };
            // The reader takes lines, and to JSON a line end is a space.
            text.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
            text.push(b'\n');
            self.ready.extend(Reader::new(text.as_slice()));
        }
        Ok(self.ready.pop_front())
    }

    /// Only a response that was read to its end leaves its connection fit for the next request.
    pub async fn drain(mut self) {
        while let Ok(Some(_)) = self.response.chunk().await {}
    }

    /// Reads where a server of the HTTP+SSE transport takes messages.
    pub async fn endpoint(&mut self) -> Result<Option<String>, Failure> {
        let text = if self.is_stream() { self.next_text("endpoint").await? } else { None };
        Ok(text.and_then(|text| String::from_utf8(text).ok()))
    }

    /// Reads the whole of a JSON body, or the next event of this `kind`.
    async fn next_text(&mut self, kind: &str) -> Result<Option<Vec<u8>>, Failure> {
        let (decoder, unread) = match &mut self.format {
            Format::Events(decoder, unread) => (decoder, unread),
            Format::Json => {
                self.format = Format::Finished;
                return read_to_end(&mut self.response, MAX_BYTES.get()).await.map(Some);
            }
            Format::Finished => return Ok(None),
        };
        loop {
            let event = decoder.next(unread).transpose().map_err(|_| TOO_LARGE)?;
            if let Some(id) = decoder.last_event_id() {
                let id = Some(id).filter(|id| (1..=MAX_EVENT_ID).contains(&id.len()));
                self.resume.last_event = id.and_then(|id| HeaderValue::from_str(id).ok());
            }
            match event {
                Some(SseEvent::Message(event)) if event.event == kind => {
                    return Ok(Some(event.data.into()));
                }
                Some(SseEvent::Message(_)) => {}
                Some(SseEvent::Retry(ms)) => {
                    self.resume.pause = Duration::from_millis(ms.clamp(100, 60_000).into())
                }
                None => match self.response.chunk().await? {
                    Some(chunk) => *unread = Cursor::new(chunk.into()),
                    None => return Ok(None),
                },
            }
        }
    }
}

pub async fn read_to_end(response: &mut Response, limit: usize) -> Result<Vec<u8>, Failure> {
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Err(TOO_LARGE);
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > limit {
            return Err(TOO_LARGE);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
