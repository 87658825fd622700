//! Where the real value goes, and that it never comes back.

use super::{CREDENTIAL, REAL, World};
use crate::support::{Lab, Launch, quoted};

#[test]
fn a_tool_that_searches_for_its_token_and_has_it_echoed_finds_only_the_stand_in() {
    for world in World::both(CREDENTIAL) {
        let search = format!("search({})", quoted(world.lab.path("")));
        world.expect(&[
            ("echoed('/echo')", "stand-in"),
            ("echoed('/trickle')", "stand-in"),
            ("echoed('/trickle', Authorization=basic('ada', TOKEN))", "stand-in"),
            ("echoed('/old')", "stand-in"),
            ("echoed('/polite', Accept_Encoding='gzip')", "stand-in"),
            ("echoed('/polite', Range='bytes=0-19')", "stand-in"),
            ("trailers()", r"b'\r\n'"),
            (&search, "stand-in"),
        ]);
        assert_eq!(world.lab.read("internet.log").matches(REAL).count(), 7);
        // The same search does find a token that is passed on under another name.
        world.lab.replace(Lab::CONFIG, "['LAUNCHER']", "['LAUNCHER', 'OTHER']");
        let other = REAL.replace("R3al", "0thr");
        world.expect_of(
            world.command("exec client --").env("OTHER", &other),
            &[(&search, &format!("{other} stand-in"))],
        );
    }
}

#[test]
fn the_value_goes_into_the_declared_header_for_the_declared_host_and_nowhere_else() {
    let world = World::one(CREDENTIAL);
    let outcome = world.expect(&[
        ("status('/bearer')", "200"),
        ("status('/token', Authorization='token ' + TOKEN)", "200"),
        ("status('/raw', Authorization=TOKEN)", "200"),
        ("status('/basic', Authorization=basic('ada', TOKEN))", "200"),
        ("status('/header', Authorization=None, X_Api_Key=TOKEN)", "200"),
        ("status('/query?' + TOKEN, Authorization=None)", "200"),
        ("send('/mirror', 'POST', TOKEN).read().decode() == TOKEN", "True"),
        ("follow('https://api.test/elsewhere')", "200"),
        ("follow('http://api.test/plain')", "200"),
    ]);
    outcome
        .mentions("set header = \"x-api-key\" under [tools.client.credentials.TOKEN]")
        .mentions("`pass_env`");
    world.saw(&[
        "GET api.test/bearer Bearer REAL",
        "GET api.test/token token REAL",
        "GET api.test/raw REAL",
        "GET api.test/basic ada:REAL",
        "GET api.test/header FAKE",
        "GET api.test/query?FAKE nothing",
        "POST api.test/mirror Bearer REAL",
        "GET api.test/elsewhere Bearer REAL",
        "GET other.test/landing Bearer FAKE",
        "GET api.test/plain Bearer FAKE",
    ]);
    world.lab.replace(
        Lab::CONFIG,
        CREDENTIAL,
        &format!("{CREDENTIAL}\ncredentials.TOKEN.header = 'X-Api-Key'"),
    );
    world.expect(&[("status('/a', Authorization=None, X_Api_Key=TOKEN)", "200"), ("status('/b')", "200")]);
    world.saw(&["GET api.test/a REAL", "GET api.test/b Bearer FAKE"]);
}

#[test]
fn a_request_is_held_to_its_host_and_what_cannot_be_scrubbed_is_refused() {
    let world = World::one(CREDENTIAL);
    world.lab.replace(Lab::CONFIG, "'http://api.test'", "'tcp://api.test:443'");
    let outcome = world.expect(&[
        ("status('/', Host='other.test')", "403"),
        ("status('/', Host='api.test:8443')", "403"),
        ("status('https://other.test/', Host='api.test')", "403"),
        ("status('/', 'TRACE')", "403"),
        ("status('/', X_HTTP_Method_Override='trace')", "403"),
        ("status('/', Connection='upgrade', Upgrade='websocket')", "403"),
        ("status('https://API.test:443/whole')", "200"),
        ("b'other.test' in send('/echo', X_Forwarded_Host='other.test').read()", "False"),
        ("b'other.test' in send('/echo', **{'X.Forwarded.Host': 'other.test'}).read()", "False"),
        ("b'gzip' in send('/echo', Grpc_Accept_Encoding='gzip').read()", "False"),
        ("echoed('/charset', Accept='text/plain; charset=UTF-8')", "stand-in"),
        ("status('/charset', Accept='text/plain; charset=UTF-16')", "502"),
        ("status('/charset', Accept='text/plain;charset=IBM037')", "502"),
        ("status('/gzip')", "502"),
        ("status('/part')", "502"),
        ("status('/name')", "502"),
    ]);
    outcome
        .mentions("WebSocket")
        .mentions("a compressed response")
        .mentions("TOKEN from `credentials` to `pass_env`");
    let sent = ["whole", "echo", "echo", "echo", "charset", "charset", "charset", "gzip", "part", "name"]
        .map(|path| format!("GET api.test/{path} Bearer REAL"));
    world.saw(&sent.each_ref().map(String::as_str));
}

