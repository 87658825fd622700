//! Makes cleaning reversible, so that a text which a model reads and writes back ends as it was.
//!
//! Whatever the sanitiser takes out of a server's message leaves a stand-in. When the model sends the stand-in
//! back to that server, the original takes its place again. A call in which that cannot be done is refused.

mod origin;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use serde_json::Value;

pub use origin::Origin;
use syntax::{BRACKET, Mark, Quoting, TAG_DIGITS};

use super::report::Action;
use super::{Finding, Report, Sanitizer, TANGLED, hidden};

/// How much the stand-ins of one message may add to it, and restoring them to a call.
const MAX_GROWTH: usize = 32 << 20;
/// Past this size, everything kept for a server is dropped, and earlier stand-ins are refused.
const MAX_KEPT: usize = 64 << 20;
/// About what a map entry takes besides its text.
const ENTRY_SIZE: usize = 128;
/// How many of the places that one secret was read from are remembered.
const MAX_ORIGINS: usize = 256;
/// A stand-in can hide one from an earlier step of cleaning, and cleaning has fewer steps than this.
const MAX_NESTING: usize = 3 * super::MAX_PASSES;

/// Where a server can send what it is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// It runs here, with no network.
    Offline,
    /// It runs here, and may reach some hosts.
    #[default]
    Network,
    /// It runs on another machine.
    Remote,
}

/// Why a text cannot go to the server as the model wrote it, or to the model at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unrestorable {
    /// A stand-in is not one of this connection's, or has been changed. It holds the setting that would prevent it.
    #[error(
        "it holds a placeholder that this server did not give on this connection, and writing it would destroy \
         the text that it stands for; read that text again through this server, or set {0}"
    )]
    Unknown(&'static str),
    /// A secret would go somewhere other than where it came from.
    #[error(
        "it holds the placeholder of a secret, which is restored only where it was read; leave the placeholder \
         out, or set secrets = \"warn\""
    )]
    Elsewhere,
    /// A secret that holds line breaks or escapes would go into a JSON string, or out of one.
    #[error(
        "it moves the placeholder of a secret into or out of quotes, where the secret would need other escapes; \
         keep its line as it was read, or set secrets = \"warn\""
    )]
    Requoted,
    /// It holds the placeholder for a header's value.
    #[error(
        "it holds the placeholder of a header's value, which is never restored; leave it out, or change `headers`"
    )]
    Header,
    /// It holds a text that was cut.
    #[error(
        "it holds a text that was cut, and writing it would lose the rest; read the text in parts, or raise the \
         token limit that the cut names, such as result_tokens"
    )]
    Cut,
    /// It repeats the notice that followed a result.
    #[error(
        "it repeats a notice of mcp-verify's, which is no part of the text; leave it out, or set hidden_text and secrets to \"warn\""
    )]
    Notice,
    /// The stand-ins, or what they stand for, are too large.
    #[error(
        "it holds more hidden text or secrets than 32 MiB of stand-ins can mark; ask for less, or set hidden_text = \"warn\""
    )]
    TooLarge,
}

/// What has been taken out of one server's messages. It is not `Debug`, because it holds secrets.
#[derive(Default)]
pub struct StandIns {
    /// Decides where a secret may be restored.
    pub reach: Reach,
    /// Makes tags with a random key, so that a tag says nothing of its text and is of no use on another connection.
    hasher: RandomState,
    kept: HashMap<u64, Kept>,
    /// Hashes of the strings that were shown with a secret's stand-in in them.
    shown: HashSet<u64>,
    size: usize,
    /// The origin of the value that is being cleaned, and how much it has grown.
    origin: Arc<Origin>,
    growth: usize,
}

struct Kept {
    text: String,
    finding: Finding,
    origins: Vec<Arc<Origin>>,
    /// How it was quoted where it was shown. It is empty for a text that JSON would not escape.
    quotings: Vec<Quoting>,
}

/// Decides whether one kept text may be restored. The quoting is `None` within another kept text.
type Permit<'a> = &'a dyn Fn(&Kept, Option<Quoting>) -> Result<(), Unrestorable>;

impl StandIns {
    /// Starts with nothing kept.
    pub fn new(reach: Reach) -> Self {
        Self { reach, ..Self::default() }
    }

    /// Cleans every string and key of a server's value, and leaves a stand-in wherever it takes something out.
    /// After an error the value is still safe, but is no longer whole and must be discarded.
    pub fn clean(
        &mut self,
        sanitizer: &Sanitizer,
        value: &mut Value,
        origin: &Arc<Origin>,
    ) -> Result<Report, Unrestorable> {
        if self.size > MAX_KEPT {
            *self = Self { hasher: self.hasher.clone(), ..Self::new(self.reach) };
        }
        (self.origin, self.growth) = (origin.clone(), 0);
        let mut report = Report::default();
        sanitizer.walk(value, &mut Some(self), &mut report);
        if !report.is_clean() {
            self.size += origin.size();
        }
        if self.growth > MAX_GROWTH { Err(Unrestorable::TooLarge) } else { Ok(report) }
    }

