//! Changes the start of an entry's command. The arguments after it are not touched.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::GuardedEntry;
use super::splice::{self, ReverseSplice, Splice};
use crate::hosts::{Document, Node, Server};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RewriteCommand {
    pub keys: Vec<String>,
    pub tool: String,
    /// The words that were replaced.
    pub old: Vec<String>,
    /// How many of the old words were in the `command` string.
    joined: usize,
    /// The old `command` string with its own quotes and spaces, if all of its words were replaced.
    line: Option<String>,
    had_args: bool,
    reverse: Vec<ReverseSplice>,
}

impl RewriteCommand {
    /// Puts `new`, which runs `tool`, in the place of the entry's first `count` words.
    pub fn apply(
        document: &Document,
        keys: &[String],
        count: usize,
        tool: &str,
        new: &[String],
    ) -> Result<(Document, Self)> {
        let entry = document.at(keys).context("it is gone")?;
        let Server::Local(local) = Server::of(entry) else { bail!("it has no command") };
        let (old, kept) = local.words.split_at(count);
        let separator = (!kept.is_empty()).then(|| "--".to_owned());
        let words: Vec<_> = new.iter().cloned().chain(separator).chain(kept.iter().cloned()).collect();
        let mut splices = command_splices(document, entry, &words, local.joined.min(1), None, true)?;
        let edited = apply(document, keys, &mut splices)?;
        // The old `command` string is not kept if it holds words that may be secret.
        let is_plain = local.joined <= count;
        let (table, key) = entry.command_field();
        let step = Self {
            keys: keys.into(),
            tool: tool.into(),
            old: old.into(),
            joined: local.joined,
            line: table.get(key).and_then(Node::word).filter(|_| is_plain),
            had_args: table.get("args").is_some(),
            reverse: if is_plain {
                splice::reverse(document, &splices, anchor(&edited, keys)?, &[])
            } else {
                Vec::new()
            },
        };
        Ok((edited, step))
    }

    pub(super) fn undo(&self, document: &Document) -> Result<Option<Document>> {
        let guarded = GuardedEntry::at(document, &self.keys, "run").filter(|it| it.tools == [&*self.tool]);
        let (Some(guarded), Some(entry)) = (guarded, document.at(&self.keys)) else { return Ok(None) };
        let words = [&self.old, &guarded.local.words[guarded.args_from..]].concat();
        let joined = self.joined.clamp(1, words.len());
        let mut splices = command_splices(document, entry, &words, joined, self.line.clone(), self.had_args)?;
        let meant = apply(document, &self.keys, &mut splices)?;
        Ok(Some(splice::restore(document, &self.reverse, anchor(document, &self.keys)?, |_| None, meant)))
    }
}

/// The offset of an entry's command, from which reverse splices are measured.
pub(super) fn anchor(document: &Document, keys: &[String]) -> Result<usize> {
    Ok(document.at(keys).and_then(|entry| entry.get("command")).context("it has no command")?.span.start)
}

fn apply(document: &Document, keys: &[String], splices: &mut [Splice]) -> Result<Document> {
    splice::apply(document, splices, keys, &["command", "args"])
}

/// Makes the splices that give an entry these words. If its `command` is a string, that gets the first
/// `joined` of them, written as `line` if one is given.
fn command_splices(
    document: &Document,
    entry: &Node,
    words: &[String],
    joined: usize,
    line: Option<String>,
    keep_args: bool,
) -> Result<Vec<Splice>> {
    let (table, key) = entry.command_field();
    let command = table.member(key).context("it has no command")?;
    if command.node.items().is_some() {
        return Ok(list_splices(document, &command.node, words));
    }
    let (start, args) = words.split_at(joined);
    let line = line.unwrap_or_else(|| join(start));
    let mut splices = vec![Splice::new(command.node.span.clone(), document.literal(&line.into()))];
    match table.member("args") {
        None if args.is_empty() => {}
        None => {
            splices.push(document.add_after(table, command, ("args".into(), document.literal(&args.into()))))
        }
        Some(added) if args.is_empty() && !keep_args && added.key_span.start > command.key_span.start => {
            splices.extend(document.remove(table, &[added]));
        }
        Some(list) => splices.extend(list_splices(document, &list.node, args)),
    }
    Ok(splices)
}

fn list_splices(document: &Document, list: &Node, words: &[String]) -> Vec<Splice> {
    let Some(items) = list.items() else {
        return vec![Splice::new(list.span.clone(), document.literal(&words.into()))];
    };
    let is_same = |(item, word): &(&Node, &String)| item.word().as_ref() == Some(word);
    let common = items.iter().rev().zip(words.iter().rev()).take_while(is_same).count();
    let (old, kept) = items.split_at(items.len() - common);
    let new: Vec<_> =
        words[..words.len() - common].iter().map(|word| document.literal(&word.as_str().into())).collect();
    let paired = old.len().min(new.len());
    let mut splices: Vec<_> =
        old.iter().zip(&new).map(|(item, text)| Splice::new(item.span.clone(), text)).collect();

    let separator = items.last().map_or(", ".into(), |last| document.separator(last.span.start));
    let more = new[paired..].join(&separator);
    let (range, text) = match (old[..paired].last(), kept.first()) {
        _ if old.len() == new.len() => return splices,
        (Some(last), _) => {
            let text = if more.is_empty() { more } else { separator + &more };
            (last.span.end..old[old.len() - 1].span.end, text)
        }
        (None, Some(next)) => {
            (items[0].span.start..next.span.start, if more.is_empty() { more } else { more + &separator })
        }
        (None, None) if old.is_empty() => (list.span.start + 1..list.span.start + 1, more),
        (None, None) => (list.span.start + 1..list.span.end - 1, more),
    };
    splices.extend(document.cut(range, &text));
    splices
}

/// Joins words into a command line, quoting only where needed so that a placeholder stays as it was typed.
fn join(words: &[String]) -> String {
    let quote = |word: &String| {
        let is_bare =
            !word.is_empty() && !word.starts_with('#') && !word.contains([' ', '\t', '\n', '"', '\'', '\\']);
        if is_bare || words.len() == 1 { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}
