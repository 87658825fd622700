use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::sync::{Arc, mpsc};

use rustls::pki_types::{PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::*;
use crate::inject::certificates::{Roots, provider};
use crate::inject::{Injector, Tunnel};
use crate::upstream_proxy::Proxies;
use crate::{Limits, Refusal, Shared};

const OK: &str = "HTTP/1.1 200 OK|Content-Length: 0||";
const UNAUTHORIZED: &str = "HTTP/1.1 401 Unauthorized|Content-Length: 0||";

/// One connection, with a tool and a host that follow a script.
#[derive(Clone, Copy)]
struct Script<'a> {
    host: &'a str,
    /// The name in the host's certificate.
    certified: &'a str,
    trusts_the_ca: bool,
    /// What the tool sends before it reads to the end. With `None`, it hangs up after the handshake.
    requests: Option<&'a str>,
    /// The host gives one for each request, and then hangs up. With `None`, it waits for the relay to do so.
    answers: Option<&'a [&'a str]>,
}

const SILENT: Script<'_> =
    Script { host: "a.test", certified: "a.test", trusts_the_ca: true, requests: None, answers: None };

struct Outcome {
    ended: io::Result<()>,
    host_read: String,
    tool_read: String,
    reports: Vec<String>,
}

impl Script<'_> {
    fn run(self) -> Outcome {
        let folder = tempfile::tempdir().unwrap();
        let identity = write_root(&folder.path().join("root"), self.certified);
        let roots = Roots { system: Some(folder.path().join("root")), added: Vec::new() };
        let injector = Arc::new(Injector::trusting(&[credential(&[self.host], None)], roots).unwrap());
        let (mut env, mut trusted) = (BTreeMap::new(), RootCertStore::empty());
        injector.set_up(&mut env, &folder.path().join("bundles")).unwrap();
        if self.trusts_the_ca {
            let authority = pem::parse(fs::read(&env[OsStr::new("DENO_CERT")]).unwrap()).unwrap();
            trusted.add(authority.into_contents().into()).unwrap();
        }

        let (report, reports) = mpsc::channel();
        let observer = move |refusal| _ = report.send(refusal);
        let shared = Shared::new(Network::default(), Limits::default(), Proxies::new(|_| None), observer);
        let tunnel = Tunnel { shared: shared.into(), injector, destination: destination(self.host) };
        let answers = self.answers.map(|answers| answers.iter().copied().map(expand).collect());
        let name = self.host.to_owned().try_into().unwrap();
        block_on(async {
            let ((tool_end, client), (host_end, server)) = (duplex(1 << 16), duplex(1 << 16));
            let tool = tokio::spawn(tool(tool_end, trusted, name, self.requests.map(expand)));
            let host = tokio::spawn(host(host_end, identity, answers));
            let text = |refusal| match refusal {
                Refusal::Credential(why) => why,
                other => panic!("{other:?}"),
            };
            Outcome {
                ended: tunnel.run(client, server).await,
                host_read: host.await.unwrap(),
                tool_read: tool.await.unwrap(),
                reports: reports.try_iter().map(text).collect(),
            }
        })
    }
}

impl Outcome {
    #[track_caller]
    fn reported(&self, expected: Option<&str>) {
        let reports = &self.reports;
        assert!(self.ended.is_ok(), "{:?}", self.ended);
        assert_eq!(reports.len(), expected.iter().len(), "{reports:?}");
        assert!(expected.is_none_or(|words| reports[0].contains(words)), "{reports:?}");
    }
}

async fn tool(
    stream: DuplexStream,
    roots: RootCertStore,
    name: ServerName<'static>,
    requests: Option<String>,
) -> String {
    let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let mut config = config.unwrap().with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    let mut read = String::new();
    let Ok(mut stream) = TlsConnector::from(Arc::new(config)).connect(name, stream).await else {
        return read;
    };
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"http/1.1"[..]));
    stream.write_all(requests.as_deref().unwrap_or_default().as_bytes()).await.unwrap();
    if requests.is_none() {
        stream.shutdown().await.unwrap();
    }
    let _ = stream.read_to_string(&mut read).await;
    read
}

