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
        (
            "allow",
            "https://example.com* https://a@example.com/ https://example.com/?a https://example.com:x/",
        ),
        ("network_deny", "https://example.com example.com:443 10.0.0.0/8 example.*"),
        ("path_deny", ".ssh ~root/.ssh /home/*/.ssh $HOME/.ssh"),
    ] {
        for entry in entries.split(' ') {
            let error = Floor::parse(&format!("{key} = ['{entry}']")).err().expect(entry).to_string();
            assert_eq!(error, format!("the `{key}` entry {entry:?}"));
        }
    }
}
