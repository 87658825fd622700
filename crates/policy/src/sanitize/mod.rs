//! Takes hidden text and secrets out of what a tool writes. Where the text may be sent back to the tool,
//! [`StandIns`] keep what was taken out, so that nothing is lost.
//!
//! ```
//! # use mcp_verify_policy::sanitize::Sanitizer;
//! let (text, report) = Sanitizer::default().text("\u{1b}[31mred\u{1b}[0m");
//! assert_eq!(text, "red");
//! assert_eq!(report.to_string(), "mcp-verify removed 2 terminal escapes.");
//! ```

mod hidden;
mod images;
mod lines;
mod output;
mod pem;
mod report;
mod secrets;
mod stand_ins;
#[cfg(test)]
mod tests;
mod tokens;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use serde::Deserialize;
use serde_json::{Map, Value};

pub(crate) use hidden::is_plain_name;
pub use lines::Lines;
pub use output::{Rejected, ToolOutput};
use report::Action;
pub use report::Report;
pub use stand_ins::{Origin, Reach, StandIns, Unrestorable};
pub(crate) use tokens::prefixes as token_prefixes;

use crate::network::Network;
use crate::secrets::KnownSecrets;

/// How every placeholder for a secret starts.
const PLACEHOLDER: &str = "[mcp-verify:redacted";

/// Takes the place of a header's value that a remote server sends back. It is never restored.
pub const HEADER_PLACEHOLDER: &str = "[mcp-verify:redacted:header]";

/// What a report calls a text that had to be redacted whole.
const TANGLED: &str = "tangled text";

/// One change can expose another. Text that has not settled after this many was built not to.
const MAX_PASSES: usize = 8;

/// What to do with text that a person cannot see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HiddenText {
    /// Remove it.
    #[default]
    Strip,
    /// Remove it, and mark the report as blocked.
    Block,
    /// Leave it, and report it.
    Warn,
}

/// What to do with a secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Secrets {
    /// Put a placeholder in its place.
    #[default]
    Redact,
    /// Redact it, and mark the report as blocked.
    Block,
    /// Leave it, and report it.
    Warn,
}

/// The rules for one tool's output. It is not `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub struct Sanitizer {
    hidden: HiddenText,
    secrets: Secrets,
    known: KnownSecrets,
    image_hosts: Option<Network>,
}

/// A part of a text, and what it is in the words of a report.
#[derive(Clone)]
struct Span {
    range: Range<usize>,
    kind: &'static str,
}

/// What is being taken out of a text.
#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Hidden,
    Secret,
    Image,
}

impl Sanitizer {
    /// A sanitiser that knows private keys and well-known token formats.
    pub fn new(hidden: HiddenText, secrets: Secrets) -> Self {
        Self { hidden, secrets, ..Self::default() }
    }

    /// Also treats these as secrets.
    #[must_use]
    pub fn known_secrets(mut self, known: KnownSecrets) -> Self {
        self.known = known;
        self
    }

    /// Removes Markdown images that would load from any other host, in every mode.
    #[must_use]
    pub fn images_only_from(mut self, network: Network) -> Self {
        // Under `*`, any page that the tool reads could pick the host.
        self.image_hosts = Some(network.named_only());
        self
    }

    /// Cleans every string and key, in place and in order. A cleaned key that is taken gets a number.
    ///
    /// Cleaning can turn a key into one that has a meaning, so clean a value before judging it.
    pub fn value(&self, value: &mut Value) -> Report {
        let mut report = Report::default();
        self.walk(value, &mut None, &mut report);
        report
    }

