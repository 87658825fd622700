//! Injects credentials. TLS ends here for their hosts, and for no other.
//!
//! ```text
//! tool ── TLS under the launch's CA ── request: checked, real value put in ──▶ TLS, verified ── host
//!                                   ◀─ response: real value taken out ───────
//! ```
//!
//! Each connection of the tool has one connection to the host, and they end together. One task serves both,
//! so a request on a kept connection is never handed from one thread to another.

mod certificates;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod request;
mod response;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::io::{self, Cursor};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, client, header, server};
use hyper_util::rt::TokioIo;
use mcp_verify_policy::credentials::{Credential, Scrubber};
use mcp_verify_policy::json_escaped;
use mcp_verify_policy::network::Destination;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::{self, Handle};
use tokio::sync::{Mutex, oneshot};
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use self::certificates::{Certificates, Roots};
use self::response::Scrubbed;
use crate::stream::{HANDSHAKE_TIMEOUT, Peer};
use crate::traffic::Metered;
use crate::{Refusal, Shared};

/// The credentials of one launch, and the certificates with which the relay answers for their hosts.
pub struct Injector {
    credentials: Vec<Credential>,
    scrubber: Arc<Scrubber>,
    certificates: Certificates,
    /// Whether the tool has sent any request, which shows that it trusts the launch's CA.
    is_trusted: AtomicBool,
    runtime: Handle,
    /// Dropping this ends the runtime's thread.
    _stop: oneshot::Sender<()>,
}

/// One connection to a credential's host.
struct Tunnel {
    shared: Arc<Shared>,
    injector: Arc<Injector>,
    destination: Destination,
}

type Answer = Response<Either<Scrubbed, Full<Bytes>>>;

impl Injector {
    /// Makes a CA that can vouch only for the credentials' hosts. Its key is never written anywhere.
    pub fn new(credentials: &[Credential]) -> io::Result<Self> {
        Self::trusting(credentials, Roots::of_this_machine())
    }

    fn trusting(credentials: &[Credential], roots: Roots) -> io::Result<Self> {
        let hosts = credentials.iter().flat_map(|it| &it.scope().hosts).map(|origin| origin.host());
        let certificates = Certificates::new(hosts, roots)?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        thread::Builder::new().name("inject".into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self {
            credentials: credentials.into(),
            scrubber: Scrubber::new(credentials).into(),
            certificates,
            is_trusted: AtomicBool::new(false),
            runtime: handle,
            _stop: stop,
        })
    }

    /// Whether some credential may go to this destination.
    pub(crate) fn serves(&self, destination: &Destination) -> bool {
        self.credentials_for(destination).next().is_some()
    }

    /// Serves a connection to its end. `hello` is what has been read from the client.
    // #[gamma::skip(fn_value, reason = "It needs the relay's sockets, so tests/credentials tests it.")]
    pub(crate) fn serve(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        destination: &Destination,
        hello: Vec<u8>,
        [client, server]: [&Peer; 2],
    ) -> io::Result<()> {
        let received = [&hello, client.buffer()].concat();
        let [client, server] = [client, server].map(|peer| peer.get_ref().stream.try_clone());
        let tunnel =
            Tunnel { shared: shared.clone(), injector: self.clone(), destination: destination.clone() };
        let adopt = |stream: std::net::TcpStream| {
            stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream))
        };
        self.runtime.block_on(self.runtime.spawn(async move {
            let (from_client, to_client) = adopt(client?)?.into_split();
            let from_client = Cursor::new(received).chain(Metered(from_client, tunnel.shared.meter.clone()));
            tunnel.run(tokio::io::join(from_client, to_client), adopt(server?)?).await
        }))?
    }

    fn credentials_for(&self, destination: &Destination) -> impl Iterator<Item = &Credential> + Clone {
        let (host, port) = (destination.host(), destination.port());
        self.credentials.iter().filter(move |it| it.scope().hosts.iter().any(|origin| origin.is(host, port)))
    }
}

