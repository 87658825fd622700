//! A tool uses a secret without holding it. `fixtures/credential_host.py` plays the API.

mod clients;
mod relay;
mod settings;

use std::process::Command;

use crate::support::{Lab, Launch, Mode, Outcome, installs};

const REAL: &str = "ghp_R3alT0kenR3alT0kenR3alT0kenR3alT0ken";
const CREDENTIAL: &str = "credentials.TOKEN.hosts = ['api.test']";

/// A lab with a company CA and a tool, `client`, that evaluates Python expressions.
struct World {
    lab: Lab,
    mode: Mode,
}

impl World {
    fn both(settings: &str) -> impl Iterator<Item = Self> {
        Mode::both().map(move |mode| Self::new(mode, settings))
    }

    /// For what does not depend on the kernel's layers.
    fn one(settings: &str) -> Self {
        Self::both(settings).next().unwrap()
    }

    fn new(mode: Mode, settings: &str) -> Self {
        let lab = Lab::new();
        lab.certify("DNS:localhost,DNS:api.test,DNS:other.test,IP:11.0.0.1");
        let tool = lab.tool("client").python(include_str!("../fixtures/credential_client.py"));
        let tool = tool.set("pass_env = ['LAUNCHER']").set(settings).writes("work");
        tool.sandbox("network = ['other.test', 'http://api.test']").install();
        Self { lab, mode }
    }

    /// `mcp-verify`, started beside the API with the real token.
    fn command(&self, arguments: &str) -> Command {
        let launcher = self.mode.command(&self.lab, arguments);
        let mut command = self.lab.program(installs::python(), "-BS");
        command.arg(installs::repository("tests/fixtures/credential_host.py"));
        command.arg(launcher.get_program()).args(launcher.get_args()).env("TOKEN", REAL);
        command.envs(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].map(|name| (name, self.lab.path("ca.pem"))));
        command
    }

    /// One launch, in which each expression must give its result.
    #[track_caller]
    fn expect(&self, cases: &[(&str, &str)]) -> Outcome {
        self.expect_of(&mut self.command("exec client --"), cases)
    }

    #[track_caller]
    fn expect_of(&self, command: &mut Command, cases: &[(&str, &str)]) -> Outcome {
        let (expressions, results): (Vec<&str>, Vec<&str>) = cases.iter().copied().unzip();
        let outcome = command.args(expressions).finish().succeeds();
        assert_eq!(outcome.stdout.lines().collect::<Vec<_>>(), results, "\n{outcome}");
        self.lab.program("grep", "-rlF --exclude=mcp-verify.toml").args([REAL, "home"]).finish().exits(1);
        outcome.omits(REAL)
    }

    /// All that reached the API during the last launch, with `REAL` for the real token and `FAKE` for another.
    #[track_caller]
    fn saw(&self, lines: &[&str]) {
        let log = self.lab.read("internet.log").replace(REAL, "REAL");
        let log = regex::Regex::new("ghp_[0-9A-Za-z]{36}").unwrap().replace_all(&log, "FAKE");
        assert_eq!(log.lines().collect::<Vec<_>>(), lines);
    }
}
