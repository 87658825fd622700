//! The heads of HTTP/1 messages. They are parsed and written afresh, so that the server reads
//! what the relay read.

use std::io::{self, BufRead, ErrorKind, Read};

use httparse::{EMPTY_HEADER, Header};
use mcp_verify_policy::network::{Destination, Host};

use crate::upstream_proxy::Proxy;

/// The largest head, which is four times what Node accepts.
const MAX_BYTES: u64 = 64 << 10;
const MAX_HEADERS: usize = 256;
/// These headers apply to one hop, and the relay writes its own.
const HOP_BY_HOP: [&str; 5] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"];

pub struct Request {
    /// The host and port in the request line, as a proxy is told them.
    pub target: Option<(Host, u16)>,
    /// The host in the `Host` header.
    pub host: Option<Host>,
    pub(super) body: Body,
    pub(super) websocket: bool,
    method: String,
    path: String,
    version: u8,
    headers: Vec<u8>,
}

pub(super) enum Body {
    Length(u64),
    Chunked,
}

pub struct Response {
    pub status: u16,
    /// The head to pass on. A final one says that the connection ends with it.
    pub(super) bytes: Vec<u8>,
}

impl Request {
    pub fn read(client: &mut impl BufRead) -> io::Result<Self> {
        let (bytes, mut headers) = (read_head(client)?, [EMPTY_HEADER; MAX_HEADERS]);
        let mut head = httparse::Request::new(&mut headers);
        head.parse(&bytes).map_err(malformed)?;
        let (Some(method), Some(uri), Some(version)) = (head.method, head.path, head.version) else {
            return Err(malformed("no request line"));
        };
        let authority = |text, usual_port| {
            let (host, port) = Host::with_port(text).ok_or_else(|| malformed("invalid host"))?;
            io::Result::Ok((host, port.unwrap_or(usual_port)))
        };
        let (target, path) = match uri.split_once("://") {
            _ if method == "CONNECT" => (Some(authority(uri, 443)?), String::new()),
            _ if uri.starts_with('/') || uri == "*" => (None, uri.into()),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => {
                let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
                (Some(authority(host, 80)?), format!("/{}", path.strip_prefix('/').unwrap_or(path)))
            }
            _ => return Err(malformed("only an http:// URL can be forwarded; use CONNECT for others")),
        };
        let body = match (
            single_header(head.headers, "content-length")?,
            single_header(head.headers, "transfer-encoding")?,
        ) {
            (None, None) => Body::Length(0),
            (Some(length), None) if length.bytes().all(|byte| byte.is_ascii_digit()) => {
                Body::Length(length.parse().map_err(malformed)?)
            }
            (None, Some(coding)) if coding.eq_ignore_ascii_case("chunked") && version == 1 => Body::Chunked,
            _ => return Err(malformed("the length of the body is ambiguous")),
        };
        Ok(Self {
            target,
            host: single_header(head.headers, "host")?
                .map(|host| authority(host, 80))
                .transpose()?
                .map(|(host, _)| host),
            body,
            // Any other upgrade, such as h2c, could go on to name other hosts.
            websocket: single_header(head.headers, "upgrade")?
                .is_some_and(|to| to.eq_ignore_ascii_case("websocket")),
            method: method.into(),
            path,
            version,
            headers: end_to_end(head.headers),
        })
    }

    pub fn is_connect(&self) -> bool {
        self.method == "CONNECT"
    }

    pub(super) fn to_bytes(&self, destination: &Destination, proxy: Option<&Proxy>) -> Vec<u8> {
        let Self { method, path, version, .. } = self;
        let origin = proxy.map(|_| format!("http://{destination}")).unwrap_or_default();
        let path = if proxy.is_some() && path == "*" { "" } else { path };
        let mut start = format!("{method} {origin}{path} HTTP/1.{version}\r\n");
        if self.host.is_none() {
            start += &format!("Host: {destination}\r\n");
        }
        start.extend(proxy.map(|proxy| proxy.authorization.as_str()));
        [start.as_bytes(), &self.headers, if self.websocket { UPGRADE } else { CLOSE }].concat()
    }

    /// Whether the answer is a copy of the request.
    pub(super) fn is_echoed(&self) -> bool {
        ["TRACE", "TRACK"].iter().any(|method| self.method.eq_ignore_ascii_case(method))
    }
}

const CLOSE: &[u8] = b"Connection: close\r\n\r\n";
const UPGRADE: &[u8] = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";

impl Response {
    pub fn read(server: &mut impl BufRead) -> io::Result<Self> {
        let (bytes, mut headers) = (read_head(server)?, [EMPTY_HEADER; MAX_HEADERS]);
        let mut head = httparse::Response::new(&mut headers);
        head.parse(&bytes).map_err(malformed)?;
        let (Some(version), Some(status), Some(reason)) = (head.version, head.code, head.reason) else {
            return Err(malformed("no status line"));
        };
        if status < 200 {
            return Ok(Self { status, bytes });
        }
        let start = format!("HTTP/1.{version} {status} {reason}\r\n");
        Ok(Self { status, bytes: [start.as_bytes(), &end_to_end(head.headers), CLOSE].concat() })
    }
}

/// Reads up to and including the first empty line.
pub(super) fn read_head(peer: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut peer, mut head) = (peer.take(MAX_BYTES), Vec::new());
    loop {
        let start = head.len();
        peer.read_until(b'\n', &mut head)?;
        match &head[start..] {
            b"\r\n" | b"\n" => return Ok(head),
            [] if peer.limit() == 0 => return Err(malformed("the head is above 64 KiB")),
            [] => return Err(ErrorKind::UnexpectedEof.into()),
            _ => {}
        }
    }
}

/// The value of a header that two parsers could read differently if it were repeated.
fn single_header<'a>(headers: &[Header<'a>], name: &str) -> io::Result<Option<&'a str>> {
    let mut found = headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
    match (found.next(), found.next()) {
        (first, None) => first.map(|header| str::from_utf8(header.value).map_err(malformed)).transpose(),
        _ => Err(malformed(format!("more than one {name} header"))),
    }
}

fn end_to_end(headers: &[Header]) -> Vec<u8> {
    let kept =
        headers.iter().filter(|header| !HOP_BY_HOP.iter().any(|name| header.name.eq_ignore_ascii_case(name)));
    kept.flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"])
        .flatten()
        .copied()
        .collect()
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("bad HTTP: {cause}"))
}
