//! Finds the hints in one file, by its name and its bytes.

use mcp_verify_policy::Escaped;
use mcp_verify_policy::inspect::Severity;
use serde::Deserialize;

use super::languages::Language;
use super::{Hint, Match};

/// The most of a file that is searched. It is well above a large bundle, such as the TypeScript compiler's 9
/// MB, and each thread holds one file at a time.
pub const MAX_BYTES: usize = 32 << 20;

/// The first bytes of ELF, and of 64-bit Mach-O in both byte orders.
const MAGIC: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xfe\xed\xfa\xcf"];

#[rustfmt::skip]
const ATTACK_TOOL_NAMES: &[&str] = &[
    "backdoor", "malware", "keylog", "rootkit", "trojan", "stealer", "ransomware", "exploit", "exfil",
    "xmrig", "revshell", "reverse_shell", "reverse-shell", "cryptominer",
];

/// A file's path in its tree, with its name in lower case.
pub struct FileName<'a> {
    path: &'a str,
    name: String,
}

impl<'a> FileName<'a> {
    pub fn new(path: &'a str) -> Self {
        Self { path, name: path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase() }
    }

    /// Whether the whole file must be read, as source must. A script may have no extension.
    pub fn is_read_whole(&self) -> bool {
        self.language().is_some() || self.name == "package.json" || !self.name.contains('.')
    }

    /// Finds the wanted hints. `bytes` is the whole file if `is_whole`, and otherwise its start.
    pub fn matches(&self, bytes: &[u8], is_whole: bool, is_wanted: &dyn Fn(Hint) -> bool) -> Vec<Match> {
        let language =
            self.language().or_else(|| Language::of_shebang(bytes).filter(|_| self.is_read_whole()));
        let mut matches = language.map(|language| language.matches(bytes, is_wanted)).unwrap_or_default();
        if self.extension() == "pth" {
            matches.push(pth_file(bytes, !matches.is_empty()));
        }
        if self.name == "package.json" && is_wanted(Hint::InstallScript) {
            matches.extend(install_script(bytes));
        }
        if self.name == "binding.gyp" {
            matches.push(Match::new(Hint::InstallScript, "makes npm run node-gyp at install"));
        }
        if matches!(self.extension(), "node" | "so" | "pyd" | "dll" | "dylib" | "exe")
            || MAGIC.iter().any(|magic| bytes.starts_with(magic))
        {
            matches.push(Match::new(Hint::NativeModule, "is native code"));
        }
        matches.extend(self.suspicious_name());
        matches.retain(|found| is_wanted(found.hint));
        if !is_whole && (language.is_some() || self.name == "package.json") {
            matches.push(too_large());
        }
        matches
    }

    fn extension(&self) -> &str {
        self.name.rsplit_once('.').map_or("", |(_, extension)| extension)
    }

    /// Tells the language from the extension. Type declarations have none, since they never run.
    fn language(&self) -> Option<Language> {
        let is_types = [".d.ts", ".d.mts", ".d.cts"].iter().any(|ending| self.name.ends_with(ending));
        Language::of_extension(self.extension()).filter(|_| !is_types)
    }

    fn suspicious_name(&self) -> Option<Match> {
        let (name, stem) = (&*self.name, self.name.rsplit_once('.').map_or("", |(stem, _)| stem));
        let is_program =
            self.language().is_some() || matches!(self.extension(), "sh" | "exe" | "bat" | "ps1");
        let is_plain = self.path.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let (what, is_rare) = if !is_plain && Escaped(self.path).to_string() != self.path {
            ("has an invisible character in its path", true)
        } else if is_program
            && [".pdf", ".png", ".jpg", ".txt", ".docx"].iter().any(|end| stem.ends_with(end))
        {
            ("is a program named like a document", false)
        } else if is_program && name.starts_with('.') && !stem.ends_with("rc") && !stem.contains("config") {
            ("is a hidden script", false)
        } else if self.extension() == "pyc" && !self.path.contains("__pycache__/") {
            ("is bytecode that Python loads with no source", false)
        } else if matches!(name, "sitecustomize.py" | "usercustomize.py") {
            ("runs at every start of Python", false)
        } else if matches!(name, ".env" | ".netrc" | ".pypirc" | ".git-credentials" | "id_rsa" | "id_ed25519")
        {
            ("is named like a file of credentials", false)
        } else if ATTACK_TOOL_NAMES.iter().any(|word| name.contains(word)) {
            ("is named like an attack tool", false)
        } else {
            return None;
        };
        Some(Match::new(Hint::SuspiciousName, what).rare(is_rare))
    }
}

pub fn too_large() -> Match {
    let what = format!("is above {} MiB, and only its start was searched", MAX_BYTES >> 20);
    Match { severity: Severity::High, ..Match::new(Hint::Unscanned, what) }
}

/// Judges a `.pth` file. Python runs its lines that start with `import`; honest ones only install a hook.
fn pth_file(bytes: &[u8], runs_more: bool) -> Match {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match bytes.split(|byte| *byte == b'\n').position(|line| line.starts_with(b"import")) {
        Some(index) => {
            let found = Match::new(Hint::PthFile, "runs code at every start of Python").rare(runs_more);
            Match { line: Some(index + 1), ..found }
        }
        None => Match::new(Hint::PthFile, "can add to Python's import path"),
    }
}

/// The part of a `package.json` that matters here. The rest is skipped, and so takes no memory.
#[derive(Deserialize)]
struct PackageJson {
    scripts: Option<Scripts>,
}

#[derive(Deserialize)]
struct Scripts {
    preinstall: Option<String>,
    install: Option<String>,
    postinstall: Option<String>,
}

fn install_script(bytes: &[u8]) -> Option<Match> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let Ok(PackageJson { scripts }) = serde_json::from_slice(json) else {
        // npm takes files that this parser refuses, such as one with a repeated key.
        let may_have =
            json.windows(2).any(|pair| pair == b"\\u") || json.windows(8).any(|it| it == b"install\"");
        let what = "cannot be parsed, and may have an install script";
        return may_have.then(|| Match::new(Hint::InstallScript, what).rare(true));
    };
    let Scripts { preinstall, install, postinstall } = scripts?;
    let all = [("preinstall", &preinstall), ("install", &install), ("postinstall", &postinstall)];
    let (hooks, scripts): (Vec<_>, Vec<_>) =
        all.into_iter().filter_map(|(hook, script)| Some((hook, script.as_deref()?))).unzip();
    let is_rare =
        |script: &&str| ["curl ", "wget ", "base64", "/dev/tcp/"].iter().any(|word| script.contains(word));
    let what = format!("has a script for {}", hooks.join(" and "));
    (!hooks.is_empty()).then(|| Match::new(Hint::InstallScript, what).rare(scripts.iter().any(is_rare)))
}
