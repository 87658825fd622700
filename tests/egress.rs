//! What a tool can reach over the network. `fixtures/internet.py` plays the outside world.

mod names;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use crate::support::{Lab, Launch, Mode, Outcome, installs};

const REFUSED: &str = "refused";
const PROXY: &str = "http://me:hunter%402@proxy.test:3128";

/// A lab with a company CA and a tool, `client`, that evaluates Python expressions.
struct World {
    lab: Lab,
    mode: Mode,
    variables: Vec<(&'static str, &'static str)>,
}

impl World {
    fn both(sandbox: &str) -> impl Iterator<Item = Self> {
        Mode::both().map(move |mode| Self::new(mode, sandbox))
    }

    fn new(mode: Mode, sandbox: &str) -> Self {
        let lab = Lab::new();
        lab.certify("DNS:localhost,DNS:api.test,DNS:other.test,DNS:a.wild.test,DNS:far.test,IP:11.0.0.1");
        let tool = lab.tool("client").file("net_client.py", include_str!("fixtures/net_client.py"));
        let main = "import sys, net_client\nfor each in sys.argv[1:]: net_client.attempt(each)";
        tool.python(main).sandbox(sandbox).install();
        Self { lab, mode, variables: Vec::new() }
    }

    /// `mcp-verify`, started inside the pretend internet.
    fn command(&self, arguments: &str) -> Command {
        let launcher = self.mode.command(&self.lab, arguments);
        let mut command = self.lab.program(installs::python(), "-IS");
        command.arg(installs::repository("tests/fixtures/internet.py"));
        command.arg(launcher.get_program()).args(launcher.get_args()).envs(self.variables.clone());
        command.envs(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].map(|name| (name, self.lab.path("ca.pem"))));
        command
    }

    /// One launch, in which each expression must give its result.
    #[track_caller]
    fn expect(&self, cases: &[(&str, &str)]) -> Outcome {
        let (expressions, results): (Vec<&str>, Vec<&str>) = cases.iter().copied().unzip();
        let outcome = self.command("exec client --").args(expressions).finish().succeeds();
        assert_eq!(outcome.stdout.lines().collect::<Vec<_>>(), results, "\n{outcome}");
        outcome
    }

    /// All that reached any server during the last launch, the name server included.
    #[track_caller]
    fn saw(&self, lines: &[&str]) {
        assert_eq!(self.lab.read("internet.log").lines().collect::<Vec<_>>(), lines);
    }

    fn grant(&self, old: &str, new: &str) {
        self.lab.replace(Lab::CONFIG, old, new);
    }
}

#[test]
fn nothing_is_reachable_until_it_is_granted_and_explain_names_the_grant() {
    for world in World::both("network = []") {
        let (web, database) = ("get('https://api.test')", "greeting(dial('127.0.0.1', 5432))");
        world.expect(&[(web, REFUSED), (database, REFUSED)]);
        world.saw(&[]);
        let explained = world.command("exec --explain client --").args([web, database]).finish();
        explained.mentions("--network api.test").mentions("--network tcp://localhost:5432").omits("ready");
        world.saw(&[]);
        world.grant("network = []", "network = ['api.test', 'tcp://localhost:5432']");
        world.expect(&[(web, "hello from api.test"), (database, "ready")]);
    }
}

#[test]
fn a_grant_covers_only_its_host_or_subdomains_on_its_port() {
    for world in World::both("network = ['API.test', '*.wild.test']") {
        let outcome = world.expect(&[
            ("get('https://api.test')", "hello from api.test"),
            ("get('https://a.wild.test')", "hello from a.wild.test"),
            ("handshake(dial('wild.test', 443), 'wild.test')", REFUSED),
            ("get('https://other.test')", REFUSED),
            ("get('http://api.test')", REFUSED),
            ("greeting(dial('api.test', 5432))", REFUSED),
            ("handshake(socket.create_connection(('11.0.0.1', 443)), 'api.test')", REFUSED),
        ]);
        outcome
            .mentions("--network other.test")
            .mentions("--network http://api.test")
            .mentions("--network tcp://api.test:5432");
        world.saw(&["11.0.0.1:443 GET api.test/", "11.0.0.1:443 GET a.wild.test/"]);
    }
}

#[test]
fn a_read_grant_over_the_hosts_resolver_settings_leaves_granted_names_working() {
    for world in World::both("network = ['api.test']") {
        world.grant("read = []", "read = ['/etc']");
        let own_resolver = ("open('/etc/resolv.conf').read().strip()", "nameserver 127.0.0.1");
        world.expect(&[("get('https://api.test')", "hello from api.test"), own_resolver]);
        world.saw(&["11.0.0.1:443 GET api.test/"]);
    }
}

