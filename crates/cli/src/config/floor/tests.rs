use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::fixture::{Folder, floor};
use super::*;

fn identity(text: &str) -> Identity {
    match text.split_once([':', '+']).unwrap_or_default() {
        ("npm", name) => Identity::Npm(name.into()),
        ("pypi", name) => Identity::Pypi(name.into()),
        ("git", url) => Identity::Repository(url.parse().unwrap()),
        ("registry", url) => Identity::Registry(url.parse().unwrap()),
        ("bundle", path) => Identity::Bundle(path.into()),
        ("", _) => Identity::Path(text.into()),
        _ => Identity::Remote(text.parse().unwrap()),
    }
}

fn admits(floor: &str, source: &str) -> bool {
    Floor::parse(floor).unwrap().check_source(&identity(source)).is_ok()
}

/// Asserts that under each entry of `key`, the first sources pass and the second are refused.
fn assert_verdicts(key: &str, table: &[(&str, &str, &str)]) {
    for (entry, passing, refused) in table {
        for (sources, expected) in [(passing, true), (refused, false)] {
            for source in sources.split_whitespace() {
                assert_eq!(admits(&format!("{key} = ['{entry}']"), source), expected, "{entry}: {source}");
            }
        }
    }
}

#[test]
fn allow_takes_only_what_it_plainly_names() {
    assert_verdicts(
        "allow",
        &[
            ("npm:@acme/*", "npm:@acme/files", "npm:@acme-x/files npm:acme pypi:@acme/files /@acme/files"),
            ("npm:json-stream", "npm:json-stream", "npm:JSON-stream npm:json_stream npm:json-stream2"),
            ("pypi:Mcp_Git", "pypi:mcp-git pypi:MCP.-git[cli]", "pypi:mcpgit npm:mcp-git"),
            ("npm:*/files", "npm:@acme/files", "npm:files npm:@acme/files2"),
            ("npm:@acme*", "npm:@acme/files", "npm:acme"),
            ("npm:a*b*c*a", "npm:abca npm:a-b-c-a", "npm:acba npm:aba npm:abc npm:bca"),
            ("npm:a*a", "npm:aa", "npm:a"),
            ("pypi:mcp-*", "pypi:mcp_time", "pypi:mcpx"),
            (
                "https://mcp.example.com/team/*",
                "HTTPS://MCP.example.com.:443/team/a?b https://mcp.example.com/team",
                "https://mcp.example.com:8443/team/a https://mcp.example.com.evil.test/team/a \
                 https://mcp.example.com@evil.test/team/a https://mcp.example.com/team/../other \
                 https://mcp.example.com/team/%2e%2e/other https://mcp.example.com/team/..%2fother \
                 https://mcp.example.com/team/..;/other https://mcp.example.com/team/%252e%252e/other \
                 https://mcp.example.com/teams http://mcp.example.com/team/a git+https://mcp.example.com/team/a \
                 registry:https://mcp.example.com/team/a",
            ),
            (
                "https://*.example.com/mcp",
                "https://a.example.com/mcp/",
                "https://evil.test/.example.com/mcp https://evil.test/?.example.com/mcp https://example.com/mcp",
            ),
            ("https://*", "https://a.test/ https://8.8.8.8/a", "https://localhost/ https://a..test/"),
            ("https://a.test/", "https://a.test/b/c", "https://a.test/b%5cc https://b.test/"),
            ("https://a.test/mcp", "https://a.test/mcp", "https://a.test/MCP https://a.test/mcp.git"),
            ("https://a.test:443", "https://a.test/", "https://a.test:8443/"),
            ("http://[::1]", "http://[::1]:80/a", "http://[::1]:81/a"),
            ("git+ssh://git@host/a", "git+ssh://git@host:22/a", "git+ssh://git@host:23/a git+git://host/a"),
            ("pypi:git+git://host:9418/a", "git+git://host/a", "git+git://host:22/a"),
            ("http://localhost:*", "http://localhost:81/a", "http://127.0.0.2:81/a"),
            (
                "git+https://github.com/acme/tool.git",
                "git+https://github.com/acme/tool git+https://github.com/acme/tool.git/",
                "git+https://github.com/acme/tools git+https://github.com/acme/tool/../../evil/tool",
            ),
            ("npm:git+ssh://git@host/acme/*", "git+ssh://git@HOST/acme/a", "git+ssh://git@host:2/acme/a"),
            (
                "registry:https://npm.example.com/all/",
                "registry:https://npm.example.com/all registry:https://pypi.org/simple",
                "registry:https://npm.example.com/mine registry:http://pypi.org/simple",
            ),
            ("/opt//tool/", "/opt/tool", "/opt/tool/inner /opt"),
            ("/opt/mcp/*", "/opt/mcp/a/b", "/opt/mcp2/a /opt/mcp bundle:/opt/mcp/a.mcpb"),
        ],
    );
}

