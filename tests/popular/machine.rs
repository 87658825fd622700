//! A new user's computer for one run of one server. It has a network of its own, from which nothing can leave,
//! so packages are downloaded beforehand and `add` installs them from npm's and uv's caches.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::Server;
use crate::support::{Lab, Launch, Mode, Running, installs};

/// No later release is installed, which pins the servers' dependencies too.
const RELEASED_BEFORE: &str = "2026-12-20T00:00:00Z";

/// The value of each server's secret, which the mocks ask for.
const TOKEN: &str = "a-token-for-the-mocks";

pub struct Machine<'a> {
    server: &'a Server,
    path: OsString,
    /// The process whose namespaces every command enters.
    holder: String,
    running: Vec<Running>,
    lab: Lab,
}

impl<'a> Machine<'a> {
    pub fn start(server: &'a Server) -> Self {
        let lab = Lab::outside_tmp();
        lab.shell("rm -r home && mkdir user/project");
        let hosts = certify(&lab, server);
        let job =
            json!({"hosts": hosts, "pages": server.pages, "token": server.secret.as_ref().map(|_| TOKEN)});
        let mut mocks = lab.program(installs::python(), "-uBS");
        let mut mocks =
            mocks.arg(installs::repository("tests/fixtures/vendors.py")).arg(job.to_string()).start();
        let holder = mocks.line();
        let mut machine = Self { server, path: search_path(server), holder, running: vec![mocks], lab };
        if let Some(service) = &server.service {
            let mut process = machine.shell(&format!("exec 2>&1; {}", service.command)).start();
            while !process.line().contains(&service.ready) {}
            machine.running.push(process);
        }
        machine.shell(&server.setup).finish().succeeds();
        machine
    }

    /// The server as a host would start it without mcp-verify.
    pub fn bare(&self) -> Command {
        let Server { source, args, env, .. } = self.server;
        // A download fills the runner's cache and runs none of the package's code.
        let (runner, download) = match source.split_once(':').unwrap() {
            ("npm", package) => {
                (format!("npx -y {package}"), format!("npx -y --ignore-scripts -p {package} -c true"))
            }
            (_, package) => (format!("uvx {package}"), format!("uvx --no-build --from {package} python -V")),
        };
        let name = format!("popular/{}", source.replace(|c: char| !c.is_alphanumeric(), "-"));
        installs::install_once(&name, RELEASED_BEFORE.as_bytes(), |folder| {
            std::fs::create_dir(folder).unwrap();
            installs::run(
                self.set_up_installers(Command::new("sh").args(["-c", &download]).current_dir("/")),
            );
        });
        // A host passes over the lines that are no messages.
        let mut command = self.shell(&format!("exec {runner} {args} > >(grep --line-buffered '^{{')"));
        command.envs(env.iter().map(|(name, value)| (name, self.expand(value))));
        command
    }

    /// `mcp-verify`, with its arguments read by a shell.
    pub fn mcp_verify(&self, mode: Mode, arguments: &str) -> Command {
        let launcher = mode.command(&self.lab, "");
        let mut command = self.shell(&format!("exec \"$@\" {arguments}"));
        command.arg("bash").arg(launcher.get_program()).args(launcher.get_args());
        command
    }

    /// Puts a tool's baseline in force, as a week would.
    pub fn end_learning(&self, name: &str) {
        let file = format!("user/.local/share/mcp-verify/baselines/{name}.json");
        let mut baseline: serde_json::Value = serde_json::from_str(&self.lab.read(&file)).unwrap();
        baseline["learning"][0] = json!("2020-01-01T00:00:00Z");
        self.lab.write(file, baseline.to_string());
    }

    pub fn expand(&self, text: &str) -> String {
        text.replace("$HOME", self.lab.path("user").to_str().unwrap())
    }

    pub fn abbreviate(&self, text: &str) -> String {
        text.replace(&self.expand("$HOME"), "$HOME")
    }

    /// A script that the user runs in their project's folder.
    pub fn shell(&self, script: &str) -> Command {
        let enter = format!("--target {} --user --mount --net --preserve-credentials bash -ec", self.holder);
        let mut command = self.lab.program(installs::require("nsenter"), &enter);
        command.arg(format!("cd ~/project; {script}")).env_remove("MCP_VERIFY_HOME").env("USER", "user");
        command.envs(
            ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"]
                .map(|name| (name, self.lab.path("ca.pem"))),
        );
        command.envs([("npm_config_offline", "true"), ("UV_OFFLINE", "true")]);
        command.envs(self.server.secret.iter().map(|name| (name, TOKEN)));
        self.set_up_installers(&mut command);
        command
    }

    fn set_up_installers<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        let caches = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installs/popular");
        command.env("npm_config_cache", caches.join("npm")).env("UV_CACHE_DIR", caches.join("uv"));
        command.env("npm_config_before", RELEASED_BEFORE).env("UV_EXCLUDE_NEWER", RELEASED_BEFORE);
        command.env("UV_PYTHON", "python3").env("PATH", &self.path)
    }
}

/// Makes a certificate authority and a certificate for the hosts of the server's pages, and returns those.
fn certify(lab: &Lab, server: &Server) -> BTreeSet<String> {
    let host = |(page, _): &(String, String)| Some(url::Url::parse(page).unwrap().host_str()?.to_owned());
    let hosts: BTreeSet<_> = server.pages.iter().filter_map(host).collect();
    let names: String = hosts.iter().map(|host| format!(",DNS:{host}")).collect();
    lab.certify(&format!("DNS:localhost{names}"));
    hosts
}

/// The server's programs from conda-forge and uv, and then this machine's.
fn search_path(server: &Server) -> OsString {
    let prefixes = server.conda.iter().map(|package| {
        let (name, version) = package.split_once('=').unwrap();
        installs::conda_prefix(name, version).join("bin")
    });
    let (uv, inherited) = (installs::uv().with_file_name(""), std::env::var_os("PATH").unwrap());
    std::env::join_paths(prefixes.chain(std::env::split_paths(&inherited)).chain([uv])).unwrap()
}
