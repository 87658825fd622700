//! Which requests may be made with a credential, by method and path.

use std::str::FromStr;

use percent_encoding::percent_decode;

use super::Scope;

/// Frameworks take the method from a header or a query parameter with one of these names, in the place of the
/// request's own. The names are compared by their letters, with or without a leading `x`.
const METHOD_NAMES: [&str; 3] = ["httpmethodoverride", "httpmethod", "methodoverride"];
/// Some take the path from these headers.
const PATH_NAMES: [&str; 4] = ["originalurl", "originaluri", "rewriteurl", "forwardeduri"];
/// A server answers these with the request itself, or opens a tunnel.
const NEVER_SENT: [&str; 3] = ["TRACE", "TRACK", "CONNECT"];

/// One entry of `allow`: a method or `*`, and perhaps a path. In the path, `*` is one segment, and a final `**`
/// is any number of them.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Rule {
    method: String,
    path: Option<Readings>,
}

/// Every method and path that a server might take a request to have.
pub struct Request<'a> {
    methods: Vec<String>,
    /// This is `None` if a header names another path.
    path: Option<&'a str>,
}

/// A path's segments as a strict server reads them, as one does that decodes before it splits, and as one does
/// that then also ends the path at a `?` or a `#`.
type Readings = [Vec<Vec<u8>>; 3];

impl<'a> Request<'a> {
    /// Takes the headers with their names in lower case.
    pub fn new<'h>(
        method: &str,
        path: &'a str,
        query: &str,
        headers: impl Iterator<Item = (&'h str, &'h [u8])>,
    ) -> Self {
        let mut request = Self { methods: vec![method.into()], path: Some(path) };
        let is_among = |list: &[&str], name: &str| list.contains(&letters(name).trim_start_matches('x'));
        for (name, value) in headers {
            if is_among(&METHOD_NAMES, name) {
                request.methods.push(String::from_utf8_lossy(value).to_ascii_uppercase());
            }
            request.path.take_if(|_| is_among(&PATH_NAMES, name));
        }
        for (name, value) in query.split(';').flat_map(|part| url::form_urlencoded::parse(part.as_bytes())) {
            // PHP ends a name at a NUL or an index. A plain `method` is an ordinary parameter of many APIs.
            let name = name.split(['\0', '[']).next().unwrap_or_default();
            let is_marked = letters(name) == "method" && !name.eq_ignore_ascii_case("method");
            if is_marked || is_among(&METHOD_NAMES, name) {
                request.methods.push(value.to_ascii_uppercase());
            }
        }
        request
    }

    /// Whether the server could answer with the request's own headers, or stop speaking HTTP.
    pub fn is_never_sent(&self) -> bool {
        self.methods
            .iter()
            .any(|method| NEVER_SENT.iter().any(|never| method.trim().eq_ignore_ascii_case(never)))
    }
}

impl Scope {
    /// Whether `allow` covers the request, however a server reads it.
    pub fn allows(&self, request: &Request<'_>) -> bool {
        let Some(rules) = &self.allow else { return true };
        let path = request.path.and_then(readings);
        request.methods.iter().all(|method| rules.iter().any(|rule| rule.covers(method, path.as_ref())))
    }
}

impl Rule {
    fn covers(&self, method: &str, path: Option<&Readings>) -> bool {
        let is_method =
            self.method == "*" || self.method == method || self.method == "GET" && method == "HEAD";
        let is_path =
            |own: &Readings| path.is_some_and(|path| own.iter().zip(path).all(|(a, b)| matches(a, b)));
        is_method && self.path.as_ref().is_none_or(is_path)
    }
}

/// Servers differ in which marks of a name they ignore or take for one another, so only its letters count.
fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphabetic).map(|it| it.to_ascii_lowercase()).collect()
}

fn matches(pattern: &[Vec<u8>], path: &[Vec<u8>]) -> bool {
    let (pattern, is_open) = match pattern {
        [start @ .., last] if last == b"**" => (start, true),
        _ => (pattern, false),
    };
    let has_length = if is_open { path.len() >= pattern.len() } else { path.len() == pattern.len() };
    has_length && pattern.iter().zip(path).all(|(wanted, segment)| wanted == b"*" || wanted == segment)
}

/// Returns `None` for a path that servers resolve in different ways: one with an empty or a dot segment.
fn readings(path: &str) -> Option<Readings> {
    let decode = |bytes: &[u8]| percent_decode(bytes).collect::<Vec<_>>();
    let path = path.strip_prefix('/')?.as_bytes();
    let strict = path.split(|byte| *byte == b'/').map(decode).collect();
    // Each proxy on the way may decode once more, and Java's servers drop what follows a `;` in a segment.
    let decoded = decode(&decode(&decode(path)));
    let before =
        |bytes: &[u8], ends: &[u8]| bytes.split(|it| ends.contains(it)).next().unwrap_or_default().to_vec();
    let lax = |path: &[u8]| path.split(|byte| b"/\\".contains(byte)).map(|it| before(it, b";")).collect();
    let mut all: Readings = [strict, lax(&decoded), lax(&before(&decoded, b"?#"))];
    all.iter_mut().for_each(|segments| _ = segments.pop_if(|last| last.is_empty()));
    let is_plain = all.iter().flatten().all(|segment| !segment.iter().all(|byte| b". ".contains(byte)));
    // A careless decoder reads an overlong UTF-8 sequence as a dot or a slash.
    let is_text = str::from_utf8(&decoded).is_ok() && !decoded.iter().any(u8::is_ascii_control);
    (is_plain && is_text && decode(&decoded) == decoded).then_some(all)
}

impl FromStr for Rule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (method, path) =
            text.trim().split_once(' ').map_or((text.trim(), None), |(a, b)| (a, Some(b.trim())));
        if method != "*" && (method.is_empty() || !method.bytes().all(|byte| byte.is_ascii_alphabetic())) {
            return Err(
                "a rule in `allow` is a method or `*`, and perhaps a path, as in \"GET /repos/acme/**\"",
            );
        }
        let is_pattern = |path: &&str| {
            let mut segments = path.strip_suffix("/**").unwrap_or(path).split('/');
            !path.contains(['?', '#', ' ']) && segments.all(|it| it == "*" || !it.contains('*'))
        };
        let why = "a path in `allow` starts with `/` and has no query, `..` or `//`; `*` is a whole segment, and \
                   `**` comes last";
        let path =
            path.map(|path| Some(path).filter(is_pattern).and_then(readings).ok_or(why)).transpose()?;
        Ok(Self { method: method.to_ascii_uppercase(), path })
    }
}

try_from_string!(Rule);
