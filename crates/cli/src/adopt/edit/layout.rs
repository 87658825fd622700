//! Writes and removes values in the style of the text around them. `toml_edit` cannot do this, since it drops
//! carriage returns and reorders dotted keys, and undoing needs the exact ranges that changed.

use std::ops::Range;

use serde_json::Value;

use super::splice::Splice;
use crate::hosts::{Document, Member, Node, Syntax};

/// A key, and its value as text.
pub type Field = (String, String);

impl Document {
    pub(super) fn source(&self, node: &Node) -> &str {
        &self.text[node.span.clone()]
    }

    pub(super) fn literal(&self, value: &Value) -> String {
        match value {
            Value::String(text) if self.syntax == Syntax::Toml => toml::Value::from(&**text).to_string(),
            Value::Array(items) => {
                format!("[{}]", items.iter().map(|it| self.literal(it)).collect::<Vec<_>>().join(", "))
            }
            Value::Object(map) => self.inline(&self.fields(map)),
            other => other.to_string(),
        }
    }

    pub(super) fn fields(&self, map: &serde_json::Map<String, Value>) -> Vec<Field> {
        map.iter().map(|(key, value)| (key.clone(), self.literal(value))).collect()
    }

    pub(super) fn inline(&self, fields: &[Field]) -> String {
        format!("{{ {} }}", self.pairs(fields).join(", "))
    }

    /// The comma and spacing to put between two values, of which one starts at `at`.
    pub(super) fn separator(&self, at: usize) -> String {
        self.indent(at).map_or(", ".into(), |indent| format!(",{}{indent}", self.newline()))
    }

    /// Deletes a range but for its comments, and puts `text` where it started.
    pub(super) fn cut(&self, range: Range<usize>, text: &str) -> Vec<Splice> {
        let (mut splices, mut from, mut text) = (Vec::new(), range.start, text);
        for comment in self.comments.iter().filter(|comment| range.contains(&comment.start)) {
            let mut start = from + self.text[from..comment.start].trim_end_matches([' ', '\t']).len();
            // A comment on a line of its own stays on one.
            let has_own_line = self.text[..start].ends_with('\n');
            if has_own_line && (!text.is_empty() || !self.text[..from].ends_with('\n')) {
                start = from.max(self.text[..start - 1].trim_end_matches('\r').len());
            }
            splices.push(Splice::new(from..start, std::mem::take(&mut text)));
            let is_block = self.text[comment.clone()].starts_with("/*");
            from = if is_block { comment.end } else { self.line_end(comment.end) };
        }
        splices.push(Splice::new(from..range.end.max(from), text));
        splices.retain(|splice| !splice.range.is_empty() || !splice.text.is_empty());
        splices
    }

    /// Adds a key to `table`, after `member`.
    pub(super) fn add_after(&self, table: &Node, member: &Member, field: Field) -> Splice {
        let (key, end, pair) = (member.key_span.start, member.node.span.end, self.pairs(&[field]).concat());
        if self.is_braced(table) {
            return Splice::new(end..end, self.separator(key) + &pair);
        }
        let end = end + self.text[end..self.line_end(end)].trim_end_matches(['\r', '\n']).len();
        // What is before the key is an indent, or the start of a dotted key.
        Splice::new(end..end, [self.newline(), &self.text[self.line_start(key)..key], &pair].concat())
    }

    /// Removes members, which must leave one before them.
    pub(super) fn remove(&self, table: &Node, members: &[&Member]) -> Vec<Splice> {
        let is_staying = |other: &&Member| members.iter().all(|member| member.key_span != other.key_span);
        let last =
            table.members().unwrap_or_default().iter().rfind(is_staying).map(|last| last.key_span.start);
        let is_followed = |member: &Member| last > Some(member.key_span.start);
        members.iter().flat_map(|member| self.remove_one(table, member, is_followed(member))).collect()
    }

    fn remove_one(&self, table: &Node, member: &Member, is_followed: bool) -> Vec<Splice> {
        let key = member.key_span.start;
        let next_comma = self.commas.iter().find(|comma| **comma >= member.node.span.end);
        if let Some(end) = next_comma.filter(|_| is_followed && self.is_braced(table)).map(|comma| comma + 1)
        {
            let has_own_lines =
                self.indent(key).is_some() && self.text[end..self.line_end(end)].trim().is_empty();
            return self
                .cut(if has_own_lines { self.line_start(key)..self.line_end(end) } else { key..end }, "");
        }
        if self.is_braced(table) {
            let comma = self.commas.iter().rfind(|comma| **comma < member.key_span.start);
            return self.cut(*comma.unwrap_or(&member.key_span.start)..member.node.span.end, "");
        }
        self.statements(member).into_iter().flat_map(|lines| self.cut(self.with_gap(lines), "")).collect()
    }

