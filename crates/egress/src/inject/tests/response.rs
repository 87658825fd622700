use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Bytes};
use hyper::ext::ReasonPhrase;
use hyper::{Request, Response, client};
use hyper_util::rt::TokioIo;
use mcp_verify_policy::credentials::Scrubber;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};

use super::*;
use crate::inject::response::{Scrubbed, scrub};

static SCRUBBER: LazyLock<Arc<Scrubber>> = LazyLock::new(|| Scrubber::new(&[credential(&[], None)]).into());

/// A stream that gives this error, if there is one, in place of its end.
struct Ending<R>(R, Option<ErrorKind>);

impl<R: AsyncRead + Unpin> AsyncRead for Ending<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        Poll::Ready(self.1.filter(|_| buffer.filled().is_empty()).map_or(Ok(()), |kind| Err(kind.into())))
    }
}

/// Scrubs an answer, given from its status on, that arrives in parts of this size.
async fn receive(
    answer: &str,
    size: usize,
    end: Option<ErrorKind>,
) -> Result<Response<Scrubbed>, &'static str> {
    let ((ours, mut host), answer) = (tokio::io::duplex(size), expand(&format!("HTTP/1.1 {answer}")));
    let (from_host, to_host) = tokio::io::split(ours);
    let stream = TokioIo::new(tokio::io::join(Ending(from_host, end), to_host));
    let (mut sender, connection) = client::conn::http1::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    tokio::spawn(async move {
        host.read_exact(&mut [0; b"GET / HTTP/1.1\r\n\r\n".len()]).await?;
        host.write_all(answer.as_bytes()).await
    });
    scrub(sender.send_request(Request::new(Empty::<Bytes>::new())).await.unwrap(), &SCRUBBER)
}

/// The parts in which the tool gets the body. The last is `BROKEN` if it ends in an error.
fn parts(answer: &str, end: Option<ErrorKind>) -> Vec<String> {
    block_on(async {
        let (mut body, mut parts) = (receive(answer, 1024, end).await.unwrap().into_body(), Vec::new());
        while let Some(frame) = body.frame().await {
            let Ok(frame) = frame else { return [parts, vec!["BROKEN".into()]].concat() };
            parts.push(str::from_utf8(frame.data_ref().unwrap()).unwrap().replace(&stand_in(), "STAND_IN"));
        }
        parts
    })
}

#[test]
fn a_response_that_could_hide_the_value_is_refused() {
    for (passed, refused) in [
        ("200 OK|Content-Encoding: Identity||a", "200 OK|Content-Encoding: gzip||a"),
        ("200 OK|Content-Encoding: ||a", "200 OK|Content-Encoding: identity|Content-Encoding: br||a"),
        ("304 Same|Content-Encoding: gzip||", "200 OK|Transfer-Encoding: gzip, chunked||0||"),
        ("200 OK|Content-Type: a/b; Charset=\"UTF-8\"||a", "200 OK|Content-Type: a/b; Charset=\"UTF-16\"||a"),
        ("200 OK|Content-Type: a/b;charset=iso-8859-1||a", "200 OK|Content-Type: a/b;charset=x-utf-8||a"),
        ("200 OK|Content-Type: a/b;charset=||a", "200 OK|Content-Type: a/b;charset=utf-8;charset=cp037||a"),
        (
            "204 None|Content-Type: a/b;charset=utf-16||",
            "200 OK|Content-Type: a/b|Content-Type: a/b;charset=utf-7||a",
        ),
        ("206 Part|Content-Range: items 0-1/9||a", "206 Part|Content-Range: Bytes 0-0/9||a"),
        ("416 No|Content-Range: bytes */9||", "206 Part||a"),
        ("200 OK|A: b|X-STAND_IN: a||", "200 OK|A: b|X-REAL: a||"),
        ("200 OK||", "101 Switching||"),
    ] {
        assert_eq!(block_on(receive(passed, 1024, None)).err(), None, "{passed}");
        assert!(block_on(receive(refused, 1024, None)).is_err(), "{refused}");
    }
}

#[test]
fn the_head_holds_no_value_and_no_length_that_is_not_the_bodys() {
    for (answer, expected) in [
        ("401 Bad REAL|A: b|A: is REAL.||", "|a: b|a: is STAND_IN."),
        ("200 Fine|Content-Length: 1||a", "Fine|content-length: 1"),
        ("200 Fine|Content-Length: 1|Transfer-Encoding: chunked||0||", "Fine"),
    ] {
        let (head, _) = block_on(receive(answer, 1024, None)).unwrap().into_parts();
        let reason = head.extensions.get().map_or(&[][..], ReasonPhrase::as_bytes);
        let fields =
            head.headers.iter().map(|(name, value)| format!("\r\n{name}: {}", value.to_str().unwrap()));
        assert_eq!(
            String::from_utf8_lossy(reason).into_owned() + &fields.collect::<String>(),
            expand(expected)
        );
    }
}

#[test]
fn a_body_is_scrubbed_across_its_parts_and_delayed_only_for_an_unfinished_word() {
    let (start, end) = REAL.split_at(5);
    let chunks = format!("3|is |5|{start}|6|{end}\n|a|REAL|0|Trailer: REAL||");
    assert_eq!(
        parts(&format!("200 OK|Transfer-Encoding: chunked||{chunks}"), None),
        ["is ", "STAND_IN\n", "STAND_IN"]
    );
    assert_eq!(parts("200 OK|Content-Length: 13||is REAL", None), ["is STAND_IN"]);
    assert_eq!(parts("200 OK||is REAL\n", None), ["is STAND_IN\n"]);
}

#[test]
fn a_hang_up_ends_only_a_body_that_has_no_other_end() {
    for (answer, end, last) in [
        ("200 OK||a b", ErrorKind::UnexpectedEof, "b"),
        ("200 OK||a b", ErrorKind::ConnectionReset, "BROKEN"),
        ("200 OK|Content-Length: 9||a b", ErrorKind::UnexpectedEof, "BROKEN"),
        ("200 OK|Transfer-Encoding: chunked||3|a b|", ErrorKind::UnexpectedEof, "BROKEN"),
    ] {
        assert_eq!(parts(answer, Some(end)), ["a ", last], "{answer}");
    }
}

#[test]
fn the_length_that_is_left_counts_what_is_kept_back() {
    block_on(async {
        let mut body =
            receive("200 OK|Content-Length: 16||one two three go", 3, None).await.unwrap().into_body();
        let mut left = 16;
        while left > 0 {
            assert_eq!((body.size_hint().exact(), body.is_end_stream()), (Some(left), false));
            left -= body.frame().await.unwrap().unwrap().into_data().unwrap().len() as u64;
        }
        assert_eq!((body.size_hint().exact(), body.is_end_stream()), (Some(0), true));
        assert!(receive("204 None||", 3, None).await.unwrap().body().is_end_stream());
        assert_eq!(receive("200 OK||a", 3, None).await.unwrap().body().size_hint().exact(), None);
    });
}
