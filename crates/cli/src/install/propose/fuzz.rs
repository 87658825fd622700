//! The fuzz target for the addresses in a tool's arguments and variables.

use mcp_verify_policy::network;

use super::{Setting, addresses};
use crate::tool::grants::Kind;

pub fn seeds() -> Vec<Vec<u8>> {
    let settings = [
        "URL\njdbc:postgresql://a:b@c.lan:5,[::1]/d?port=6",
        "--url\nwss://a.test/b?c#d",
        "PGHOST\ndb",
        "--brokers\na.test:1,localhost:2",
    ];
    settings.map(Vec::from).into()
}

/// Takes a name and a value. Each host that is proposed is one host, as a grant spells it.
pub fn address(input: &[u8]) -> Option<()> {
    let (name, value) = str::from_utf8(input).ok()?.split_once('\n')?;
    let grants = addresses::grants(&Setting { name: name.into(), value: value.into() }, &[], "");
    for grant in grants.iter().filter(|grant| grant.kind == Kind::Network) {
        assert_eq!(grant.value.parse::<network::Grant>().unwrap().to_string(), grant.value);
        assert!(!grant.value.contains(['*', '@']));
    }
    grants.first().map(drop)
}
