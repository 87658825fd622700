//! The place that a secret was read from, which is where it may be written back.

use serde_json::Value;

/// Longer arguments are contents, and do not name a place.
const MAX_NAME_BYTES: usize = 4096;

/// The arguments that named what a call read, such as its `path`, or its `owner`, `repo` and `path`.
#[derive(Clone, Default, PartialEq)]
pub struct Origin {
    /// The string arguments, by name.
    named: Vec<(String, String)>,
    /// The strings of list arguments, such as `paths`.
    listed: Vec<String>,
}

impl Origin {
    /// Takes the `arguments` of a call.
    pub fn of(arguments: &Value) -> Self {
        let name =
            |value: &Value| value.as_str().filter(|text| text.len() <= MAX_NAME_BYTES).map(String::from);
        let mut origin = Self::default();
        for (key, value) in arguments.as_object().into_iter().flatten() {
            origin.named.extend(name(value).map(|text| (key.clone(), text)));
            origin.listed.extend(value.as_array().into_iter().flatten().filter_map(name));
        }
        origin
    }

    /// Keeps only the string arguments whose names pass the test.
    pub(super) fn only(mut self, is_kept: impl Fn(&str) -> bool) -> Self {
        self.named.retain(|(key, _)| is_kept(key));
        self
    }

    /// Whether a later call names the same place: it repeats every string argument, and one item of the lists.
    /// A call that named nothing has no place to return to.
    pub(super) fn is_named_by(&self, later: &Self) -> bool {
        let is_given = |item: &String| later.named.iter().any(|(_, text)| text == item);
        *self != Self::default()
            && self.named.iter().all(|argument| later.named.contains(argument))
            && (self.listed.is_empty() || self.listed.iter().any(is_given))
    }

    /// About how much memory it takes.
    pub(super) fn size(&self) -> usize {
        let texts = self.named.iter().flat_map(|(key, text)| [key, text]).chain(&self.listed);
        texts.map(|text| size_of::<String>() + text.len()).sum()
    }
}
