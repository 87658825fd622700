use std::net::Ipv4Addr;

use super::*;

fn network(grants: &[&str], private: &[&str]) -> Result<Network, Error> {
    let grants = grants.iter().map(|grant| grant.parse()).collect::<Result<_, _>>()?;
    Network::new(grants, private.iter().map(|name| name.to_string()).collect())
}

fn destination(network: &Network, authority: &str) -> Option<Destination> {
    let (host, port) = Host::with_port(authority)?;
    network.destination(&host, port?)
}

fn resolves(network: &Network, authority: &str, address: &str) -> bool {
    network.allows_address(&destination(network, authority).unwrap(), address.parse().unwrap())
}

/// An IPv4 address as itself, mapped, behind NAT64 and in 6to4.
fn forms(address: &str) -> [String; 4] {
    let bits = address.parse::<Ipv4Addr>().unwrap().to_bits();
    let six_to_four = format!("2002:{:x}:{:x}::1", bits >> 16, bits & 0xffff);
    [address.into(), format!("::ffff:{address}"), format!("64:ff9b::{address}"), six_to_four]
}

#[test]
fn a_grant_is_shown_in_one_spelling_that_reads_back() {
    for (text, shown) in [
        ("HTTPS://API.Example.com.:443/", "api.example.com"),
        ("*.bücher.example:8443", "*.xn--bcher-kva.example:8443"),
        ("http://localhost:80", "http://localhost"),
        ("tcp://10.0.0.1:443", "tcp://10.0.0.1:443"),
        ("*", "*"),
        ("[0:0::1]", "[::1]"),
        ("[::ffff:10.0.0.1]:1", "10.0.0.1:1"),
    ] {
        let grant: Grant = text.parse().unwrap();
        assert_eq!(grant.to_string(), shown);
        assert_eq!(shown.parse(), Ok(grant));
    }
}

#[test]
fn a_star_grants_the_web_ports_of_public_hosts_and_nothing_else() {
    let any = network(&["*"], &["wiki.example"]).unwrap();
    for url in ["https://a.example", "http://a.example", "https://11.0.0.1"] {
        assert_eq!(any.allows_url(url), Ok(()));
        assert!(any.clone().named_only().allows_url(url).is_err());
    }
    for url in ["https://a.example:80", "http://a.example:443", "https://a.example:8443", "http://localhost"]
    {
        assert!(any.allows_url(url).is_err(), "{url}");
    }
    for address in ["127.0.0.1", "10.0.0.1", "169.254.169.254", "168.63.129.16"].into_iter().flat_map(forms) {
        assert_eq!(any.destination(&address.parse::<IpAddr>().unwrap().into(), 80), None, "{address}");
        assert!(!resolves(&any, "a.example:80", &address), "{address}");
    }
    assert!(resolves(&any, "wiki.example:80", "10.0.0.1"));
    assert!(network(&["*"], &["*"]).is_err());
    assert_eq!(any.allows_url("ws://a.example"), Ok(()));
    assert_eq!(
        network(&["*", "a.example"], &[]).unwrap().named_only().allows_url("https://a.example"),
        Ok(())
    );
    assert!(!any.is_empty() && any.named_only().is_empty());
}

#[test]
fn a_bad_entry_is_told_what_to_change() {
    for (text, advice) in [
        ("", "expected a host"),
        ("a..example", "expected a host"),
        ("a b\n", "\"a b\\n\": expected a host"),
        ("tcp://*:22", "alone in `network`"),
        ("*:8443", "alone in `network`"),
        ("api.*.example", "subdomains of a name"),
        ("*.10.0.0.1", "no subdomains"),
        ("ftp://a.example", "https, http or tcp"),
        ("tcp://a.example", "needs a port"),
        ("a.example:0", "1 to 65535"),
        ("a.example:+1", "1 to 65535"),
        ("a.example:65536", "1 to 65535"),
        ("a.example/v1", "no path"),
        ("a.example?q", "no path"),
        ("10.0.0.0/8", "address range"),
        ("::1", "in brackets"),
        ("010.0.0.1", "four decimal numbers"),
        ("https://me:secret@a.example", "\"…@a.example\": a grant takes no user"),
    ] {
        let error = text.parse::<Grant>().unwrap_err().to_string();
        assert!(error.contains(advice), "{text}: {error}");
    }
    let private = |name| network(&["*.a.example"], &[name]).map(drop).map_err(|error| error.to_string());
    assert_eq!(private("db.a.example"), Ok(()));
    assert!(private("b.example").unwrap_err().contains("does not grant"));
    assert!(private("db.a.example:443").unwrap_err().contains("name alone"));
}

