//! Remembers what a tool was asked to do, so that its baseline can tell that from the tool's own ideas.

use std::collections::VecDeque;
use std::ffi::OsString;

use serde_json::Value;

/// How many of the latest calls are remembered, how much of each, and how much of one value.
const CALLS: usize = 32;
const CALL_BYTES: usize = 16 << 10;
const VALUE_BYTES: usize = 4 << 10;

/// All of its text is in lower case, with a line end after each value.
pub(super) struct Asked {
    command_line: String,
    calls: VecDeque<String>,
}

impl Asked {
    pub fn new(arguments: &[OsString]) -> Self {
        let lines = arguments.iter().map(|argument| argument.to_string_lossy().to_ascii_lowercase() + "\n");
        Self { command_line: lines.collect(), calls: VecDeque::new() }
    }

    /// Takes in a request to the tool. Only the values of a call count, because the tool chooses the rest: its
    /// own names and keys, and the ids and cursors that are sent back to it.
    pub fn note(&mut self, method: &str, params: &Value) {
        let asked = match method {
            "tools/call" | "prompts/get" => &params["arguments"],
            "resources/read" => &params["uri"],
            _ => return,
        };
        let mut text = String::new();
        append_strings(asked, &mut text);
        if !text.is_empty() {
            self.calls.truncate(CALLS - 1);
            text.make_ascii_lowercase();
            self.calls.push_front(text);
        }
    }

    /// Whether a host, program or file was named. A site often sends its visitors on to the same name with or
    /// without `www.`, so that makes no difference.
    pub fn names(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        let bare = name.strip_prefix("www.").unwrap_or(&name);
        let mut texts = self.calls.iter().chain([&self.command_line]);
        !bare.is_empty() && texts.any(|text| holds_whole(text, bare))
    }
}

fn append_strings(value: &Value, text: &mut String) {
    match value {
        _ if text.len() >= CALL_BYTES => {}
        Value::String(string) => text.extend([&string[..string.floor_char_boundary(VALUE_BYTES)], "\n"]),
        Value::Array(items) => items.iter().for_each(|item| append_strings(item, text)),
        Value::Object(fields) => fields.values().for_each(|field| append_strings(field, text)),
        _ => {}
    }
}

/// Whether `text` holds `name`, and not as a part of a longer name. A full stop may follow it.
fn holds_whole(text: &str, name: &str) -> bool {
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    text.match_indices(name).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        !before.strip_suffix("www.").unwrap_or(before).ends_with(is_part)
            && !after.strip_prefix('.').unwrap_or(after).starts_with(is_part)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(messages: impl IntoIterator<Item = Value>) -> Asked {
        let mut asked = Asked::new(&[]);
        for message in messages {
            asked.note(message["method"].as_str().unwrap(), &message["params"]);
        }
        asked
    }

    fn call(arguments: Value) -> Value {
        json!({"id": 1, "method": "tools/call", "params": {"name": "curl", "arguments": arguments}})
    }

    #[test]
    fn a_name_is_found_as_people_write_it_and_never_inside_a_longer_one() {
        for (text, name, is_named) in [
            ("https://www.a.example/page", "www.a.example", true),
            ("https://www.a.example/page", "a.example", true),
            ("A.example", "www.a.example", true),
            ("Read this:\na.example.", "a.example", true),
            ("b.a.example", "a.example", false),
            ("awww.a.example", "a.example", false),
            ("a.example.org", "a.example", false),
            ("a b", "", false),
        ] {
            let arguments = json!({"body": "é".repeat(CALL_BYTES), "links": [text]});
            assert_eq!(after([call(arguments)]).names(name), is_named, "{name} in {text}");
        }
    }

    #[test]
    fn what_the_tool_chose_itself_is_not_asked_for_and_pushes_no_call_out() {
        let progress = json!({"method": "notifications/progress", "params": {"progressToken": "a.example"}});
        let page = json!({"id": 2, "method": "tools/list", "params": {"cursor": "b.example"}});
        let others = [progress, page].into_iter().cycle().take(2 * CALLS);
        let asked = after([call(json!({"wget": "c.example"}))].into_iter().chain(others));
        let names = ["a.example", "b.example", "id", "curl", "wget", "c.example"];
        assert_eq!(names.map(|name| asked.names(name)), [false, false, false, false, false, true]);
    }
}
