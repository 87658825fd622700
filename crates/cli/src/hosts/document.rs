//! A config in JSON with comments or in TOML, parsed so that its text can be edited.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::json;
use super::node::{Content, Member, Node, number_of};
use crate::base::{line_of, text_file};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Toml,
}

#[derive(Clone)]
pub struct Document {
    pub syntax: Syntax,
    pub text: String,
    pub root: Node,
    /// The comments, in order. A line comment's range stops before the line break.
    pub comments: Vec<Range<usize>>,
    /// Where the commas between values are, in order.
    pub commas: Vec<usize>,
}

impl Document {
    /// Parses a config. An error gives the line's number but does not quote it, since it may hold a secret.
    pub fn parse(syntax: Syntax, text: String) -> Result<Self> {
        let mut document = Self { syntax, text, root: Node::EMPTY, comments: Vec::new(), commas: Vec::new() };
        match syntax {
            Syntax::Json => {
                document.root = json::parse(&document.text, &mut document.comments, &mut document.commas)?
            }
            Syntax::Toml => document.parse_toml()?,
        }
        ensure!(document.root.members().is_some(), "it is not an object with keys");
        Ok(document)
    }

    pub fn at(&self, keys: &[String]) -> Option<&Node> {
        keys.iter().try_fold(&self.root, |node, key| node.get(key))
    }

    fn parse_toml(&mut self) -> Result<()> {
        text_file::check_toml_size(&self.text)?;
        let table = DeTable::parse(&self.text).map_err(|cause| {
            let line = line_of(&self.text, cause.span().map_or(0, |span| span.start));
            anyhow!("line {line}: {}", cause.message().trim_end())
        })?;
        self.root.content = toml_table(table.get_ref());
        for token in toml_parser::Source::new(&self.text).lex() {
            match token.kind() {
                TokenKind::Comma => self.commas.push(token.span().start()),
                TokenKind::Comment => self.comments.push(token.span().start()..token.span().end()),
                _ => {}
            }
        }
        Ok(())
    }
}

fn from_toml(value: &toml::Spanned<DeValue<'_>>) -> Node {
    let content = match value.get_ref() {
        DeValue::String(text) => Content::Scalar(text.as_ref().into()),
        DeValue::Integer(number) => number_of(&number.to_string()),
        DeValue::Float(number) => number_of(number.as_str()),
        DeValue::Boolean(flag) => Content::Scalar((*flag).into()),
        DeValue::Datetime(time) => Content::Scalar(time.to_string().into()),
        DeValue::Array(list) => Content::List(list.iter().map(from_toml).collect()),
        DeValue::Table(table) => toml_table(table),
    };
    Node { span: value.span(), content }
}

fn toml_table(table: &DeTable<'_>) -> Content {
    let mut members = Vec::with_capacity(table.len());
    for (key, value) in table {
        members.push(Member { key: key.get_ref().to_string(), key_span: key.span(), node: from_toml(value) });
    }
    members.sort_by_key(|member| member.key_span.start);
    Content::Table(members)
}
