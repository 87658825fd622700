use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::Request;
use hyper::body::{Body, Bytes, Frame, SizeHint};

use super::*;
use crate::inject::request::{misplaced, prepare};

/// A body of which only the length matters. It is `None` for a stream.
struct Length(Option<u64>);

impl Body for Length {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(None)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.map(SizeHint::with_exact).unwrap_or_default()
    }
}

/// Reads `METHOD TARGET|name: value|...`.
fn parse(head: &str) -> Request<Length> {
    let head = expand(head);
    let mut lines = head.lines();
    let (method, target) = lines.next().unwrap().split_once(' ').unwrap();
    let fields = lines.map(|line| line.split_once(": ").unwrap());
    let start = Request::builder().method(method).uri(target);
    fields.fold(start, |head, (name, value)| head.header(name, value)).body(Length(Some(0))).unwrap()
}

/// The target, and then the sorted headers other than those that every request to `a.test` gets.
fn sent(mut request: Request<Length>, to: &str, credentials: &[Credential]) -> Result<String, String> {
    let is_injected = prepare(&mut request, &destination(to), credentials.iter())?;
    assert_eq!(request.headers()["accept-encoding"], "identity");
    assert!(request.headers().contains_key("host"));
    assert_eq!(request.headers().values().any(|value| value.is_sensitive()), is_injected);
    assert!(!format!("{:?}", request.headers()).contains(REAL));
    let fields =
        request.headers().iter().map(|(name, value)| format!("|{name}: {}", value.to_str().unwrap()));
    let mut fields: Vec<_> = fields
        .filter(|field| !["|accept-encoding: identity", "|host: a.test"].contains(&field.as_str()))
        .collect();
    fields.sort();
    Ok(format!("{}{}", request.uri(), fields.concat()).replace(REAL, "REAL").replace(&stand_in(), "STAND_IN"))
}

fn sent_freely(head: &str) -> Result<String, String> {
    sent(parse(head), "a.test", &[credential(&["a.test"], None)])
}

#[test]
fn the_value_goes_only_into_the_declared_header() {
    for (head, expected) in [
        ("GET /|authorization: Bearer STAND_IN|authorization: other", "/|authorization: Bearer REAL"),
        (
            "GET /?STAND_IN|authorization: STAND_IN|key: STAND_IN",
            "/?STAND_IN|authorization: REAL|key: STAND_IN",
        ),
        ("GET /|authorization: Bearer other", "/|authorization: Bearer other"),
    ] {
        assert_eq!(sent_freely(head).as_deref(), Ok(expected));
    }
}

#[test]
fn each_credential_is_held_to_its_own_rules_and_so_is_a_request_with_none() {
    let reader = credential(&["a.test"], Some("GET"));
    let scope = credential(&["a.test"], Some("POST /a")).scope().clone();
    let writer = Scope { header: "key".into(), setting: "[KEY]".into(), ..scope };
    let credentials = [reader, Credential::new(writer, REAL).unwrap()];
    for (head, expected) in [
        ("GET /|authorization: STAND_IN", Ok("/|authorization: REAL")),
        ("POST /a|key: STAND_IN", Ok("/a|key: REAL")),
        ("POST /a|authorization: other|key: STAND_IN", Ok("/a|authorization: other|key: REAL")),
        ("POST /a", Ok("/a")),
        ("POST /a|authorization: STAND_IN", Err("[TOKEN]")),
        ("GET /|authorization: STAND_IN|key: STAND_IN", Err("[KEY]")),
        ("POST /b|authorization: other", Err("[TOKEN]")),
        ("GET /?_method=PUT", Err("[TOKEN]")),
        ("GET /|x-http-method: PUT", Err("[TOKEN]")),
    ] {
        let outcome = sent(parse(head), "a.test", &credentials);
        let setting = outcome.as_deref().map_err(|why| why.split_once("`allow` under ").unwrap().1);
        assert_eq!(setting, expected, "{head}");
    }
}

#[test]
fn a_request_may_name_only_its_own_host_and_may_not_echo_or_leave_http() {
    for head in ["GET /a|host: A.test:443|host: a.test", "GET https://a.test/a", "GET /a|upgrade: h2c"] {
        assert_eq!(sent_freely(head).as_deref(), Ok("/a"), "{head}");
    }
    assert_eq!(sent_freely("OPTIONS *").as_deref(), Ok("*"));
    let other_port = sent(parse("GET /|host: a.test"), "a.test:8443", &[]);
    assert_eq!(other_port.as_deref(), Ok("/|host: a.test:8443"));
    for (head, why) in [
        ("GET /|host: b.test", "another host"),
        ("GET /|host: a.test:8443", "another host"),
        ("GET /|host: a.test|host: b.test", "another host"),
        ("GET /|host: a.test@b.test", "another host"),
        ("GET https://b.test/|host: a.test", "another host"),
        ("CONNECT a.test:443", "may not"),
        ("TRACE /", "TRACE"),
        ("GET /|upgrade: websocket", "move TOKEN from `credentials` to `pass_env`"),
    ] {
        assert!(sent_freely(head).unwrap_err().contains(why), "{head}");
    }
}

#[test]
fn headers_that_could_reroute_a_request_or_disguise_its_answer_are_removed() {
    for field in [
        "accept-encoding: gzip",
        "grpc-accept-encoding: gzip",
        "x-forwarded-host: b.test",
        "x_forwarded.host: b.test",
        "range: BYTES=0-3",
        "range: items=0-3|range: bytes=0-3",
    ] {
        assert_eq!(
            sent_freely(&format!("GET /|{field}|accept: a/b")).as_deref(),
            Ok("/|accept: a/b"),
            "{field}"
        );
    }
    assert_eq!(sent_freely("GET /|range: items=0-3").as_deref(), Ok("/|range: items=0-3"));
}

#[test]
fn a_body_has_one_length_and_an_unexpected_one_ends_the_connection() {
    for (head, length, expected) in [
        ("POST /|content-length: 3", Some(3), "/|content-length: 3"),
        ("PUT /|content-length: 3|transfer-encoding: gzip, chunked", None, "/|transfer-encoding: chunked"),
        ("GET /|content-length: 3", Some(3), "/|connection: close|content-length: 3"),
        ("DELETE /", None, "/|connection: close|transfer-encoding: chunked"),
    ] {
        assert_eq!(sent(parse(head).map(|_| Length(length)), "a.test", &[]).as_deref(), Ok(expected));
    }
}

#[test]
fn a_stand_in_in_another_place_is_told_what_to_change() {
    let advice = |head| misplaced(&parse(head), [credential(&["a.test"], None)].iter());
    assert_eq!(advice("GET /|x-key: STAND_IN").unwrap(), "set header = \"x-key\" under [TOKEN]");
    for head in ["GET /?key=STAND_IN", "GET /|authorization: STAND_IN, more"] {
        assert!(advice(head).unwrap().contains("to `pass_env`"), "{head}");
    }
    assert_eq!(advice("GET /|x-key: other"), None);
}
