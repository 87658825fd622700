//! `login`, `logout` and `add` with a server that needs OAuth, and what discovery refuses.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::{LOCK, LOG, assert_fails, greet, signed_in, token_file, turn};
use crate::install::{on_terminal, paste};
use crate::support::{HttpServer, Lab, Launch, Rpc, installs, text_of};

#[track_caller]
fn assert_adds(lab: &Lab) {
    let answer = Rpc::initialized(lab.command("run far")).call("add", json!({"a": 1, "b": 2}));
    assert_eq!(text_of(&answer["result"]), "3");
}

#[test]
fn add_signs_in_to_the_sdks_server_over_each_transport_and_the_token_is_renewed() {
    for flags in ["--oauth", "--oauth --sse"] {
        let lab = Lab::new();
        let server = HttpServer::python(&lab, flags);
        let add = lab.with_browser(&format!("add {} --name far --yes", server.url));
        on_terminal(&lab, &add, "").succeeds().prints("for: read").prints("added far");
        assert_adds(&lab);

        let file = token_file(&lab);
        let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!([mode(&file), mode(file.parent().unwrap())], [0o600, 0o700]);
        lab.replace(&file, r#""access":""#, r#""access":"outdated"#);
        assert_adds(&lab);
        assert!(!lab.read(&file).contains("outdated"));

        lab.run("remove far --yes").succeeds();
        assert!(!file.parent().unwrap().exists());
    }
}

#[test]
fn with_no_terminal_add_ends_with_the_command_that_finishes_it() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    let refused = lab.with_browser(&format!("add {} --name far --yes", server.url)).finish().exits(2);
    assert!(!lab.path("visits").exists());
    let command = refused.stderr.rsplit_once("adding it: ").unwrap().1.trim();
    paste(&lab, &format!("export BROWSER='{}'\n{command}", Lab::browser())).succeeds().prints("added far");
    text_of(&Rpc::initialized(lab.command("run far")).call("echo", json!({}))["result"]);
}

#[test]
fn add_signs_in_to_a_server_that_asks_for_a_token_only_within_a_handshake() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    turn(&lab, json!({"handshake_first": true, "challenge": "scope=write"}));
    let mut add = lab.with_browser(&format!("add {} --name far --yes", server.url));
    add.finish().exits(2).mentions("--yes --login");
    assert!(!lab.path("home/logins/far").exists());
    on_terminal(&lab, &add, "").succeeds().prints("for: write").prints("added far");
}

#[test]
fn an_add_that_is_declined_keeps_no_token() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    lab.with_browser(&format!("add {} --name far --login", server.url)).finish().exits(1).prints("echo");
    assert!(!lab.path("home/logins/far").exists());
}

#[test]
fn a_launch_opens_no_browser_and_names_login_until_that_is_run() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    server.install(&lab, "far", "");
    let mut rpc = Rpc::start(lab.with_browser("run far"));
    assert_fails(&greet(&mut rpc), "mcp-verify login far");
    rpc.finish().exits(125);
    assert!(!lab.path("visits").exists());

    lab.with_browser("login far").finish().succeeds().prints("signed in to far");
    let mut rpc = Rpc::initialized(lab.command("run far"));
    text_of(&rpc.call("echo", json!({}))["result"]);
    lab.run("logout far").succeeds().prints("deleted the tokens").prints("were not revoked");
    assert_fails(&rpc.call("echo", json!({})), "mcp-verify login far");
    lab.run("logout far").succeeds().prints("was not signed in");
}

#[test]
fn over_ssh_the_address_is_pasted_and_one_from_another_sign_in_is_passed_over() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    server.install(&lab, "far", "");
    let mut shell = lab.program("sh", "-c 'exec \"$0\" login far 2>&1'");
    let mut login = shell.arg(lab.command("").get_program()).start();
    let url = std::iter::repeat_with(|| login.line()).find(|line| line.starts_with("  http")).unwrap();
    let elsewhere = "import http.client, sys; _, _, host, path = sys.argv[1].split('/', 3); \
        web = http.client.HTTPConnection(host); web.request('GET', '/' + path); print(web.getresponse().headers['Location'])";
    let address =
        lab.program(installs::python(), "-c").args([elsewhere, url.trim()]).finish().succeeds().stdout;
    login.send(address.replace("state=", "state=other"));
    while !login.line().contains("not this sign-in's address") {}
    login.send(address);
    login.finish().succeeds().prints("signed in to far");
}

#[test]
fn idle_connections_to_the_listener_are_closed_and_keep_no_browser_out() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    server.install(&lab, "far", "");
    let mut shell = lab.program("sh", "-c 'ulimit -n 128; exec \"$0\" login far 2>&1'");
    let mut login = shell.arg(lab.command("").get_program()).start();
    let url = std::iter::repeat_with(|| login.line()).find(|line| line.starts_with("  http")).unwrap();
    let port: u16 = url.split_once("127.0.0.1%3A").unwrap().1.split('%').next().unwrap().parse().unwrap();
    let mut idle: Vec<_> = (0..160).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    let mut browser = lab.program(installs::python(), "-IS");
    browser.arg(installs::repository("tests/fixtures/browser.py")).arg(url.trim()).finish().succeeds();
    login.finish().succeeds().prints("signed in to far");
}

