//! Decides on a request to a credential's host, and puts the real value in.

use hyper::body::Body;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request};
use mcp_verify_policy::credentials::{self, Credential};
use mcp_verify_policy::network::{Destination, Host};

use super::way_out;

/// These headers are about one hop, would send the request on to another site, or would ask for a response
/// in which a real value cannot be recognised.
const DROPPED: &str = "connection keep-alive proxy-connection te trailer transfer-encoding upgrade expect \
    forwarded x-forwarded-host x-forwarded-server x-host x-original-host x-http-host-override accept-charset";

/// Makes a request ready for the host, and returns whether it now holds a real value. The error says why it
/// may not be sent, and leaves out its path, since that may come from a call's arguments.
pub fn prepare<'a>(
    request: &mut Request<impl Body>,
    destination: &Destination,
    mut credentials: impl Iterator<Item = &'a Credential> + Clone,
) -> Result<bool, String> {
    hold_to_host(request, destination)
        .ok_or_else(|| format!("may not name another host to {destination}"))?;
    let (method, uri, headers) = (request.method().clone(), request.uri().clone(), request.headers());
    let fields = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    let asked =
        credentials::Request::new(method.as_str(), uri.path(), uri.query().unwrap_or_default(), fields);
    if asked.is_never_sent() {
        return Err(format!(
            "may not send TRACE or CONNECT to {destination}, which could reveal a credential"
        ));
    }
    if headers.get(header::UPGRADE).is_some_and(|protocol| protocol != "h2c") {
        let way_out = way_out(credentials);
        return Err(format!(
            "may not open a WebSocket to {destination}, which could reveal a credential; {way_out}"
        ));
    }
    drop_headers(request);

    let refusal = |credential: &Credential| {
        let (method, setting) = (method.as_str(), &credential.scope().setting);
        format!(
            "may not send this {method:.16} request to {destination}; add its method and path to `allow` under {setting}"
        )
    };
    let mut is_injected = false;
    for credential in credentials.clone() {
        let Ok(header::Entry::Occupied(mut field)) =
            request.headers_mut().try_entry(credential.scope().header.as_str())
        else {
            continue;
        };
        let injected =
            credential.inject(field.get().as_bytes()).and_then(|it| HeaderValue::try_from(it).ok());
        let Some(mut value) = injected else { continue };
        if !credential.scope().allows(&asked) {
            return Err(refusal(credential));
        }
        value.set_sensitive(true);
        field.insert(value);
        is_injected = true;
    }
    // The rules hold without the stand-in too, or the tool could write with a token that it brought along.
    let is_allowed = credentials.clone().any(|credential| credential.scope().allows(&asked));
    match credentials.next() {
        Some(first) if !is_allowed => Err(refusal(first)),
        _ => Ok(is_injected),
    }
}

/// Says what to change, if a request holds a stand-in where it is not replaced.
pub fn misplaced<'a, B>(
    request: &Request<B>,
    mut credentials: impl Iterator<Item = &'a Credential>,
) -> Option<String> {
    credentials.find_map(|credential| {
        let scope = credential.scope();
        match request.headers().iter().find(|(_, value)| credential.stands_in(value.as_bytes())) {
            Some((name, _)) if *name != *scope.header => {
                Some(format!("set header = \"{:.64}\" under {}", name.as_str(), scope.setting))
            }
            None if !credential.stands_in(request.uri().to_string().as_bytes()) => None,
            _ => Some(format!(
                "only a header's whole token is replaced, so {}",
                way_out([credential].into_iter())
            )),
        }
    })
}

/// Requires every name in a request to be the tunnel's, since one front end often serves many sites, and leaves
/// the request with one `Host` and a target that is only a path.
fn hold_to_host<B>(request: &mut Request<B>, destination: &Destination) -> Option<()> {
    let is_own = |authority: &str| {
        Host::with_port(authority).is_some_and(|(host, port)| {
            destination.is_called(Some(&host)) && port.is_none_or(|port| port == destination.port())
        })
    };
    let named =
        request.headers().get_all(header::HOST).iter().map(|value| value.to_str().unwrap_or_default());
    named.chain(request.uri().authority().map(|it| it.as_str())).all(is_own).then_some(())?;
    *request.uri_mut() = request.uri().path_and_query()?.clone().into();
    let own =
        if destination.port() == 443 { destination.host().to_string() } else { destination.to_string() };
    request.headers_mut().insert(header::HOST, own.try_into().ok()?);
    Some(())
}

fn drop_headers(request: &mut Request<impl Body>) {
    let length = request.body().size_hint().exact();
    let takes_body = [Method::POST, Method::PUT, Method::PATCH].contains(request.method());
    let headers = request.headers_mut();
    // CGI does not tell `_` or `.` from `-`, and gRPC and Connect have their own headers for compression.
    let is_dropped = |name: &&HeaderName| {
        let name = name.as_str().replace(['_', '.'], "-");
        name.ends_with("accept-encoding") || DROPPED.split(' ').any(|dropped| dropped == name)
    };
    for name in headers.keys().filter(is_dropped).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    // A secret could be fetched in pieces. HTTP lets a server ignore a range, so clients cope with the whole.
    let is_bytes = |range: &HeaderValue| range.as_bytes().to_ascii_lowercase().starts_with(b"bytes");
    if headers.get_all(header::RANGE).iter().any(is_bytes) {
        headers.remove(header::RANGE);
    }
    if length.is_none() {
        headers.remove(header::CONTENT_LENGTH);
        headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    // A server that expects no body may take it for the start of a request, and the next head for its body.
    if length != Some(0) && !takes_body {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
}
