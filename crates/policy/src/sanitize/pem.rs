//! Private keys in PEM, OpenSSH and PGP armour. A header with no key under it is only source code.

use memchr::memmem;

pub(super) const KIND: &str = "private key";
pub(super) const BEGIN: &str = "-----BEGIN ";
pub(super) const END: &str = "-----END ";

/// This length is below that of a full line of any key, which has 64 to 76 characters.
const MIN_LINE: usize = 40;

/// How many bytes may come between the lines of a key, for headers such as `DEK-Info`, quotes, a log's
/// prefix.
pub(super) const GAP: usize = 300;

/// The length of a key, from just after `BEGIN`.
pub(super) fn length(rest: &[u8]) -> Option<usize> {
    let start = label(rest)?;
    let body = &rest[start..];
    bare_length(body).or_else(|| framed_length(body)).map(|length| start + length)
}

/// The length of `RSA PRIVATE KEY-----` or the like.
pub(super) fn label(rest: &[u8]) -> Option<usize> {
    let length = rest.iter().take(40).position(|&byte| byte == b'-')?;
    let is_private =
        rest[..length].ends_with(b"PRIVATE KEY") || rest[..length].ends_with(b"PRIVATE KEY BLOCK");
    (is_private && rest[..length].is_ascii() && rest[length..].starts_with(b"-----")).then_some(length + 5)
}

pub(super) fn holds_key_line(text: &[u8]) -> bool {
    text.split(|byte| !is_base64(byte)).any(is_key_line)
}

/// The backslash counts too, so that a key reads the same when it is JSON-escaped.
pub(super) fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=\\".contains(byte)
}

/// The length of a key that is nothing but base64 up to its footer, however short.
fn bare_length(body: &[u8]) -> Option<usize> {
    let length = body.iter().position(|byte| !is_base64(byte) && !byte.is_ascii_whitespace())?;
    let footer = footer(&body[length..])?;
    body[..length].split(|byte| !is_base64(byte)).any(|run| run.len() >= 16).then_some(length + footer)
}

/// The length of a key whose full lines have other text between them, and which may lack its footer.
fn framed_length(body: &[u8]) -> Option<usize> {
    let (mut at, mut end) = (0, None);
    while at < body.len() && at <= end.unwrap_or(0) + GAP && !body[at..].starts_with(BEGIN.as_bytes()) {
        if let Some(footer) = footer(&body[at..]) {
            return end.map(|_| at + footer);
        }
        let mut run = &body[at..at + body[at..].iter().take_while(|byte| is_base64(byte)).count()];
        let next = at + run.len().max(1);
        // A last backslash escapes the quote that follows.
        while let [start @ .., b'\\'] = run {
            run = start;
        }
        let is_last_line = || {
            let follows = end.is_some_and(|end| matches!(&body[end..at], b"\n" | b"\r\n"));
            follows && !run.is_empty() && next == body.len()
        };
        if is_key_line(run) || is_last_line() {
            end = Some(at + run.len());
        }
        at = next;
    }
    end
}

fn footer(rest: &[u8]) -> Option<usize> {
    Some(END.len() + label(rest.strip_prefix(END.as_bytes())?)?)
}

/// Rules of `=` or `/`, hex digests and long names are base64 too, but lack capitals or digits.
fn is_key_line(run: &[u8]) -> bool {
    run.len() >= MIN_LINE
        && run.iter().any(u8::is_ascii_uppercase)
        && (run.iter().any(u8::is_ascii_digit) || run.len() >= 64 || memmem::find(run, b"AAAA").is_some())
}
