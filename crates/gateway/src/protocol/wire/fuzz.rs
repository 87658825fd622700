//! The fuzz target for MCP framing.

use serde_json::Value;

use super::skim::Skim;
use super::{Id, Incoming, Reader};

pub fn seeds() -> Vec<Vec<u8>> {
    let deep =
        format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"a":{}{}}}}}"#, "[".repeat(126), "]".repeat(126));
    let lines = [
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","_meta":{},"arguments":{"n":1e400}}}"#,
        r#"[{"jsonrpc":"2.0","method":"a","method":"b"},{"jsonrpc":"2.0","id":"x","result":{},"é":null}]"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"\ud83d \\ud83d \ud83d\ude00\r"}}"#,
        r#"{"jsonrpc":"2.0","id":-0.0,"result":{"a":{"$serde_json::private::Number":"1"}}}"#,
        "\u{feff}logging {\"id\":1}\r\n\n{\"id\":2,\"Method\":\"a\",\"result\":\n{\"jsonrpc\":\"2.0\",\r\"method\":\"a\"}",
        &deep,
    ];
    lines.map(Vec::from).into()
}

pub fn framing(input: &[u8]) -> Option<()> {
    // The skimmer compares keys as they are spelt, and keeps only the start of a value.
    if input.len() < 256
        && !input.contains(&b'\\')
        && !input.contains(&b'$')
        && let Ok(Value::Object(message)) = serde_json::from_slice(input)
    {
        let mut skim = Skim::default();
        input.chunks(3).for_each(|part| skim.feed(part));
        assert_eq!(skim.envelope.id, message.get("id").and_then(Id::parse));
        assert_eq!(skim.envelope.has_method, message.contains_key("method"));
    }
    let mut accepted = None;
    for incoming in Reader::new(input) {
        let Incoming::Message(message) = incoming else { continue };
        let line = message.into_line();
        let text = str::from_utf8(&line).unwrap().strip_suffix('\n').unwrap();
        assert!(!text.contains(['\r', '\n']), "a peer could read two lines");
        let mut again = Reader::new(&*line);
        let (Some(Incoming::Message(message)), None) = (again.next(), again.next()) else {
            panic!("what was written is not one message: {text}")
        };
        assert_eq!(message.into_line(), line);
        accepted = Some(());
    }
    accepted
}
