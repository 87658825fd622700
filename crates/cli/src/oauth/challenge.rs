//! What a server asks for in `WWW-Authenticate` when it turns a request away.

use std::collections::BTreeSet;

use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use serde::{Deserialize, Serialize};

use crate::base::regex;

/// Challenges add up, so a server could otherwise fill the disk.
const MAX_SCOPES: usize = 256;
const MAX_SCOPE_BYTES: usize = 256;

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Challenge {
    pub resource_metadata: Option<String>,
    pub scopes: BTreeSet<String>,
    #[serde(skip)]
    pub lacks_scope: bool,
}

impl Challenge {
    /// Reads the parameters of the `Bearer` scheme, and passes over those of any other.
    pub fn parse(headers: &HeaderMap) -> Self {
        let item = regex(r#"([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?"#);
        let (mut challenge, mut is_bearer) = (Self::default(), false);
        let values =
            headers.get_all(WWW_AUTHENTICATE).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
        for found in item.captures_iter(&values.collect::<Vec<_>>().join(",")) {
            let value = found.get(2).or(found.get(3)).map(|value| value.as_str().replace('\\', ""));
            match (found[1].to_ascii_lowercase().as_str(), value) {
                (scheme, None) => is_bearer = scheme == "bearer",
                _ if !is_bearer => {}
                ("resource_metadata", url) => challenge.resource_metadata = url,
                ("scope", Some(list)) => challenge.add_scopes(list.split_whitespace().map(String::from)),
                ("error", Some(code)) => challenge.lacks_scope = code == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }

    /// Adds what an earlier challenge asked for, since each names only what its own request needs.
    pub fn after(mut self, earlier: Self) -> Self {
        self.resource_metadata = self.resource_metadata.or(earlier.resource_metadata);
        self.add_scopes(earlier.scopes.into_iter());
        self
    }

    fn add_scopes(&mut self, scopes: impl Iterator<Item = String>) {
        let room = MAX_SCOPES - self.scopes.len();
        self.scopes.extend(scopes.filter(|scope| scope.len() <= MAX_SCOPE_BYTES).take(room));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parameters_of_the_bearer_scheme_count() {
        let values = [
            r#"Basic realm="a, Bearer scope=\"no\"", scope="basic""#,
            r#"bearer Error=insufficient_scope, error_description="scope=no", scope = "b a""#,
            r#"resource_metadata=https://a.test/m?x=1, DPoP scope="other""#,
        ];
        let headers = values.map(|value| (WWW_AUTHENTICATE, value.parse().unwrap())).into_iter().collect();
        let expected = Challenge {
            resource_metadata: Some("https://a.test/m?x=1".into()),
            scopes: ["a".into(), "b".into()].into(),
            lacks_scope: true,
        };
        assert_eq!(Challenge::parse(&headers), expected);
    }
}
