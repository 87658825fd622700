//! Finds the pieces of a value that a tool may print without the rest, such as the password in a URL.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;

use super::MIN_SECRET_BYTES;
use super::names::{Meaning, is_among, is_password_name, meaning};

/// Under a name that says nothing, a shorter value is more likely a setting, such as `production`.
const MIN_UNNAMED_SECRET: usize = 16;

/// No id of a project, a tenant or a commit has a run of letters and digits as long as this.
const LONGER_THAN_AN_ID: usize = 41;

/// Switches and default passwords. Redacting them would protect nothing, and would damage ordinary text.
const COMMON: &str = "password postgres postgresql mariadb mongodb elastic rabbitmq minioadmin clickhouse \
    secret changeme changeit example default development production enabled disabled required optional \
    anonymous bearer oauth2 api_key api-key apikey unused not-needed placeholder redacted mcp-verify private";

/// What comes before the token in an `Authorization` header.
const SCHEMES: &str = "bearer basic token bot apikey api-key key oauth ssws";

/// Matches `user:password@`, with or without a scheme before it. Either may hold an unescaped `@`.
static LOGIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|://|[ ,;=])([^ :/,;=]*):((?:[^ /]|[^ /][^ ]*?)(?:@[^ /?,;]*)*)@"));

/// Matches Oracle's `user/password@`.
static ORACLE_LOGIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|^jdbc:oracle:[a-z]+:)([A-Za-z][A-Za-z0-9_$#]*)/([^ /@]+)@[A-Za-z(/]"));

/// Matches `--name value`, as in a list of a program's options.
static FLAG: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^| )--([A-Za-z-]+) +["']?([^ "'-][^ "']*)"#));

/// Matches `name=value` and `Name: value`, as in queries, connection strings, cookies and lists of headers.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"([A-Za-z][A-Za-z0-9_.-]*) ?(?:=|: ) ?(?:"([^"]*)"|'([^']*)'|\{([^}]*)\}|([^;&\r\n]*))"#)
});

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// The secrets in a named value: the value itself, unless it is a setting, and each secret part of it.
pub(super) fn of(name: &str, value: &str) -> Vec<String> {
    let mut parts = Vec::new();
    collect(name, value, 0, &mut parts);
    parts.retain(|part| part.len() >= MIN_SECRET_BYTES && !is_among(COMMON, part));
    parts
}

/// `depth` is 0 for the value that was passed, and more for a field within it.
fn collect(name: &str, value: &str, depth: usize, parts: &mut Vec<String>) {
    let (value, meaning, before) = (value.trim(), meaning(name), parts.len());
    if depth < 3 {
        // Service accounts and registry logins are often passed as JSON in base64.
        let unpacked = BASE64_STANDARD.decode(value).ok();
        match serde_json::from_slice(unpacked.as_deref().unwrap_or(value.as_bytes())) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => collect_json(name, &json, depth + 1, parts),
            _ => collect_fields(value, depth + 1, parts),
        }
    }
    let is_url = value.contains("://");
    if is_url {
        // Webhooks and some gateways take their key in the path, in the place of the user, or under any name.
        let pieces = value.split(['/', '?', '#', '@', ':', '&', '=', ';', ',', ' ', '"']);
        for piece in pieces.filter(|piece| is_random(piece) || is_web_token(piece)) {
            parts.extend([piece.into(), decoded(piece)]);
        }
    }
    let longest_run =
        || value.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| is_random(run)).map(str::len).max();
    let is_secret = match meaning {
        Meaning::Secret if is_url => parts.len() > before || !is_address_name(name),
        Meaning::Secret => is_password_name(name) || value.len() >= 12 || value.parse::<f64>().is_err(),
        Meaning::Unknown if depth == 0 && !is_url => value.chars().count() >= MIN_UNNAMED_SECRET,
        _ if depth > 0 => false,
        _ if parts.len() > before => true,
        Meaning::Doubtful => {
            !is_url && (longest_run().is_some() || is_random(value) || has_password_symbols(value))
        }
        _ => !is_url && longest_run() >= Some(LONGER_THAN_AN_ID),
    };
    if !is_secret {
        return;
    }
    // A header's token is usually printed without its scheme, which is no secret.
    let value = without_scheme(value);
    parts.push(value.into());
    if matches!(meaning, Meaning::Secret | Meaning::Unknown) && !is_url {
        collect_pieces(value, parts);
    }
}

fn without_scheme(value: &str) -> &str {
    match value.split_once(' ') {
        Some((scheme, token)) if is_among(SCHEMES, scheme) => token.trim(),
        _ => value,
    }
}

