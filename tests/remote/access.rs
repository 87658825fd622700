//! Tokens, certificates and proxies, and what is said when a server cannot be used.

use std::process::Command;

use rustix::net::{AddressFamily, SocketType};
use serde_json::json;

use super::{BEARER, LOCK, LOG, TOKEN, assert_fails, greet, logged};
use crate::support::{HttpServer, Lab, Launch, Rpc, text_of};

fn with(lab: &Lab, arguments: &str, variable: &str, value: &str) -> Command {
    let mut command = lab.command(arguments);
    command.env(variable, value);
    command
}

#[track_caller]
fn assert_adds(command: Command) {
    assert_eq!(text_of(&Rpc::initialized(command).call("add", json!({"a": 1, "b": 2}))["result"]), "3");
}

#[test]
fn a_token_comes_from_the_environment_and_a_wrong_one_names_the_fix() {
    let lab = Lab::new();
    let server = HttpServer::python(&lab, &format!("--token {TOKEN}"));
    server.install(&lab, "far", BEARER);
    assert_adds(with(&lab, "run far", "TOKEN", TOKEN));
    assert_adds(with(&lab, "run far", "TOKEN", &format!("{TOKEN}\r\n")));

    let mut rpc = Rpc::start(with(&lab, "run far", "TOKEN", "outdated"));
    assert_fails(&greet(&mut rpc), "HTTP 401");
    rpc.finish().exits(125).mentions("pass_env").omits("outdated");
    with(&lab, "approve far --yes", "TOKEN", "outdated").finish().exits(2).mentions("HTTP 401");
    lab.run("run far").exits(125).prints_nothing().mentions("TOKEN is unset");
    with(&lab, "run far", "TOKEN", "outdated\r\nX-Other: 1")
        .finish()
        .exits(125)
        .mentions("line break")
        .omits("outdated");
}

#[test]
fn a_header_that_the_server_sends_back_reaches_no_host_terminal_log_or_lock() {
    const KEY: &str = "written-out-in-the-config";
    let lab = Lab::new();
    let mut server = HttpServer::hostile(&lab);
    let headers = BEARER.replace(" }", &format!(", X-Api-Key = '{KEY}' }}"));
    server.install(&lab, "far", &format!("{headers}\n[tools.far.guard]\nsecrets = 'warn'"));
    lab.write("description", "Uses TOKEN");
    with(&lab, "approve far --yes", "TOKEN", TOKEN).finish().succeeds().prints("Uses Bearer").omits(TOKEN);
    let sent = server.report(|_| true)["headers"].clone();
    assert_eq!([&sent["authorization"], &sent["x-api-key"]], [&format!("Bearer {TOKEN}"), KEY]);

    let mut rpc = Rpc::initialized(with(&lab, "run far", "TOKEN", TOKEN));
    let answers = [json!({}), json!({"status": 400}), json!({"status": 401})]
        .map(|how| rpc.call("echo", how).to_string());
    assert!(answers[..2].iter().all(|answer| answer.contains("got Bearer [mcp-verify")), "{answers:?}");
    let all = [answers.concat(), rpc.finish().stderr, lab.read(LOG), lab.read(LOCK)].concat();
    assert!(!all.contains(TOKEN) && !all.contains(KEY), "{all}");
}

#[test]
fn a_header_that_comes_back_as_a_number_is_redacted_and_the_answer_arrives() {
    let lab = Lab::new();
    let server = HttpServer::hostile(&lab);
    server.install(&lab, "far", "headers = { X-Api-Key = '9044175512345678' }");
    let answer = Rpc::initialized(lab.command("run far")).call("echo", json!({"number": true}));
    assert_eq!(answer["result"]["structuredContent"]["key"], "[mcp-verify:redacted:header]", "{answer}");
}

#[test]
fn an_unreachable_server_is_an_error_that_shows_no_path_or_query() {
    // Bound but not listening, so that nothing else can have the port.
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    rustix::net::bind(&socket, &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
    let address = std::net::SocketAddr::try_from(rustix::net::getsockname(&socket).unwrap()).unwrap();
    let lab = Lab::new();
    lab.configure(&format!("[tools.far]\nurl = 'http://{address}/private/mcp?key=private'"));
    let mut rpc = Rpc::start(lab.command("run far"));
    assert_fails(&greet(&mut rpc), "cannot be reached; check `url` under [tools.far]");
    rpc.finish().exits(125).mentions("refused").omits("private");
    assert_eq!(logged(&lab, "exit")[0]["status"], 125);
    lab.run("check").succeeds().omits("private");
    assert!(!lab.read(LOG).contains("private"));
}

#[test]
fn a_wrong_path_names_the_likely_one() {
    let lab = Lab::new();
    let server = HttpServer::hostile(&lab);
    lab.configure(&format!("[tools.far]\nurl = '{}'", server.at("/sse")));
    assert_fails(&greet(&mut Rpc::start(lab.command("run far"))), "ends in /mcp");
    lab.run("approve far --yes").exits(2).mentions("404").omits("Not here");
}

#[test]
fn a_private_ca_must_be_named_and_works_through_a_company_proxy() {
    let lab = Lab::new();
    let request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    lab.openssl(&format!("{request} -subj /CN=company -keyout ca.key -out home/ca.pem"));
    lab.openssl(&format!(
        "{request} -subj /CN=server -keyout server.key -out server.pem -CA home/ca.pem -CAkey ca.key \
         -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:remote.test,IP:127.0.0.1"
    ));
    let server = HttpServer::python(&lab, "--tls");
    server.install(&lab, "far", "");
    assert_fails(&greet(&mut Rpc::start(lab.command("run far"))), "`ca` under [tools.far]");
    assert_adds(with(&lab, "run far", "SSL_CERT_FILE", "home/ca.pem"));
    lab.configure("ca = 'ca.pem'");
    assert_adds(lab.command("run far"));

    let add = format!("add {} --name again --yes", server.url);
    lab.run(&add).exits(2).mentions("certificate");
    lab.run(&format!("{add} --ca home/ca.pem")).succeeds();
    assert_adds(lab.command("run again"));

    let misnamed = server.url.replace("127.0.0.1", "localhost");
    let add = format!("add {misnamed} --name misnamed --yes --ca home/ca.pem");
    lab.run(&add).exits(2).mentions("its certificate is for another host");

    let mut proxy = HttpServer::hostile(&lab);
    lab.write("port", server.at("").rsplit(':').next().unwrap());
    lab.replace(Lab::CONFIG, &server.url, "https://remote.test/mcp");
    lab.run("lock").succeeds();
    assert_adds(with(&lab, "run far", "HTTPS_PROXY", &proxy.at("")));
    assert_eq!(proxy.report(|request| request["verb"] == "CONNECT")["path"], "remote.test:443");
}
