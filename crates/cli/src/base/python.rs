//! Reads Python's package names, requirements and wheel names.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::regex;

/// A requirement by PEP 508, which is `NAME[EXTRAS] VERSIONS ; MARKER` or has `@ URL` in place of the versions.
pub struct Requirement<'a> {
    /// This is normalised, and so are the extras.
    pub name: String,
    pub extras: Vec<String>,
    /// The version specifiers, without parentheses. A requirement by address has none.
    pub versions: Option<&'a str>,
    pub marker: &'a str,
}

impl<'a> Requirement<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (name, rest) = split_name(text);
        let list = rest.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (extras, rest) = list.unwrap_or(("", rest));
        let is_address = rest.trim_start().starts_with('@');
        // A URL can hold a semicolon, and no space.
        let ends_it = |at: &usize| {
            !is_address || rest[..*at].ends_with([' ', '\t']) || rest[at + 1..].starts_with([' ', '\t'])
        };
        let end = rest.match_indices(';').map(|(at, _)| at).find(ends_it);
        let (versions, marker) = end.map_or((rest, ""), |at| (&rest[..at], &rest[at + 1..]));
        (!name.is_empty()).then(|| Self {
            name: normal_name(name),
            extras: extras.split(',').map(str::trim).filter(|it| !it.is_empty()).map(normal_name).collect(),
            versions: (!is_address).then(|| versions.trim().trim_matches(['(', ')']).trim()),
            marker,
        })
    }

    /// Lists the requirements in the text of a `METADATA` file.
    pub fn all_in(metadata: &'a str) -> impl Iterator<Item = Self> {
        let fields = metadata.lines().take_while(|line| !line.is_empty()).filter_map(|it| it.split_once(':'));
        let required = fields.filter(|(field, _)| field.eq_ignore_ascii_case("Requires-Dist"));
        required.filter_map(|(_, text)| Self::parse(text))
    }
}

/// Spells a name as PEP 503 does: in lower case, with one `-` for each run of `-`, `_` and `.`.
pub fn normal_name(name: &str) -> String {
    let mut letters: Vec<_> = name.to_lowercase().replace(['_', '.'], "-").chars().collect();
    letters.dedup_by(|next, last| *next == '-' && *last == '-');
    letters.into_iter().collect()
}

/// The normalised name with which a requirement starts.
pub fn name_in(requirement: &str) -> String {
    normal_name(split_name(requirement).0)
}

/// Takes the extras off `NAME[EXTRAS]`, and leaves any other text as it is.
pub fn without_extras(name: &str) -> &str {
    name.split_once('[').map_or(name, |(bare, _)| bare)
}

/// Lists the extras that a marker compares `extra` with. Either may stand first.
pub fn extras_in(marker: &str) -> impl Iterator<Item = String> {
    static EXTRA: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"\bextra\s*==\s*["']([^"']*)["']|["']([^"']*)["']\s*==\s*extra\b"#));
    EXTRA.captures_iter(marker).map(|found| normal_name(found.extract::<1>().1[0]))
}

/// Spells out the tags of a wheel's name, in which `py2.py3-none-any` stands for two.
pub fn wheel_tags(file: &str) -> BTreeSet<String> {
    let parts: Vec<_> = file.trim_end_matches(".whl").rsplitn(4, '-').collect();
    let [platforms, abis, pythons, _] = parts[..] else { return BTreeSet::new() };
    let pairs = pythons.split('.').flat_map(|python| abis.split('.').map(move |abi| (python, abi)));
    pairs
        .flat_map(|(python, abi)| platforms.split('.').map(move |it| format!("{python}-{abi}-{it}")))
        .collect()
}

/// Whether a file is a wheel of this release, however either spells the name and the version.
pub fn is_wheel_of(file: &str, name: &str, version: &str) -> bool {
    let parse = |text: &str| text.parse::<pep440_rs::Version>().ok();
    let mut parts = file.strip_suffix(".whl").unwrap_or_default().split('-');
    parts.next().map(normal_name) == Some(normal_name(name))
        && parts.next().and_then(parse).is_some_and(|own| Some(own) == parse(version))
}

fn split_name(requirement: &str) -> (&str, &str) {
    let text = requirement.trim_start();
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    text.split_at(end.unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_requirement_gives_the_same_parts() {
        for (text, versions) in [
            ("my-tool[a-b,c]>=1;extra=='x-y'", Some(">=1")),
            ("\tMy._Tool\t[ A_B , c ]\t( >=1 )\t;\t\"X.Y\" == extra", Some(">=1")),
            ("my__tool[a.b,c]@https://a.example/b;c ; extra\t== 'x_y'", None),
        ] {
            let found = Requirement::parse(text).unwrap();
            assert_eq!((&*found.name, &*name_in(text)), ("my-tool", "my-tool"), "{text}");
            assert_eq!((&*found.extras.join(" "), found.versions), ("a-b c", versions), "{text}");
            assert_eq!(Vec::from_iter(extras_in(found.marker)), ["x-y"], "{text}");
        }
        assert!(Requirement::parse("a @ https://a.example/b;extra=='x'").unwrap().marker.is_empty());
        assert!(Requirement::parse(">=1").is_none());
    }

    #[test]
    fn a_separator_at_the_end_makes_another_name() {
        assert_eq!(normal_name("Requests_."), "requests-");
    }
}