#[test]
fn deny_takes_every_spelling() {
    assert_verdicts(
        "deny",
        &[
            ("NPM:postmark-mcp", "npm:postmark pypi:postmark-mcp", "npm:Postmark-MCP"),
            ("pypi:bad.tool", "pypi:badtool", "pypi:BAD__tool[all]"),
            (
                "https://example.com/bad/*",
                "https://example.com/good https://other.test/bad/a",
                "https://EXAMPLE.com.:8443/bad http://example.com//BAD/a https://example.com/%62ad/a \
                 https://example.com/good/..%2fbad/a https://example.com/bad;x/a git+ssh://git@example.com/bad/a.git",
            ),
            (
                "https://*.example.com",
                "https://example.org/",
                "https://example.com/ https://a.b.example.com/c",
            ),
            ("http://localhost:81/*", "http://localhost:82/", "http://127.1:81/ http://[::1]:81/"),
            ("git+https://github.com/o/r", "git+https://github.com/o/r2", "git+ssh://git@github.com/O/R.git"),
            ("git+https://github.com/o/r.*", "git+https://github.com/o/r2", "git+https://github.com/o/r.git"),
            ("https://example.com/*bad", "https://example.com/good", "https://example.com/a;bad"),
            ("https://example.com/*bad.git", "https://example.com/good", "https://example.com/a;bad"),
            (
                "https://a.test/bad",
                "https://a.test/bad/inner npm:bad /bad",
                "https://a.test/.%2fbad https://a.test/%5cbad https://a..test/bad registry:https://a.test/bad",
            ),
            ("git+ssh://git@host:22/a", "git+ssh://git@host:23/a ssh://host/a", "git+ssh://git@host/a"),
            ("registry:https://pypi.org", "https://pypi.org/simple", "registry:http://pypi.org:81/simple"),
            ("npm:Bad-*", "npm:bad", "npm:bad-tool"),
            ("/", "npm:a", "/srv/a bundle:/a.mcpb"),
            ("/srv/bad/", "/srv/bad2", "/srv/bad /srv/bad/inner bundle:/srv/bad/a.mcpb"),
        ],
    );
}

#[test]
fn deny_beats_allow_and_an_empty_allow_takes_nothing() {
    let both = "allow = ['npm:*']\ndeny = ['npm:bad']";
    assert!(admits(both, "npm:good") && !admits(both, "npm:bad"));
    assert!(admits("format = 1", "npm:good") && !admits("allow = []", "npm:good"));
}

#[test]
fn an_entry_that_could_match_nothing_is_an_error_that_names_it() {
    for (key, entries) in [
        ("deny", "postmark-mcp npm: npm:a@1.0 npm:@scope npm:a/b pypi:a==1 ~/tools github:o/r git+file:///a"),
        ("deny", "npm:scope/* npm:a/ npm:@a/ npm:@/a npm:@a/b/c npm:@a/b@1 pypi:a/b registry:a.test"),
        (
            "allow",
            "https://git@example.com/ https://example.com/#a svn+https://a.test/r registry:ftp://a.test",
        ),
        ("min_age", "soon 7"),
        (
            "allow",
            "https://example.com* https://a@example.com/ https://example.com/?a https://example.com:x/",
        ),
        ("network_deny", "https://example.com example.com:443 10.0.0.0/8 example.*"),
        ("path_deny", ".ssh ~root/.ssh /home/*/.ssh $HOME/.ssh"),
    ] {
        for entry in entries.split(' ') {
            let value = if key == "min_age" { format!("'{entry}'") } else { format!("['{entry}']") };
            let error = Floor::parse(&format!("{key} = {value}")).err().expect(entry).to_string();
            assert_eq!(error, format!("the `{key}` entry {entry:?}"));
        }
    }
}

#[test]
fn a_malformed_or_newer_floor_is_unusable() {
    for text in
        ["format = 2", "alow = []", "allow = 'npm:a'", "require = ['x']", "revoked.keys = ['release']"]
    {
        assert!(Floor::parse(text).is_err(), "{text}");
    }
    assert!(Floor::parse("").is_ok());
}

#[test]
fn a_denied_folder_is_known_through_a_link_in_the_entry() {
    let folder = Folder::with("real");
    folder.link("link", "real");
    for (entry, source, passes) in [
        ("$/link", "$/real/a", false),
        ("$/link/bad-*", "$/real/bad-a/b", false),
        ("$/link/bad-*", "$/real/good", true),
        ("$/link/*", "$/link/gone", false),
    ] {
        assert_eq!(
            admits(&folder.expand(&format!("deny = ['{entry}']")), &folder.expand(source)),
            passes,
            "{entry}"
        );
    }
}

