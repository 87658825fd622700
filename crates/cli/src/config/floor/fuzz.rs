//! The fuzz targets for the administrator's floor. They leave out what would be looked up on this machine.

use super::sources::SourceRule;
use super::{Floor, Identity};

pub fn file_seeds() -> Vec<Vec<u8>> {
    let floor = r#"format = 1
allow = ["npm:@a/*", "pypi:A_b", "https://*.a.test:*/mcp/*", "git+ssh://git@a.test/b/*", "/opt/*"]
deny = ["registry:http://[::1]:8/a"]
require = ["namespaces"]
network_deny = ["*.b.test", "192.0.2.1"]
path_deny = ["/srv/keys"]
min_age = "7d"
revoked.versions = ["a@<1"]
"#;
    vec![floor.into()]
}

/// The floor as it is shown is a floor that requires the same.
pub fn file(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok().filter(|text| !text.contains(['~', '\\']))?;
    let floor = Floor::parse(text).ok()?;
    let again = Floor::parse(&toml::to_string(&floor.written).unwrap()).unwrap();
    assert_eq!((again.layers(), again.min_age()), (floor.layers(), floor.min_age()));
    assert!(again.denied_paths().eq(floor.denied_paths()));
    Some(())
}

pub fn entry_seeds() -> Vec<Vec<u8>> {
    let pairs = [
        "npm:@a/*\n@a/b",
        "pypi:A_b*\na.b-c[d]",
        "https://*.a.test:*/mcp/*\nhttps://b.a.test:8/mcp/c;d/%41?e",
        "npm:git+ssh://git@a.test/b/c*.git\nssh://git@a.test/b/c.d.git/",
        "registry:http://[::1]:8/a/\nhttp://[::1]:8/a",
    ];
    pairs.map(Vec::from).into()
}

/// Takes an entry, and a name or a URL. What the entry would allow, it would also deny.
pub fn entry(input: &[u8]) -> Option<()> {
    let (entry, source) = str::from_utf8(input).ok()?.split_once('\n')?;
    let rule = SourceRule::parse(entry).ok()?;
    let mut identities = vec![Identity::Npm(source.into()), Identity::Pypi(source.into())];
    if let Ok(url) = url::Url::parse(source) {
        identities
            .extend([Identity::Remote, Identity::Repository, Identity::Registry].map(|of| of(url.clone())));
    }
    let verdicts: Vec<_> = identities.iter().map(|it| (rule.allows(it), rule.denies(it))).collect();
    assert!(!verdicts.contains(&(true, false)));
    verdicts.contains(&(true, true)).then_some(())
}