    /// Cleans one text, which is borrowed if nothing changed.
    pub fn text<'a>(&self, text: &'a str) -> (Cow<'a, str>, Report) {
        let mut report = Report::default();
        (self.cleaned(text, &mut None, &mut report).map_or(Cow::Borrowed(text), Cow::Owned), report)
    }

    fn walk(&self, value: &mut Value, stand_ins: &mut Option<&mut StandIns>, report: &mut Report) {
        match value {
            Value::String(text) => {
                if let Some(cleaned) = self.cleaned(text, stand_ins, report) {
                    *text = cleaned;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item, stand_ins, report)),
            Value::Object(map) => {
                let mut renames = Vec::new();
                for (index, (key, value)) in map.iter_mut().enumerate() {
                    renames.extend(self.cleaned(key, stand_ins, report).map(|key| (index, key)));
                    self.walk(value, stand_ins, report);
                }
                if !renames.is_empty() {
                    rename(map, renames, report);
                }
            }
            _ => {}
        }
    }

    /// Returns `None` if the text needs no change.
    fn cleaned(
        &self,
        text: &str,
        stand_ins: &mut Option<&mut StandIns>,
        report: &mut Report,
    ) -> Option<String> {
        if self.hidden != HiddenText::Warn
            && stand_ins.as_mut().is_some_and(|stand_ins| stand_ins.overflows(text))
        {
            return Some(String::new());
        }
        let escaped = stand_ins.as_mut().and_then(|stand_ins| stand_ins.escape(text, report));
        let mut cleaned = self.pass(escaped.as_deref().unwrap_or(text), stand_ins, report).or(escaped)?;
        report.has_stand_ins = stand_ins.is_some();
        for _ in 1..MAX_PASSES {
            let mut again = Report::default();
            match self.pass(&cleaned, stand_ins, &mut again) {
                Some(next) => cleaned = next,
                None if stand_ins.as_mut().is_none_or(|stand_ins| stand_ins.confirm(&cleaned, text)) => {
                    return Some(cleaned);
                }
                None => break,
            }
            report.merge(again.without_warnings());
        }
        report.add(Action::Redacted, TANGLED);
        Some(stand_ins.as_mut().map_or_else(|| placeholder(TANGLED), |stand_ins| stand_ins.for_whole(text)))
    }

    fn pass(&self, text: &str, stand_ins: &mut Option<&mut StandIns>, report: &mut Report) -> Option<String> {
        let mut take_out = |text: &str, spans: &mut dyn Iterator<Item = Span>, finding| {
            replace(text, spans, |output, kind, original| match (stand_ins.as_mut(), finding) {
                (Some(stand_ins), _) => stand_ins.write(output, finding, kind, original),
                (None, Finding::Hidden) => {}
                (None, Finding::Secret) => output.push_str(&placeholder(kind)),
                (None, Finding::Image) => output.push_str(images::PLACEHOLDER),
            })
        };
        let mut text = Cow::Borrowed(text);
        let is_all_visible = hidden::is_all_visible(&text);
        let has_hidden = !is_all_visible && {
            let kinds = hidden::find(&text).map(|span| span.kind);
            report.record(kinds, self.hidden.action(), self.hidden == HiddenText::Block)
        };
        // Secrets go first, so that one which hidden text splits is taken out whole.
        let secrets = if is_all_visible {
            secrets::find_unsplit(&text, &self.known)
        } else {
            secrets::find(&text, &self.known)
        };
        if report.record(
            secrets.iter().map(|span| span.kind),
            self.secrets.action(),
            self.secrets == Secrets::Block,
        ) {
            text = take_out(&text, &mut secrets.into_iter(), Finding::Secret).into();
        }
        if has_hidden {
            let stripped = take_out(&text, &mut hidden::find(&text), Finding::Hidden);
            text = stripped.into();
        }
        let images = self.images(&text);
        if report.record(images.iter().map(|span| span.kind), Action::Removed, false) {
            text = take_out(&text, &mut images.into_iter(), Finding::Image).into();
        }
        match text {
            Cow::Borrowed(_) => None,
            Cow::Owned(changed) => Some(changed),
        }
    }

    fn images(&self, text: &str) -> Vec<Span> {
        self.image_hosts.as_ref().map(|network| images::find(text, network)).unwrap_or_default()
    }
}

impl HiddenText {
    fn action(self) -> Action {
        if self == Self::Warn { Action::Found } else { Action::Removed }
    }
}

impl Secrets {
    fn action(self) -> Action {
        if self == Self::Warn { Action::Found } else { Action::Redacted }
    }
}

fn placeholder(kind: &str) -> String {
    format!("{PLACEHOLDER} {kind}]")
}

/// Copies a text, and lets `write` put something in the place of each span, given its kind and its text.
/// The spans must be in order and must not overlap.
fn replace(
    text: &str,
    spans: impl Iterator<Item = Span>,
    mut write: impl FnMut(&mut String, &'static str, &str),
) -> String {
    let mut replaced = String::with_capacity(text.len());
    let mut from = 0;
    for Span { range, kind } in spans {
        replaced.push_str(&text[from..range.start]);
        from = range.end;
        write(&mut replaced, kind, &text[range]);
    }
    replaced + &text[from..]
}

/// A key that was clean keeps its name, so a disguised one cannot displace it.
fn rename(map: &mut Map<String, Value>, renames: Vec<(usize, String)>, report: &mut Report) {
    let mut taken: HashSet<String> = map.keys().cloned().collect();
    let mut renames = renames.into_iter().peekable();
    let mut number = 1;
    for (index, (mut key, value)) in std::mem::take(map).into_iter().enumerate() {
        if let Some((_, wanted)) = renames.next_if(|(at, _)| *at == index) {
            key.clone_from(&wanted);
            while !taken.insert(key.clone()) {
                number += 1;
                key = format!("{wanted} ({number})");
            }
            if key != wanted {
                report.add(Action::Renamed, "colliding key");
            }
        }
        map.insert(key, value);
    }
}
