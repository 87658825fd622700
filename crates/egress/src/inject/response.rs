//! Takes real values out of a response, and refuses one in which they could not be recognised.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use mcp_verify_policy::credentials::Scrubber;

/// The character sets whose names start like this write a token as ASCII does.
const ASCII_CHARSETS: &str = "utf-8 utf8 us-ascii ascii iso-8859 iso8859 latin windows-125 cp125 binary gb big5 \
    euc shift koi8";

/// A body with no real value in it, and no trailers.
pub struct Scrubbed {
    /// This is `None` once it has ended.
    body: Option<Incoming>,
    scrubber: Arc<Scrubber>,
    /// The end of what has arrived, where a value may have begun.
    kept: Vec<u8>,
    /// Whether the host marks the body's end only by closing the connection.
    ends_with_connection: bool,
}

/// The error names the kind of response that is refused.
pub fn scrub(
    response: Response<Incoming>,
    scrubber: &Arc<Scrubber>,
) -> Result<Response<Scrubbed>, &'static str> {
    let (mut head, body) = response.into_parts();
    let is_only = |name, plain: &str| {
        let is_plain =
            |value: &HeaderValue| value.is_empty() || value.as_bytes().eq_ignore_ascii_case(plain.as_bytes());
        head.headers.get_all(name).iter().all(is_plain)
    };
    let is_plain =
        is_only(header::CONTENT_ENCODING, "identity") && is_only(header::TRANSFER_ENCODING, "chunked");
    if !is_plain && !body.is_end_stream() {
        return Err("a compressed response");
    }
    // Many servers answer in whatever character set the request's `Accept` or `Content-Type` names.
    if !head.headers.get_all(header::CONTENT_TYPE).iter().all(is_like_ascii) && !body.is_end_stream() {
        return Err("a response in UTF-16 or another character set unlike ASCII");
    }
    // Some APIs page through their records with ranges of another unit.
    let range = head.headers.get(header::CONTENT_RANGE).map(|range| range.as_bytes().to_ascii_lowercase());
    if head.status == StatusCode::PARTIAL_CONTENT && range.is_none_or(|range| range.starts_with(b"bytes")) {
        return Err("a part of a response");
    }
    let is_in_name = head.headers.keys().any(|name| scrubber.finds(name.as_ref()));
    if head.status == StatusCode::SWITCHING_PROTOCOLS || is_in_name {
        return Err("an irregular response");
    }
    for value in head.headers.values_mut().filter(|value| scrubber.finds(value.as_bytes())) {
        let mut bytes = value.as_bytes().to_vec();
        scrubber.scrub(&mut bytes);
        *value = bytes.try_into().unwrap_or(HeaderValue::from_static(""));
    }
    if head.extensions.get::<ReasonPhrase>().is_some_and(|reason| scrubber.finds(reason.as_bytes())) {
        head.extensions.remove::<ReasonPhrase>();
    }
    let is_chunked = head.headers.remove(header::TRANSFER_ENCODING).is_some();
    // #[gamma::skip(cond.always_false, stmt, reason = "hyper drops that header too, but does not promise to.")]
    if is_chunked {
        head.headers.remove(header::CONTENT_LENGTH);
    }
    let ends_with_connection = !is_chunked && body.size_hint().exact().is_none();
    let body = Some(body).filter(|body| !body.is_end_stream());
    Ok(Response::from_parts(
        head,
        Scrubbed { body, scrubber: scrubber.clone(), kept: Vec::new(), ends_with_connection },
    ))
}

impl Body for Scrubbed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        while let Some(body) = &mut this.body {
            let has_ended = match ready!(Pin::new(&mut *body).poll_frame(context)) {
                Some(Ok(frame)) => {
                    this.kept.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
                    body.is_end_stream()
                }
                // Many servers close without TLS's own notice, and clients take that as the end.
                Some(Err(cause)) if this.ends_with_connection && is_hang_up(&cause) => true,
                Some(Err(cause)) => return Poll::Ready(Some(Err(cause))),
                None => true,
            };
            // #[gamma::skip(cond.always_false, stmt.delete_assign, reason = "With either change the tests hang.")]
            let settled = if has_ended {
                this.body = None;
                this.scrubber.scrub(&mut this.kept);
                this.kept.len()
            } else {
                this.scrubber.scrub_stream(&mut this.kept)
            };
            if settled > 0 {
                let rest = this.kept.split_off(settled);
                return Poll::Ready(Some(Ok(Frame::data(std::mem::replace(&mut this.kept, rest).into()))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let left = self.body.as_ref().map_or(Some(0), |body| body.size_hint().exact());
        left.map(|left| SizeHint::with_exact(left + self.kept.len() as u64)).unwrap_or_default()
    }
}

fn is_like_ascii(content_type: &HeaderValue) -> bool {
    let text = String::from_utf8_lossy(content_type.as_bytes()).to_ascii_lowercase();
    let text = text.replace([' ', '\t', '"', '\''], "");
    let is_known = |charset: &str| ASCII_CHARSETS.split(' ').any(|start| charset.starts_with(start));
    text.split(";charset=").skip(1).all(|charset| charset.is_empty() || is_known(charset))
}

fn is_hang_up(cause: &hyper::Error) -> bool {
    let cause = cause.source().and_then(|source| source.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == ErrorKind::UnexpectedEof)
}
