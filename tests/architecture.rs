//! The rules that keep the source easy to follow: imports run one way, and tools start in one place.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::installs::repository;

/// The CLI's layers. A module may import only from the layers after its own.
const LAYERS: &[&[&str]] = &[
    &["commands"],
    &["adopt"],
    &["install", "audit"],
    &["launch", "release"],
    &["tool"],
    &["store", "oauth", "advisories"],
    &["config"],
    &["hosts", "scan"],
    &["base"],
];

/// A path from the crate's root, such as `["tool", "local"]`.
type ItemPath = Vec<String>;

/// The code of each module of a crate, without comments, unit tests and fuzz targets.
struct Crate(BTreeMap<ItemPath, String>);

impl Crate {
    fn read(folder: &Path) -> Self {
        let (source, mut modules) = (folder.join("src"), BTreeMap::new());
        for file in walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path()) {
            let Some(name) = file.strip_prefix(&source).unwrap().to_str().unwrap().strip_suffix(".rs") else {
                continue;
            };
            let parts = name.split('/').filter(|part| *part != "mod" && !["lib", "main"].contains(&name));
            let module: ItemPath = parts.map(String::from).collect();
            if !module.iter().any(|part| part == "tests" || part == "fuzz") {
                let text = fs::read_to_string(&file).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
                let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
                modules.insert(module, code.join("\n"));
            }
        }
        Self(modules)
    }

    /// Each pair of a module and another whose items it names. A re-export counts as the defining module.
    fn imports(&self) -> BTreeSet<(ItemPath, ItemPath)> {
        let declaration = Regex::new(r"(?m)^\s*(?:pub(?:\([^)]*\))? )?use ([^;]+);").unwrap();
        let qualified = Regex::new(r"\b(?:crate|super)(?:::\w+)+").unwrap();
        let (mut named, mut aliases) = (Vec::new(), BTreeMap::new());
        for (module, code) in &self.0 {
            for written in declaration.captures_iter(code).flat_map(|found| flatten(&found[1])) {
                let (written, alias) = written.split_once(" as ").unwrap_or((&written, ""));
                let Some(path) = self.absolute(module, written) else { continue };
                let alias = path.last().filter(|_| alias.is_empty()).map_or(alias, String::as_str);
                if alias != "*" {
                    aliases.insert([module.clone(), vec![alias.into()]].concat(), path.clone());
                }
                named.push((module, path));
            }
            let body = declaration.replace_all(code, "");
            let paths = qualified.find_iter(&body).filter_map(|found| self.absolute(module, found.as_str()));
            named.extend(paths.map(|path| (module, path)));
        }
        let defining_module = |mut path: ItemPath| {
            // Each alias is followed only once, so that this ends even if aliases form a loop.
            let mut followed = BTreeSet::new();
            loop {
                let depth = (0..=path.len()).rfind(|depth| self.0.contains_key(&path[..*depth])).unwrap();
                match path.get(..=depth).and_then(|item| aliases.get_key_value(item)) {
                    Some((alias, target)) if followed.insert(alias) => {
                        path = [target, &path[depth + 1..]].concat()
                    }
                    _ => break path[..depth].to_vec(),
                }
            }
        };
        named.into_iter().map(|(module, path)| (module.clone(), defining_module(path))).collect()
    }

    /// Resolves a path as written in `module`. A path into another crate gives `None`.
    fn absolute(&self, module: &[String], written: &str) -> Option<ItemPath> {
        let mut path = module.to_vec();
        for (index, part) in written.split("::").enumerate() {
            match part {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                "self" => {}
                name => {
                    path.push(name.into());
                    if index == 0 && !self.0.contains_key(&path) {
                        return None;
                    }
                }
            }
        }
        Some(path)
    }

    /// The imports between siblings that lie on a cycle. A child may use its parent's own items.
    fn cycles(&self) -> Vec<String> {
        let between_siblings = |(from, to): (ItemPath, ItemPath)| {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            Some((from.get(..=shared)?.join("::"), to.get(..=shared)?.join("::")))
        };
        let edges: BTreeSet<_> = self.imports().into_iter().filter_map(between_siblings).collect();
        let leads_back = |(from, to): &&(String, String)| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![to]);
            while let Some(module) = pending.pop() {
                if seen.insert(module) {
                    pending.extend(edges.iter().filter(|edge| edge.0 == *module).map(|edge| &edge.1));
                }
            }
            seen.contains(from)
        };
        edges.iter().filter(leads_back).map(|(from, to)| format!("{from} -> {to}")).collect()
    }

    fn modules_with(&self, pattern: &str) -> Vec<String> {
        let pattern = Regex::new(pattern).unwrap();
        self.0.iter().filter(|(_, code)| pattern.is_match(code)).map(|(path, _)| path.join("::")).collect()
    }
}

