//! Reads YAML into the same tree as JSON and TOML. It is never edited, so a value knows only
//! where its line starts.

use anyhow::{Context, Result, anyhow, bail, ensure};
use mcp_verify_verifier::Digest;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::Value;

use super::node::{Content, MAX_DEPTH, Member, Node};
use crate::base::text_file::check_value_count;

/// The members of every document in the text, as one table.
pub fn parse(text: &str) -> Result<Node> {
    let lines = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let mut reader = Reader { events: Parser::new_from_str(text), lines, values: 0 };
    let mut members = Vec::new();
    while let Some(document) = reader.node(0)? {
        match document.content {
            Content::Table(more) => members.extend(more),
            Content::Scalar(Value::Null) => {}
            _ => bail!("it is not an object with keys"),
        }
    }
    Ok(Node { span: 0..0, content: Content::Table(members) })
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// Where each line starts.
    lines: Vec<usize>,
    values: usize,
}

impl Reader<'_> {
    /// Reads the next value. Returns `None` at the end of a list, of a table or of the text.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        ensure!(depth <= MAX_DEPTH, "it is nested deeper than the limit of {MAX_DEPTH} levels");
        while let Some(event) = self.events.next_event() {
            let (event, span) =
                event.map_err(|cause| anyhow!("line {}: {}", cause.marker().line(), cause.info()))?;
            self.values += 1;
            check_value_count(self.values)?;
            let line = span.start.line();
            let content = match event {
                Event::Scalar(text, ScalarStyle::Plain, ..) if ["", "~", "null"].contains(&&*text) => {
                    Content::Scalar(Value::Null)
                }
                Event::Scalar(text, ..) => Content::Scalar(text.into_owned().into()),
                // Expanding aliases can multiply a file's size. An entry that needs one is reported.
                Event::Alias(anchor) => Content::Skipped(Digest::of(anchor.to_string())),
                Event::SequenceStart(..) => Content::List(
                    std::iter::from_fn(|| self.node(depth + 1).transpose()).collect::<Result<_>>()?,
                ),
                Event::MappingStart(..) => {
                    let mut members = Vec::new();
                    while let Some(key) = self.node(depth + 1)? {
                        let member = key.word().zip(self.node(depth + 1)?);
                        let (name, node) =
                            member.with_context(|| format!("line {line}: a key is not text"))?;
                        members.push(Member { key: name, key_span: key.span, node });
                    }
                    Content::Table(members)
                }
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => break,
                _ => continue,
            };
            let start = self.lines.get(line.saturating_sub(1)).copied().unwrap_or_default();
            return Ok(Some(Node { span: start..start, content }));
        }
        Ok(None)
    }
}
