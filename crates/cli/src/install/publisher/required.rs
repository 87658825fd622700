//! Works out which distributions a signed wheel asks for.
//!
//! An installer takes a wheel's dependencies from a copy of its metadata that the index serves, and that copy is
//! not signed. So a distribution that no installed `METADATA` leads to was put there by somebody else.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::python::{Requirement, extras_in};

/// Names the distributions that the `wanted` requirements lead to, given each one's `METADATA` by name. The
/// dependencies of the `signed` one's extras count only if something asks for those extras.
pub(super) fn required(
    wanted: &[String],
    signed: &str,
    metadata: &BTreeMap<&str, String>,
) -> BTreeSet<String> {
    let is_for = |marker: &str, extra: Option<&str>| {
        alternatives(marker).any(|condition| {
            let mut extras = extras_in(condition).peekable();
            extras.peek().is_none() || extras.any(|found| Some(&*found) == extra)
        })
    };
    let mut pending: Vec<_> = wanted.iter().filter_map(|text| Requirement::parse(text)).collect();
    let mut seen = BTreeSet::new();
    while let Some(Requirement { name, extras, .. }) = pending.pop() {
        for extra in extras.into_iter().filter(|_| name == signed).map(Some).chain([None]) {
            if seen.insert((name.clone(), extra.clone())) {
                let listed = metadata.get(&*name).into_iter().flat_map(|it| Requirement::all_in(it));
                pending.extend(listed.filter(|it| name != signed || is_for(it.marker, extra.as_deref())));
            }
        }
    }
    seen.into_iter().map(|(name, _)| name).collect()
}

/// Splits a marker at each `or` that is outside parentheses.
fn alternatives(marker: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut start, mut parts) = (0_usize, 0, Vec::new());
    for (at, letter) in marker.char_indices() {
        match letter {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            ' ' if depth == 0 && marker[at..].starts_with(" or ") => {
                parts.push(&marker[start..at]);
                start = at;
            }
            _ => {}
        }
    }
    parts.into_iter().chain([&marker[start..]])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_extra_counts_only_where_something_asks_for_it() {
        let own = [
            "Plain.Name (>=1)",
            "either; python_version < '3.11' or extra == 'dev'",
            "tester; (os_name == 'nt' or os_name == 'posix') and extra == 'dev'",
            "colour[more]; extra == \"Rich_Text\" or extra == 'dev'",
            "own[rich-text]; extra == 'all'",
        ];
        let own = own.map(|line| format!("Requires-Dist: {line}\r\n")).concat() + "\r\nRequires-Dist: prose";
        let metadata = [("own", own), ("colour", "Requires-Dist: deep; extra == 'more'".into())].into();
        for (wanted, expected) in [
            ("own==1", "either own plain-name"),
            ("Own[all]", "colour deep either own plain-name"),
            ("own[other, dev]>=1", "colour deep either own plain-name tester"),
        ] {
            assert_eq!(Vec::from_iter(required(&[wanted.into()], "own", &metadata)).join(" "), expected);
        }
    }
}
