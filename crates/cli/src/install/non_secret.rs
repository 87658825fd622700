//! Recognises values that are certainly not secret. Only those are ever copied or shown, because a guess at
//! which values are secret would miss some.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::regex;
use crate::hosts::is_secret_name;

static FLAG: LazyLock<Regex> = LazyLock::new(|| regex("^(--[a-z][a-zA-Z0-9]*(-[a-z0-9]+)*|-[a-zA-Z])$"));
/// A short value such as `debug`, `Europe/Paris` or `8080`.
static SETTING: LazyLock<Regex> =
    LazyLock::new(|| regex("^([A-Z]?[a-z]{1,12}([-_/,][A-Z]?[a-z]{1,12}){0,3}|UTC|[0-9]{1,5})$"));
/// A URL with no user, no query and nothing in its path that could be a key.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| regex("^https?://([a-z0-9.-]+)(:[0-9]+)?(/([a-z]{0,12}|v[0-9]))*$"));

/// Subcommands that servers commonly take.
const VERBS: &[&str] = &["stdio", "serve", "server", "start", "run", "mcp"];

/// The last words of flags whose value is a choice or a number. The value alone could be a password.
const CHOICES: &[&str] = &[
    "browser",
    "caps",
    "context",
    "depth",
    "device",
    "encoding",
    "env",
    "features",
    "format",
    "host",
    "lang",
    "language",
    "level",
    "limit",
    "locale",
    "loglevel",
    "mode",
    "model",
    "port",
    "profile",
    "provider",
    "region",
    "retries",
    "size",
    "timeout",
    "timezone",
    "tools",
    "toolsets",
    "transport",
    "type",
];

pub fn is_flag(word: &str) -> bool {
    FLAG.is_match(word)
}

/// Whether `value` is a harmless setting for the flag or variable `name` (empty for a bare argument).
pub fn is_setting(name: &str, value: &str) -> bool {
    let is_choice =
        name.rsplit('-').next().is_some_and(|last| CHOICES.contains(&&*last.to_ascii_lowercase()));
    !is_secret_name(name)
        && (VERBS.contains(&value) || ADDRESS.is_match(value) || is_choice && SETTING.is_match(value))
}

/// Whether a word of `NODE_OPTIONS` only tunes Node, and loads nothing.
pub fn is_node_setting(word: &str) -> bool {
    const STARTS: &[&str] = &[
        "--max-",
        "--no-",
        "--use-",
        "--dns-",
        "--tls-",
        "--trace-",
        "--enable-source-maps",
        "--experimental-sqlite",
        "--experimental-vm-modules",
        "--experimental-fetch",
        "--openssl-legacy-provider",
        "--disable-warning",
    ];
    STARTS.iter().any(|start| word.starts_with(start))
}

/// The host of an address that holds no secret.
pub fn host_of<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    Some(ADDRESS.captures(value).filter(|_| !is_secret_name(name))?.get(1)?.as_str())
}
