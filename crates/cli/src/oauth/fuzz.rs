//! The fuzz target for a server's `WWW-Authenticate` header.

use reqwest::header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE};

use super::challenge::Challenge;

pub fn seeds() -> Vec<Vec<u8>> {
    let headers = [
        r#"Bearer error=insufficient_scope, scope="a b:c", resource_metadata="https://a.test/b?c=\"d\"""#,
        r#"Basic realm="Bearer scope=a", DPoP YQ==, bearer Scope = b"#,
    ];
    headers.map(Vec::from).into()
}

/// A challenge is stored as it was read, and text in a quoted string is never read as a parameter.
pub fn challenge(input: &[u8]) -> Option<()> {
    let parse = |value: &[u8]| {
        Some(Challenge::parse(&HeaderMap::from_iter([(
            WWW_AUTHENTICATE,
            HeaderValue::from_bytes(value).ok()?,
        )])))
    };
    let challenge = parse(input)?;
    let stored: Challenge = serde_json::from_slice(&serde_json::to_vec(&challenge).unwrap()).unwrap();
    assert_eq!(
        (&stored.scopes, &stored.resource_metadata),
        (&challenge.scopes, &challenge.resource_metadata)
    );
    assert!(challenge.scopes.iter().all(|scope| !scope.contains(char::is_whitespace)));
    assert_eq!(challenge.after(Challenge::default()).scopes, stored.scopes);

    let quoted = String::from_utf8_lossy(input).replace('\\', "\\\\").replace('"', "\\\"");
    let wrapped = parse(format!("Bearer realm=\"{quoted}\", scope=a").as_bytes()).unwrap();
    assert_eq!(wrapped, Challenge { scopes: ["a".into()].into(), ..Challenge::default() });
    Some(())
}
