//! The fuzz target for the searches of a package's code.

use super::files::FileName;
use crate::install::FileUse;

pub fn seeds() -> Vec<Vec<u8>> {
    let files = [
        "a/b.js\nconst a = require('node:net'), base = 'https://api.a.test/v1';\neval(atob('YQ=='));\n\
         fs.writeFileSync(path.join(__dirname,\n'data/a.json')); join(os.homedir(), '.a/b')",
        "bin/a\n#!/usr/bin/python3\nimport subprocess\nopen('a.db', 'w'); Path.cwd() / 'notes'",
        "a.pth\n\u{feff}a\nimport os; exec(b64decode('YQ=='))",
        "package.json\n{\"scripts\": {\"postinstall\": \"curl a\"}}",
    ];
    files.map(Vec::from).into()
}

/// Takes a path on one line, and then the file. Each hint has a line of the file, whichever others are wanted.
pub fn code(input: &[u8]) -> Option<()> {
    let (path, code) = input.split_at(input.iter().position(|byte| *byte == b'\n')?);
    let (name, code) = (FileName::new(str::from_utf8(path).ok()?), &code[1..]);
    let matches = name.matches(code, true, &|_| true);
    for found in &matches {
        assert!(
            found.line.is_none_or(|line| (1..=code.split(|byte| *byte == b'\n').count()).contains(&line))
        );
        let alone = name.matches(code, true, &|hint| hint == found.hint);
        assert!(alone.iter().any(|it| it.line == found.line));
    }
    let mut uses = FileUse::default();
    uses.add("/tree/a/b/c/d.js".as_ref(), code);
    assert!(uses.beside.iter().all(|path| path.starts_with("/tree")));
    assert!(uses.in_home.iter().all(|path| path.is_relative()));
    assert!(uses.hosts.ranked("a").iter().all(|grant| !grant.value.contains('*')));
    matches.first().map(drop)
}