#[test]
fn dnspython_finds_the_name_server_and_believes_its_answer() {
    let script = "import dns.resolver\nprint(dns.resolver.resolve('api.test')[0])";
    for world in World::both("") {
        let tool = world.lab.tool("resolver").tree(installs::fastmcp()).command("bin/python3");
        tool.sandbox("network = ['api.test']").install();
        world.command("exec resolver -- -c").arg(script).finish().succeeds().prints("215.255.0.1");
    }
}

#[test]
fn httpx_reaches_a_granted_tls_server() {
    let script = "import httpx, sys\nfor url in sys.argv[1:]: print(httpx.get(url).text)";
    for world in World::both("") {
        let tool = world.lab.tool("httpx").tree(installs::time_server().tree).command("bin/python3");
        tool.sandbox("network = ['api.test', 'localhost']").install();
        let urls = ["https://api.test", "https://localhost", "https://other.test"];
        let outcome = world.command("exec httpx -- -c").arg(script).args(urls).finish().exits(1);
        assert_eq!(outcome.stdout, "hello from api.test\nhello from localhost\n", "\n{outcome}");
    }
}

#[test]
fn node_fetch_reaches_a_granted_tls_server() {
    let script = "for (const url of process.argv.slice(2))
        console.log(await fetch(url).then((response) => response.text(), () => 'refused'));";
    for world in World::both("") {
        world.lab.tool("fetch").node(script).sandbox("network = ['api.test', 'localhost']").install();
        let outcome =
            world.command("exec fetch -- https://other.test https://localhost https://api.test").finish();
        outcome.succeeds().prints("refused\nhello from localhost\nhello from api.test\n");
    }
}

#[test]
fn an_https_grant_carries_only_tls_that_names_its_host() {
    for world in World::both("network = ['api.test', 'api.test:80']") {
        let cases = |result| {
            [
                ("handshake(dial('api.test', 443), 'other.test')", result),
                ("handshake(dial('api.test', 443), None)", result),
                ("handshake(dial('api.test', 443), 'api.test')", "secured"),
            ]
        };
        world.expect(&cases(REFUSED)).mentions("names other.test");
        world.expect(&[(r"talk(dial('api.test', 80), b'GET / HTTP/1.1\r\n\r\n')", REFUSED)]);
        world.saw(&[]);
        world.grant("'api.test',", "'tcp://api.test:443',");
        world.expect(&cases("secured"));
    }
}

#[test]
fn an_http_grant_carries_only_requests_that_name_its_host() {
    let send = |text: &str| format!("talk(dial('api.test', 80), {text}).split()[1]");
    let pipelined = r"talk(dial('api.test', 80), b'GET /first HTTP/1.1\r\nHost: api.test\r\n\r\n'
        b'GET /second HTTP/1.1\r\nHost: other.test\r\n\r\n').count('hello')";
    for world in World::both("network = ['http://api.test']") {
        world.expect(&[
            ("get('http://api.test/sized', b'!')", "hello from api.test!"),
            ("get('http://api.test/chunked', iter([b'!', b'?']))", "hello from api.test!?"),
            (pipelined, "1"),
            ("get('http://api.test', Host='other.test')", REFUSED),
            (&send(r"b'GET http://other.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n'"), "403"),
            (&send(r"b'GET / HTTP/1.1\r\nHost: api.test\r\nHost: other.test\r\n\r\n'"), "502"),
            (&send(r"b'POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n'"), "502"),
            (&send(r"b'GET /' + b'a' * 70000 + b' HTTP/1.1\r\n\r\n'"), "502"),
            (&send(r"b'CONNECT api.test:80 HTTP/1.1\r\n\r\n'"), "502"),
        ]);
        world.saw(&[
            "11.0.0.1:80 POST api.test/sized",
            "11.0.0.1:80 POST api.test/chunked",
            "11.0.0.1:80 GET api.test/first",
        ]);
        world.grant("http://api.test", "tcp://api.test:80");
        world.expect(&[(pipelined, "2")]);
    }
}

#[test]
fn an_http_grant_upgrades_to_a_websocket_and_nothing_else() {
    let upgrade = |to: &str| {
        let request = format!(r"b'GET / HTTP/1.1\r\nHost: api.test\r\nUpgrade: {to}\r\n\r\n'");
        format!(
            r"(c := dial('api.test', 80), c.send({request}),
                c.recv(999)[9:12], 'PING' in talk(c, b'ping\n'))[2:]"
        )
    };
    for world in World::both("network = ['http://api.test']") {
        world.expect(&[(&upgrade("websocket"), "(b'101', True)"), (&upgrade("h2c"), "(b'200', False)")]);
    }
}

