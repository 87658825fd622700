//! Types a page's `console` blocks into one Bash on a terminal, and compares what is printed with the page.
//!
//! - A command starts with `$ `. It goes on after a final `\`, and from `<<'EOF'` up to `EOF`.
//! - The lines below it are all that it prints, on both streams. `...` stands for any text within a line, or
//!   alone on a line, for any number of lines.
//! - It must fail if a shown line starts with one of [`FAILURES`], and succeed otherwise.
//! - Every question is answered with yes, and must be shown, as `[y/N] y`.
//! - The home folder is shown as `/home/you`, and `mcp-verify` is installed in its `.cargo/bin`.

use std::process::Command;

use regex::Regex;

use super::blocks;
use crate::support::{Lab, Launch, installs};

const FAILURES: [&str; 4] = ["refused: ", "error: ", "failed: ", "deny "];
const QUESTION: &str = "[y/N] ";
const BINARY: &str = env!("CARGO_BIN_EXE_mcp-verify");

/// Starts the line that follows each command's output, and gives its exit code.
const END: &str = "@@ exit ";

struct Step {
    command: String,
    shown: Vec<String>,
}

pub struct Transcript {
    page: &'static str,
    steps: Vec<Step>,
}

impl Transcript {
    pub fn of(page: &'static str) -> Self {
        let mut steps: Vec<Step> = Vec::new();
        for block in blocks(page, "console") {
            assert!(block.starts_with("$ "), "a block of {page} starts with no command:\n{block}");
            let mut lines = block.lines();
            while let Some(line) = lines.next() {
                let Some(mut command) = line.strip_prefix("$ ").map(String::from) else {
                    steps.last_mut().unwrap().shown.push(line.into());
                    continue;
                };
                while command.ends_with('\\') || command.contains("<<'EOF'") && !command.ends_with("\nEOF") {
                    command = format!("{command}\n{}", lines.next().expect("the command has no end"));
                }
                steps.push(Step { command, shown: Vec::new() });
            }
        }
        assert!(!steps.is_empty(), "{page} has no transcript");
        Self { page, steps }
    }

    /// Runs something else in place of a command that a test must not run. The shown output still has to match.
    #[track_caller]
    pub fn replacing(mut self, command: &str, instead: &str) -> Self {
        let step = self.steps.iter_mut().find(|step| step.command == command);
        step.unwrap_or_else(|| panic!("{} does not run `{command}`", self.page)).command = instead.into();
        self
    }

    /// Runs the page in the lab's home folder, with the environment of `like`.
    #[track_caller]
    pub fn run(&self, lab: &Lab, like: &Command) {
        self.follow(lab, self.terminal(lab, like));
    }

    fn terminal(&self, lab: &Lab, like: &Command) -> Command {
        const TERMINAL: &str = "import pty, sys; pty.spawn(sys.argv[1:])";
        std::os::unix::fs::symlink(BINARY, lab.folder("user/.cargo/bin").join("mcp-verify")).unwrap();
        let mut script = String::from("stty -echo; cd; PATH=~/.cargo/bin:$PATH; echo ready\n");
        for Step { command, .. } in &self.steps {
            script += &format!("{command}\nprintf '\\n{END}%s\\n' $?\n");
        }
        let mut terminal = lab.program(installs::python(), "-c");
        terminal.envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
        terminal.env_remove("MCP_VERIFY_HOME").env("TMPDIR", lab.folder("tmp"));
        terminal.args([TERMINAL, "bash", "-c", &script]);
        terminal
    }

    #[track_caller]
    fn follow(&self, lab: &Lab, mut terminal: Command) {
        let mut terminal = terminal.start();
        // The answers wait until the terminal has stopped echoing them.
        assert_eq!(terminal.line().trim_end(), "ready");
        terminal.send("y\n".repeat(2 * self.steps.len()));
        for step in &self.steps {
            let mut printed = String::new();
            let code = loop {
                let line = terminal.line().replace('\r', "");
                match line.strip_prefix(END) {
                    Some(code) => break code.parse().unwrap(),
                    None => printed += &format!("{line}\n"),
                }
            };
            let printed = printed
                .replace(BINARY, "/home/you/.cargo/bin/mcp-verify")
                .replace(lab.path("user").to_str().unwrap(), "/home/you")
                .replace(QUESTION, &format!("{QUESTION}y\n"));
            assert!(
                step.allows(&printed, code),
                "{} shows\n$ {}\n{}\n--- but that exits with {code}, and prints\n{printed}",
                self.page,
                step.command,
                step.shown.join("\n"),
            );
        }
    }
}

impl Step {
    fn allows(&self, printed: &str, code: i32) -> bool {
        let pattern = self.shown.iter().map(|line| match line.as_str() {
            "..." => "(?:.*\n)*".into(),
            _ => line.split("...").map(regex::escape).collect::<Vec<_>>().join(".*") + "\n",
        });
        let pattern = Regex::new(&format!("^{}\n*$", pattern.collect::<String>())).unwrap();
        let fails = self.shown.iter().any(|line| FAILURES.iter().any(|start| line.starts_with(start)));
        pattern.is_match(printed)
            && fails == (code != 0)
            && self.shown.concat().matches(QUESTION).count() == printed.matches(QUESTION).count()
    }
}

#[test]
fn a_step_allows_only_the_output_and_the_exit_code_that_it_shows() {
    let allows = |shown: &str, printed: &str, code| {
        Step { command: String::new(), shown: shown.lines().map(Into::into).collect() }.allows(printed, code)
    };
    assert!(allows("ok: (... files)\n...\nend", "ok: (2 files)\none\ntwo\nend\n", 0));
    assert!(allows("refused: a", "refused: a\n", 1));
    for (shown, printed, code) in [
        ("", "warning\n", 0),
        ("a.c", "abc\n", 0),
        ("a", "a\nb\n", 0),
        ("b", "a\nb\n", 0),
        ("a...c", "a\nc\n", 0),
        ("a\n...\nb", "b\na\n", 0),
        ("...", "error: a\n", 2),
        ("refused: a", "refused: a\n", 0),
        ("...", "Go on? [y/N] y\n", 0),
    ] {
        assert!(!allows(shown, printed, code), "{shown:?} allows {printed:?} and {code}");
    }
}
