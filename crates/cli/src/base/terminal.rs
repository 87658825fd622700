//! All output goes through here, a line at a time and escaped, so that no text from a tool can
//! move the cursor or pass for a line of ours.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use mcp_verify_policy::Escaped;
use serde::Serialize;

static STDERR: OnceLock<fn(&str)> = OnceLock::new();

/// Sends all later text for standard error to `write`. A host may never read the stream, so a command
/// that serves one must not block on it.
pub fn redirect_stderr(write: fn(&str)) {
    let _ = STDERR.set(write);
}

/// How a report is printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

impl Format {
    pub fn print(self, text: &Page, json: &impl Serialize) -> io::Result<()> {
        if self == Self::Json { print_json(json) } else { text.print() }
    }
}

/// Lines for a person to read, each escaped as it is added.
#[derive(Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: impl Display) -> &mut Self {
        self.0.push_str(Escaped(text).to_string().trim_end());
        self.0.push('\n');
        self
    }

    /// Adds a labelled value, aligned with the other fields.
    pub fn field(&mut self, label: &str, value: impl Display) -> &mut Self {
        self.line(format_args!("  {label:<9} {value}"))
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item: Display>) -> &mut Self {
        lines.into_iter().fold(self, Self::line)
    }

    /// Adds one field for each value, and so nothing for `None`.
    pub fn fields(&mut self, label: &str, values: impl IntoIterator<Item: Display>) -> &mut Self {
        values.into_iter().fold(self, |page, value| page.field(label, value))
    }

    #[cfg(test)]
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn print(&self) -> io::Result<()> {
        to_stdout(&self.0)
    }

    pub fn print_to_stderr(&self) {
        match STDERR.get() {
            Some(write) => write(&self.0),
            None => _ = io::stderr().write_all(self.0.as_bytes()),
        }
    }
}

pub fn print(text: impl Display) -> io::Result<()> {
    Page::default().line(text).print()
}

pub fn note(text: impl Display) {
    Page::default().line(text).print_to_stderr();
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

pub fn error(text: impl Display) {
    note(format_args!("error: {text}"));
}

/// Asks the person, unless `--yes` has answered. With no terminal it refuses rather than waits.
pub fn confirm(question: &str, yes: bool) -> io::Result<bool> {
    if yes {
        return Ok(true);
    }
    if !io::stdin().is_terminal() {
        note("refused: there is no terminal to ask on, so nothing was changed; pass --yes to go ahead");
        return Ok(false);
    }
    let agreed = ask(question)?;
    if !agreed {
        note("Nothing was changed.");
    }
    Ok(agreed)
}

/// Puts a question to a person who is known to be at the terminal. The default answer is no.
pub fn ask(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{} [y/N] ", Escaped(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].iter().any(|word| answer.trim().eq_ignore_ascii_case(word)))
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    to_stdout(mcp_verify_policy::ascii_json((serde_json::to_string_pretty(value)? + "\n").into()))
}

/// Writes text as it is. A closed pipe is no error, since a reader such as `head` may stop early.
pub fn to_stdout(text: impl AsRef<[u8]>) -> io::Result<()> {
    io::stdout().write_all(text.as_ref()).or_else(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(cause),
    })
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Quotes a command so that it can be pasted into a shell.
pub fn command_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| format!("{words:?}"))
}
