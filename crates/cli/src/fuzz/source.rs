//! The fuzz target for the packages and repositories that are given to `add`.

use url::Url;

use crate::hosts::Registry;
use crate::store::Source;

pub fn seeds() -> Vec<Vec<u8>> {
    let sources = [
        "@a/b@>=1.2 <2",
        "A_b[c,d] >=1, !=1.5",
        "a==1!2.0+b",
        "github:a/b#v1",
        "a[b] @ git+ssh://git@a.test:b/c.git@main#egg=a&subdirectory=d/e",
    ];
    sources.map(Vec::from).into()
}

/// No source gives an installer or Git an option or a password, and each reads back as it is shown.
pub fn source(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let mut accepted = None;
    for registry in [Registry::Npm, Registry::Pypi] {
        let Ok(source) = Source::package(registry, text) else { continue };
        let shown = source.to_string();
        let again = Source::package(registry, shown.split_once(':').unwrap().1).unwrap();
        assert_eq!(again.to_string(), shown);
        if let Source::Git(repository) = &source {
            assert!(!Url::parse(&repository.url).is_ok_and(|url| url.password().is_some()));
            assert!(
                repository
                    .reference
                    .iter()
                    .chain(&repository.subdirectory)
                    .all(|it| !it.starts_with(['-', '/']))
            );
        } else {
            let requirement = source.requirement().unwrap();
            assert!(
                !requirement.starts_with(['-', '.', '/']) && !requirement.contains([':', ';', '\\', '\n'])
            );
        }
        _ = source.default_name();
        accepted = Some(());
    }
    accepted
}