impl Tunnel {
    async fn run(
        self,
        client: impl AsyncRead + AsyncWrite + Unpin,
        server: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let (host, certificates) = (self.destination.host(), &self.injector.certificates);
        let name = host.address().map_or_else(|| ServerName::try_from(host.to_string()), |it| Ok(it.into()));
        let connector = TlsConnector::from(certificates.to_host.clone());
        let secured = connector.connect(name.map_err(io::Error::other)?, server);
        let server = timeout(HANDSHAKE_TIMEOUT, secured).await?.map_err(|cause| {
            io::Error::other(format!(
                "TLS failed, so no credential was sent: {cause}; a company's CA goes in SSL_CERT_FILE where \
                 mcp-verify is started"
            ))
        })?;
        let accepted = TlsAcceptor::from(certificates.to_tool.clone()).accept(client);
        let Ok(client) = timeout(HANDSHAKE_TIMEOUT, accepted).await? else {
            self.report_distrust();
            return Ok(());
        };

        let mut to_host = client::conn::http1::Builder::new();
        let handshake = to_host.preserve_header_case(true).handshake(TokioIo::new(server));
        let (sender, upstream) = handshake.await.map_err(io::Error::other)?;
        let (sender, mut upstream) = (Mutex::new(sender), Some(upstream));
        let service = service_fn(|request| self.exchange(request, &sender));
        let mut to_tool = server::conn::http1::Builder::new();
        to_tool.preserve_header_case(true).auto_date_header(false);
        let mut downstream = pin!(to_tool.serve_connection(TokioIo::new(client), service));
        // If either side breaks off, the other sees its connection end as it would without the relay.
        let _ = poll_fn(|context| {
            if upstream.take_if(|upstream| Pin::new(upstream).poll(context).is_ready()).is_some() {
                downstream.as_mut().graceful_shutdown();
            }
            downstream.as_mut().poll(context)
        })
        .await;
        // Node checks the certificate only after the handshake, and then hangs up.
        if upstream.is_some() && !self.injector.is_trusted.load(Ordering::Relaxed) {
            self.report_distrust();
        }
        Ok(())
    }

    async fn exchange(
        &self,
        mut request: Request<Incoming>,
        sender: &Mutex<SendRequest<Incoming>>,
    ) -> hyper::Result<Answer> {
        self.injector.is_trusted.store(true, Ordering::Relaxed);
        let credentials = self.injector.credentials_for(&self.destination);
        let is_injected = match request::prepare(&mut request, &self.destination, credentials.clone()) {
            Ok(is_injected) => is_injected,
            Err(why) => return Ok(self.refuse(StatusCode::FORBIDDEN, why)),
        };
        let misplaced = if is_injected { None } else { request::misplaced(&request, credentials) };
        let mut sender = sender.lock().await;
        sender.ready().await?;
        let response = sender.send_request(request).await?;
        let lacks_login = !is_injected && response.status() == StatusCode::UNAUTHORIZED;
        let guess = || lacks_login.then(|| format!("if it sends one in another way, {}", self.way_out()));
        if let Some(advice) = misplaced.or_else(guess) {
            self.report(format!("sent {} a request with no credential in it; {advice}", self.destination));
        }
        Ok(match response::scrub(response, &self.injector.scrubber) {
            Ok(response) => response.map(Either::Left),
            Err(what) => {
                let (host, way_out) = (&self.destination, self.way_out());
                let why =
                    format!("was not given {what} from {host}, which could hide a credential; {way_out}");
                self.refuse(StatusCode::BAD_GATEWAY, why)
            }
        })
    }

    /// Answers in the host's place, in the form in which most APIs give an error.
    fn refuse(&self, status: StatusCode, why: String) -> Answer {
        let body = format!("{{\"message\":\"mcp-verify: this tool {}\"}}\n", json_escaped(&why));
        self.report(why);
        let mut response = Response::new(Either::Right(body.into()));
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
        response
    }

    fn report_distrust(&self) {
        self.report(format!(
            "hung up on {} before any request; if its client pins certificates, ignores SSL_CERT_FILE or needs \
             HTTP/2, {}",
            self.destination,
            self.way_out()
        ));
    }

    fn way_out(&self) -> String {
        way_out(self.injector.credentials_for(&self.destination))
    }

    fn report(&self, why: String) {
        self.shared.report(Refusal::Credential(why));
    }
}

/// The advice for a tool whose credentials cannot be injected.
fn way_out<'a>(credentials: impl Iterator<Item = &'a Credential>) -> String {
    let variables: Vec<_> = credentials.map(|it| it.scope().variable.as_str()).collect();
    format!("move {} from `credentials` to `pass_env`, and the host to `network`", variables.join(" and "))
}