async fn host(stream: DuplexStream, identity: CertifiedKey<KeyPair>, answers: Option<Vec<String>>) -> String {
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let mut config = config
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)
        .unwrap();
    config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    let mut read = String::new();
    let Ok(stream) = TlsAcceptor::from(Arc::new(config)).accept(stream).await else { return read };
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"http/1.1"[..]));
    let mut stream = BufReader::new(stream);
    for answer in answers.iter().flatten() {
        while stream.read_line(&mut read).await.unwrap() > "\r\n".len() {}
        stream.write_all(answer.as_bytes()).await.unwrap();
    }
    if answers.is_some() {
        stream.shutdown().await.unwrap();
    }
    let _ = stream.read_to_string(&mut read).await;
    read
}

#[test]
fn only_a_credentials_own_host_and_port_are_decrypted() {
    let folder = tempfile::tempdir().unwrap();
    write_root(&folder.path().join("root"), "a.test");
    let roots = Roots { system: None, added: vec![folder.path().join("root")] };
    let injector = Injector::trusting(&[credential(&["a.test", "b.test:8443"], None)], roots).unwrap();
    let serves = |authority| injector.serves(&destination(authority));
    assert_eq!(["a.test", "b.test:8443", "b.test", "c.test"].map(serves), [true, true, false, false]);
}

#[test]
fn each_side_of_a_kept_connection_sees_what_the_other_sent_with_its_own_value() {
    for host in ["a.test", "127.0.0.1"] {
        let request =
            format!("GET /a HTTP/1.1|Host: {host}|AuthoriZation: token STAND_IN|Accept-Encoding: identity||");
        let answer = "HTTP/1.1 200 OK|X-EcHo: REAL|Content-Length: 10||REAL";
        let (requests, answers) = (request.repeat(2), [answer; 2]);
        let outcome =
            Script { host, certified: host, requests: Some(&requests), answers: Some(&answers), ..SILENT }
                .run();
        outcome.reported(None);
        assert_eq!(outcome.host_read, expand(&requests.replace("STAND_IN", "REAL")));
        // The relay may learn in time that the host has hung up, and then says so in the last answer.
        let tool_read = outcome.tool_read.replace("connection: close\r\n", "");
        assert_eq!(tool_read, expand(&answers.concat().replace("REAL", "STAND_IN")));
    }
}

#[test]
fn nothing_is_sent_to_a_host_that_is_not_verified() {
    let requests = Some("GET / HTTP/1.1|Authorization: STAND_IN||");
    let outcome = Script { certified: "b.test", requests, ..SILENT }.run();
    assert!(outcome.ended.unwrap_err().to_string().contains("no credential was sent"));
    assert_eq!(outcome.host_read, "");
}

#[test]
fn the_relay_answers_403_to_a_refused_request_and_502_for_a_refused_response() {
    let refused = Script { requests: Some("TRACE / HTTP/1.1|Connection: close||"), ..SILENT }.run();
    assert_eq!(refused.host_read, "");
    let answers = Some(&["HTTP/1.1 200 OK|Content-Encoding: gzip|Content-Length: 10||REAL"][..]);
    let withheld = Script { requests: Some("GET / HTTP/1.1||"), answers, ..SILENT }.run();
    for (outcome, status, why) in [(refused, "403", "TRACE"), (withheld, "502", "a compressed response")] {
        outcome.reported(Some(why));
        let (head, body) = outcome.tool_read.split_once("\r\n\r\n").unwrap();
        assert!(
            head.starts_with(&format!("HTTP/1.1 {status}")) && head.contains("application/json"),
            "{head}"
        );
        assert_eq!(body, format!("{{\"message\":\"mcp-verify: this tool {}\"}}\n", outcome.reports[0]));
    }
}

#[test]
fn a_request_with_no_credential_is_reported_if_it_seems_to_need_one() {
    for (field, answer, advice) in [
        ("Accept: a/b", OK, None),
        ("Accept: a/b", UNAUTHORIZED, Some("move TOKEN from `credentials` to `pass_env`")),
        ("X-Key: STAND_IN", OK, Some("set header = \"x-key\"")),
        ("X-Key: STAND_IN|Authorization: STAND_IN", UNAUTHORIZED, None),
    ] {
        let request = format!("GET / HTTP/1.1|{field}||");
        Script { requests: Some(&request), answers: Some(&[answer]), ..SILENT }.run().reported(advice);
    }
}

#[test]
fn a_tool_that_hangs_up_before_any_request_is_told_of_pass_env_unless_the_host_did_so_first() {
    Script { trusts_the_ca: false, ..SILENT }.run().reported(Some("pass_env"));
    SILENT.run().reported(Some("pass_env"));
    Script { requests: Some(""), answers: Some(&[]), ..SILENT }.run().reported(None);
}