#[test]
fn a_refusal_names_the_source_and_the_rule_and_no_path_of_a_server() {
    for (text, source, words) in [
        ("deny = ['npm:a', 'npm:b*']", "npm:bad", "npm:bad is denied, since `deny` has \"npm:b*\""),
        ("allow = []", "pypi:a", "pypi:a is not under `allow`"),
        ("allow = []", "git+https://a.test/r", "git+https://a.test/r is not"),
        ("allow = []", "https://a.test/token", "its URL at https://a.test is not"),
        ("allow = []", "registry:https://a.test/token", "ask for \"registry:https://a.test\""),
        ("allow = []", "bundle:/a.mcpb", "takes no bundle"),
        ("allow = []", "/srv/a", "/srv/a is not"),
    ] {
        let refusal = floor(text).check_source(&identity(source)).unwrap_err();
        let [Finding { code: Code::FloorRefused, message, .. }] = refusal.findings() else {
            panic!("{refusal}")
        };
        assert!(message.contains(words) && message.contains(PATH) && !message.contains("token"), "{message}");
    }
}

#[test]
fn either_list_judges_sources_and_only_allow_refuses_unlisted_packages() {
    for (text, judges, takes_unlisted) in
        [("deny = []", false, true), ("deny = ['npm:a']", true, true), ("allow = []", true, false)]
    {
        let floor = floor(text);
        assert_eq!(
            (floor.judges_sources(), floor.check_unlisted("a").is_ok()),
            (judges, takes_unlisted),
            "{text}"
        );
    }
}

#[test]
fn the_minimum_age_and_the_revocations_are_kept() {
    let floor = floor("min_age = '7d'\nrevoked.versions = ['a@1.0.0']");
    assert_eq!((floor.min_age(), Floor::default().min_age()), ("168h".parse().ok(), None));
    assert!(floor.min_age_rule().starts_with("`min_age` has \"7d\""));
    assert_eq!(floor.revoked.versions.len(), 1);
}

#[test]
fn a_denied_host_is_refused_on_every_port_and_taken_out_of_every_grant() {
    let floor = floor("network_deny = ['other.test', '*.paste.test']");
    let narrowed = floor.narrow(Network::new(vec!["*".parse().unwrap()], Vec::new()).unwrap());
    for (host, passes) in [("paste.test", false), ("a.PASTE.test.", false), ("toothpaste.test", true)] {
        assert_eq!(floor.check_host(&format!("ssh://{host}:81/").parse().unwrap()).is_ok(), passes, "{host}");
        assert_eq!(floor.check_network_grant(&format!("tcp://{host}:81").parse().unwrap()).is_ok(), passes);
        assert_eq!(narrowed.allows_name(&host.parse().unwrap()), passes, "{host}");
    }
    assert!(floor.check_network_grant(&"*".parse().unwrap()).is_ok());
    assert!(floor.check_host(&"file:///paste.test".parse().unwrap()).is_ok());
    let unreadable = "https://a..test/".parse().unwrap();
    assert!(floor.check_host(&unreadable).is_err() && Floor::default().check_host(&unreadable).is_ok());
}

#[test]
fn a_registry_must_be_public_or_listed_and_at_no_denied_host() {
    let floor = floor("allow = ['registry:https://mirror.test']\nnetwork_deny = ['pypi.org']");
    for (host, passes) in
        [("registry.npmjs.org", true), ("mirror.test", true), ("localhost", false), ("pypi.org", false)]
    {
        assert_eq!(
            floor.check_registry(&format!("https://{host}/a").parse().unwrap()).is_ok(),
            passes,
            "{host}"
        );
    }
    assert!(!admits("allow = []", "https://pypi.org/"));
}

#[test]
fn denied_hosts_and_paths_require_the_layers_that_enforce_them() {
    for (text, expected) in [
        ("deny = ['npm:a']", ""),
        ("network_deny = ['a.test']", "seccomp `network_deny`"),
        ("path_deny = ['/a']", "landlock `path_deny`, seccomp `path_deny`"),
        (
            "require = ['seccomp', 'seal']\npath_deny = ['/a']",
            "landlock `path_deny`, seccomp `require`, seal `require`",
        ),
    ] {
        let shown = |(layer, rule): (Layer, String)| format!("{layer} {}", rule.split(' ').next().unwrap());
        assert_eq!(Vec::from_iter(floor(text).layers().into_iter().map(shown)).join(", "), expected);
    }
    assert!(Floor::default().layers().is_empty());
}