#[test]
fn a_tcp_grant_lets_the_server_speak_first_and_passes_a_half_close() {
    let upload = "talk(dial('db.test', 5432), data := os.urandom(8 << 20)).split()
        == ['ready', __import__('hashlib').sha256(data).hexdigest()]";
    for world in World::both("network = ['tcp://db.test:5432']") {
        world.expect(&[("greeting(dial('db.test', 5432))", "ready"), (&format!("({upload})"), "True")]);
    }
}

#[test]
fn a_granted_address_is_reached_in_any_form() {
    let direct = |host: &str| format!("greeting(socket.create_connection(('{host}', 5432)))");
    for world in World::both("network = ['tcp://10.0.0.1:5432', 'tcp://localhost:5432', '11.0.0.1']") {
        let granted = ["10.0.0.1", "::ffff:10.0.0.1", "localhost", "127.0.0.1", "::1"];
        let others = ["11.0.0.1", "::ffff:11.0.0.1", "127.0.0.2", "0.0.0.0", "215.255.0.1"];
        let (granted, others) = (granted.map(direct), others.map(direct));
        world.expect(&granted.each_ref().map(|case| (case.as_str(), "ready")));
        world.expect(&others.each_ref().map(|case| (case.as_str(), REFUSED)));
        world.saw(&[]);
        world.expect(&[("get('https://11.0.0.1')", "hello from 11.0.0.1")]);
    }
}

#[test]
fn a_name_reaches_a_private_address_only_if_private_lists_it() {
    let grants =
        "network = ['http://inside.test', 'http://loopback.test', 'http://mixed.test']\nprivate = []";
    for world in World::both(grants) {
        let (inside, loopback) = ("get('http://inside.test')", "get('http://loopback.test')");
        let mixed = ("get('http://mixed.test')", "hello from mixed.test");
        world
            .expect(&[(inside, REFUSED), (loopback, REFUSED), mixed])
            .mentions("private")
            .mentions("inside.test");
        world.saw(&["11.0.0.1:80 GET mixed.test/"]);
        world.grant("private = []", "private = ['inside.test']");
        world.expect(&[(inside, "hello from inside.test"), (loopback, REFUSED)]);
        world.saw(&["10.0.0.1:80 GET inside.test/"]);
    }
}

#[test]
fn connections_are_counted_and_refusals_are_not() {
    for key in ["network_requests", "network_per_minute"] {
        for world in World::both(&format!("network = ['tcp://db.test:5432']\n{key} = 2")) {
            let (granted, other) = ("greeting(dial('db.test', 5432))", "greeting(dial('db.test', 80))");
            let cases = [(granted, "ready"), (other, REFUSED), (granted, "ready"), (granted, REFUSED)];
            world.expect(&cases).mentions(&format!("{key} = 2"));
            world.saw(&["database"; 2]);
        }
    }
}

#[test]
fn open_connections_are_bounded() {
    let hold =
        |count: usize| format!("len([socket.create_connection(('localhost', 443)) for _ in range({count})])");
    for world in World::both("network = ['localhost']") {
        world.expect(&[(&hold(256), "256")]);
        world.expect(&[(&hold(257), REFUSED)]).mentions("256 connections");
    }
}

#[test]
fn a_company_proxy_carries_granted_traffic_and_its_password_stays_outside() {
    let grants = "network = ['far.test', 'http://api.test', 'tcp://db.test:5432', 'a.wild.test',
        'localhost', 'inside.test']";
    for mut world in World::both(grants) {
        world.variables =
            vec![("HTTPS_PROXY", PROXY), ("http_proxy", PROXY), ("NO_PROXY", "x.test, .wild.test")];
        let outcome = world.expect(&[
            ("get('http://api.test/page')", "proxied"),
            ("greeting(dial('db.test', 5432))", "ready"),
            ("get('https://a.wild.test')", "hello from a.wild.test"),
            ("get('https://localhost')", "hello from localhost"),
            ("get('https://other.test')", REFUSED),
            ("get('https://inside.test')", REFUSED),
            (r"talk(dial('api.test', 80), b'TRACE / HTTP/1.1\r\n\r\n').split()[1]", "502"),
            ("'hunter' in str(os.environ)", "False"),
        ]);
        outcome.omits("hunter");
        world.saw(&[
            "proxy GET http://api.test:80/page",
            "proxy CONNECT db.test:5432",
            "database",
            "11.0.0.1:443 GET a.wild.test/",
            "127.0.0.1:443 GET localhost/",
        ]);
        // Only the proxy can resolve this name.
        world.expect(&[("get('https://far.test')", "hello from far.test")]);
    }
}

