//! Finds secrets that are written into a config. A finding names the place, and never the value.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mcp_verify_policy::inspect::Severity;
use mcp_verify_policy::sanitize::{HiddenText, Sanitizer, Secrets};
use mcp_verify_policy::secrets::{holds_secret, is_secret_name};
use percent_encoding::percent_decode_str;
use regex::Regex;

use super::Finding;
use crate::base::regex;
use crate::config::{Config, Kind, Tool};
use crate::hosts::without_placeholders;

pub const CODE: &str = "secret-in-config";

/// The shortest secret. Shorter values are far more often switches, such as `AUTH=basic`.
const MIN_LENGTH: usize = 6;

/// The endings of names that go with a secret, such as `TOKEN_ID`, but whose values are not secret.
const PUBLIC_ENDINGS: &[&str] = &["id", "tokens", "header"];

/// Values that choose how to authenticate.
#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "bearer", "basic", "token", "default", "disabled", "enabled", "interactive", "optional", "required",
    "oauth2",
];

/// Matches `name=` in a connection string, a query or a script, and `"name":` in JSON, up to the value.
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"([0-9A-Za-z_.-]+)(?:=| = |\\?["'] *: *)\\?["']?"#));
/// Captures the password in a URL, or in a MySQL or Oracle address.
static USER_INFO: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"://[^\s/:@]*:([^\s/]+)@|^[0-9A-Za-z_.-]+:(\S+)@(?:tcp|unix)\(|^jdbc:oracle:[a-z]+:[^\s/@]+/([^\s@]+)@",
    )
});
static BEARER: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|[^0-9A-Za-z])Bearer +([0-9A-Za-z._~+/=-]{16,})"));

#[derive(Clone)]
pub struct Secret {
    pub place: String,
    pub value: String,
}

/// Finds secrets among named values. `kind` says what they are, such as "variable" or "header".
pub fn in_pairs<'a>(kind: &str, pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> Vec<Secret> {
    let secret =
        pairs.into_iter().filter(|(name, value)| is_named_secret(name, value) || has_secret_form(value));
    secret.map(|(name, value)| Secret { place: format!("the {kind} {name}"), value: value.clone() }).collect()
}

/// Finds secrets in a command's words, or else in the words of each script among them.
pub fn in_command(words: &[String]) -> Vec<Secret> {
    let mut secrets = in_words(words);
    if secrets.is_empty() {
        let split = |script: &String| {
            shlex::split(script).unwrap_or_else(|| script.split_whitespace().map(Into::into).collect())
        };
        secrets = in_words(&words.iter().flat_map(split).collect::<Vec<_>>());
    }
    secrets
}

/// Finds secrets by name, as in `--token X`, `TOKEN=X` or `Authorization: X`, or by their own form.
pub fn in_words(words: &[String]) -> Vec<Secret> {
    let secret = |(index, word): (usize, &String)| {
        let before = index.checked_sub(1).map(|before| &words[before]);
        let flag =
            before.filter(|flag| flag.starts_with('-') && !flag.contains('=') && !word.starts_with('-'));
        let last =
            word.strip_prefix("--").and_then(|rest| rest.split_once('=')).map_or(&**word, |(_, value)| value);
        let pairs = [word.split_once('='), last.split_once(['=', ':']), flag.map(|flag| (&**flag, &**word))];
        let mut pairs = pairs.into_iter().flatten();
        let named = pairs.find(|(name, value)| is_name(name) && is_named_secret(name, value.trim()));
        let (place, value) = match named {
            Some((name, value)) => (format!("the argument {name}"), value.trim()),
            None if flag.is_some_and(|flag| is_user_and_password(flag, word)) => {
                ("an argument".into(), &**word)
            }
            None if has_secret_form(word) || has_secret_form(last) || has_key_in_path(last) => {
                ("an argument".into(), last)
            }
            None => return None,
        };
        Some(Secret { place, value: value.into() })
    };
    words.iter().enumerate().filter_map(secret).collect()
}

pub fn in_remote(url: &str, headers: &BTreeMap<String, String>) -> Vec<Secret> {
    let mut secrets = in_pairs("header", headers);
    if has_secret_form(url) || has_key_in_path(url) {
        secrets.push(Secret { place: "its URL".into(), value: url.into() });
    }
    secrets
}

/// Finds secrets in our own config, which tools cannot read but backups and repositories can.
pub(super) fn in_tool(config: &Config, tool: &Tool) -> Vec<Finding> {
    let secrets = match &tool.kind {
        Kind::Local(local) => [in_pairs("variable", &local.env), in_words(&local.args)].concat(),
        Kind::Remote(remote) => in_remote(remote.url.url().as_str(), &remote.headers.0),
    };
    let fix = "Set it in the environment, and name it in `pass_env`.";
    secrets.iter().map(|secret| secret.finding(Severity::Medium, fix).in_file(&config.home.config)).collect()
}

