//! Finds hints in JavaScript and Python source. Comments and strings match too, since only a parser could
//! tell them from code.

use std::sync::LazyLock;

use mcp_verify_sandbox::Shebang;
use regex::bytes::{Regex, RegexBuilder};

use super::{Hint, Match};
use crate::base::line_of;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    JavaScript,
    Python,
}

/// A search for one hint. Each pattern starts with a literal, which keeps the search fast, and `follows`
/// checks the text before a match.
struct Rule {
    hint: Hint,
    pattern: Regex,
    follows: fn(&[u8]) -> bool,
    what: &'static str,
}

const DECODERS: &str = r#"(?:[\w.]+\s*\(\s*){0,2}(?:atob|unescape|Buffer\.from|String\.fromCharCode|(?:\w+\.)?(?:urlsafe_)?[ab]\d\ddecode|\w+\.decompress|marshal\.loads|codecs\.decode|bytes\.fromhex|__import__\s*\(\s*['"](?:base64|zlib|marshal)['"]\s*\)\.\w+)\s*\("#;

#[rustfmt::skip]
static JAVASCRIPT: LazyLock<[Rule; 5]> = LazyLock::new(|| [
    rule(Hint::Eval, r"\beval\s*(?:\?\.|\)\s*)?\(|\brunIn(?:This|New)?Context\s*\(", is_call, "evaluates text as code"),
    rule(Hint::EncodedEval, &format!(r"\b(?:eval|Function)\s*\(\s*{DECODERS}"), is_call, "runs code that it decodes"),
    rule(Hint::FunctionConstructor, r"\bFunction\s*\(", is_call, "makes a function from text"),
    rule(Hint::ChildProcess, r"\bchild_process\b|\bBun\.spawn|\bDeno\.Command\b", |_| true, "can start processes"),
    rule(Hint::RawSocket, r#"(?:net|dgram|tls)["'`]"#, is_import, "can open raw sockets"),
]);

#[rustfmt::skip]
static PYTHON: LazyLock<[Rule; 4]> = LazyLock::new(|| [
    rule(Hint::Eval, r"\b(?:eval|exec)[ \t]*\(", is_call, "evaluates text as code"),
    rule(Hint::EncodedEval, &format!(r"\b(?:eval|exec)[ \t]*\(\s*{DECODERS}"), is_call, "runs code that it decodes"),
    rule(Hint::ChildProcess, r#"subprocess(?:\.[A-Za-z]|[ \t]+(?:import|as)\b|[ \t]*\r?\n|['"]\s*\)|_exec\b|_shell\b)|\bos\.(?:system|popen|exec[lv]|spawn[lv]|posix_spawn|fork)\w*\s*\(|\bpty\.spawn\b"#, |_| true, "can start processes"),
    rule(Hint::RawSocket, r"\bsocket(?:\.(?:socket|create_connection)\s*\(|[ \t]+import\b[^\n]{0,200}(?:\bsocket\b|create_connection|\*))|\bopen_connection\s*\(", |_| true, "can open raw sockets"),
]);

impl Language {
    pub fn of_extension(extension: &str) -> Option<Self> {
        match extension {
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => Some(Self::JavaScript),
            "py" | "pyw" | "pth" => Some(Self::Python),
            _ => None,
        }
    }

    pub fn of_shebang(bytes: &[u8]) -> Option<Self> {
        let known = [("node", Self::JavaScript), ("bun", Self::JavaScript), ("python", Self::Python)];
        let of_name = |name: &str| known.iter().find(|(part, _)| name.contains(part)).map(|it| it.1);
        Shebang::parse(bytes)?.names().find_map(of_name)
    }

    /// Finds the first match of each wanted rule.
    pub fn matches(self, bytes: &[u8], is_wanted: &dyn Fn(Hint) -> bool) -> Vec<Match> {
        let rules = if self == Self::Python { &PYTHON[..] } else { &JAVASCRIPT[..] };
        let first = |rule: &Rule| {
            let is_use = |found: &regex::bytes::Match<'_>| {
                // The `vm` module's functions are called as methods.
                found.as_bytes().starts_with(b"runIn") || (rule.follows)(&bytes[..found.start()])
            };
            let line = Some(line_of(bytes, rule.pattern.find_iter(bytes).find(is_use)?.start()));
            Some(Match { line, ..Match::new(rule.hint, rule.what).rare(rule.hint == Hint::EncodedEval) })
        };
        rules.iter().filter(|rule| is_wanted(rule.hint)).filter_map(first).collect()
    }
}

fn rule(hint: Hint, pattern: &str, follows: fn(&[u8]) -> bool, what: &'static str) -> Rule {
    let pattern = RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is valid");
    Rule { hint, pattern, follows, what }
}

/// Whether the name that follows `before` is called, and is neither defined nor another object's method.
fn is_call(before: &[u8]) -> bool {
    let ends = |endings: &[&str]| endings.iter().any(|ending| before.ends_with(ending.as_bytes()));
    ends(&["globalThis.", "global.", "window.", "builtins.", "__builtins__.", "..."])
        || !ends(&[".", "$", " def ", "\ndef ", "\tdef ", "function "])
}

/// Whether a module's name follows `before`, as it does `require("node:` or `from '`.
fn is_import(before: &[u8]) -> bool {
    let [before @ .., b'"' | b'\'' | b'`'] = before.strip_suffix(b"node:").unwrap_or(before) else {
        return false;
    };
    let before = before.trim_ascii_end();
    let before = before.strip_suffix(b"(").unwrap_or(before).trim_ascii_end();
    ["require", "import", "from", "getBuiltinModule"].iter().any(|word| before.ends_with(word.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::Language;
    use Language::{JavaScript, Python};

    #[test]
    fn uses_are_told_from_names_that_only_look_like_them() {
        for (language, source, expected) in [
            (JavaScript, "eval (x)", "eval"),
            (JavaScript, "(0, eval)(x)", "eval"),
            (JavaScript, "globalThis.eval(x)", "eval"),
            (JavaScript, "vm.runInNewContext(x)", "eval"),
            (JavaScript, "redis.eval(x); page.$eval(y); retrieval(z); isFunction(f); re.exec(s)", ""),
            (JavaScript, "redis.eval(x); eval(y)", "eval"),
            (JavaScript, "eval(Buffer.from(x, 'base64').toString())", "eval encoded-eval"),
            (JavaScript, "new Function(atob(x))", "encoded-eval function-constructor"),
            (JavaScript, "import {exec} from 'node:child_process'", "child-process"),
            (JavaScript, "require( \"net\" )", "raw-socket"),
            (JavaScript, "import dgram from'node:dgram'", "raw-socket"),
            (JavaScript, "domains = ['net', 'tls']; require('subnet')", ""),
            (Python, "exec(source)", "eval"),
            (Python, "ast.literal_eval(x); model.eval()\ndef exec(self): pass", ""),
            (Python, "exec(zlib.decompress(base64.b64decode(x)))", "eval encoded-eval"),
            (Python, "exec(__import__('base64').b64decode(x))", "eval encoded-eval"),
            (Python, "import subprocess\r\n", "child-process"),
            (Python, "os.system('ls')", "child-process"),
            (Python, "s = socket.socket()", "raw-socket"),
            (Python, "from socket import AF_INET, socket", "raw-socket"),
            (Python, "socket.gethostname()", ""),
        ] {
            let matches = language.matches(source.as_bytes(), &|_| true);
            let found: Vec<_> = matches.iter().map(|found| found.hint.to_string()).collect();
            assert_eq!(found.join(" "), expected, "{source}");
        }
    }

    #[test]
    fn only_the_interpreters_own_name_tells_a_scripts_language() {
        assert!(Language::of_shebang(b"#!/home/ubuntu/bin/python3\n") == Some(Language::Python));
        assert!(Language::of_shebang(b"#!/usr/bin/env node --title=\xff\n") == Some(Language::JavaScript));
        assert!(Language::of_shebang(b"#!/opt/node/bin/sh\n").is_none());
    }
}
