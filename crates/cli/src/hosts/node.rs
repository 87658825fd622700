//! The tree that JSON, TOML and YAML are parsed into. Every value knows its place in the text.

use std::ops::Range;

use mcp_verify_verifier::Digest;
use serde_json::Value;

/// This is far deeper than any config, and shallow enough for the stack.
pub const MAX_DEPTH: usize = 128;

#[derive(Clone)]
pub struct Node {
    /// The value's range in the text. For a TOML table without braces, it is that of the header or key.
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

impl Node {
    pub(super) const EMPTY: Self = Self { span: 0..0, content: Content::Table(Vec::new()) };

    pub fn members(&self) -> Option<&[Member]> {
        if let Content::Table(members) = &self.content { Some(members) } else { None }
    }

    pub fn items(&self) -> Option<&[Node]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    /// Finds a member by its key. Of two equal keys the last counts, as it does for a host.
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

pub(super) fn number_of(text: &str) -> Content {
    Content::Scalar(text.parse().map_or_else(|_| text.into(), Value::Number))
}