#[test]
fn a_grant_covers_its_own_host_port_and_scheme() {
    let network = network(&["a.example", "*.b.example", "tcp://10.0.0.1:5432"], &[]).unwrap();
    for granted in ["A.example.:443", "x.b.example:443", "x.y.b.example:443", "0xa.1:5432"] {
        assert!(destination(&network, granted).is_some(), "{granted}");
        assert!(destination(&Network::default(), granted).is_none());
    }
    for other in ["a.example:80", "x.a.example:443", "b.example:443", "xb.example:443", "10.0.0.1:443"] {
        assert!(destination(&network, other).is_none(), "{other}");
    }
    let web = destination(&network, "a.example:443").unwrap();
    assert!(web.carries(Scheme::Https) && !web.carries(Scheme::Http) && !web.carries(Scheme::Tcp));
    assert!(web.is_called(Some(web.host())) && !web.is_called(None));
    assert!(!web.is_called(Some(&"x.b.example".parse().unwrap())));
    assert!(!web.is_called(Some(&Host::localhost())));
    let raw = destination(&network, "10.0.0.1:5432").unwrap();
    assert!(raw.carries(Scheme::Https) && raw.carries(Scheme::Http) && raw.is_called(None));
    assert_eq!([web.port(), raw.port()], [443, 5432]);
    assert!(network.allows_name(web.host()) && !network.allows_name(&"b.example".parse().unwrap()));
}

#[test]
fn localhost_is_its_two_addresses_and_no_others() {
    let network = network(&["localhost:1", "127.0.0.1:2"], &[]).unwrap();
    let reached = |authority| destination(&network, authority).map(|found| found.to_string());
    assert_eq!(reached("[::1]:1").unwrap(), "localhost:1");
    assert_eq!(reached("localhost:2").unwrap(), "127.0.0.1:2");
    assert_eq!([reached("[::1]:2"), reached("127.0.0.2:1"), reached("0.0.0.0:1")], [None, None, None]);
    let local = destination(&network, "localhost:1").unwrap();
    let is_called = |name: &str| local.is_called(Some(&name.parse().unwrap()));
    assert_eq!(["[::1]", "127.0.0.1", "127.0.0.2"].map(is_called), [true, true, false]);
    assert!(local.is_called(None));
    assert!(resolves(&network, "localhost:1", "::1") && !resolves(&network, "localhost:1", "8.8.8.8"));
}

#[test]
fn special_ranges_are_refused_in_every_form_unless_the_name_is_private() {
    let v4 = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1
        127.255.255.255 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.1 192.0.2.1 192.88.99.1
        192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.0
        239.255.255.255 240.0.0.0 255.255.255.255";
    let v6 = ":: ::1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:2::1 2001:db8::1 3fff::1
        fc00::1 fdff::1 fe80::1 fec0::1 ff02::1";
    let network = network(&["a.example", "inside.example"], &["inside.example"]).unwrap();
    for address in v4.split_whitespace().flat_map(forms).chain(v6.split_whitespace().map(String::from)) {
        assert!(!resolves(&network, "a.example:443", &address), "{address}");
        assert!(resolves(&network, "inside.example:443", &address), "{address}");
    }
}

#[test]
fn the_neighbours_of_special_ranges_are_public() {
    let v4 = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0
        169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 198.17.255.255
        198.20.0.0 223.255.255.255";
    let network = network(&["a.example"], &[]).unwrap();
    for address in v4.split_whitespace().flat_map(forms).chain(["2001:200::1".into(), "2606::1".into()]) {
        assert!(resolves(&network, "a.example:443", &address), "{address}");
    }
}

#[test]
fn a_granted_address_opens_only_its_own_port_to_names() {
    let network = network(&["a.example", "a.example:8443", "10.0.0.1"], &[]).unwrap();
    assert!(resolves(&network, "a.example:443", "::ffff:10.0.0.1"));
    assert!(!resolves(&network, "a.example:443", "10.0.0.2"));
    assert!(!resolves(&network, "a.example:8443", "10.0.0.1"));
}

#[test]
fn a_url_passes_only_if_every_parser_finds_a_granted_host() {
    let network = network(&["a.example", "*.b.example", "http://127.0.0.1:8080"], &[]).unwrap();
    for url in [
        "HTTPS://A.example:443/@me?q=é#x",
        "wss://x.b.example",
        "http://127.0.0.1:8080?q",
        "http://[::ffff:7f00:1]:8080",
    ] {
        assert_eq!(network.allows_url(url), Ok(()), "{url}");
    }
    let ambiguous = r"https://a.example@c.example https://c.example@a.example https://a.example\.c.example
        https://a.example#@c.example https://a.example?@c.example https:a.example https:///a.example //a.example
        a.example file://a.example/etc https://%61.example https://ａ.example https://c.example;.b.example
        https://a.example:443:1 https://a.example: http://0x7f.1:8080 http://2130706433:8080";
    let in_path = ["https://a.example/a b", "https://a.example/a\\b", "https://a.example/\u{1}"];
    for url in
        ambiguous.split_whitespace().chain(["", " https://a.example", "https://a.exam\tple"]).chain(in_path)
    {
        assert!(matches!(network.allows_url(url), Err(UrlRefusal::Malformed(_))), "{url}");
    }
    for (url, entry) in [
        ("http://a.example:443/", "http://a.example:443"),
        ("https://a.example.c.example/a.example", "a.example.c.example"),
    ] {
        assert_eq!(network.allows_url(url), Err(UrlRefusal::Ungranted(entry.parse().unwrap())));
    }
}

