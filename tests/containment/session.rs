//! A confined shell that runs one command at a time, so that a test can act between them.

use crate::support::{Lab, Launch, Mode, Outcome, Running, Tool};

const SCRIPT: &str = r#"cd "$1"
    while IFS= read -r line; do output=$(eval "$line" </dev/null); echo "$? $(echo $output)"; done"#;

pub struct Session(Running);

impl Session {
    /// The tool to give grants to and install.
    pub fn tool(mode: Mode, lab: &Lab) -> Tool<'_> {
        mode.tool(lab, "shell").shell(SCRIPT)
    }

    /// Starts the tool in a folder of the lab, and waits until it runs.
    pub fn start(mode: Mode, lab: &Lab, folder: &str) -> Self {
        let mut session = Self(mode.command(lab, "exec shell --").arg(lab.path(folder)).start());
        session.run("true");
        session
    }

    /// The output of a command that must succeed, on one line.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> String {
        match self.attempt(command) {
            Some(output) => output,
            None => {
                self.0.send("kill $$\n");
                panic!("this failed: {command}\n{}", self.0.outcome())
            }
        }
    }

    #[track_caller]
    pub fn is_refused(&mut self, command: &str) {
        assert_eq!(self.attempt(command), None, "this worked: {command}");
    }

    /// Runs a last command, which the tool need not survive.
    pub fn ends_with(self, command: &str) -> Outcome {
        self.0.send(format!("{command}\n"));
        self.0.finish()
    }

    pub fn finish(self) -> Outcome {
        self.0.finish().succeeds()
    }

    #[track_caller]
    fn attempt(&mut self, command: &str) -> Option<String> {
        self.0.send(format!("{command}\n"));
        self.0.line().strip_prefix("0 ").map(Into::into)
    }
}
