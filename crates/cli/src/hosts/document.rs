//! JSON with comments and TOML as one tree, in which every value knows its place in the text.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use mcp_verify_verifier::Digest;
use serde_json::Value;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::json;
use crate::base::text_file;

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
    /// In order. One that runs to the end of its line stops before the line break.
    pub comments: Vec<Range<usize>>,
    /// Where the commas between values are, in order.
    pub commas: Vec<usize>,
}

#[derive(Clone)]
pub struct Node {
    /// For a TOML table without braces, that of its header or its key.
    pub span: Range<usize>,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Table(Vec<Member>),
    /// A value that is not kept, known by the digest of its text: a history or a YAML alias.
    Skipped(Digest),
}

#[derive(Clone)]
pub struct Member {
    pub key: String,
    pub key_span: Range<usize>,
    pub node: Node,
}

impl Document {
    /// An error gives the line but does not quote it: it may hold a secret.
    pub fn parse(syntax: Syntax, text: String) -> Result<Self> {
        let root = Node { span: 0..0, content: Content::Table(Vec::new()) };
        let mut document = Self { syntax, text, root, comments: Vec::new(), commas: Vec::new() };
        match syntax {
            Syntax::Json => json::parse(&mut document)?,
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
            let before = self.text.bytes().take(cause.span().map_or(0, |span| span.start));
            anyhow!(
                "line {}: {}",
                before.filter(|byte| *byte == b'\n').count() + 1,
                cause.message().trim_end()
            )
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

impl Node {
    pub fn members(&self) -> Option<&[Member]> {
        if let Content::Table(members) = &self.content { Some(members) } else { None }
    }

    pub fn items(&self) -> Option<&[Node]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    /// Of two equal keys the last counts, as it does for a host.
    pub fn member(&self, key: &str) -> Option<&Member> {
        self.members()?.iter().rfind(|member| member.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        Some(&self.member(key)?.node)
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    /// A string, or a number or truth value as a program would be given it.
    pub fn word(&self) -> Option<String> {
        match &self.content {
            Content::Scalar(Value::String(text)) => Some(text.clone()),
            Content::Scalar(other) if !other.is_null() => Some(other.to_string()),
            _ => None,
        }
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Skipped(digest) => digest.to_string().into(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Table(members) => {
                members.iter().map(|it| (it.key.clone(), it.node.to_value())).collect()
            }
        }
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
    let mut members: Vec<_> = (table.iter())
        .map(|(key, value)| Member {
            key: key.get_ref().to_string(),
            key_span: key.span(),
            node: from_toml(value),
        })
        .collect();
    members.sort_by_key(|member| member.key_span.start);
    Content::Table(members)
}

pub(super) fn number_of(text: &str) -> Content {
    Content::Scalar(text.parse().map_or_else(|_| text.into(), Value::Number))
}
