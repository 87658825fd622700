//! Writes JSON. `serde_json` looks at a string byte by byte, which was a quarter of the guard's
//! time on a large result; this skips plain text a block at a time.

use std::io::{self, Write};

use serde_json::Value;

/// Bytes that are tested together, which lets the compiler use vector instructions.
const BLOCK: usize = 16;

/// Writes `{"key":value,…}`.
pub fn object<'a, W: Write>(
    members: impl Iterator<Item = (&'a str, &'a Value)>,
    output: &mut W,
) -> io::Result<()> {
    output.write_all(b"{")?;
    for (index, (key, member)) in members.enumerate() {
        output.write_all(if index == 0 { b"" } else { b"," })?;
        string(key, output)?;
        output.write_all(b":")?;
        value(member, output)?;
    }
    output.write_all(b"}")
}

fn value<W: Write>(item: &Value, output: &mut W) -> io::Result<()> {
    match item {
        Value::String(text) => string(text, output),
        Value::Object(members) => object(members.iter().map(|(key, member)| (key.as_str(), member)), output),
        Value::Array(items) => {
            output.write_all(b"[")?;
            for (index, item) in items.iter().enumerate() {
                output.write_all(if index == 0 { b"" } else { b"," })?;
                value(item, output)?;
            }
            output.write_all(b"]")
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => Ok(serde_json::to_writer(output, item)?),
    }
}

fn string(text: &str, output: &mut impl Write) -> io::Result<()> {
    output.write_all(b"\"")?;
    let mut rest = text.as_bytes();
    loop {
        let (plain, special) = rest.split_at(plain_length(rest));
        output.write_all(plain)?;
        match special.first() {
            None => return output.write_all(b"\""),
            Some(b'\n') => output.write_all(br"\n"),
            Some(b'\r') => output.write_all(br"\r"),
            Some(b'\t') => output.write_all(br"\t"),
            Some(&byte @ (b'"' | b'\\')) => output.write_all(&[b'\\', byte]),
            Some(control) => write!(output, "\\u{control:04x}"),
        }?;
        rest = &special[1..];
    }
}

/// How many of the first bytes need no escape.
fn plain_length(bytes: &[u8]) -> usize {
    let mark = |&byte: &u8| u8::from((byte < b' ') | (byte == b'"') | (byte == b'\\'));
    let is_plain = |block: &&[u8; BLOCK]| block.iter().fold(0, |any, byte| any | mark(byte)) == 0;
    let skipped = bytes.as_chunks().0.iter().take_while(is_plain).count() * BLOCK;
    skipped + bytes[skipped..].iter().take_while(|byte| mark(byte) == 0).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn what_is_written_is_one_line_that_parses_to_the_same(
            text in r#"([ -~]{0,40}[\x00-\x20"\\\x7fé😀]){0,8}[a-z]{0,20}"#,
        ) {
            let original = json!({&text: [&text, 1.5, null, [], {}], "": {"a": true}});
            let mut written = Vec::new();
            value(&original, &mut written).unwrap();
            prop_assert!(written.iter().all(|byte| *byte >= b' '));
            prop_assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), original);
        }
    }
}
