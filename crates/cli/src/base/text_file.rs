//! Text files that a person keeps, and the limits under which they are parsed.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;
use toml_parser::lexer::TokenKind;

/// The most values that a config may hold. A parsed value can take a hundred times its two bytes of text, so
/// a limit on bytes does not bound memory. Claude Code keeps some 60 values for each project.
const MAX_VALUES: usize = 250_000;

/// A file that a person keeps and we edit. It is saved with the byte order mark and the line
/// ends that it came with.
pub struct TextFile {
    path: PathBuf,
    /// The content, without its byte order mark.
    pub text: String,
    bom: bool,
}

impl TextFile {
    /// Reads the file. One that does not exist is read as empty.
    pub fn load(path: &Path, limit_mib: u64) -> Result<Self> {
        let exists = path.try_exists().with_context(|| path.display().to_string())?;
        let bytes = if exists { files::read(path, limit_mib)? } else { Vec::new() };
        // UTF-16 without a byte order mark is valid UTF-8 that is full of NULs.
        let mut text = (String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
            .with_context(|| format!("{} is not UTF-8 text; save it as UTF-8", path.display()))?;
        let bom = text.starts_with('\u{feff}');
        if bom {
            text.remove(0);
        }
        Ok(Self { path: path.into(), text, bom })
    }

    pub fn save(&self, edited: &str) -> Result<()> {
        let mut text = if self.bom { Cow::Owned(format!("\u{feff}{edited}")) } else { Cow::Borrowed(edited) };
        if self.text.contains("\r\n") && !text.contains("\r\n") {
            text = text.replace('\n', "\r\n").into();
        }
        Ok(files::write(&self.path, text.as_bytes())?)
    }
}

/// Refuses TOML that has too many values, before a parser builds them.
pub fn check_toml_size(text: &str) -> Result<()> {
    // The parser keeps every token, and a value comes with about eight that only lay it out.
    const LAYOUT_PER_VALUE: usize = 8;
    // Each part of a dotted key can make a table, which takes as much memory as about eight values.
    // The first dot is spared, since the many headers that a real file has share their first part.
    const TABLE: usize = 8 * LAYOUT_PER_VALUE;
    let (mut cost, mut dots) = (0, 0);
    for token in toml_parser::Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot => dots += 1,
            TokenKind::Newline | TokenKind::Comma => dots = 0,
            _ => {}
        }
        cost += match token.kind() {
            TokenKind::Dot if dots > 1 => TABLE,
            TokenKind::Whitespace
            | TokenKind::Newline
            | TokenKind::Comment
            | TokenKind::Comma
            | TokenKind::Dot
            | TokenKind::Equals => 1,
            _ => LAYOUT_PER_VALUE,
        };
        check_value_count(cost / LAYOUT_PER_VALUE)?;
    }
    Ok(())
}

pub fn check_value_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_VALUES, "it holds more than the limit of {MAX_VALUES} values");
    Ok(())
}

/// Whether a regular file begins with these bytes. No more of it is read.
pub fn starts_with(path: &Path, prefix: &[u8]) -> Result<bool> {
    let mut start = vec![0; prefix.len()];
    Ok(std::io::Read::read(&mut files::open_regular(path)?, &mut start)? == prefix.len() && start == prefix)
}
