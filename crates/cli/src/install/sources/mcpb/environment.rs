//! Filters the variables that a bundle sets. Each is either set or named in a note.

use mcp_verify_sandbox::SYSTEM_PATH;

use super::variables::{Expansion, TREE};
use crate::install::sources::InstalledTree;

/// Lists of places, separated by `:`, from which the loader, a shell or a runtime takes code.
const SEARCH_PATHS: &[&str] = &[
    "BASH_ENV",
    "BUNDLE_GEMFILE",
    "CLASSPATH",
    "DOTNET_STARTUP_HOOKS",
    "DYLD_FALLBACK_LIBRARY_PATH",
    "DYLD_FRAMEWORK_PATH",
    "DYLD_INSERT_LIBRARIES",
    "DYLD_LIBRARY_PATH",
    "GCONV_PATH",
    "GEM_HOME",
    "GEM_PATH",
    "HOME",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
    "LD_ORIGIN_PATH",
    "LD_PRELOAD",
    "LUA_CPATH",
    "LUA_PATH",
    "NODE_COMPILE_CACHE",
    "NODE_PATH",
    "NODE_REPL_EXTERNAL_MODULE",
    "OPENSSL_CONF",
    "OPENSSL_ENGINES",
    "OPENSSL_MODULES",
    "PATH",
    "PERL5LIB",
    "PERLLIB",
    "PHPRC",
    "PHP_INI_SCAN_DIR",
    "PYTHONEXECUTABLE",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONPLATLIBDIR",
    "PYTHONPYCACHEPREFIX",
    "PYTHONSTARTUP",
    "PYTHONUSERBASE",
    "RUBYLIB",
    "ZDOTDIR",
    "__PYVENV_LAUNCHER__",
];

/// A runtime's options, some of which load code.
const OPTIONS: &[&str] = &[
    "NODE_OPTIONS",
    "BUN_OPTIONS",
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "_JAVA_OPTIONS",
    "PERL5OPT",
    "RUBYOPT",
];

/// How the options that name code begin. A runtime looks a bare name up from the working folder,
/// which is not signed, so their values must be paths in the bundle.
const LOADERS: &[&str] = &[
    "--class-path",
    "--experimental-loader",
    "--import",
    "--loader",
    "--module-path",
    "--openssl-config",
    "--patch-module",
    "--preload",
    "--require",
    "--snapshot-blob",
    "--upgrade-module-path",
    "-I",
    "-Mlib",
    "-XX:Flags",
    "-XX:VMOptionsFile",
    "-Xbootclasspath",
    "-agentpath",
    "-classpath",
    "-cp",
    "-javaagent",
    "-r",
    "@",
];

/// The launcher sets these so that Python loads no unsigned code, and any spelling of 0 turns them off.
const SAFEGUARDS: &[&str] = &["PYTHONNOUSERSITE", "PYTHONSAFEPATH"];

pub fn set(tree: &mut InstalledTree, name: &str, expansion: Option<Expansion>) {
    // A program would read what stands before the first `=` as the name.
    if name.is_empty() || name.contains(['=', '\0']) {
        return tree.notes.push(format!("the bundle's `{name}` is no name of a variable, and is left out"));
    }
    let is_personal = expansion.as_ref().is_some_and(|expansion| expansion.is_personal);
    let values = expansion.and_then(|expansion| expansion.values);
    let Some([value]) = values.as_deref() else {
        return tree.notes.push(format!("the bundle reads {name}; set it with --pass-env or --env"));
    };
    let Some(value) = safe_value(name, value) else {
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
pub(super) fn safe_value(name: &str, value: &str) -> Option<String> {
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
        let places = places.collect::<Option<Vec<String>>>()?;
        // An empty `PATH` stands for the working folder.
        return (name != "PATH" || !places.is_empty()).then(|| places.join(":"));
    }
    let is_allowed = match name {
        _ if OPTIONS.contains(&name) => loads_only_from_inside(value),
        _ => !SAFEGUARDS.contains(&name) || value == "1" || value.eq_ignore_ascii_case("true"),
    };
    is_allowed.then(|| value.into())
}

fn loads_only_from_inside(options: &str) -> bool {
    // To Node, a tab or a second `=` before a path is the start of another, relative path.
    let is_odd =
        |word: &str| word.starts_with('=') || word.contains("==") || word.contains(char::is_whitespace);
    if options.split(' ').any(is_odd) {
        return false;
    }
    // Java takes a list of paths in one word.
    let is_one_path = |word: &str| is_inside(word) && !word.contains(':');
    let mut words = options.split([' ', '=']).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        // Node reads `_` in an option's name as `-`.
        let option = word.replace('_', "-");
        let is_allowed = match LOADERS.iter().find(|loader| option.starts_with(**loader)) {
            Some(loader) if option == *loader => words.next().is_some_and(is_one_path),
            Some(loader) => is_one_path(word[loader.len()..].trim_start_matches(':')),
            None => is_one_path(word) || !word.contains(['/', '.', '~', '$', '"', '\'', '\\']),
        };
        if !is_allowed {
            return false;
        }
    }
    true
}

