//! Names that could be taken for another.

use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;
use unicode_security::{MixedScript, skeleton};

use super::concern::Flaw;
use super::hidden::is_invisible;
use super::{Concern, Severity, Surface, fields};
use crate::Escaped;
use crate::surface::item_key;

const LOOK_ALIKE: &str = "look-alike-name";
const SHADOWED: &str = "shadowed-name";

pub(super) fn check(servers: &[(&str, &Surface)]) -> Vec<Concern> {
    let server_names: HashSet<&str> = servers.iter().map(|(name, _)| *name).collect();
    let mut first_by_appearance = HashMap::new();
    let mut concerns = Vec::new();
    for &(server, surface) in servers {
        for (item, definition) in surface {
            let Some((kind @ ("tool" | "prompt"), name)) = item_key(item).split_once(':') else { continue };
            let earlier = *first_by_appearance.entry((kind, appearance(name))).or_insert((server, name));
            let flaws =
                [prefixed(server, name, &server_names), clash((server, name), earlier), disguised(name)];
            let most_severe = flaws.into_iter().flatten().max_by_key(|flaw| flaw.severity);
            let mut concern = most_severe.map(|flaw| flaw.at(server, item, "/name"));
            fields::each(definition, &mut |field| {
                if field.names_argument && concern.is_none() {
                    concern = disguised(field.text).map(|flaw| flaw.at(server, item, field.pointer));
                }
            });
            concerns.extend(concern);
        }
    }
    concerns
}

/// Reduces a name to how it looks, so that names which a hurried reader would confuse are equal.
fn appearance(name: &str) -> String {
    let letters: String = name.nfkc().filter(|&c| c.is_alphanumeric() && !is_invisible(c)).collect();
    // The skeleton is taken twice, since `M` looks like `rn` only in lower case. A capital `I` is an `l`, so
    // `i` must be one.
    let small = skeleton(&letters).collect::<String>().to_lowercase();
    skeleton(&small).map(|c| if c == 'i' { 'l' } else { c }).collect()
}

fn clash((server, name): (&str, &str), (other_server, other): (&str, &str)) -> Option<Flaw> {
    let spelling = |name: &str| name.to_lowercase().replace(['_', '-', '.', ' ', '/'], "");
    // `appearance` drops no letter, so only padding makes the earlier name much longer than this one.
    let other = &other[..other.floor_char_boundary(name.len() * 4 + 64)];
    if spelling(name) != spelling(other) {
        let what = format_args!("looks like a different name in {}", Escaped(other_server));
        return Some(Flaw::new(LOOK_ALIKE, Severity::High, what, other));
    }
    // Honest servers often share a name such as `search`.
    let what = format_args!("shares its name with one in {}", Escaped(other_server));
    (server != other_server).then(|| Flaw::new(SHADOWED, Severity::Low, what, other))
}

/// Hosts and the gateway show a tool as `server__tool`.
fn prefixed(server: &str, name: &str, servers: &HashSet<&str>) -> Option<Flaw> {
    let (prefix, _) = name.strip_prefix("mcp__").unwrap_or(name).split_once("__")?;
    (prefix != server && servers.contains(prefix))
        .then(|| Flaw::new(SHADOWED, Severity::Medium, "is named as a tool of another server", name))
}

fn disguised(name: &str) -> Option<Flaw> {
    if name.is_ascii() {
        return None;
    }
    let passes_for_ascii = |word: &str| skeleton(&word.nfkc().collect::<String>()).all(|c| c.is_ascii());
    let mixes_alphabets = |word: &str| {
        // Chinese, Japanese and Korean names take in Latin words without a break.
        !word.is_single_script() && word.chars().any(|c| !c.is_ascii() && passes_for_ascii(&c.to_string()))
    };
    let what = if name.contains(is_invisible) {
        "has an invisible character in a name"
    } else if passes_for_ascii(name) || name.split(|c: char| !c.is_alphabetic()).any(mixes_alphabets) {
        "has a name with characters that imitate Latin letters"
    } else {
        return None;
    };
    let spelled: String = name.chars().take(60).flat_map(char::escape_default).collect();
    Some(Flaw::new(LOOK_ALIKE, Severity::High, what, &spelled))
}
