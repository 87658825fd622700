//! A mirror or a network that lies. Each fault is met with a newer release waiting to be stored.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::{MANIFEST, Site};
use crate::support::{Launch, installs};

const HTTPS_SERVER: &str = "
import http.server, ssl, sys
class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        for prefix, target in [('/moved', '/site'), ('/plain', sys.argv[1])]:
            if self.path.startswith(prefix):
                self.send_response(302)
                self.send_header('Location', target + self.path.removeprefix(prefix))
                self.send_header('Content-Length', '0')
                return self.end_headers()
        super().do_GET()
server = http.server.HTTPServer(('127.0.0.1', 0), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('server.pem', 'server.key')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(f'https://127.0.0.1:{server.server_port}', flush=True)
server.serve_forever()
";

fn with_an_upgrade_waiting() -> Site {
    let site = Site::new();
    site.fetch().succeeds();
    site.lab.shell("cp site/index.json first-index.json");
    site.publish(&format!("{} --revoke notes@1.0.0", site.sign("1.1.0", ""))).succeeds();
    site
}

/// Serves the site's files, but answers with `fault` for the paths that hold `part`.
fn serve_faulty(site: &mut Site, part: &'static str, fault: fn(&mut TcpStream) -> io::Result<()>) {
    let (listener, root) = (TcpListener::bind("127.0.0.1:0").unwrap(), site.lab.path("site"));
    site.point_at(&format!("http://{}", listener.local_addr().unwrap()));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            // The client hangs up on most faults.
            let _ = if path.contains(part) {
                fault(&mut stream)
            } else {
                let body = std::fs::read_to_string(root.join(&path[1..])).unwrap();
                write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}")
            };
        }
    });
}