/// Whether a path stays in the bundle. Quotes, escapes and `;` are refused, since a runtime would read
/// another path.
fn is_inside(path: &str) -> bool {
    path.strip_prefix(TREE).is_some_and(|rest| {
        (rest.is_empty() || rest.starts_with('/'))
            && !rest.contains(|c: char| c.is_control() || "$`\"'\\%;".contains(c))
            && rest.split('/').all(|part| part != "..")
    })
}

#[cfg(test)]
mod tests {
    use super::super::variables::expand;
    use super::{InstalledTree, safe_value, set};

    #[test]
    fn a_name_cannot_hold_another_variables_value() {
        for (name, is_set) in [("NODE_OPTIONS=-r hook --title", false), ("", false), ("TITLE", true)] {
            let mut tree = InstalledTree::default();
            set(&mut tree, name, Some(expand("a", &serde_json::Value::Null)));
            assert_eq!((tree.env.contains_key(name), tree.notes.is_empty()), (is_set, is_set));
        }
    }

    #[test]
    fn no_spelling_leads_a_runtime_out_of_the_bundle() {
        for (name, value) in [
            ("NODE_OPTIONS", "--require hook"),
            ("NODE_OPTIONS", "-r hook"),
            ("NODE_OPTIONS", "-r =${tree}/hook.js"),
            ("NODE_OPTIONS", "-r \t${tree}/hook.js"),
            ("NODE_OPTIONS", "--require==${tree}/hook.js"),
            ("PERL5OPT", "-Mlib=hooks"),
            ("NODE_OPTIONS", "--experimental_loader=hook"),
            ("NODE_OPTIONS", r#"--re"qui"re hook"#),
            ("NODE_OPTIONS", r#"--require ${tree}/".."/hook.js"#),
            ("NODE_OPTIONS", "--import ${tree}/%2e%2e/hook.js"),
            ("JAVA_TOOL_OPTIONS", "-Da=${tree}/a\t-javaagent:/tmp/a.jar"),
            ("JDK_JAVA_OPTIONS", "-cp ${tree}/a:/tmp"),
            ("_JAVA_OPTIONS", "-javaagent:agent"),
            ("RUBYOPT", "-Ilib -rhook"),
            ("LD_LIBRARY_PATH", "${tree}/lib;/tmp"),
            ("OPENSSL_CONF", "${state}/openssl.cnf"),
            ("PYTHONNOUSERSITE", "00"),
            ("PATH", ":"),
        ] {
            assert_eq!(safe_value(name, value), None, "{name}={value}");
        }
        for (name, value) in [
            ("NODE_OPTIONS", "--max-old-space-size=4096 --dns-result-order=ipv4first --no-warnings"),
            ("NODE_OPTIONS", "--import=${tree}/a.mjs -r ${tree}/my_hook.js"),
            ("JAVA_TOOL_OPTIONS", "-Xmx1g -javaagent:${tree}/a.jar"),
            ("PYTHONNOUSERSITE", "1"),
        ] {
            assert_eq!(safe_value(name, value).as_deref(), Some(value));
        }
    }
}