/// Turns `a::{b, c::{d, e}}` into `a::b`, `a::c::d` and `a::c::e`.
fn flatten(tree: &str) -> Vec<String> {
    let (mut prefixes, mut paths) = (Vec::new(), Vec::new());
    for piece in format!("{tree},").split_inclusive(['{', ',', '}']) {
        let (text, delimiter) = piece.split_at(piece.len() - 1);
        if delimiter == "{" {
            prefixes.push(text.trim().to_owned());
        } else if !text.trim().is_empty() {
            paths.push(prefixes.concat() + text.trim());
        }
        if delimiter == "}" {
            prefixes.pop();
        }
    }
    paths
}

#[test]
fn the_cli_imports_only_from_lower_layers() {
    let layer = |module: &String| {
        let layer = LAYERS.iter().position(|layer| layer.contains(&module.as_str()));
        layer.unwrap_or_else(|| panic!("{module} is in no layer"))
    };
    let imports = Crate::read(&repository("crates/cli")).imports();
    assert!(imports.contains(&(vec!["launch".into()], vec!["tool".into(), "local".into()])));
    let upward: Vec<_> = (imports.iter())
        .filter(|(from, to)| {
            from.first().zip(to.first()).is_some_and(|(a, b)| a != b && layer(a) >= layer(b))
        })
        .map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::")))
        .collect();
    assert!(upward.is_empty(), "these imports run against the order of the layers: {upward:#?}");
}

#[test]
fn no_crate_has_a_cycle_of_modules() {
    let mut cycles = BTreeMap::new();
    for folder in fs::read_dir(repository("crates")).unwrap().map(Result::unwrap) {
        cycles.insert(folder.file_name(), Crate::read(&folder.path()).cycles());
    }
    cycles.retain(|_, imports| !imports.is_empty());
    assert!(cycles.is_empty(), "these imports form cycles: {cycles:#?}");
}

#[test]
fn a_cycle_is_found_through_nested_imports_and_re_exports() {
    let sample = |last: &str| {
        let modules = [
            ("", "pub use a::A;"),
            ("a", "use crate::{\n    b::{self, inner::B},\n    Parent,\n};"),
            ("b", ""),
            ("b inner", "fn f() { super::super::c::g() }"),
            ("c", last),
        ];
        let path = |name: &str| name.split_whitespace().map(String::from).collect();
        Crate(modules.into_iter().map(|(name, code)| (path(name), code.into())).collect())
    };
    assert_eq!(sample("use crate::A;").cycles(), ["a -> b", "b -> c", "c -> a"]);
    assert!(sample("use crate::Parent;\nuse other::a::A;").cycles().is_empty());
}

#[test]
fn the_cli_launches_tools_and_builds_profiles_in_one_place_each() {
    let cli = Crate::read(&repository("crates/cli"));
    assert_eq!(cli.modules_with(r"(\.|Sandbox::)launch\b\("), ["launch"]);
    assert_eq!(cli.modules_with(r"\bProfile::new\b"), ["tool::profile"]);
}
