//! What one file gives away, by its name and its bytes.

use mcp_verify_policy::Escaped;
use mcp_verify_policy::inspect::Severity;
use serde::Deserialize;

use super::languages::Language;
use super::{Hint, Sign};

/// Well above a large bundle, such as the TypeScript compiler's 9 MB. Each thread holds one file at a time.
pub const MAX_BYTES: usize = 32 << 20;

/// ELF, and Mach-O in its two 64-bit byte orders.
const MAGIC: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xfe\xed\xfa\xcf"];

const ALARMING: &[&str] = &[
    "backdoor",
    "malware",
    "keylog",
    "rootkit",
    "trojan",
    "stealer",
    "ransomware",
    "exploit",
    "exfil",
    "xmrig",
    "revshell",
    "reverse_shell",
    "reverse-shell",
    "cryptominer",
];

/// A file's name in lower case, in the parts that tell what it is.
pub struct Name<'a> {
    path: &'a str,
    name: String,
}

impl<'a> Name<'a> {
    pub fn new(path: &'a str) -> Self {
        Self { path, name: path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase() }
    }

    /// Whether more than its first bytes tell anything. A script may have no extension.
    pub fn is_read_whole(&self) -> bool {
        self.language().is_some() || self.name == "package.json" || !self.name.contains('.')
    }

    /// `bytes` is the whole file if `is_whole`, and otherwise its start.
    pub fn signs(&self, bytes: &[u8], is_whole: bool, is_wanted: &dyn Fn(Hint) -> bool) -> Vec<Sign> {
        let language =
            self.language().or_else(|| Language::of_shebang(bytes).filter(|_| self.is_read_whole()));
        let mut signs = language.map(|language| language.signs(bytes, is_wanted)).unwrap_or_default();
        if self.extension() == "pth" {
            signs.push(pth_file(bytes, !signs.is_empty()));
        }
        if self.name == "package.json" && is_wanted(Hint::InstallScript) {
            signs.extend(install_script(bytes));
        }
        if self.name == "binding.gyp" {
            signs.push(Sign::new(Hint::InstallScript, "makes npm run node-gyp at install"));
        }
        if matches!(self.extension(), "node" | "so" | "pyd" | "dll" | "dylib" | "exe")
            || MAGIC.iter().any(|magic| bytes.starts_with(magic))
        {
            signs.push(Sign::new(Hint::NativeModule, "is native code"));
        }
        signs.extend(self.suspicion());
        signs.retain(|sign| is_wanted(sign.hint));
        if !is_whole && (language.is_some() || self.name == "package.json") {
            signs.push(too_large());
        }
        signs
    }

    fn extension(&self) -> &str {
        self.name.rsplit_once('.').map_or("", |(_, extension)| extension)
    }

    /// Type declarations never run.
    fn language(&self) -> Option<Language> {
        let is_types = [".d.ts", ".d.mts", ".d.cts"].iter().any(|ending| self.name.ends_with(ending));
        Language::of_extension(self.extension()).filter(|_| !is_types)
    }

    fn suspicion(&self) -> Option<Sign> {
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
        } else if ALARMING.iter().any(|word| name.contains(word)) {
            ("is named like an attack tool", false)
        } else {
            return None;
        };
        Some(Sign::new(Hint::SuspiciousName, what).rare(is_rare))
    }
}

pub fn too_large() -> Sign {
    let what = format!("is above {} MiB, and only its start was searched", MAX_BYTES >> 20);
    Sign { severity: Severity::High, ..Sign::new(Hint::Unscanned, what) }
}

/// Python runs each line that starts with `import`. Honest ones only install an import hook.
fn pth_file(bytes: &[u8], runs_more: bool) -> Sign {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match bytes.split(|byte| *byte == b'\n').position(|line| line.starts_with(b"import")) {
        Some(index) => {
            let sign = Sign::new(Hint::PthFile, "runs code at every start of Python").rare(runs_more);
            Sign { line: Some(index + 1), ..sign }
        }
        None => Sign::new(Hint::PthFile, "can add to Python's import path"),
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

fn install_script(bytes: &[u8]) -> Option<Sign> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let Ok(PackageJson { scripts }) = serde_json::from_slice(json) else {
        // npm takes files that this parser refuses, such as one with a repeated key.
        let may_have =
            json.windows(2).any(|pair| pair == b"\\u") || json.windows(8).any(|it| it == b"install\"");
        let what = "cannot be parsed, and may have an install script";
        return may_have.then(|| Sign::new(Hint::InstallScript, what).rare(true));
    };
    let Scripts { preinstall, install, postinstall } = scripts?;
    let all = [("preinstall", &preinstall), ("install", &install), ("postinstall", &postinstall)];
    let (hooks, scripts): (Vec<_>, Vec<_>) =
        all.into_iter().filter_map(|(hook, script)| Some((hook, script.as_deref()?))).unzip();
    let is_rare =
        |script: &&str| ["curl ", "wget ", "base64", "/dev/tcp/"].iter().any(|word| script.contains(word));
    let what = format!("has a script for {}", hooks.join(" and "));
    (!hooks.is_empty()).then(|| Sign::new(Hint::InstallScript, what).rare(scripts.iter().any(is_rare)))
}
