//! The variables that a bundle sets. Each is either set or named in a note.

use super::variables::{Expansion, TREE};
use crate::install::recipe::Tree;

/// Lists of places, separated by `:`, from which the loader, a shell or a runtime takes code.
const SEARCH_PATHS: &[&str] = &[
    "BASH_ENV",
    "CLASSPATH",
    "DYLD_INSERT_LIBRARIES",
    "DYLD_LIBRARY_PATH",
    "GCONV_PATH",
    "HOME",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
    "LD_ORIGIN_PATH",
    "LD_PRELOAD",
    "NODE_COMPILE_CACHE",
    "NODE_PATH",
    "PATH",
    "PERL5LIB",
    "PYTHONEXECUTABLE",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONPLATLIBDIR",
    "PYTHONPYCACHEPREFIX",
    "PYTHONSTARTUP",
    "PYTHONUSERBASE",
    "RUBYLIB",
];

/// A runtime's options, some of which load code.
const OPTIONS: &[&str] = &["NODE_OPTIONS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "PERL5OPT", "RUBYOPT"];

/// The launcher sets these so that Python loads no unsigned code, and an empty value turns them off.
const SAFEGUARDS: &[&str] = &["PYTHONNOUSERSITE", "PYTHONSAFEPATH"];

/// Every tool may run the programs here.
const SYSTEM_PATH: &[&str] = &["/usr/local/bin", "/usr/bin", "/bin"];

pub fn set(tree: &mut Tree, name: &str, expansion: Option<Expansion>) {
    let is_personal = expansion.as_ref().is_some_and(|expansion| expansion.is_personal);
    let values = expansion.and_then(|expansion| expansion.values);
    let Some([value]) = values.as_deref() else {
        return tree.notes.push(format!("the bundle reads {name}; set it with --pass-env or --env"));
    };
    let Some(value) = confined(name, value) else {
        return tree.notes.push(format!(
            "the bundle's {name}={value} could load code from outside it, and is left out; to allow it, use --env"
        ));
    };
    if is_personal {
        tree.notes.push(format!("its {name} names {value}, which it reaches only with --read or --write"));
    }
    tree.env.insert(name.into(), value);
}

/// The value to set, or `None` if it would lead to code that the signature does not cover.
fn confined(name: &str, value: &str) -> Option<String> {
    if SEARCH_PATHS.contains(&name) {
        let place = |place: &str| match place {
            _ if is_inside(place) || name == "PATH" && SYSTEM_PATH.contains(&place) => Some(place.into()),
            "${PATH}" | "$PATH" if name == "PATH" => Some(SYSTEM_PATH.join(":")),
            // The loader looks a bare library name up in the system's folders.
            _ if name == "LD_PRELOAD" && !place.contains(['/', ' ', '$']) => Some(place.into()),
            _ if place.starts_with(['/', '~']) => None,
            _ => Some(format!("{TREE}/{place}")).filter(|place| is_inside(place)),
        };
        // A tool inherits no variable, so there is no earlier value for `${NAME}` to stand for.
        let inherited = |place: &str| {
            name != "PATH" && [format!("${{{name}}}"), format!("${name}")].contains(&place.into())
        };
        // The loader also takes a space to separate the libraries that it preloads.
        let places = value.split(|c| c == ':' || c == ' ' && name == "LD_PRELOAD");
        let places = places.filter(|place| !place.is_empty() && !inherited(place)).map(place);
        return Some(places.collect::<Option<Vec<String>>>()?.join(":"));
    }
    let is_harmless = |word: &str| is_inside(word) || !word.contains(['/', '.', '~', '$']);
    let is_allowed = match name {
        _ if OPTIONS.contains(&name) => value.split([' ', '=']).all(is_harmless),
        _ => !(SAFEGUARDS.contains(&name) && ["", "0"].contains(&value)),
    };
    is_allowed.then(|| value.into())
}

fn is_inside(path: &str) -> bool {
    path.strip_prefix(TREE).is_some_and(|rest| {
        (rest.is_empty() || rest.starts_with('/'))
            && !rest.contains('$')
            && rest.split('/').all(|part| part != "..")
    })
}
