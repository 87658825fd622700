use std::fmt::{self, Display, Write};

/// Shows text that came from a tool so that it stays text: one line, with nothing invisible in
/// it and nothing that a terminal obeys.
///
/// ```
/// # use mcp_verify_policy::Escaped;
/// assert_eq!(Escaped("naïve 文件\n\u{1b}[2J\u{202e}").to_string(), r"naïve 文件\n\u{1b}[2J\u{202e}");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Escaped<T>(pub T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::new();
        for c in self.0.to_string().chars() {
            if is_visible(c) { shown.write_char(c) } else { write!(shown, "{}", c.escape_default()) }?;
        }
        f.pad(&shown)
    }
}

fn is_visible(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    let blank = matches!(c, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}'
        | '\u{fe00}'..='\u{fe0d}' | '\u{e0100}'..='\u{e01ef}');
    // The standard library knows what is printable. It spares combining marks only after a letter.
    !blank && format!("a{c}").escape_debug().count() == 2
}

/// Spells a text as it stands between the quotes of a JSON string.
pub fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Escapes every non-ASCII character of a JSON text, so that none can hide from a reader or act on a terminal.
pub fn ascii_json(json: Vec<u8>) -> Vec<u8> {
    if json.iter().all(|byte| *byte < 0x7f) {
        return json;
    }
    let mut text = Vec::new();
    for unit in String::from_utf8_lossy(&json).encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => text.push(byte),
            _ => text.extend(format!("\\u{unit:04x}").bytes()),
        }
    }
    text
}