#[test]
fn a_path_is_judged_by_where_it_and_the_entry_lead() {
    let folder = Folder::with("a/keys b real free");
    folder.link("b/link", "../real");
    folder.link("free/way", "../a/keys");
    folder.link("a/keys/loop", "loop");
    let floor = floor(&folder.expand("path_deny = ['$/a/keys', '$/b/link']"));
    for (paths, is_outside, is_apart) in [
        ("free a/keys2 a/other", true, true),
        ("a b .", true, false),
        ("a/keys a/keys/new a/keys/loop free/way/new free/../a/keys b/link real/new", false, false),
    ] {
        for path in paths.split(' ').map(|path| folder.at(path)) {
            let found = (floor.check_outside(&path).is_ok(), floor.check_apart(&path).is_ok());
            assert_eq!(found, (is_outside, is_apart), "{}", path.display());
        }
    }
    assert!(floor.check_outside(&folder.at("real")).unwrap_err().findings()[0].message.contains("b/link\""));
}

#[test]
fn a_tilde_is_the_accounts_home_and_also_the_variables() {
    let denied = |entries: &[&str], account: Option<&str>, variable: &str| {
        let list: Vec<_> = entries.iter().map(ToString::to_string).collect();
        let paths = DeniedPath::all(&list, || account.map(Into::into).context("none"), Some(variable.into()));
        let floor = Floor { paths: paths.ok()?, ..Floor::default() };
        Some(Vec::from_iter(floor.denied_paths().map(|path| path.to_str().unwrap())).join(" "))
    };
    assert_eq!(denied(&["/a", "~/.ssh"], Some("/me"), "/other").unwrap(), "/a /me/.ssh /other/.ssh");
    assert_eq!(denied(&["~/.ssh"], Some("/me"), "/me").unwrap(), "/me/.ssh");
    assert_eq!(denied(&["~/.ssh"], Some("/me"), "relative").unwrap(), "/me/.ssh");
    assert_eq!(denied(&["~/.ssh"], None, "/other"), None);
    assert_eq!(denied(&["/a"], None, "/other").unwrap(), "/a");
}

#[test]
fn an_accounts_home_is_the_full_path_on_its_own_line() {
    let accounts = b"#old:x:7:7::/old:/bin/sh\nshort:x:7\nother:x:70:7::/other:/bin/sh\nme:x:7:8:Me:/me:/bin/sh\nnone:x:8:8::here:/bin/sh";
    assert_eq!(["7", "8", "9"].map(|uid| account::home_in(accounts, uid)), [Some("/me".into()), None, None]);
}

#[test]
fn only_a_file_that_is_certainly_absent_is_no_floor() {
    let folder = Folder::with("real");
    folder.write("real/policy", "text");
    folder.write("large", &" ".repeat((2 << 20) + 1));
    for (link, target) in [("link", "real"), ("broken", "gone"), ("loop", "loop")] {
        folder.link(link, target);
    }
    let read = |path| file::read_trusted(&folder.at(path), &|_| true).ok();
    assert_eq!(read("link/policy"), Some(Some("text".into())));
    for absent in ["real/gone", "gone/policy", "link/gone"] {
        assert_eq!(read(absent), Some(None), "{absent}");
    }
    for unusable in ["broken", "broken/policy", "loop", "real", "real/policy/below", "large"] {
        assert_eq!(read(unusable), None, "{unusable}");
    }
}

#[test]
fn every_folder_and_link_on_the_way_to_the_floor_must_be_trusted() {
    let folder = Folder::with("etc between beside");
    folder.write("store/policy", "text");
    folder.link("etc/policy", "../between/link");
    folder.link("between/link", "../store/policy");
    let is_read_despite = |untrusted: &str| {
        let id = |found: &Metadata| (found.dev(), found.ino());
        let untrusted = id(&folder.at(untrusted).symlink_metadata().unwrap());
        file::read_trusted(&folder.at("etc/policy"), &|found| id(found) != untrusted).is_ok()
    };
    assert!(is_read_despite("beside"));
    for step in [".", "etc", "etc/policy", "between", "between/link", "store", "store/policy"] {
        assert!(!is_read_despite(step), "{step}");
    }
}

#[test]
fn only_its_owner_may_be_able_to_change_the_floor() {
    let folder = Folder::with("folder");
    let policy = folder.write("file", "");
    folder.link("link", "file");
    for (name, mode, expected) in [
        ("file", 0o644, true),
        ("file", 0o664, false),
        ("file", 0o646, false),
        ("file", 0o1666, false),
        ("folder", 0o755, true),
        ("folder", 0o777, false),
        ("folder", 0o1777, true),
        ("link", 0o666, true),
    ] {
        fs::set_permissions(folder.at(name), Permissions::from_mode(mode)).unwrap();
        let found = folder.at(name).symlink_metadata().unwrap();
        assert_eq!(file::is_controlled_by(found.uid(), &found), expected, "{name} {mode:o}");
        assert!(!file::is_controlled_by(found.uid() + 1, &found), "{name} {mode:o}");
    }
    assert!(file::read(&policy).unwrap_err().to_string().contains("is not root's alone"));
}