#[test]
fn a_name_is_held_to_the_lengths_and_characters_of_dns() {
    let labels = |last: usize| format!("{0}.{0}.{0}.{1}", "a".repeat(63), "b".repeat(last));
    // A soft hyphen takes two bytes, and is no part of the name.
    let padded = |name: &str| format!("{name}{}", "\u{ad}".repeat(505));
    for (good, bad) in [
        ("a".repeat(63), "a".repeat(64)),
        (labels(61), labels(62)),
        (padded("ab"), padded("abc")),
        ("_a-1.example".into(), "a$1.example".into()),
        ("a.example".into(), "%61.example".into()),
    ] {
        assert!(good.parse::<Host>().is_ok(), "{good}");
        assert_eq!(bad.parse::<Host>(), Err(InvalidHost));
    }
}

#[test]
fn a_host_is_named_by_any_grant_but_a_star_on_any_port() {
    for (grant, host, is_named) in [
        ("tcp://a.example:22", "a.example", true),
        ("*.a.example", "x.a.example", true),
        ("a.example", "b.example", false),
        ("*", "a.example", false),
        ("localhost", "127.0.0.1", true),
        ("localhost", "[::1]", true),
        ("[::1]", "localhost", true),
        ("[::1]", "127.0.0.1", false),
        ("localhost", "127.0.0.2", false),
        ("127.0.0.1", "a.example", false),
    ] {
        let network = network(&["other.example", grant], &[]).unwrap();
        assert_eq!(network.names(&host.parse().unwrap()), is_named, "{grant} {host}");
    }
}

#[test]
fn a_private_entry_needs_a_grant_and_opens_only_its_own_names() {
    for (grant, private, is_accepted) in [
        ("*.a.example", "*.a.example", true),
        ("*.a.example", "*.db.a.example", true),
        ("db.a.example", "*.a.example", true),
        ("*.a.example", "*.b.example", false),
        ("*", "localhost", false),
    ] {
        assert_eq!(network(&["other.example", grant], &[private]).is_ok(), is_accepted, "{grant} {private}");
    }
    let network = network(&["*"], &["wiki.example", "*.db.example"]).unwrap();
    let is_open = |name: &str| resolves(&network, &format!("{name}:443"), "10.0.0.1");
    assert_eq!(["wiki.example", "a.db.example", "db.example"].map(is_open), [true, true, false]);
}

#[test]
fn link_local_and_metadata_addresses_are_known_in_every_form() {
    for (v4, v6, expected) in [
        (["169.254.0.9", "168.63.129.16", "100.100.100.200"], ["fe80::1", "fd00:ec2::254"], true),
        (["10.0.0.1", "168.63.129.17", "100.100.100.201"], ["fec0::1", "fd00::5"], false),
    ] {
        for address in v4.into_iter().flat_map(forms).chain(v6.map(String::from)) {
            assert_eq!(is_metadata(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn a_refusal_suggests_the_entries_that_would_allow_it() {
    let host: Host = "a.example".parse().unwrap();
    let refused = |scheme, port| RefusedHost::not_granted(scheme, &host, port, false);
    let service = |name: &str| RefusedHost::service(&name.parse().unwrap());
    let loopback = RefusedHost::not_granted(None, &LOCALHOST[1].into(), 80, false);
    for (refused, entries) in [
        (refused(None, 443), r#"network = ["a.example"]"#),
        (refused(None, 80), r#"network = ["http://a.example"]"#),
        (refused(None, 22), r#"network = ["tcp://a.example:22"]"#),
        (refused(Some(Scheme::Https), 80), r#"network = ["a.example:80"]"#),
        (loopback, r#"network = ["http://localhost"]"#),
        (
            RefusedHost::not_granted(None, &host, 443, true),
            r#"network = ["a.example"] and private = ["a.example"]"#,
        ),
        (RefusedHost::private_address(&host, 443), r#"private = ["a.example"]"#),
        (
            service("_mongodb._tcp.c0.ab1cd.db.example").unwrap(),
            r#"network = ["tcp://*.ab1cd.db.example:27017"]"#,
        ),
        (service("_mongodb._tcp.db.example").unwrap(), r#"network = ["tcp://*.db.example:27017"]"#),
    ] {
        assert_eq!(refused.to_string(), entries);
    }
    assert_eq!(service("_ldap._tcp.db.example"), None);
    assert_eq!(RefusedHost::private_address(&host, 443).cause, Cause::PrivateAddress);
}

#[test]
fn a_browsers_own_request_is_known_by_host_and_port() {
    let is_probe = |(host, port): (&str, u16)| {
        RefusedHost::not_granted(None, &host.parse().unwrap(), port, false).is_probe()
    };
    let requests = [("clients2.google.com", 80), ("clients2.google.com", 443), ("a.example", 80)];
    assert_eq!(requests.map(is_probe), [true, false, false]);
}
