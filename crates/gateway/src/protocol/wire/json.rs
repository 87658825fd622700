//! Writes JSON. `serde_json` looks at a string byte by byte, which was a quarter of the guard's
//! time on a large result; this copies plain text a block at a time, and escapes the rest without branching.

use std::io::{self, Write};
use std::sync::LazyLock;

use mcp_verify_policy::ascii;
use serde_json::Value;

/// Bytes that are tested and copied together.
const BLOCK: usize = 16;

/// How each byte is written within a string: the bytes, padded so that one move copies them, and their number.
static SPELLINGS: LazyLock<[([u8; 8], u8); 256]> = LazyLock::new(|| {
    std::array::from_fn(|byte| {
        let spelling = match byte as u8 {
            b'\n' => br"\n".into(),
            b'\r' => br"\r".into(),
            b'\t' => br"\t".into(),
            byte @ (b'"' | b'\\') => vec![b'\\', byte],
            control @ ..b' ' => format!("\\u{control:04x}").into_bytes(),
            byte => vec![byte],
        };
        let mut padded = [0; 8];
        padded[..spelling.len()].copy_from_slice(&spelling);
        (padded, spelling.len() as u8)
    })
});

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
    let (spellings, mut buffer) = (&*SPELLINGS, [0; 8 * BLOCK]);
    let (blocks, rest) = text.as_bytes().as_chunks();
    let mut write_escaped = |bytes: &[u8], output: &mut _| {
        let mut length = 0;
        for &byte in bytes {
            let (padded, used) = &spellings[usize::from(byte)];
            buffer[length..length + padded.len()].copy_from_slice(padded);
            length += usize::from(*used);
        }
        Write::write_all(output, &buffer[..length])
    };
    output.write_all(b"\"")?;
    for block in blocks {
        if is_plain(block) { output.write_all(block) } else { write_escaped(block, output) }?;
    }
    write_escaped(rest, output)?;
    output.write_all(b"\"")
}

#[inline]
fn is_plain(block: &[u8; BLOCK]) -> bool {
    !ascii::any_in(block, &[0..=0x1f, b'"'..=b'"', b'\\'..=b'\\'])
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
            text in r#"([ -~]{0,40}[\x00-\x20"\\\x7fé😀]{1,40}){0,8}[a-z]{0,20}"#,
        ) {
            let original = json!({&text: [&text, 1.5, null, [], {}], "": {"a": true}});
            let mut written = Vec::new();
            value(&original, &mut written).unwrap();
            prop_assert!(written.iter().all(|byte| *byte >= b' '));
            prop_assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), original);
        }
    }
}
