//! The fuzz targets for the requests that get a credential, and for their responses. They open no socket.

use std::sync::{Arc, LazyLock};

use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper::{Request, client, header};
use hyper_util::rt::TokioIo;
use mcp_verify_policy::credentials::{Credential, Scope, Scrubber};
use mcp_verify_policy::network::Network;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

/// No stand-in holds the first character, so a replacement cannot complete this value by chance.
const REAL: &str = "~k3+Zp/9Qw7Lm2Xc5Vb8N";

static CREDENTIAL: LazyLock<[Credential; 1]> = LazyLock::new(|| {
    let scope = Scope {
        variable: "TOKEN".into(),
        setting: "[tools.a.credentials.TOKEN]".into(),
        hosts: vec!["a.test".parse().unwrap()],
        header: "authorization".into(),
        allow: Some(vec!["GET /a/*/b/**".parse().unwrap()]),
    };
    [Credential::new(scope, REAL).unwrap()]
});

static SCRUBBER: LazyLock<Arc<Scrubber>> = LazyLock::new(|| Scrubber::new(&*CREDENTIAL).into());

pub fn request_seeds() -> Vec<Vec<u8>> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let stand_in = CREDENTIAL[0].variable_value();
    let login = BASE64_STANDARD.encode(format!("a:{stand_in}"));
    vec![
        format!("GET /a/c;d/b/%41?_method=HEAD HTTP/1.1\nHost: A.test:443\nAuthorization: Bearer {stand_in}\nRange: bytes=1-\n\n").into(),
        format!("HEAD https://a.test/a/c/b HTTP/1.1\nAuthorization: Basic {login}\nX-HTTP-Method: get\nAccept_Encoding: br\n\n").into(),
    ]
}

/// The real value goes into one header, of a request that a browser's parser also finds within the rule.
pub fn request(input: &[u8]) -> Option<()> {
    let mut fields = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut fields);
    (parsed.parse(input).ok()?.is_complete() && !SCRUBBER.finds(input)).then_some(())?;
    let start = Request::builder().method(parsed.method?).uri(parsed.path?);
    let head = parsed.headers.iter().fold(start, |head, field| head.header(field.name, field.value));
    let mut request = head.body(Empty::<Bytes>::new()).ok()?;
    let network = Network::new(vec!["a.test".parse().unwrap()], Vec::new()).unwrap();
    let destination = network.destination(&"a.test".parse().unwrap(), 443).unwrap();

    let is_injected = super::request::prepare(&mut request, &destination, CREDENTIAL.iter()).ok()?;
    let (headers, uri) = (request.headers(), request.uri());
    assert!(headers.get_all(header::HOST).iter().eq(["a.test"]) && uri.authority().is_none());
    assert!(headers.get_all(header::ACCEPT_ENCODING).iter().eq(["identity"]));
    let holders = headers.iter().filter(|(_, value)| SCRUBBER.finds(value.as_bytes()));
    assert!(holders.map(|(name, _)| name).eq(is_injected.then_some(header::AUTHORIZATION).iter()));
    assert!(["GET", "HEAD"].contains(&request.method().as_str()));
    let url = Url::parse(&format!("https://a.test{uri}")).unwrap();
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    assert!(matches!(path.split('/').collect::<Vec<_>>()[..], ["", "a", _, "b", ..]), "{path}");
    is_injected.then_some(())
}

pub fn response_seeds() -> Vec<Vec<u8>> {
    let ((start, end), escaped) = (REAL.split_at(9), REAL.replace('+', "%2B").replace('/', "%2F"));
    vec![
        format!("HTTP/1.1 200 {REAL}\r\nA: b{REAL}\r\nContent-Type: a/b; charset=\"UTF-8\"\r\n\r\n{REAL}{escaped} {start}").into(),
        format!("HTTP/1.1 401 No\r\nTransfer-Encoding: chunked\r\n\r\n9\r\n{start}\r\nc\r\n{end}\r\n0\r\nA: {REAL}\r\n\r\n").into(),
        format!("HTTP/1.1 206 Part\r\nContent-Range: items 0-1/2\r\nContent-Length: 21\r\n\r\n{REAL}").into(),
    ]
}

/// The tool is given no real value, and where a stream is cut makes no difference to what is replaced.
pub fn response(input: &[u8]) -> Option<()> {
    let size = input.len() % 16 + 1;
    let (mut whole, mut sent, mut kept) = (input.to_vec(), Vec::new(), Vec::new());
    for part in input.chunks(size) {
        kept.extend(part);
        let settled = SCRUBBER.scrub_stream(&mut kept);
        sent.extend(kept.drain(..settled));
    }
    SCRUBBER.scrub(&mut kept);
    SCRUBBER.scrub(&mut whole);
    assert_eq!([sent, kept].concat(), whole);

    let given =
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(given(input.into(), size))?;
    assert!(!given.windows(REAL.len()).any(|bytes| bytes == REAL.as_bytes()));
    Some(())
}

/// Returns all that the tool gets of an answer that arrives in parts of this size, even if it breaks off.
async fn given(answer: Vec<u8>, size: usize) -> Option<Vec<u8>> {
    let (ours, mut host) = tokio::io::duplex(size);
    let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(ours)).await.unwrap();
    tokio::spawn(connection);
    tokio::spawn(async move {
        host.read_exact(&mut [0; b"GET / HTTP/1.1\r\n\r\n".len()]).await?;
        host.write_all(&answer).await
    });
    let response = sender.send_request(Request::new(Empty::<Bytes>::new())).await.ok()?;
    let (head, mut body) = super::response::scrub(response, &SCRUBBER).ok()?.into_parts();
    let reason = head.extensions.get::<hyper::ext::ReasonPhrase>().map(|reason| reason.as_bytes());
    let fields = head.headers.iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
    let mut given = fields.chain(reason).chain([&[][..]]).collect::<Vec<_>>().join(&b'\n');
    while let Some(Ok(frame)) = body.frame().await {
        given.extend(frame.into_data().expect("trailers are dropped"));
    }
    Some(given)
}