    /// Puts the originals back into the `arguments` of a call, or the like. Returns `None` if they hold no stand-in.
    ///
    /// A secret is restored only in a call that names the place which it was read from. A server with no network
    /// also gets it in an unchanged copy of the string that held it. Only an argument that `is_declared` accepts
    /// names a place, since a tool ignores any other.
    pub fn restore_arguments(
        &self,
        arguments: &Value,
        is_declared: impl Fn(&str) -> bool,
    ) -> Result<Option<Value>, Unrestorable> {
        self.restore(arguments, &Origin::of(arguments).only(is_declared), self.reach == Reach::Offline)
    }

    /// Whether a value holds a stand-in, or another mark that has a meaning when it is sent back.
    pub fn are_in(value: &Value) -> bool {
        let is_in = |text: &str| syntax::marks(text).next().is_some();
        match value {
            Value::String(text) => is_in(text),
            Value::Array(items) => items.iter().any(Self::are_in),
            Value::Object(map) => map.iter().any(|(key, value)| is_in(key) || Self::are_in(value)),
            _ => false,
        }
    }

    /// Puts the originals back into a field of the protocol, such as a resource's URI or a task's id. A secret is
    /// restored only in an unchanged copy of the string that held it.
    pub fn restore_field(&self, field: &Value) -> Result<Option<Value>, Unrestorable> {
        self.restore(field, &Origin::default(), true)
    }

    fn restore(&self, value: &Value, place: &Origin, may_copy: bool) -> Result<Option<Value>, Unrestorable> {
        if !Self::are_in(value) {
            return Ok(None);
        }
        let mut room = MAX_GROWTH;
        let restored = map_strings(value, &mut |text| {
            let is_copy = may_copy && self.shown.contains(&self.hasher.hash_one(text));
            let permit = |kept: &Kept, quoting: Option<Quoting>| {
                if kept.finding != Finding::Secret || is_copy {
                    Ok(())
                } else if !kept.origins.iter().any(|origin| origin.is_named_by(place)) {
                    Err(Unrestorable::Elsewhere)
                } else if quoting
                    .is_some_and(|now| !kept.quotings.is_empty() && !kept.quotings.contains(&now))
                {
                    Err(Unrestorable::Requoted)
                } else {
                    Ok(())
                }
            };
            let mut restored = String::with_capacity(text.len());
            self.expand(text, &permit, 0, &mut room, &mut restored).map(|()| restored)
        });
        restored.map(Some)
    }

    /// Appends the text to `output` with its stand-ins replaced, which may take `room` bytes in all.
    fn expand(
        &self,
        text: &str,
        permit: Permit<'_>,
        depth: usize,
        room: &mut usize,
        output: &mut String,
    ) -> Result<(), Unrestorable> {
        let (mut from, mut quoting) = (0, Quoting::default());
        for (range, mark) in syntax::marks(text) {
            quoting = quoting.after(&text[from..range.start]);
            output.push_str(&text[from..range.start]);
            from = range.end;
            match mark {
                Mark::Character(c) => output.push(c),
                Mark::Tagged(tag, finding) => {
                    let kept = self.kept.get(&tag).filter(|_| depth < MAX_NESTING);
                    let kept = kept.ok_or(Unrestorable::Unknown(finding.setting()))?;
                    permit(kept, (depth == 0).then_some(quoting))?;
                    *room = room.checked_sub(kept.text.len()).ok_or(Unrestorable::TooLarge)?;
                    self.expand(&kept.text, permit, depth + 1, room, output)?;
                }
                Mark::Refused(why) => return Err(why),
            }
        }
        output.push_str(&text[from..]);
        Ok(())
    }

    /// Whether the message will be refused for the size of its stand-ins, so that cleaning this text is wasted work.
    pub(super) fn overflows(&mut self, text: &str) -> bool {
        // No stand-in is shorter than that of a bracket.
        let most = MAX_GROWTH / BRACKET.len();
        if self.growth <= MAX_GROWTH && text.len() > most && hidden::find(text).nth(most).is_some() {
            self.growth = MAX_GROWTH + 1;
        }
        self.growth > MAX_GROWTH
    }