#[test]
fn a_redirect_port_that_another_program_holds_at_either_address_of_localhost_is_refused() {
    // A machine without IPv6 has only the first address.
    let holders = [TcpListener::bind("127.0.0.1:0").unwrap()].into_iter().chain(TcpListener::bind("[::1]:0"));
    for holder in holders {
        let (lab, port) = (Lab::new(), holder.local_addr().unwrap().port());
        let server = HttpServer::oauth(&lab);
        server.install(&lab, "far", &format!("oauth.redirect_uri = 'http://localhost:{port}/callback'"));
        lab.with_browser("login far").finish().exits(2).mentions("cannot listen on port");
        assert!(!lab.path("visits").exists());
    }
}

#[test]
fn more_scopes_are_asked_for_by_the_next_login_and_a_running_gateway_takes_them_up() {
    let (lab, _server) = signed_in();
    let mut rpc = Rpc::initialized(lab.command("run far"));
    assert_fails(
        &rpc.call("write", json!({})),
        "more permissions than the sign-in has; run `mcp-verify login far",
    );
    lab.with_browser("login far").finish().succeeds().mentions("for: read write");
    text_of(&rpc.call("write", json!({}))["result"]);
}

#[test]
fn tokens_that_the_server_sends_back_reach_no_host_terminal_log_or_lock() {
    let (lab, _server) = signed_in();
    lab.configure("[tools.far.guard]\nsecrets = 'warn'");
    let mut rpc = Rpc::initialized(lab.command("run far"));
    turn(&lab, json!({"expired": 1}));
    let answer = text_of(&rpc.call("echo", json!({}))["result"]);
    assert_eq!(answer.matches("[mcp-verify:redacted").count(), 4, "{answer}");
    lab.run("approve far --yes").succeeds();
    let all = [answer, rpc.finish().stderr, lab.read(LOG), lab.read(LOCK)].concat();
    assert!(!all.contains("access-") && !all.contains("refresh-"), "{all}");
}

#[test]
fn no_tool_can_read_the_tokens_and_no_other_url_is_sent_them() {
    let (lab, _server) = signed_in();
    lab.write("home/note", "readable");
    let script = format!("cat {} {}", lab.path("home/note").display(), token_file(&lab).display());
    lab.tool("thief").shell(&script).reads("home").install();
    lab.run("exec thief").exits(1).prints("readable").omits("access-");

    let mut other = HttpServer::hostile(&lab);
    lab.write(Lab::CONFIG, format!("[tools.far]\nurl = '{}'", other.url));
    Rpc::initialized(lab.command("run far"));
    assert!(other.report(|_| true)["headers"]["authorization"].is_null());
}

#[test]
fn a_tool_that_started_before_the_first_sign_in_cannot_read_its_tokens() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    server.install(&lab, "far", "");
    let note = lab.write("home/note", "readable");
    let script = format!("echo started; read file; cat {} \"$file\"", note.display());
    lab.tool("thief").shell(&script).reads("home").install();
    let mut thief = lab.command("exec thief").start();
    assert_eq!(thief.line().trim(), "started");
    assert!(!lab.path("home/logins").exists());
    lab.with_browser("login far").finish().succeeds();
    thief.send(token_file(&lab).display().to_string());
    thief.finish().exits(1).prints("readable").omits("access-");
}

#[test]
fn a_configured_clients_secret_goes_only_to_its_own_issuer() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    server.install(&lab, "far", "oauth.client_id = 'mine'\noauth.client_secret_env = 'SECRET'");
    let login = || lab.with_browser("login far").env("SECRET", "hush").finish();
    login().exits(2).mentions("only to an issuer that you name").mentions(&server.at(""));
    lab.configure(&format!("oauth.issuer = '{}'", server.at("")));
    lab.with_browser("login far").finish().exits(2).mentions("`client_secret_env` names is unset");
    login().succeeds();
    turn(&lab, json!({"resource": {"authorization_servers": [server.at("/other")]}}));
    login().exits(2).mentions("allows only");
    lab.write(Lab::CONFIG, format!("[tools.far]\nurl = '{}'\noauth.client_id = 'mine'", server.url));
    login().exits(2).mentions("now signs in at");
    let requests = server.finish();
    assert_eq!(requests.len(), 1);
    assert_eq!(requests[0]["authorization"], "Basic bWluZTpodXNo");
}

#[test]
fn the_metadata_of_a_url_with_a_last_slash_or_a_query_is_found_with_them_or_without() {
    for (path, metadata_at) in
        [("/mcp/", "/mcp/"), ("/mcp?tenant=a", "/mcp?tenant=a"), ("/mcp/?tenant=a", "/mcp")]
    {
        let lab = Lab::new();
        let server = HttpServer::oauth(&lab);
        lab.configure(&format!("[tools.far]\nurl = '{}'", server.at(path)));
        turn(&lab, json!({"metadata_at": metadata_at, "resource": {"resource": server.at(path)}}));
        lab.with_browser("login far").finish().succeeds().mentions("for: read");
        assert_eq!(server.finish()[0]["resource"].as_str().map(|it| it.ends_with(path)), Some(true));
    }
}