#[test]
fn a_company_proxy_that_fails_is_named_and_never_bypassed() {
    for mut world in World::both("network = ['api.test', 'http://api.test']") {
        for (proxy, cause) in [
            ("http://me:hunter3@proxy.test:3128", "answered 407"),
            ("http://me:hunter3@proxy.test:9", "cannot reach the proxy"),
            ("socks4://me:hunter3@proxy.test:3128", "HTTPS_PROXY must look like"),
        ] {
            world.variables = vec![("HTTPS_PROXY", proxy), ("HTTP_PROXY", proxy)];
            let cases = [("get('https://api.test')", REFUSED), ("get('http://api.test')", REFUSED)];
            world.expect(&cases).mentions(cause).omits("hunter");
            assert!(!world.lab.read("internet.log").contains("11.0.0.1"));
        }
    }
}

#[test]
fn any_user_reaches_the_hosts_localhost_and_the_connection_ends_with_the_tool() {
    for mode in Mode::all_kernels() {
        let (lab, (port, server)) = (Lab::new(), serve_once());
        let script = format!(
            "import socket; print(socket.create_connection(('localhost', {port})).makefile().readline())"
        );
        mode.tool(&lab, "client")
            .python(&script)
            .sandbox(&format!("network = ['tcp://localhost:{port}']"))
            .install();
        mode.run(&lab, "exec client").succeeds().prints("ready");
        server.join().unwrap();
    }
}

#[test]
fn another_local_process_cannot_use_a_tools_grants() {
    for mode in Mode::both().filter(|mode| !mode.namespaces) {
        let (port, _server) = serve_once();
        let world = World::new(mode, &format!("network = ['tcp://localhost:{port}']"));
        let own = format!("greeting(dial('localhost', {port}))");
        let mut tool = mode.command(&world.lab, "exec client -- 'input(\"started\\n\")'").arg(own).start();
        tool.line();
        let mut stranger = TcpStream::connect(("127.0.0.1", listening_port(tool.id()))).unwrap();
        let _ = write!(stranger, "CONNECT localhost:{port} HTTP/1.1\r\n\r\n");
        assert_eq!(stranger.read(&mut [0; 64]).unwrap_or(0), 0);
        tool.send("go\n");
        tool.finish().succeeds().prints("ready");
    }
}

#[test]
fn with_seccomp_waived_a_private_network_still_holds_the_tool_to_its_grants() {
    for mode in Mode::both().filter(|mode| mode.namespaces) {
        let world = World::new(mode, "network = ['api.test']\nwaive = ['seccomp']");
        world.expect(&[
            ("get('https://api.test')", "hello from api.test"),
            ("get('https://other.test')", REFUSED),
            ("greeting(socket.create_connection(('11.0.0.1', 5432)))", REFUSED),
        ]);
        world.saw(&["11.0.0.1:443 GET api.test/"]);
    }
}

#[test]
fn a_socket_on_the_hosts_network_cannot_choose_its_device_or_announce_a_group() {
    let choose = "socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'lo')";
    // This is `MCAST_JOIN_GROUP` for 239.1.2.3 on the loopback interface.
    let join =
        "socket.socket().setsockopt(0, 42, bytes([1, *[0] * 7, 2, 0, 0, 0, 239, 1, 2, 3, *[0] * 120]))";
    let harmless = "socket.socket().setsockopt(0, socket.IP_TOS, 16)";
    for world in World::both("network = ['tcp://localhost:5432']") {
        let outcome = if world.mode.namespaces { "None" } else { REFUSED };
        world.expect(&[(choose, outcome), (join, outcome), (harmless, "None")]);
    }
}

#[test]
fn a_bad_grant_is_a_config_error_that_names_it() {
    for (sandbox, advice) in [
        ("network = ['https://api.test/v1']", "no path"),
        ("network = ['tcp://db.test']", "needs a port"),
        ("network = ['api.test']\nprivate = ['db.test']", "\"db.test\""),
        ("network = ['api.test']\npreset = 'standard'", "network_requests"),
    ] {
        let lab = Lab::new();
        lab.tool("client").shell("echo started").sandbox(sandbox).install();
        lab.run("exec client").exits(125).mentions(advice).prints_nothing();
    }
}

/// The port on which a launcher's relay listens.
fn listening_port(launcher: u32) -> u16 {
    let descriptors = std::fs::read_dir(format!("/proc/{launcher}/fd")).unwrap().flatten();
    let own: Vec<_> = descriptors.filter_map(|entry| entry.path().read_link().ok()).collect();
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let row =
        rows.find(|row| row[3] == "0A" && own.contains(&format!("socket:[{}]", row[9]).into())).unwrap();
    u16::from_str_radix(row[1].split_once(':').unwrap().1, 16).unwrap()
}

/// Greets one client on the real loopback, and waits for it to go.
fn serve_once() -> (u16, thread::JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        client.write_all(b"ready\n").unwrap();
        let _ = client.read(&mut [0]);
    });
    (port, server)
}
