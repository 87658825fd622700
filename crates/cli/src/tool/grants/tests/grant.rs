use super::super::injection::injections_given;
use super::*;

#[test]
fn a_grant_has_one_spelling() {
    for (text, shown) in [
        ("read /a//b/./c/", "--read /a/b/c"),
        ("write /a b", "--write '/a b'"),
        ("socket /s", "--socket /s"),
        ("network HTTPS://A.test:443/", "--network a.test"),
        ("private NAS", "--private nas"),
        ("pass-env -Name", "--pass-env=-Name"),
        ("credential T=A.test:443", "--credential 'T=a.test'"),
        ("credential T=LOCALHOST", "--credential 'T=localhost'"),
        ("credential T=vault:443", "--credential 'T=vault:443'"),
        ("credential T=Vault.", "--credential 'T=vault:443'"),
    ] {
        let grant = grant(text);
        assert_eq!(grant.to_string(), shown);
        assert_eq!(Grant::new(grant.kind, &grant.value).unwrap(), grant);
    }
    assert_eq!(Path::new(&grant("read a").value), std::env::current_dir().unwrap().join("a"));
    assert_eq!(Path::new(&grant("read ~/a").value), dirs::home_dir().unwrap().join("a"));
}

#[test]
fn a_value_in_the_place_of_a_name_is_refused_and_not_repeated() {
    for text in [
        "pass-env ",
        "pass-env T=hunter2",
        "credential hunter2",
        "credential T=hunter2",
        "credential a-hunter2=a.test",
    ] {
        assert!(!format!("{:#}", try_grant(text).unwrap_err()).contains("hunter2"), "{text}");
    }
}

#[test]
fn only_a_network_grant_or_a_credential_has_a_host() {
    for (text, host) in [
        ("network a.test:8443", Some("a.test:8443")),
        ("credential T=vault:443", Some("vault")),
        ("private a.test", None),
        ("read /T=a.test", None),
    ] {
        assert_eq!(grant(text).host(), host);
    }
}

#[test]
fn a_grant_covers_only_what_it_allows_all_of() {
    let folder = Folder::with("a");
    folder.link("link", "a");
    for (wider, covered, others) in [
        ("read $/a", "read $/a/b, read $/link/new", "read $, read $/ab, write $/a, socket $/a"),
        ("write $/link", "read $/a, write $/a/b", "write $, socket $/a/s"),
        ("socket $/a/s", "socket $/link/s", "socket $/a/s/t, read $/a/s"),
        ("network a.test", "", "network b.test, network a.test:8443, network http://a.test, private a.test"),
        ("network any.a.test", "", "network *.a.test"),
        (
            "network *.a.test",
            "network x.a.test, network *.x.a.test",
            "network a.test, network *.test, network *",
        ),
        (
            "network *",
            "network a.test, network http://a.test, network *.a.test",
            "network localhost, network tcp://a.test:443",
        ),
        ("network tcp://a.test:80", "network http://a.test, network a.test:80", "network a.test"),
        ("network tcp://*.a.test:22", "network tcp://b.a.test:22", "network tcp://b.a.test:23"),
        ("credential T=a.test", "network a.test", "network b.test, credential U=a.test, pass-env T"),
        ("private *.a.test", "private x.a.test", "private a.test, private xa.test, network x.a.test"),
        ("private a.test", "", "private x.a.test"),
        ("pass-env A", "pass-env A", "pass-env B"),
    ] {
        let wider = grant(&folder.expand(wider));
        for (grants, expected) in [(covered, true), (others, false)] {
            list_in(&folder, grants)
                .iter()
                .for_each(|other| assert_eq!(wider.covers(other), expected, "{wider} {other}"));
        }
    }
}

#[test]
fn a_list_loses_what_an_earlier_or_later_grant_covers() {
    let grants =
        list("network x.a.test, pass-env A, network *.a.test, network y.a.test, pass-env A, pass-env B");
    assert_eq!(without_covered(grants), list("pass-env A, network *.a.test, pass-env B"));
}

