//! What can be told about an argument or a variable from its text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::regex;

/// `${VAR}`, `${VAR:-default}`, `${env:VAR}`, `${input:id}`, `{env:VAR}`, `{file:path}` and `$VAR`.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\$\{([^}]+)\}|\{((?:env|file):[^}]+)\}|\$([A-Z_][A-Z0-9_]*)(?-u:\b)"));

/// Whether a host would fill in part of this text.
pub fn has_placeholder(text: &str) -> bool {
    PLACEHOLDER.is_match(text)
}

/// Fills in placeholders as a host would, or gives `None` if `value_of` lacks one.
pub fn expand(text: &str, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut is_complete = true;
    let filled = PLACEHOLDER.replace_all(text, |found: &Captures<'_>| {
        let inner = found.iter().skip(1).flatten().next().map_or("", |inner| inner.as_str());
        let inner = inner.strip_prefix("env:").unwrap_or(inner);
        let (name, default) =
            inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        let value = value_of(name).or(default.map(Into::into));
        is_complete &= value.is_some();
        value.unwrap_or_default()
    });
    is_complete.then(|| filled.into_owned())
}

/// The text that is written out: each placeholder gives way to its default, or to nothing. This
/// also covers the forms that a shell, Windows or a template fills in.
pub fn without_placeholders(text: &str) -> String {
    static OTHERS: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\$?\{\{[^}]*\}\}|%[A-Z][A-Z0-9_]{2,}%|^\$[a-z_]+$|\$env:[0-9A-Za-z_]+"));
    let text = OTHERS.replace_all(text, "");
    let default = |found: &Captures<'_>| {
        found.get(1).and_then(|inner| inner.as_str().split_once(":-")).map_or("", |it| it.1).to_owned()
    };
    PLACEHOLDER.replace_all(&text, default).into_owned()
}

/// Whether a variable names a proxy, or the hosts that go around one.
pub fn is_proxy_name(name: &str) -> bool {
    ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"].iter().any(|proxy| name.eq_ignore_ascii_case(proxy))
}