/// Serves the site over HTTPS under the private CA `ca.pem`, and returns the origin.
fn serve_https(site: &mut Site) -> String {
    let new = "req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    site.lab.openssl(&format!("{new} -subj /CN=ca -keyout ca.key -out ca.pem"));
    site.lab.openssl(&format!(
        "{new} -subj /CN=registry -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ));
    let mut server = site.lab.program(installs::python(), "-c").args([HTTPS_SERVER, &site.url]).start();
    let origin = server.line();
    site.servers.push(server);
    origin
}

#[test]
fn a_replayed_index_is_refused_from_any_mirror() {
    let mut site = with_an_upgrade_waiting();
    site.fetch().succeeds();
    site.lab.shell("cp first-index.json site/index.json");
    site.fetch_storing_nothing().exits(1).mentions("index 1 is older than index 2");
    site.serve_files();
    site.fetch_storing_nothing().exits(1).mentions("index 1 is older than index 2");

    site.publish("").succeeds();
    site.fetch_storing_nothing().exits(1).mentions("differs from the index 2");
    site.release("1.2.0");
    site.fetch().succeeds();
}

#[test]
fn an_expired_index_fails_a_fetch_until_it_is_renewed_and_never_a_launch() {
    let site = with_an_upgrade_waiting();
    site.publish("--expires 2020-01-01").succeeds();
    site.fetch_storing_nothing().exits(1).mentions("expired at 2020-01-01");
    site.lab.run("exec notes").succeeds();
    site.publish("").succeeds().prints("renewed");
    site.fetch().succeeds().prints("fetched notes 1.1.0");
}

#[test]
fn a_swapped_or_missing_manifest_is_refused() {
    let site = with_an_upgrade_waiting();
    let served = site.served("releases/1.1.0.json");
    for other in [site.sign("1.2.0", ""), "site/index.json".into()] {
        site.lab.shell(&format!("cp {other} {served}"));
        site.fetch_storing_nothing()
            .exits(1)
            .mentions("the manifest served for notes 1.1.0 is not the index's");
    }
    site.lab.shell(&format!("rm {served}"));
    site.fetch_storing_nothing().exits(2).mentions("404");
    site.publish("releases/1.1.0.json").succeeds();
    site.fetch().succeeds().prints("fetched notes 1.1.0");
}

#[test]
fn an_index_of_another_key_type_or_format_or_with_a_false_version_is_refused() {
    let site = with_an_upgrade_waiting();
    site.forge("release", |_| {});
    site.fetch_storing_nothing().exits(1).mentions("signature-invalid");
    site.forge("index", |index| index["format"] = json!(2));
    site.fetch_storing_nothing().exits(1).mentions("upgrade mcp-verify");
    site.forge("index", |index| {
        (index["format"], index["packages"]["notes"][1]["version"]) = (json!(1), json!("1.9.0"))
    });
    site.fetch_storing_nothing().exits(1).mentions("another name or version");
    site.forge("index", |index| index["packages"]["notes"][1]["version"] = json!("1.1.0"));
    site.fetch().succeeds();
    site.lab.shell(&format!("cp {MANIFEST} site/index.json"));
    site.fetch_storing_nothing().exits(1).mentions("payload type");
}

#[test]
fn an_endless_body_is_cut_off() {
    let mut site = with_an_upgrade_waiting();
    for (part, limit) in [("index", "limit of 16 MiB"), ("manifests", "limit of 128 MiB")] {
        serve_faulty(&mut site, part, |stream| {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            // Twice the larger limit is as good as endless, and bounds the test.
            (0..4096).try_for_each(|_| stream.write_all(&[b' '; 1 << 16]))
        });
        site.fetch_storing_nothing().exits(2).mentions(limit);
    }
    site.serve_files();
    site.fetch().succeeds();
}

#[test]
fn a_body_that_trickles_runs_out_of_time() {
    let mut site = with_an_upgrade_waiting();
    site.lab.configure("timeout_ms = 1000");
    serve_faulty(&mut site, "index", |stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        (0..1000).try_for_each(|_| stream.write_all(b" ").map(|()| thread::sleep(Duration::from_millis(50))))
    });
    site.fetch_storing_nothing().exits(2).mentions("timed out");
}

#[test]
fn a_dropped_connection_stores_nothing() {
    let mut site = with_an_upgrade_waiting();
    for part in ["index", "manifests"] {
        serve_faulty(&mut site, part, |_| Ok(()));
        site.fetch_storing_nothing().exits(2).mentions("connection closed");
        serve_faulty(&mut site, part, |stream| {
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{")
        });
        site.fetch_storing_nothing().exits(2).mentions("broke off");
    }
    serve_faulty(&mut site, "no such file", |_| Ok(()));
    site.fetch().succeeds().prints("fetched notes 1.1.0");
}

#[test]
fn a_private_ca_is_trusted_only_when_named() {
    let mut site = with_an_upgrade_waiting();
    let origin = serve_https(&mut site);
    site.point_at(&format!("{origin}/site/"));
    site.fetch_storing_nothing().exits(2).mentions("certificate");
    site.lab.command("fetch notes").env("SSL_CERT_FILE", site.lab.path("ca.pem")).finish().succeeds();
    site.lab.configure("ca = \"../ca.pem\"");
    site.fetch().succeeds();
    site.lab.write("ca.pem", "");
    site.fetch().exits(2).mentions("ca.pem holds no PEM certificate");
}

#[test]
fn a_redirect_from_a_local_mirror_is_verified_against_the_system_roots() {
    let mut site = with_an_upgrade_waiting();
    let (origin, mirror) = (serve_https(&mut site), TcpListener::bind("127.0.0.1:0").unwrap());
    site.point_at(&format!("http://{}/site", mirror.local_addr().unwrap()));
    thread::spawn(move || {
        for mut stream in mirror.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let _ =
                write!(stream, "HTTP/1.1 302 Found\r\nConnection: close\r\nLocation: {origin}{path}\r\n\r\n");
        }
    });
    site.fetch_storing_nothing().exits(2).mentions("certificate");
    let trusting = site.lab.command("fetch notes").env("SSL_CERT_FILE", site.lab.path("ca.pem")).finish();
    trusting.succeeds().prints("fetched notes 1.1.0");
}

#[test]
fn a_redirect_is_followed_to_https_and_not_to_plain_http() {
    let mut site = with_an_upgrade_waiting();
    let origin = serve_https(&mut site);
    site.lab.configure("ca = \"../ca.pem\"");
    site.point_at(&format!("{origin}/plain"));
    site.fetch_storing_nothing().exits(2).mentions("redirect").mentions("plain HTTP");
    site.point_at(&format!("{origin}/moved"));
    site.fetch().succeeds().prints("fetched notes 1.1.0");
}
