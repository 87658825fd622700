//! Builds a document from JSON with comments, one token at a time, so that memory is bounded by
//! the number of values that are kept.

use std::ops::Range;

use anyhow::{Error, Result, anyhow};
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use mcp_verify_verifier::Digest;
use serde_json::Value;

use super::node::{Content, MAX_DEPTH, Member, Node, number_of};
use crate::base::line_of;
use crate::base::text_file::check_value_count;

/// Claude Code keeps past prompts in lists of this name, which can make up nearly all of its config.
const HISTORY: &str = "history";

pub fn parse(text: &str, comments: &mut Vec<Range<usize>>, commas: &mut Vec<usize>) -> Result<Node> {
    let scanner = Scanner::new(text, &ScannerOptions::default());
    let mut parser = Parser { text, scanner, comments, commas, values: 0, is_skipping: false };
    let root = parser.next()?.map_or(Ok(Node::EMPTY), |first| parser.value(first, 0))?;
    parser.next()?.map_or(Ok(root), |_| Err(parser.error("there is more text after the last bracket")))
}

struct Parser<'a> {
    text: &'a str,
    scanner: Scanner<'a>,
    comments: &'a mut Vec<Range<usize>>,
    commas: &'a mut Vec<usize>,
    values: usize,
    /// While this is set, the syntax is checked and nothing is kept.
    is_skipping: bool,
}

impl<'a> Parser<'a> {
    fn value(&mut self, token: Token<'a>, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(self.error(&format!("it is nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        self.count()?;
        let start = self.scanner.token_start();
        let content = match token {
            Token::OpenBrace => {
                Content::Table(self.sequence(&Token::CloseBrace, |this, key| this.member(key, depth + 1))?)
            }
            Token::OpenBracket => {
                Content::List(self.sequence(&Token::CloseBracket, |this, item| this.value(item, depth + 1))?)
            }
            Token::String(text) => Content::Scalar(text.into_owned().into()),
            Token::Number(number) => number_of(number),
            Token::Boolean(flag) => Content::Scalar(flag.into()),
            Token::Null => Content::Scalar(Value::Null),
            _ => return Err(self.error("a value is missing")),
        };
        Ok(Node { span: start..self.scanner.token_end(), content })
    }

    fn member(&mut self, token: Token<'a>, depth: usize) -> Result<Member> {
        let key = match token {
            Token::String(key) => key.into_owned(),
            Token::Word(key) | Token::Number(key) => key.into(),
            _ => return Err(self.error("a key is missing")),
        };
        let key_span = self.span();
        if self.expect()? != Token::Colon {
            return Err(self.error("a colon is missing"));
        }
        let first = self.expect()?;
        let skips = !self.is_skipping && key == HISTORY && first == Token::OpenBracket;
        self.is_skipping |= skips;
        let mut node = self.value(first, depth)?;
        if skips {
            self.is_skipping = false;
            node.content = Content::Skipped(Digest::of(&self.text[node.span.clone()]));
        }
        Ok(Member { key, key_span, node })
    }

    /// Parses the items up to `end`. A trailing comma is allowed. A missing one is not, since no host accepts
    /// that and edits rely on the commas.
    fn sequence<T>(
        &mut self,
        end: &Token<'a>,
        item: impl Fn(&mut Self, Token<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut token = self.expect()?;
        while token != *end {
            let item = item(self, token)?;
            items.extend((!self.is_skipping).then_some(item));
            token = self.expect()?;
            if token == Token::Comma {
                self.commas.extend((!self.is_skipping).then(|| self.scanner.token_start()));
                token = self.expect()?;
            } else if token != *end {
                return Err(self.error("a comma or a closing bracket is missing"));
            }
        }
        items.shrink_to_fit();
        Ok(items)
    }

    fn expect(&mut self) -> Result<Token<'a>> {
        self.next()?.ok_or_else(|| self.error("the file ends before its last bracket"))
    }

    /// Reads the next token that is not a comment.
    fn next(&mut self) -> Result<Option<Token<'a>>> {
        loop {
            let scanned = self.scanner.scan();
            match scanned.map_err(|cause| anyhow!("line {}: {}", cause.line_display(), cause.kind()))? {
                // Some hosts end the comment there, and so would read settings that we do not.
                Some(Token::CommentLine(comment)) if comment.contains(['\u{2028}', '\u{2029}']) => {
                    return Err(self.error("a comment holds an unusual line break; save it with LF or CRLF"));
                }
                Some(Token::CommentLine(_) | Token::CommentBlock(_)) => {
                    self.count()?;
                    let span = self.span();
                    self.comments.extend((!self.is_skipping).then_some(span));
                }
                token => return Ok(token),
            }
        }
    }

    fn count(&mut self) -> Result<()> {
        self.values += usize::from(!self.is_skipping);
        check_value_count(self.values)
    }

    fn span(&self) -> Range<usize> {
        self.scanner.token_start()..self.scanner.token_end()
    }

    fn error(&self, what: &str) -> Error {
        anyhow!("line {}: {what}", line_of(self.text, self.scanner.token_start()))
    }
}