    /// Puts entries in the place of one. `keys` lead to `table`.
    pub(super) fn replace(
        &self,
        keys: &[String],
        table: &Node,
        member: &Member,
        entries: &[(&str, Vec<Field>)],
    ) -> Vec<Splice> {
        let (key, newline) = (member.key_span.start, self.newline());
        let each = |text: &dyn Fn(&str, &[Field]) -> String| {
            entries.iter().map(|(name, it)| text(name, it)).collect::<Vec<_>>()
        };
        let pair = |name: &str, body: String| self.pairs(&[(name.into(), body)]).concat();
        if self.is_braced(table) {
            let first = member.node.members().and_then(<[_]>::first);
            let indents = self.indent(key).zip(first.and_then(|first| self.indent(first.key_span.start)));
            let texts = each(&|name, fields| match indents {
                Some((outer, inner)) => {
                    let lines = self.pairs(fields).join(&format!(",{newline}{inner}"));
                    pair(name, format!("{{{newline}{inner}{lines}{newline}{outer}}}"))
                }
                None => pair(name, self.inline(fields)),
            });
            // The old entry's comments go inside the first new one.
            let (text, end) = (texts.join(&self.separator(key)), member.node.span.end);
            let (opening, rest) =
                text.split_at(entries.first().map_or(0, |(name, _)| pair(name, "{".into()).len()));
            let last = self.comments.iter().rfind(|comment| (key..end).contains(&comment.start));
            let is_on_new_line = last.is_some_and(|comment| !self.text[comment.clone()].starts_with("/*"));
            let rest =
                Splice::new(end..end, rest.strip_prefix(newline).filter(|_| is_on_new_line).unwrap_or(rest));
            return self.cut(key..end, opening).into_iter().chain([rest]).collect();
        }
        let statements = self.statements(member);
        let Some((first, others)) = statements.split_first() else { return Vec::new() };
        let text = if self.text[first.clone()].trim_start().starts_with('[') {
            let path: String = keys.iter().map(|key| self.key(key) + ".").collect();
            each(&|name, fields| {
                format!("[{path}{}]{newline}{}{newline}", self.key(name), self.pairs(fields).join(newline))
            })
            .join(newline)
        } else {
            let start = &self.text[self.line_start(key)..key];
            each(&|name, fields| [start, &pair(name, self.inline(fields)), newline].concat()).concat()
        };
        let others = others.iter().flat_map(|lines| self.cut(self.with_gap(lines.clone()), ""));
        self.cut(first.clone(), &text).into_iter().chain(others).collect()
    }

    /// The whole lines of TOML that define a member, in order.
    fn statements(&self, member: &Member) -> Vec<Range<usize>> {
        let lines = |start: usize| self.line_start(start)..self.line_end(member.node.span.end);
        let Some(members) = member.node.members().filter(|_| !self.is_braced(&member.node)) else {
            return vec![lines(member.key_span.start.max(member.node.span.start))];
        };
        let header = self.source(&member.node).starts_with('[').then(|| lines(member.node.span.start));
        let mut all: Vec<_> =
            header.into_iter().chain(members.iter().flat_map(|it| self.statements(it))).collect();
        all.sort_by_key(|lines| lines.start);
        all
    }

    /// Extends a range of lines over the blank lines before it.
    fn with_gap(&self, lines: Range<usize>) -> Range<usize> {
        self.line_end(self.text[..lines.start].trim_end().len()).min(lines.start)..lines.end
    }

    pub(super) fn pairs(&self, fields: &[Field]) -> Vec<String> {
        let sign = if self.syntax == Syntax::Toml { " = " } else { ": " };
        fields.iter().map(|(key, value)| [&self.key(key), sign, value].concat()).collect()
    }

    fn key(&self, key: &str) -> String {
        match self.syntax {
            Syntax::Json => Value::from(key).to_string(),
            Syntax::Toml => toml_edit::Key::new(key).to_string(),
        }
    }

    fn is_braced(&self, table: &Node) -> bool {
        self.source(table).starts_with('{')
    }

    /// The indentation before `at`, or `None` unless `at` is the first thing on its line.
    fn indent(&self, at: usize) -> Option<&str> {
        Some(&self.text[self.line_start(at)..at]).filter(|before| before.trim().is_empty())
    }

    fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |end| end + 1)
    }

    /// The offset just after the line break that follows `at`.
    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |end| at + end + 1)
    }
}
