//! The fuzz targets for plain HTTP. They open no socket.

use mcp_verify_policy::network::{Host, Network};

use super::{Request, Response, send_body};

pub fn request_seeds() -> Vec<Vec<u8>> {
    let requests = [
        "POST http://a.test:80?q HTTP/1.1\r\nHost: A.test.\r\nContent-Length: 2\r\nKeep-Alive: 1\r\n\r\nabGET /",
        "PUT /a HTTP/1.1\nTransfer-Encoding: Chunked\n\n2;x=y\r\nab\r\n0\r\nHost: b.test\r\n\r\n",
        "OPTIONS * HTTP/1.0\r\nhost: [::1]:8\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n",
        "CONNECT a.test:443 HTTP/1.1\r\n\r\n",
    ];
    requests.map(Vec::from).into()
}

/// What the server is sent is exactly one request, which names the host that the relay saw.
pub fn request(mut input: &[u8]) -> Option<()> {
    let host: Host = "a.test".parse().unwrap();
    let network = Network::new(vec!["http://a.test".parse().unwrap()], Vec::new()).unwrap();
    let destination = network.destination(&host, 80).unwrap();
    let forward = |request: &Request, body: &mut &[u8]| {
        let mut sent = request.to_bytes(&destination, None);
        assert_plain_lines(&sent);
        send_body(&request.body, body, &mut sent).ok().map(|()| sent)
    };
    let request = Request::read(&mut input).ok()?;
    if request.is_connect() {
        assert!(request.target.is_some());
        return Some(());
    }
    let sent = forward(&request, &mut input)?;
    let mut rest = &*sent;
    // The relay's own headers can take a head past the limit on their number.
    let again = match Request::read(&mut rest) {
        Err(cause) if cause.to_string().contains("too many headers") => return None,
        again => again.unwrap(),
    };
    assert_eq!(forward(&again, &mut rest).unwrap(), sent);
    assert!(rest.is_empty(), "a second request follows");
    assert_eq!((again.target, again.host), (None, request.host.or(Some(host))));
    Some(())
}

pub fn response_seeds() -> Vec<Vec<u8>> {
    let responses = ["HTTP/1.1 200 OK\nConnection: keep-alive\nA: b\n\nc", "HTTP/1.0 100\r\nA:\r\n\r\n"];
    responses.map(Vec::from).into()
}

pub fn response(mut input: &[u8]) -> Option<()> {
    let response = Response::read(&mut input).ok()?;
    if response.status >= 200 {
        assert_plain_lines(&response.bytes);
    }
    let mut rest = &*response.bytes;
    let again = Response::read(&mut rest).ok()?;
    assert_eq!((again.status, &again.bytes, rest.len()), (response.status, &response.bytes, 0));
    Some(())
}

/// Parsers disagree on a lone CR or LF, and on a line that starts with a space.
fn assert_plain_lines(head: &[u8]) {
    for line in String::from_utf8_lossy(head).strip_suffix("\r\n\r\n").unwrap().split("\r\n") {
        assert!(!line.is_empty() && !line.contains(['\r', '\n', '\0']) && !line.starts_with([' ', '\t']));
    }
}