impl Secret {
    pub fn finding(&self, severity: Severity, fix: &'static str) -> Finding {
        Finding::new(CODE, severity, format!("{} holds a secret", self.place), fix)
    }
}

fn is_name(text: &str) -> bool {
    text.len() <= 64 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn is_named_secret(name: &str, value: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let is_named = holds_secret(name) || is_secret_name(name) && looks_random(value);
    if !is_named || PUBLIC_ENDINGS.iter().any(|ending| lower.ends_with(ending)) {
        return false;
    }
    let plain = value.to_ascii_lowercase();
    let is_path =
        ["/", "./", "../", "~/", "${home}/", "${workspacefolder}/"].iter().any(|it| plain.starts_with(it));
    // Base64 can start with a slash too.
    let is_path = is_path && !(value.contains(['+', '=']) && looks_random(&value.replace('/', "")));
    // A URL is judged by its parts, unless the whole of it is the secret.
    let is_reference = is_path || plain.contains("://") && !lower.contains("webhook");
    !is_reference
        && literal(value).is_some_and(|text| text.len() >= MIN_LENGTH && !SWITCHES.contains(&&*text))
}

/// Returns the literal part of a value in lower case, without its placeholders or a scheme such as `Bearer`.
/// It returns `None` if that part is empty or only an example.
fn literal(value: &str) -> Option<String> {
    let text = without_placeholders(value).to_ascii_lowercase();
    let text =
        ["bearer ", "basic ", "token "].iter().find_map(|it| text.strip_prefix(it)).unwrap_or(&text).trim();
    let starts = ["<", "$(", "`", "=", "your", "xxxx", "****", "changeme", "replace"];
    let is_example = starts.iter().any(|start| text.starts_with(start));
    // Text beside a placeholder is commonly a prefix or a folder.
    let is_partial = value.contains("${") && !value.contains(":-") && !looks_random(text);
    (!text.is_empty() && !is_example && !is_partial).then(|| text.into())
}

/// Whether a value holds a well-known token, a private key, or a password in a URL, connection string or
/// JSON.
fn has_secret_form(value: &str) -> bool {
    let redacting = Sanitizer::new(HiddenText::Warn, Secrets::Redact);
    let is_written = |text: &str| literal(&percent_decode_str(text).decode_utf8_lossy()).is_some();
    let captures = |pattern: &Regex| {
        let mut matches = pattern.captures_iter(value);
        matches.any(|found| found.iter().skip(1).flatten().any(|it| is_written(it.as_str())))
    };
    let written = without_placeholders(value);
    redacting.text(&written).0 != written
        || captures(&USER_INFO)
        || captures(&BEARER)
        || has_secret_assignment(value)
}

fn has_secret_assignment(text: &str) -> bool {
    /// The most of a value that is looked at.
    const MAX_VALUE: usize = 256;
    ASSIGNMENT.captures_iter(text).any(|found| {
        let (name, rest) = (&found[1], &text[found.get_match().end()..]);
        let rest = &rest[..rest.floor_char_boundary(MAX_VALUE)];
        let value = rest.split([';', '&', '"', '\'', '\\', '\n']).next().unwrap_or_default();
        let word = value.split([' ', ',']).next().filter(|_| !value.starts_with("Bearer "));
        let value = percent_decode_str(word.unwrap_or(value)).decode_utf8_lossy();
        // A password is a secret however short it is. `PWD` may also be the working folder.
        let is_password = ["password", "pwd"].iter().any(|it| name.eq_ignore_ascii_case(it))
            && !value.starts_with(['/', '{']);
        is_named_secret(name, &value) || (is_password || name == "sig") && literal(&value).is_some()
    })
}

/// Whether this is curl's `-u name:password`, and not Docker's `-u user:group`.
fn is_user_and_password(flag: &str, value: &str) -> bool {
    ["-u", "--user"].contains(&flag)
        && value.split_once(':').and_then(|(_, password)| literal(password)).is_some_and(|password| {
            password.len() >= MIN_LENGTH
                && password.contains(|c: char| !c.is_ascii_alphabetic())
                && password.parse::<u32>().is_err()
        })
}

/// Whether a URL has a key as its user or in its path, which is how hosted servers often tell accounts
/// apart.
fn has_key_in_path(url: &str) -> bool {
    let Some(rest) = url.strip_prefix("https://").or(url.strip_prefix("http://")) else { return false };
    let (authority, path) =
        rest.split(['?', '#']).next().unwrap_or_default().split_once('/').unwrap_or((rest, ""));
    authority.split_once('@').is_some_and(|(user, _)| user.len() >= 20 && literal(user).is_some())
        || path.split('/').any(|part| part.contains(char::is_uppercase) && looks_random(part))
}

/// Whether a text is long, and changes between letters and digits more often than a name does.
fn looks_random(text: &str) -> bool {
    let changes =
        text.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    text.len() >= 20 && !text.contains(['.', ' ', '%', '/']) && changes.count() >= 5
}