/// Whether a name such as `AUTH_URL` gives the address of a service. A webhook's address is itself the secret.
fn is_address_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["url", "uri", "endpoint", "server"].iter().any(|ending| name.ends_with(ending))
        && !["webhook", "secret"].iter().any(|part| name.contains(part))
}

fn collect_json(name: &str, json: &Value, depth: usize, parts: &mut Vec<String>) {
    match json {
        Value::String(text) => collect(name, text, depth, parts),
        Value::Array(items) => items.iter().for_each(|item| collect_json(name, item, depth, parts)),
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| collect_json(name, field, depth, parts))
        }
        _ => {}
    }
}

/// Collects the passwords of logins, and the values of fields with a secret's name.
fn collect_fields(value: &str, depth: usize, parts: &mut Vec<String>) {
    // In `host:8443/@scope`, what follows the colon is a port and a path.
    let is_port = |text: &str| text.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let logins = LOGIN.captures_iter(value).filter(|login| !(login[2].ends_with('/') && is_port(&login[2])));
    for login in logins.chain(ORACLE_LOGIN.captures(value)) {
        collect_login(&decoded(&login[1]), &decoded(&login[2]), parts);
        collect_login(&login[1], &login[2], parts);
    }
    for flag in FLAG.captures_iter(value).filter(|flag| meaning(&flag[1]) == Meaning::Secret) {
        collect(&flag[1], &flag[2], depth.max(2), parts);
    }
    let mut from = 0;
    while let Some(pair) = PAIR.captures_at(value, from) {
        let Some((name, field)) = pair.get(1).zip(pair.iter().skip(2).flatten().next()) else { break };
        from = field.start();
        if meaning(name.as_str()) == Meaning::Secret {
            // Some formats end a value at a space or a comma, and others let it hold both.
            let first_word = field.as_str().split([' ', ',']).next().unwrap_or_default();
            for reading in [field.as_str(), first_word, &decoded(field.as_str())] {
                collect(name.as_str(), reading, depth.max(2), parts);
            }
        }
    }
}

fn collect_login(user: &str, password: &str, parts: &mut Vec<String>) {
    if !is_among(COMMON, password) && password != user {
        // The pair covers HTTP's Basic scheme, and a password that is too short to be matched alone.
        parts.extend([password.into(), format!("{user}:{password}")]);
    }
}

/// Collects the pieces of a value that is secret as a whole.
fn collect_pieces(value: &str, parts: &mut Vec<String>) {
    let basic = BASE64_STANDARD.decode(value).ok().and_then(|login| String::from_utf8(login).ok());
    let login = basic.as_deref().unwrap_or(value);
    if let Some((user, password)) = login.split_once(':').filter(|_| !value.contains([' ', '"', '@'])) {
        collect_login(user, password, parts);
    }
    // A stream is cleaned a line at a time, so each line must be recognised alone.
    let is_distinctive = |line: &&str| line.len() >= MIN_UNNAMED_SECRET && !line.starts_with(['-', '"']);
    parts.extend(value.lines().map(str::trim).filter(is_distinctive).map(String::from));
    // These are the keys in a list, and a token without its prefix.
    let items = value.split([' ', ',', ';', '\n', '\r', '\t', '"', '\'']);
    let runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    parts.extend(
        items
            .filter(|item| !item.contains(['=', '@']))
            .chain(runs)
            .filter(|part| is_random(part))
            .map(String::from),
    );
}

/// Whether a text looks generated. Names and versions switch between letters and digits, or between cases, far
/// less often.
fn is_random(text: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let is_switch =
        |pair: &&[u8]| pair.iter().all(u8::is_ascii_alphanumeric) && class(&pair[0]) != class(&pair[1]);
    let switches = text.as_bytes().windows(2).filter(is_switch).count();
    // A key in hexadecimal, or in one case, may switch seldom by chance.
    let is_hexadecimal =
        text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_one_run = text.len() >= 20 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let has_digit = text.contains(|c: char| c.is_ascii_digit());
    let is_mixed = switches >= 6 && switches * 5 >= text.len() || is_one_run && has_digit && switches >= 3;
    is_hexadecimal && has_digit || is_mixed && text.len() >= MIN_UNNAMED_SECRET && !text.contains(['.', '&'])
}

fn is_web_token(text: &str) -> bool {
    text.starts_with("eyJ") && text.contains('.')
}

/// Whether a text is one word with the symbols that people put in passwords, and not in names.
fn has_password_symbols(text: &str) -> bool {
    text.contains(['!', '#', '$', '^']) && text.contains(|c: char| c.is_ascii_digit()) && !text.contains(' ')
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
