//! Pins on the definitions that a model reads, item by item.

mod digest;
mod revisions;
mod scratch;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use scratch::Scratch;
use serde_json::Value;

/// A kind of definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// The server's instructions, of which there is one.
    Instructions,
    /// A tool.
    Tool,
    /// A prompt.
    Prompt,
    /// A resource template.
    Template,
}

impl Kind {
    /// The key of an item in a manifest or a lock, such as `tool:read_file`.
    pub fn key(self, name: &str) -> String {
        match self {
            Self::Instructions => "instructions".into(),
            Self::Tool => format!("tool:{name}"),
            Self::Prompt => format!("prompt:{name}"),
            Self::Template => format!("template:{name}"),
        }
    }
}

/// Why a definition is withheld.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Drift {
    /// No pin has its name.
    #[error("it is new since the server's definitions were pinned")]
    New,
    /// It differs from its pin.
    #[error("its definition changed since it was pinned")]
    Changed,
}

/// What a host is given for a definition that is not withheld.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Served {
    /// The server's own, which is the pinned one.
    AsShown,
    /// The pinned one, from which the server's differs only in the order of its sets.
    Reordered(Value),
    /// The pinned one, since the server now describes the same interface in words that nobody reviewed.
    Reworded(Value),
}

/// The definitions that one server may show. A server may show fewer.
#[derive(Clone, Debug, Default)]
pub struct Surface {
    /// Definitions as JSON text, by key. One that was signed and one that was approved can share a
    /// key, and so can the variants of an item. The last is the one that is preferred.
    pins: BTreeMap<String, Vec<String>>,
    /// The kinds that take no new item; `None` for all.
    closed: Option<BTreeSet<Kind>>,
    /// The temporary folder of the launch whose definitions are being served.
    pub scratch: Scratch,
}

impl Surface {
    /// Exactly these definitions, by key. Of two for one item, the later was reviewed later.
    pub fn pinned<'a>(definitions: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Self {
        let mut surface = Self::default();
        let (items, variants): (Vec<_>, Vec<_>) =
            definitions.into_iter().partition(|(key, _)| *key == item_key(key));
        for (key, definition) in variants.into_iter().chain(items) {
            surface.pins.entry(item_key(key).into()).or_default().push(definition.to_string());
        }
        surface
    }

    /// Nothing is pinned yet, so the first listing of each kind binds.
    pub fn unpinned() -> Self {
        Self { closed: Some(BTreeSet::new()), ..Self::default() }
    }

    /// Whether the pins came from outside the connection.
    pub fn is_pinned(&self) -> bool {
        self.closed.is_none()
    }

    /// Whether all that this definition says is pinned under this key.
    pub fn holds(&self, key: &str, definition: &Value) -> bool {
        matches!(self.compare(item_key(key), definition), Ok(Served::AsShown | Served::Reordered(_)))
    }

    /// Decides what to serve for one definition, and pins it if its kind is still in its first listing.
    pub fn serve(&mut self, kind: Kind, name: &str, definition: &Value) -> Result<Served, Drift> {
        let (key, definition) = (self.scratch.pinned_text(&kind.key(name)), &self.scratch.pinned(definition));
        if self.pins.contains_key(&key) || self.closed.as_ref().is_none_or(|closed| closed.contains(&kind)) {
            return self.compare(&key, definition);
        }
        self.pins.insert(key, vec![definition.to_string()]);
        Ok(Served::AsShown)
    }

    /// Ends the first listing of a kind.
    pub fn close(&mut self, kind: Kind) {
        self.closed.iter_mut().for_each(|closed| _ = closed.insert(kind));
    }

    fn compare(&self, key: &str, shown: &Value) -> Result<Served, Drift> {
        let pins = self.pins.get(key).ok_or(Drift::New)?.iter().flat_map(|pin| serde_json::from_str(pin));
        let mut pins: Vec<Value> = pins.map(|pin| revisions::adapted(pin, shown)).collect();
        if pins.contains(shown) || pins.iter().map(canonical).collect::<Vec<_>>().contains(&canonical(shown))
        {
            return Ok(Served::AsShown);
        }
        // Even the order of a set could spell something out, so the host gets the pinned order.
        let content = digest::content(shown);
        if let Some(position) = pins.iter().position(|pin| digest::content(pin) == content) {
            return Ok(Served::Reordered(pins.swap_remove(position)));
        }
        let interface = digest::interface(shown);
        pins.retain(|pin| digest::interface(pin) == interface);
        // The variant with the same `_meta` is the one that the server has for this kind of host.
        let closest = pins.into_iter().max_by_key(|pin| pin["_meta"] == shown["_meta"]);
        closest.map(Served::Reworded).ok_or(Drift::Changed)
    }
}

/// The key of a further definition of an item, which the server shows to another kind of host.
/// It is such as `modern/tool:read_file`, and `label` holds no `:` or `/`.
pub fn variant_key(label: &str, key: &str) -> String {
    format!("{label}/{key}")
}

/// The key of the item that a key is for: itself, unless it is a [variant's](variant_key).
pub fn item_key(key: &str) -> &str {
    key.split_once('/').filter(|(label, _)| !label.contains(':')).map_or(key, |(_, item)| item)
}

/// Whether two definitions say the same, in whatever order their keys and sets are written.
pub fn is_same(one: &Value, other: &Value) -> bool {
    one == other || digest::content(one) == digest::content(other)
}

/// A definition as RFC 8785 JSON, so that neither key order nor spelling of numbers is a change.
pub fn canonical(definition: &Value) -> String {
    // A number beyond a double has no canonical form, and is pinned as it is written.
    serde_json_canonicalizer::to_string(definition).unwrap_or_else(|_| definition.to_string())
}
