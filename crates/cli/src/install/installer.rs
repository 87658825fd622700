//! Shows the progress and errors of an install's steps, and runs those that need no sandbox or cannot have one.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mcp_verify_policy::Escaped;

use crate::base::terminal::{self, Page};
use crate::store::Install;

/// How much of a failed installer's output is shown. Its last lines name the cause.
pub const SHOWN_LINES: usize = 25;

/// Says what is going on until it is dropped: a spinner on a terminal, else one line.
pub fn progress(step: impl Display) -> ProgressBar {
    if !io::stderr().is_terminal() {
        terminal::note(step);
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})").expect("a valid template");
    let spinner = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    spinner.set_message(Escaped(step).to_string());
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Runs a program unconfined and gives its output. Unless it has a folder of its own, it starts in
/// the install's, so that no repository's settings steer it.
pub fn run(install: &Install, command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    if command.get_current_dir().is_none() {
        command.current_dir(install.folder());
    }
    let output = command.stdin(install.hold_as_input()?).output();
    let output = output.with_context(|| format!("cannot start {program}"))?;
    if !output.status.success() {
        show_last_lines(&output.stderr);
        bail!("{program} failed ({})", output.status);
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn show_last_lines(output: &[u8]) {
    last_lines(output).print_to_stderr();
}

pub fn last_lines(output: &[u8]) -> Page {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().collect();
    let last = lines.iter().skip(lines.len().saturating_sub(SHOWN_LINES));
    let mut page = Page::default();
    page.lines(last.map(|line| format!("  | {line}")));
    page
}
