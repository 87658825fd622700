//! Estimates which hosts a server calls, from the addresses in its own code. The package chose them, so they
//! are only ever shown.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::tool::grants::{Grant, Kind};

/// A longer list would be pasted unread.
const MAX_HOSTS: usize = 3;
/// How much of the code before an address says what it is for.
const CONTEXT: usize = 80;

/// An address that starts a string. One in the middle of a string is part of a message.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"["'`](?:https|wss)://((?:[a-z0-9-]+\.)+[a-z]{2,})([/"'`?$][^\s"'`]{0,80})"#));
static CALLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)((base|api|endpoint|server|host)\w*\W{0,3}(: ?\w+ ?)?[=:]|\|\||\?\?|\b(fetch|get|post|request|getenv)\()[^=;]*$",
    )
});
static API: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^api[.-]|[.-]api\.|apis\.com|/(api|v[0-9]+|graphql)\b"));
/// Documentation, licences, schemas, placeholders and telemetry.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(docs?|developers?|help|support|learn|blog|status|schemas?|spec|www\.w3)\.|example|your-?|\.(test|invalid|local)\b",
        r"|json-schema|licen[sc]e|telemetry|analytics|sentry|posthog|segment\.|mixpanel|^github\.com/|^raw\.|npmjs|pypi\.",
        r"|/(docs?|guides?|reference|issues|wiki|schemas?)\b|\.(md|html?|png|svg)\b|#",
    ))
});
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(//|/?\*|#|>>>)"));

/// How strongly the code suggests that it calls each host.
#[derive(Default)]
pub struct NamedHosts(BTreeMap<String, (u8, usize)>);

impl NamedHosts {
    pub fn add(&mut self, code: &[u8]) {
        for found in ADDRESS.captures_iter(code) {
            let start = found.get_match().start();
            let before = code[start.saturating_sub(CONTEXT)..start]
                .rsplit(|byte| *byte == b'\n')
                .next()
                .unwrap_or_default();
            let address = [&found[1], &found[2]].concat();
            if !NOISE.is_match(&address) && !COMMENT.is_match(before) {
                let (signs, uses) = self.0.entry(String::from_utf8_lossy(&found[1]).into()).or_default();
                *signs |= u8::from(CALLED.is_match(before)) | u8::from(API.is_match(&address)) << 1;
                *uses += 1;
            }
        }
    }

    /// The likeliest hosts. If some are named like the package, the others are most likely a bundled library's.
    pub fn ranked(&self, package: &str) -> Vec<Grant> {
        let is_own = |host: &str| {
            let owner = host.rsplit('.').nth(1).unwrap_or_default();
            owner.len() > 2 && !"modelcontextprotocol".contains(owner) && package.contains(owner)
        };
        let mut hosts: Vec<_> = self.0.iter().filter(|(_, (signs, _))| *signs > 0).collect();
        let has_own = hosts.iter().any(|(host, _)| is_own(host));
        hosts.retain(|(host, (signs, _))| if has_own { is_own(host) } else { *signs > 1 });
        hosts.sort_by_key(|(_, evidence)| std::cmp::Reverse(**evidence));
        hosts.iter().flat_map(|(host, _)| Grant::new(Kind::Network, host)).take(MAX_HOSTS).collect()
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("the pattern is valid")
}
