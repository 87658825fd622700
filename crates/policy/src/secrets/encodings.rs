//! The forms in which programs usually print a value.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{MIN_SECRET_BYTES, MIN_SUBSTRING_BYTES};
use crate::{ascii_json, json_escaped};

/// What RFC 3986 escapes.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What Python's `quote` escapes.
const PYTHON: &AsciiSet = &RESERVED.remove(b'/');
/// What JavaScript's `encodeURIComponent` escapes.
const COMPONENT: &AsciiSet = &RESERVED.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');
/// What the URL Standard escapes in a password.
const USERINFO: &AsciiSet = &COMPONENT.remove(b'$').remove(b'%').remove(b'&').remove(b'+').remove(b',');

/// The value itself, and its forms in JSON, string literals, URLs, HTML and base64.
pub(crate) fn of(value: &str) -> Vec<String> {
    let json = json_escaped(value);
    let html = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut forms = vec![
        value.to_owned(),
        value.replace(|c: char| c.is_control() && !c.is_ascii_whitespace(), ""),
        json_escaped(&json),
        json.replace('/', "\\/"),
        json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        // Python escapes everything outside ASCII when it writes JSON.
        String::from_utf8_lossy(&ascii_json(json.clone().into())).into(),
        json,
        value.replace('\\', "\\\\").replace('\'', "\\'"),
        html.replace('"', "&quot;").replace('\'', "&#39;"),
        html.replace('"', "&quot;").replace('\'', "&#x27;"),
        html,
        url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
    ];
    forms.extend(
        [RESERVED, PYTHON, COMPONENT, USERINFO].map(|set| utf8_percent_encode(value, set).to_string()),
    );
    for encoded in base64(value.as_bytes()) {
        forms.extend([encoded.replace('+', "-").replace('/', "_"), encoded]);
    }
    forms.retain(|form| form.len() >= MIN_SECRET_BYTES);
    forms
}

/// The value in hexadecimal, in each case.
pub(crate) fn hexadecimal(value: &str) -> [String; 2] {
    [base16ct::lower::encode_string, base16ct::upper::encode_string].map(|encode| encode(value.as_bytes()))
}

/// The value's own base64, and what it looks like at each of the three offsets within longer data. There, the
/// characters that also depend on its neighbours are left off.
fn base64(value: &[u8]) -> impl Iterator<Item = String> {
    let within = (0..3).map(|offset| {
        let encoded = BASE64_STANDARD.encode([&[0; 2][..offset], value].concat());
        encoded[(offset * 4).div_ceil(3)..(offset + value.len()) * 4 / 3].to_owned()
    });
    let alone = BASE64_STANDARD.encode(value);
    within
        .filter(|encoded| encoded.len() >= MIN_SUBSTRING_BYTES)
        .chain([alone.trim_end_matches('=').to_owned(), alone])
}