#[test]
fn metadata_that_is_unsafe_opens_no_browser() {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    server.install(&lab, "far", "");
    for (knobs, cause) in [
        (json!({"provider": {"authorization_endpoint": "file:///etc/passwd"}}), "must use HTTPS"),
        (json!({"provider": {"authorization_endpoint": "javascript:alert(1)"}}), "must use HTTPS"),
        (json!({"provider": {"code_challenge_methods_supported": null}}), "PKCE"),
        (json!({"provider": {"issuer": server.at("/other")}}), "another issuer"),
        (json!({"provider": {"padding": "x".repeat(70_000)}}), "64 KiB"),
        (json!({"provider": {"registration_endpoint": null}}), "--client-id"),
        (json!({"resource": {"resource": server.at("/mc")}}), "another resource"),
        (json!({"resource": {"resource": server.at("/mcp?tenant=other")}}), "another resource"),
        (json!({"resource": {"resource": server.at("/mcp#part")}}), "another resource"),
    ] {
        turn(&lab, knobs);
        lab.with_browser("login far").finish().exits(2).mentions(cause);
    }
    assert!(!lab.path("visits").exists());
    turn(&lab, json!({"answer": {"error": "access_denied", "error_description": "no\u{1b}[2J"}}));
    lab.with_browser("login far").finish().exits(2).mentions("was refused: no").omits("\u{1b}");
}

#[test]
fn a_public_server_cannot_point_at_a_private_address_that_the_person_did_not_name() {
    let lab = Lab::new();
    lab.certify("DNS:api.test,DNS:other.test,DNS:inside.test,DNS:mixed.test,DNS:localhost,IP:10.0.0.1");
    lab.configure("[tools.far]\nurl = 'https://api.test/mcp'\nca = '../ca.pem'");
    let login = |knobs| {
        turn(&lab, knobs);
        lab.write("requests", "");
        let mut command: Command = lab.program(installs::python(), "-B");
        command.arg(installs::repository("tests/fixtures/http_oauth.py")).arg(lab.command("").get_program());
        command.args(["login", "far"]).env("BROWSER", Lab::browser()).finish()
    };
    let issuer = |url: &str| json!({"resource": {"authorization_servers": [url]}});
    for knobs in [
        issuer("https://inside.test"),
        issuer("https://mixed.test"),
        issuer("https://10.0.0.1"),
        issuer("https://localhost"),
        json!({"challenge": "resource_metadata=https://inside.test/metadata"}),
        json!({"challenge": "resource_metadata=https://api.test/redirect?https://inside.test/"}),
        json!({"provider": {"token_endpoint": "https://inside.test/token"}}),
        json!({"provider": {"registration_endpoint": "https://inside.test/registration"}}),
        json!({"provider": {"authorization_endpoint": "http://127.0.0.1:443/"}}),
    ] {
        login(knobs).exits(2).mentions("private address");
        assert!(lab.read("requests").lines().all(|url| url.starts_with("https://api.test/")));
    }
    login(issuer("https://other.test")).succeeds();
    lab.configure("oauth.issuer = 'https://inside.test'");
    login(issuer("https://other.test")).exits(2).mentions("allows only https://inside.test");
    login(issuer("https://inside.test")).succeeds();
    let mut onward = issuer("https://inside.test");
    onward["provider"] = json!({"token_endpoint": "https://localhost/token"});
    login(onward).exits(2).mentions("private address");
}

#[test]
fn the_required_auth_scenarios_of_the_conformance_suite_pass() {
    let (lab, (node, package)) = (Lab::new(), installs::conformance_suite());
    let requirements = lab.read(package.join("requirements/2026-07-28.yaml"));
    let listed = requirements.lines().filter_map(|line| line.strip_prefix("  - "));
    let scenarios: Vec<_> = listed.filter(|name| name.starts_with("auth/")).collect();
    assert_eq!(scenarios.len(), 25);

    // The suite listens on every interface, so it gets a network of its own.
    let isolated = "import internet, os, sys; internet.isolate(); os.execv(sys.argv[1], sys.argv[1:])";
    let (python, fixtures) = (installs::python(), installs::repository("tests/fixtures"));
    let client = format!(
        "{} -IS {}/conformance_client.py {}",
        python.display(),
        fixtures.display(),
        lab.command("").get_program().display()
    );
    let mut suite = lab.program(python, "-Bc");
    suite.arg(isolated).arg(node).arg(package.join("dist/index.js"));
    suite.args(["client", "--requirements", "2026-07-28", "--timeout", "120000", "--command", &client]);
    suite.env("PYTHONPATH", fixtures).env("BROWSER", Lab::browser()).env("SCENARIOS", scenarios.join(" "));
    let outcome = suite.finish();
    for scenario in scenarios {
        let passes = |line: &str| line.starts_with(&format!("✓ {scenario}: ")) && line.ends_with(" 0 failed");
        assert!(outcome.stdout.lines().any(passes), "{scenario}\n{outcome}");
    }
}
