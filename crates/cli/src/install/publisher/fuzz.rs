//! The fuzz target for the requirements, programs and paths that a package declares.

use std::collections::BTreeMap;

use super::required::required;
use super::wheel::{parse_record, programs};
use crate::base::python::{Requirement, normal_name, wheel_tags};
use crate::release::packaged::npm::installed_folder;
use crate::release::packaged::wheel::{installed_path, signed_form};

pub fn seeds() -> Vec<Vec<u8>> {
    let files = [
        "Name: a\nRequires-Dist: B_c[d] (>=1) ; extra == 'x' or (os_name == \"nt\" and 'y' == extra)\n\
         requires-dist: e @ https://a.test/b;c ; extra == \"y\"\n\nRequires-Dist: f",
        "[console_scripts]\na-b = a.b:c.d [e]\n[other]\nf = g:h",
        "a/b.py,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n\"../../bin/a,b\",,",
        "#!/bin/sh\n'''exec' /a/python \"$0\"\n' '''\nimport a",
        "a-1.data/scripts/a-1-py2.py3-none-any.whl",
        "node_modules/@a/b/node_modules/c/d.js",
    ];
    files.map(Vec::from).into()
}

/// Reads the input as a wheel's `METADATA`, `entry_points.txt`, `RECORD` and script, and as a path in a package.
pub fn declarations(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let metadata = BTreeMap::from([("a", text.to_owned())]);
    let [plain, with_extra] = ["a", "a[x]"].map(|wanted| required(&[wanted.into()], "a", &metadata));
    assert!(plain.is_subset(&with_extra));
    for name in with_extra {
        assert_eq!(normal_name(&name), name);
        assert!(name == "a" || Requirement::all_in(text).any(|listed| listed.name == name));
    }
    for (path, script) in programs(text) {
        assert!(path.strip_prefix("bin/").is_some_and(|name| !name.contains('/')));
        assert!(script.lines().count() == 4 && !script.contains(';'), "an entry point adds a statement");
    }
    for (path, _) in parse_record(input).unwrap_or_default() {
        assert!(!path.starts_with('/') && path.split('/').all(|part| part != ".."));
    }
    assert_eq!(signed_form(&signed_form(input)), signed_form(input));
    // A file's name is at most this long, and its tags multiply.
    if text.len() <= 255 {
        _ = (wheel_tags(text), installed_path(text));
        if let Some(folder) = installed_folder(text) {
            assert!(text.starts_with(folder) && installed_folder(folder) == Some(folder));
        }
    }
    Some(())
}