#[test]
fn events_arrive_at_once_and_a_kept_connection_carries_large_bodies() {
    World::one(CREDENTIAL).expect(&[
        ("events()", "['data:', 'Bearer', 'stand-in', 'data:', 'last']"),
        ("(port := send('/port', over=(kept := connect())).read()).isdigit()", "True"),
        ("send('/mirror', 'POST', data := os.urandom(4 << 20), kept).read() == data", "True"),
        ("send('/mirror', 'POST', iter([b'in ', b'chunks']), kept).read()", "b'in chunks'"),
        ("(head := send('/', 'HEAD', over=kept)).read(), head.headers['Content-Length']", "(b'', '4')"),
        ("send('/port', over=kept).read() == port", "True"),
    ]);
}

#[test]
fn allow_makes_a_token_read_only() {
    let world = World::one(&format!(
        "{CREDENTIAL}\ncredentials.TOKEN.allow = ['GET /repos/acme/**', 'POST /search']"
    ));
    let outcome = world.expect(&[
        ("status('/repos/acme/shop')", "200"),
        ("status('/search', 'POST', b'{}')", "200"),
        ("b'[tools.client.credentials.TOKEN]' in send('/repos/acme/shop', 'DELETE').read()", "True"),
        ("status('/repos/acme/%2e%2e/private')", "403"),
        ("status('/repos/acme/shop', X_HTTP_Method_Override='DELETE')", "403"),
        ("status('/gists', 'POST', b'{}', Authorization='Bearer its-own-token')", "403"),
    ]);
    outcome
        .mentions("DELETE request to api.test:443")
        .mentions("`allow` under [tools.client.credentials.TOKEN]");
    world.saw(&["GET api.test/repos/acme/shop Bearer REAL", "POST api.test/search Bearer REAL"]);
}

#[test]
fn the_host_is_verified_before_anything_is_sent_and_a_company_proxy_is_used() {
    let world = World::one(CREDENTIAL);
    let mut command = world.command("exec client --");
    command.env_remove("SSL_CERT_FILE").env_remove("NODE_EXTRA_CA_CERTS");
    world.expect_of(&mut command, &[("status('/')", "failed")]).mentions("no credential was sent");
    world.saw(&[]);
    let mut command = world.command("exec client --");
    world.expect_of(command.env("HTTPS_PROXY", "me:hunter%402@proxy.test:3128"), &[("status('/')", "200")]);
    world.saw(&["proxy CONNECT api.test:443", "GET api.test/ Bearer REAL"]);
    world.lab.certify("DNS:other.test");
    world.expect(&[("status('/')", "failed")]).mentions("not valid for name");
    world.saw(&[]);
}

#[test]
fn each_launch_has_its_own_ca_which_can_vouch_only_for_the_declared_hosts() {
    let world = World::one(CREDENTIAL);
    let [first, second] = [(); 2].map(|()| {
        let list =
            "''.join(map(Path.read_text, Path(os.environ['DENO_CERT']).parent.iterdir())).count('KEY-')";
        let mut command = world.command("exec client --");
        command.args([list, "Path(os.environ['DENO_CERT']).read_text()"]).finish().succeeds().stdout
    });
    assert!(first.starts_with("0\n") && first != second);
    world.lab.write("launch.pem", first);
    let constraints =
        world.lab.openssl("x509 -in launch.pem -noout -ext nameConstraints,basicConstraints").stdout;
    let words = constraints.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("critical Permitted: DNS:api.test Excluded: IP:0.0.0.0/0.0.0.0 IP:0:"), "{words}");
    assert!(words.contains("pathlen:0"), "{words}");
    assert_eq!(world.lab.shell("find home -name '*.pem'").stdout, "");
}

#[test]
fn a_credential_may_go_to_an_address_and_to_localhost() {
    for world in World::both("credentials.TOKEN.hosts = ['11.0.0.1', 'localhost']") {
        let hosts = "[status('/', over=connect(host)) for host in ['11.0.0.1', 'localhost']]";
        world.expect(&[(hosts, "[200, 200]")]);
        world.saw(&["GET 11.0.0.1/ Bearer REAL", "GET localhost/ Bearer REAL"]);
    }
}