#[test]
fn a_tool_holds_what_its_config_lists_with_paths_that_start_beside_the_config() {
    let folder = Folder::with("");
    let text = "[tools.a]\nsource = 'npm:a'\npass_env = ['A']\ncredentials.T.hosts = ['b.test']\n\
                sandbox = { read = ['r'], write = ['w'], sockets = ['s'], network = ['A.test'], private = ['a.test'] }";
    let config = folder.config(text, "");
    let (home, tool) = (&config.home, config.tool("a").unwrap().1);
    let all = "read $/data/r, write $/data/w, network a.test, private a.test, socket $/data/s, pass-env A, credential T=b.test";
    assert_eq!(Grant::all_of(home, tool), list_in(&folder, all));
    assert_eq!(Grant::values_of(Kind::PassEnv, home, tool), ["A"]);
    let is_held = |text| grant(&folder.expand(text)).is_held(home, tool);
    assert!(is_held("read $/data/w/inner") && !is_held("write $/data/r"));
}

#[test]
fn a_grant_is_checked_as_a_launch_would_check_it() {
    let folder = Folder::with("tree free");
    folder.write("file", "");
    let profile = Profile::new("a", folder.at("state"), folder.at("scratch"));
    for (grants, passes) in [
        ("read $/tree, write $/free, socket $/later.sock, network a.test", true),
        ("read $/absent, write $/tree, socket $/file", false),
    ] {
        for grant in list_in(&folder, grants) {
            assert_eq!(grant.check_added_to(profile.clone(), &folder.at("tree")).is_ok(), passes, "{grant}");
        }
    }
    let config = folder.config("", "network_deny = ['a.test']");
    assert!(grant("network a.test").check(&config, &folder.at("tree")).is_err());
}

#[test]
fn a_command_names_the_tool_its_grants_and_unusual_places() {
    let home = Folder::with("").home();
    let expected = format!("mcp-verify grant a --network '*' --pass-env A{}", home.flags());
    assert_eq!(command(&home, "a", &list("network *, pass-env A")), expected);
    assert!(expected.contains(" --config "));
}

#[test]
fn a_token_that_a_header_can_carry_is_offered_as_a_credential_for_each_https_host() {
    let value_of = |name: &str| match name {
        "SET_TOKEN" => Some("0123456789abcdef0123456789abcdef".into()),
        "LINES_TOKEN" => Some("two\nlines".into()),
        _ => None,
    };
    for (grants, expected) in [
        (
            "pass-env SET_TOKEN, network a.test, network b.test",
            "credential SET_TOKEN=a.test, credential SET_TOKEN=b.test",
        ),
        ("pass-env API_TOKEN, network a.test, credential T=a.test", "credential API_TOKEN=a.test"),
        ("pass-env API_TOKEN, network *, network http://a.test, network tcp://a.test:22", ""),
        ("network a.test, pass-env EDITOR, pass-env API-TOKEN, pass-env LINES_TOKEN, private api_token", ""),
        ("network a.test, pass-env AWS_SESSION_TOKEN, pass-env my_refresh_token", ""),
    ] {
        assert_eq!(injections_given(&list(grants), value_of), list(expected), "{grants}");
    }
    let advice = |grants| injection_advice(&Folder::with("").home(), "a", &list(grants));
    assert!(
        advice("pass-env UNSET_TEST_TOKEN, network a.test")
            .unwrap()
            .contains("grant a --credential 'UNSET_TEST_TOKEN=a.test'")
    );
    assert_eq!(advice("network a.test"), None);
}

#[test]
fn each_refusal_is_counted_once_with_the_latest_last() {
    let folder = Folder::with("data/refused");
    let home = folder.home();
    record(&home, "a", &[], true).unwrap();
    assert_eq!(home.refused().read_dir().unwrap().count(), 0);
    record(&home, "a", &list("pass-env A, pass-env B"), true).unwrap();
    record(&home, "a", &list("pass-env C, pass-env A"), false).unwrap();
    record(&home, "b", &list("pass-env D"), false).unwrap();
    let found = refusals(&home, "a");
    let found: Vec<_> = found.iter().map(|it| (&*it.grant.value, it.count, it.in_trial)).collect();
    assert_eq!(found, [("B", 1, true), ("C", 1, false), ("A", 2, true)]);
    forget_refusals(&home, "a");
    assert_eq!(["a", "b"].map(|name| refusals(&home, name).len()), [0, 1]);
}

#[test]
fn only_the_latest_hundred_refusals_are_kept() {
    let folder = Folder::with("");
    let wanted: Vec<_> = (0..=100).map(|number| grant(&format!("pass-env V{number}"))).collect();
    record(&folder.home(), "a", &wanted, false).unwrap();
    assert_eq!(Vec::from_iter(refusals(&folder.home(), "a").into_iter().map(|it| it.grant)), wanted[1..]);
}
