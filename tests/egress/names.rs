//! Name lookups, and the entries that refusals suggest.

use super::{REFUSED, World};
use crate::support::Launch;

#[test]
fn the_one_entry_that_a_refusal_names_is_enough() {
    let cases = [
        ("get('https://api.test')", "hello from api.test", "--network api.test --config"),
        ("get('http://other.test')", "hello from other.test", "--network http://other.test --config"),
        ("greeting(dial('db.test', 5432))", "ready", "--network tcp://db.test:5432 --config"),
        (
            "get('http://inside.test')",
            "hello from inside.test",
            "--network http://inside.test --private inside.test",
        ),
    ];
    for world in World::both("network = []") {
        let outcome = world.expect(&cases.map(|(attempt, ..)| (attempt, REFUSED)));
        assert_eq!(outcome.stderr.matches("may not reach").count(), cases.len(), "\n{outcome}");
        cases.iter().fold(outcome, |outcome, (.., entry)| outcome.mentions(entry));
        world.saw(&[]);
        let entries = "'api.test', 'http://other.test', 'tcp://db.test:5432', 'http://inside.test'";
        world.grant("network = []", &format!("network = [{entries}]\nprivate = ['inside.test']"));
        world.expect(&cases.map(|(attempt, result, _)| (attempt, result)));
    }
}

#[test]
fn a_star_reaches_the_web_ports_of_public_hosts_only() {
    for world in World::both("network = ['*']") {
        let outcome = world.expect(&[
            ("get('https://api.test')", "hello from api.test"),
            ("get('http://11.0.0.1')", "hello from 11.0.0.1"),
            ("handshake(dial('api.test', 443), 'other.test')", REFUSED),
            ("greeting(dial('db.test', 5432))", REFUSED),
            ("get('http://inside.test')", REFUSED),
            ("get('http://loopback.test')", REFUSED),
            ("get('http://10.0.0.1')", REFUSED),
            ("get('http://localhost')", REFUSED),
        ]);
        outcome.mentions("grant client --private inside.test");
        world.saw(&["11.0.0.1:443 GET api.test/", "11.0.0.1:80 GET 11.0.0.1/"]);
    }
}

#[test]
fn a_tools_own_check_of_an_address_comes_out_as_it_does_outside() {
    for world in World::both("network = ['*']\nprivate = ['inside.test']") {
        world.expect(&[
            ("is_public(socket.gethostbyname('api.test'))", "True"),
            ("is_public(dial('api.test', 443).getpeername()[0])", "True"),
            ("is_public(socket.gethostbyname('inside.test'))", "False"),
            ("is_public(socket.gethostbyname('loopback.test'))", "False"),
            ("is_public(socket.gethostbyname('mixed.test'))", "False"),
            ("is_public(socket.gethostbyname('missing.test'))", REFUSED),
        ]);
    }
}

#[test]
fn lookups_and_datagrams_carry_nothing_out() {
    let udp = "socket.socket(type=socket.SOCK_DGRAM)";
    for world in World::both("network = ['*.wild.test']\nnetwork_requests = 1") {
        let attempts = [
            "socket.gethostbyname('secret.other.test')",
            &format!("{udp}.sendto(QUERY, ('11.0.0.1', 53))"),
            &format!("{udp}.sendmsg([QUERY], [], 0, ('11.0.0.1', 53))"),
            &format!("(c := {udp}, c.connect(('11.0.0.1', 53)), c.send(QUERY))"),
            "(c := dial('11.0.0.1', 53), c.send(len(QUERY).to_bytes(2) + QUERY), c.recv(512)[-4:-2])[2]",
            "socket.getaddrinfo('localhost', 80, socket.AF_INET, flags=socket.AI_ADDRCONFIG)[0][4][0]",
        ];
        let outcome = world.command("exec client --").args(attempts).finish().succeeds();
        outcome.prints("b'\\xd7\\xff'\n127.0.0.1\n");
        world.saw(&[]);
        // The name server does hear of a granted name, as often as the limit allows.
        world.expect(&[
            ("socket.gethostbyname('first.wild.test')", REFUSED),
            ("is_public(socket.gethostbyname('second.wild.test'))", "True"),
        ]);
        let heard = world.lab.read("internet.log");
        assert!(heard.contains("first") && !heard.contains("second"), "{heard}");
    }
}

/// Node's `resolve` functions use c-ares, and not the C library.
#[test]
fn service_records_are_served_for_granted_names_only() {
    let script = "import dns from 'node:dns/promises';
        const show = (lookup) => lookup.then((found) => console.log(JSON.stringify(found)), (e) => console.log(e.code));
        await show(dns.resolve4('a.wild.test'));
        await show(dns.resolveSrv('_mongodb._tcp.cluster.wild.test').then(([first]) => [first.name, first.port]));";
    for world in World::both("") {
        world.lab.tool("driver").node(script).sandbox("network = ['*']").install();
        let run = || world.command("exec driver").finish().succeeds().prints("[\"215.255.0.1\"]\n");
        run().prints("EREFUSED").mentions("--network 'tcp://*.wild.test:27017'");
        world.saw(&[]);
        world.grant("'*'", "'tcp://*.wild.test:27017'");
        run().prints("[\"a.wild.test\",27017]");
    }
}
