//! Reads the `#!` line of a script.

/// The words that follow `#!`. There is at least one.
#[derive(Debug, PartialEq, Eq)]
pub struct Shebang(Vec<String>);

/// The program that a `#!` line starts in the end.
pub(crate) struct Interpreter<'a> {
    pub program: &'a str,
    /// Whether `env` starts it, and so looks a bare name up on `PATH`.
    pub is_from_env: bool,
    pub args: &'a [String],
}

impl Shebang {
    /// How much of a script Linux reads in order to find its interpreter.
    pub const MAX_BYTES: u64 = 256;

    /// Reads the start of a script. Returns `None` if it has no such line, or the line names nothing.
    pub fn parse(script: &[u8]) -> Option<Self> {
        let line = script.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
        let words: Vec<_> = String::from_utf8_lossy(line).split_ascii_whitespace().map(Into::into).collect();
        (!words.is_empty()).then_some(Self(words))
    }

    /// The words as they are written.
    pub fn words(&self) -> &[String] {
        &self.0
    }

    /// Each word without the folders that lead to it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|word| word.rsplit_once('/').map_or(word.as_str(), |(_, name)| name))
    }

    /// Looks past `env` and its options, such as `-S`.
    pub(crate) fn interpreter(&self) -> Interpreter<'_> {
        let after_env = (1..self.0.len()).find(|at| !self.0[*at].starts_with('-'));
        let at = after_env.filter(|_| self.0[0].ends_with("/env")).unwrap_or(0);
        Interpreter { program: &self.0[at], is_from_env: at > 0, args: &self.0[at + 1..] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interpreter_is_found_behind_env_and_its_options() {
        for (script, expected) in [
            ("#!/bin/sh -e\na", ("/bin/sh", false, "-e")),
            ("#! /usr/bin/env\tnode\r\na", ("node", true, "")),
            ("#!/usr/bin/env -S node --a b", ("node", true, "--a b")),
            ("#!/usr/bin/env", ("/usr/bin/env", false, "")),
            ("#!/usr/bin/printenv node", ("/usr/bin/printenv", false, "node")),
        ] {
            let line = Shebang::parse(script.as_bytes()).unwrap();
            let found = line.interpreter();
            assert_eq!((found.program, found.is_from_env, &*found.args.join(" ")), expected);
        }
        for script in ["#!\r\n/bin/sh", " #!/bin/sh", "\u{feff}#!/bin/sh"] {
            assert_eq!(Shebang::parse(script.as_bytes()), None);
        }
    }
}