    /// Escapes whatever the server wrote that would be taken for a mark on its way back. The first step of cleaning.
    pub(super) fn escape(&mut self, text: &str, report: &mut Report) -> Option<String> {
        let (mut escaped, mut from) = (String::new(), 0);
        for (range, mark) in syntax::marks(text) {
            // The transport has put these in the place of a remote server's headers.
            if mark == Mark::Refused(Unrestorable::Header) && self.reach == Reach::Remote
                || self.growth > MAX_GROWTH
            {
                continue;
            }
            // A tagged stand-in holds a second mark, so each of its brackets is escaped.
            escaped.extend([&text[from..range.start], &text[range.clone()].replace('[', BRACKET)]);
            from = range.end;
            self.growth += 2 * BRACKET.len();
            report.add(Action::Escaped, "literal placeholder");
        }
        (from > 0).then(|| escaped + &text[from..])
    }

    /// Writes the stand-in for one finding.
    pub(super) fn write(&mut self, output: &mut String, finding: Finding, kind: &str, original: &str) {
        if self.growth > MAX_GROWTH {
            return;
        }
        let before = output.len();
        if finding == Finding::Hidden && hidden::is_wordless(original) {
            syntax::write_characters(output, original);
        } else {
            syntax::write_tagged(output, finding, kind, self.keep(finding, original));
        }
        self.growth += output.len() - before;
    }

    fn keep(&mut self, finding: Finding, original: &str) -> u64 {
        let tag = self.hasher.hash_one((original, finding == Finding::Secret)) >> (64 - 4 * TAG_DIGITS);
        let kept = self.kept.entry(tag).or_insert_with(|| {
            self.size += ENTRY_SIZE + original.len();
            self.growth += ENTRY_SIZE;
            Kept { text: original.into(), finding, origins: Vec::new(), quotings: Vec::new() }
        });
        let is_listed = kept.origins.last().is_some_and(|last| Arc::ptr_eq(last, &self.origin));
        if finding == Finding::Secret && !is_listed {
            kept.origins.drain(..kept.origins.len().saturating_sub(MAX_ORIGINS - 1));
            kept.origins.push(self.origin.clone());
            self.size += size_of::<Arc<Origin>>();
        }
        tag
    }

    /// Checks that a cleaned text would be restored to its original, and notes that it is being shown.
    pub(super) fn confirm(&mut self, cleaned: &str, original: &str) -> bool {
        if self.growth > MAX_GROWTH {
            return true;
        }
        let (mut restored, mut room) = (String::with_capacity(original.len()), usize::MAX);
        let is_faithful = match self.expand(cleaned, &|_, _| Ok(()), 0, &mut room, &mut restored) {
            Ok(()) => restored == original,
            // Such a text is refused on its way back, and so cannot do damage.
            Err(why) => why == Unrestorable::Header,
        };
        if is_faithful && room < usize::MAX && self.shown.insert(self.hasher.hash_one(cleaned)) {
            self.size += 2 * size_of::<u64>();
            self.note_quotings(cleaned);
        }
        is_faithful
    }

    fn note_quotings(&mut self, shown: &str) {
        let (mut from, mut quoting) = (0, Quoting::default());
        for (range, mark) in syntax::marks(shown) {
            quoting = quoting.after(&shown[from..range.start]);
            from = range.end;
            if let Mark::Tagged(tag, Finding::Secret) = mark
                && let Some(kept) = self.kept.get_mut(&tag)
                && !kept.quotings.contains(&quoting)
                && kept.text.contains(['\\', '"', '\n'])
            {
                kept.quotings.push(quoting);
                self.size += size_of::<Quoting>();
            }
        }
    }

    /// One stand-in for a whole text that cannot be cleaned piece by piece.
    pub(super) fn for_whole(&mut self, text: &str) -> String {
        let (mut stand_in, escaped) = (String::new(), self.escape(text, &mut Report::default()));
        self.write(&mut stand_in, Finding::Secret, TANGLED, escaped.as_deref().unwrap_or(text));
        self.confirm(&stand_in, text);
        stand_in
    }
}

impl Finding {
    /// The setting under which such text is left as it is.
    fn setting(self) -> &'static str {
        match self {
            Self::Hidden => "hidden_text = \"warn\"",
            Self::Secret => "secrets = \"warn\"",
            Self::Image => "strip_images = false",
        }
    }
}

/// Copies a value, with every string and key passed through `change`.
fn map_strings<E>(value: &Value, change: &mut impl FnMut(&str) -> Result<String, E>) -> Result<Value, E> {
    match value {
        Value::String(text) => change(text).map(Value::from),
        Value::Array(items) => items.iter().map(|item| map_strings(item, change)).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| Ok((change(key)?, map_strings(value, change)?))).collect()
        }
        other => Ok(other.clone()),
    }
}
