//! MCP servers that speak HTTP, each on a loopback port of its own.

use std::process::Command;

use serde_json::Value;

use super::{Lab, Launch, Running, installs};

/// Dropping it stops the server.
pub struct HttpServer {
    pub url: String,
    process: Running,
}

impl HttpServer {
    /// `fixtures/http_sdk.py` on the Python SDK, which speaks both eras. Its tool `add` takes `a` and `b`.
    pub fn python(lab: &Lab, flags: &str) -> Self {
        let mut command = lab.program(installs::python_client(), "-uB");
        Self::start(
            command.arg(installs::repository("tests/fixtures/http_sdk.py")).args(flags.split_whitespace()),
        )
    }

    /// The reference server on the TypeScript SDK, which speaks only the legacy era.
    pub fn everything(lab: &Lab) -> Self {
        let server = installs::everything_server();
        let mut command = lab.program(installs::require("node"), "--require");
        command.arg(installs::repository("tests/fixtures/loopback.cjs"));
        Self::start(
            command.args(server.command.split(' ').skip(1)).arg("streamableHttp").current_dir(server.tree),
        )
    }

    /// `fixtures/http_hostile.py`, which reports each request that it gets.
    pub fn hostile(lab: &Lab) -> Self {
        Self::start(
            lab.program(installs::python(), "-uIS")
                .arg(installs::repository("tests/fixtures/http_hostile.py")),
        )
    }

    /// `fixtures/http_oauth.py`, which needs a sign-in, and reports each request for a token.
    pub fn oauth(lab: &Lab) -> Self {
        Self::start(
            lab.program(installs::python(), "-uIS").arg(installs::repository("tests/fixtures/http_oauth.py")),
        )
    }

    /// Adds it to the config. `more` is TOML for its table.
    pub fn install(&self, lab: &Lab, name: &str, more: &str) {
        lab.configure(&format!("[tools.{name}]\nurl = '{}'\n{more}", self.url));
    }

    /// The URL of another path on the same server.
    pub fn at(&self, path: &str) -> String {
        self.url.replace("/mcp", path)
    }

    /// Waits for a report of the fixture's that is `wanted`, and passes over the others.
    #[track_caller]
    pub fn report(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let report = serde_json::from_str(&self.process.line()).unwrap();
            if wanted(&report) {
                return report;
            }
        }
    }

    /// Stops the hostile fixture, and returns the reports that `report` has not taken.
    #[track_caller]
    pub fn finish(self) -> Vec<Value> {
        self.process.finish().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn start(command: &mut Command) -> Self {
        let mut process = command.start();
        let url = std::iter::repeat_with(|| process.line()).find(|line| line.starts_with("http")).unwrap();
        Self { url, process }
    }
}

impl Lab {
    /// The value of `BROWSER` for a browser that agrees to every sign-in, and lists its URLs in `visits`.
    pub fn browser() -> String {
        format!(
            "{} -IS {}",
            installs::python().display(),
            installs::repository("tests/fixtures/browser.py").display()
        )
    }

    /// Like `command`, with that browser.
    pub fn with_browser(&self, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        command.env("BROWSER", Self::browser());
        command
    }
}
