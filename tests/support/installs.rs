//! Real servers, clients and programs, installed at pinned versions under `target/` on first use.
//! All tests share them, so a test that changes one works on a copy. The benchmark uses this file too.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// An installed server, and its launch command relative to the tree.
pub struct Server {
    pub tree: PathBuf,
    pub command: &'static str,
}

pub fn filesystem_server() -> Server {
    let command = "node node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";
    Server { tree: npm_tree("filesystem-server", "tests/servers/filesystem"), command }
}

/// The release of a year before, to upgrade from.
pub fn previous_filesystem_server() -> Server {
    let tree = npm_tree("previous-filesystem-server", "tests/servers/filesystem-previous");
    Server { tree, ..filesystem_server() }
}

pub fn memory_server() -> Server {
    reference_server("node node_modules/@modelcontextprotocol/server-memory/dist/index.js")
}

pub fn everything_server() -> Server {
    reference_server("node node_modules/@modelcontextprotocol/server-everything/dist/index.js")
}

/// The official example of MCP Apps.
pub fn app_server() -> Server {
    let command = "node node_modules/@modelcontextprotocol/server-basic-vanillajs/dist/index.js --stdio";
    Server { tree: npm_tree("app-server", "tests/servers/app"), command }
}

pub fn git_server() -> Server {
    require("git");
    python_server("bin/python3 -m mcp_server_git")
}

pub fn time_server() -> Server {
    python_server("bin/python3 -m mcp_server_time")
}

/// The folder whose `node_modules` holds the TypeScript server SDK and the sequential-thinking server.
pub fn typescript_servers() -> PathBuf {
    npm_tree("typescript-servers", "tests/servers/sdk")
}

/// A virtual environment with FastMCP.
pub fn fastmcp() -> PathBuf {
    venv("fastmcp", "tests/servers/fastmcp.txt")
}

/// The folder whose `node_modules` holds both TypeScript SDKs.
pub fn node_clients() -> PathBuf {
    npm_tree("node-clients", "tests/clients")
}

/// An interpreter that can import the Python SDK.
pub fn python_client() -> PathBuf {
    venv("python-client", "tests/clients/requirements.txt").join("bin/python3")
}

/// A virtual environment with aiohttp, httpx and requests.
pub fn http_clients() -> PathBuf {
    venv("http-clients", "tests/clients/http.txt")
}

/// A `node_modules` whose packages ship the published SARIF and CycloneDX schemas.
pub fn schemas() -> PathBuf {
    npm_tree("schemas", "tests/schemas").join("node_modules")
}

/// A Node that is new enough for the official conformance suite, and the suite's folder.
pub fn conformance_suite() -> (PathBuf, PathBuf) {
    let suite = npm_tree("conformance-suite", "tests/conformance")
        .join("node_modules/@modelcontextprotocol/conformance");
    (conda_prefix("nodejs", "22.22.3").join("bin/node"), suite)
}

/// A `PATH` with npm 12, and a Node that is new enough for it.
pub fn npm_12() -> OsString {
    let prefix = install_once("npm-12", b"nodejs=22.22.3 npm@12.2.3", |prefix| {
        run(Command::new("cp").arg("-a").arg(conda_prefix("nodejs", "22.22.3").join(".")).arg(prefix));
        let options = ["install", "--global", "--ignore-scripts", "--no-audit", "npm@12.2.3", "--prefix"];
        run(Command::new(prefix.join("bin/node")).arg(require("npm")).args(options).arg(prefix));
    });
    std::env::join_paths([prefix.join("bin"), "/usr/bin".into(), "/bin".into()]).unwrap()
}

/// A folder with the tarball of `sigstore@2.0.0`, and the attested files that `pypi-attestations` tests with.
pub fn attested_packages() -> PathBuf {
    const SDIST: &str = "pypi_attestations-0.0.31";
    // pip would build a source release in order to download it, so only its finder and session are used.
    const DOWNLOAD: &str = "
import pathlib
from pip._internal.commands import create_command
command = create_command('download')
options, _ = command.parse_args(['--no-binary', ':all:'])
session = command._build_session(options)
found = command._build_package_finder(options, session).find_all_candidates('pypi-attestations')
link = next(it.link for it in found if str(it.version) == '0.0.31')
pathlib.Path(link.filename).write_bytes(session.get(link.url_without_fragment).content)";
    let hash = "5a2473aca7d7f65caf2c3a985691c5cf9264a97fa68c98fbae6e96320bcc7c9a";
    let script = format!(
        "echo '{hash}  {SDIST}.tar.gz' | sha256sum --check
         tar xzf {SDIST}.tar.gz --strip-components=3 {SDIST}/test/assets
         npm pack --ignore-scripts sigstore@2.0.0"
    );
    install_once("attested-packages", script.as_bytes(), |folder| {
        fs::create_dir(folder).unwrap();
        run(Command::new(python()).args(["-c", DOWNLOAD]).current_dir(folder));
        run(Command::new("sh").args(["-ec", &script]).current_dir(folder));
    })
}

pub fn bun() -> PathBuf {
    conda_forge("bun", "1.3.11")
}

pub fn cosign() -> PathBuf {
    conda_forge("cosign", "3.0.4")
}

pub fn osv_scanner() -> PathBuf {
    conda_forge("osv-scanner", "2.2.2")
}

pub fn actionlint() -> PathBuf {
    conda_forge("actionlint", "1.7.12")
}

pub fn uv() -> PathBuf {
    venv("uv", "tests/servers/uv.txt").join("bin/uv")
}

pub fn strace() -> PathBuf {
    conda_forge("strace", "6.19")
}

/// The root of the distribution's rsyslog. It is unpacked and not installed, which takes no root
/// and starts no service.
pub fn rsyslog() -> PathBuf {
    const PACKAGES: &str = "rsyslog libestr0 libfastjson4";
    install_once("rsyslog", PACKAGES.as_bytes(), |root| {
        fs::create_dir(root).unwrap();
        let advice = "this needs rsyslog from Debian or Ubuntu: run `sudo apt-get update`, and try again";
        let script = format!(
            "apt-get download {PACKAGES} || {{ echo '{advice}'; exit 1; }}
             for package in *.deb; do dpkg-deb --extract $package .; done"
        );
        run(Command::new("sh").args(["-ec", &script]).current_dir(root));
    })
}

fn conda_forge(program: &str, version: &str) -> PathBuf {
    on_path(program).unwrap_or_else(|| conda_prefix(program, version).join("bin").join(program))
}

pub fn conda_prefix(name: &str, version: &str) -> PathBuf {
    let package = format!("{name}={version}");
    install_once(name, package.as_bytes(), |prefix| {
        let micromamba = require("micromamba");
        let options = ["create", "--yes", "--always-copy", "--override-channels", "-c", "conda-forge"];
        run(Command::new(micromamba).args(options).arg("--prefix").arg(prefix).arg(&package));
    })
}

/// The system's Python where there is one: other users cannot read one under a home folder.
pub fn python() -> PathBuf {
    Some(PathBuf::from("/usr/bin/python3")).filter(|path| path.exists()).unwrap_or_else(|| require("python3"))
}

/// Finds a program, or fails with a list of all that the tests lack.
#[track_caller]
pub fn require(program: &str) -> PathBuf {
    on_path(program)
        .unwrap_or_else(|| panic!("this needs `{program}` on PATH. {}", missing().unwrap_or_default()))
}

/// Says what the tests need, cannot install under `target/`, and do not find on this machine.
pub fn missing() -> Option<String> {
    const PROGRAMS: &str = "chromium:chromium dpkg-deb:dpkg git:git javac:default-jdk-headless make:make node:nodejs \
        npm:npm nsenter:util-linux openssl:openssl python3:python3 strip:binutils g++:g++";
    let programs = PROGRAMS.split_whitespace().filter_map(|entry| entry.split_once(':'));
    let mut packages: Vec<_> =
        programs.filter(|(program, _)| on_path(program).is_none()).map(|it| it.1).collect();
    let succeeds = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    if !succeeds(Command::new("/usr/bin/python3").args(["-c", "import ensurepip, pip"])) {
        packages.extend(["python3-venv", "python3-pip"]);
    }
    let steps = [
        (!packages.is_empty())
            .then(|| format!("on Debian, run `sudo apt-get install {}`", packages.join(" "))),
        on_path("micromamba").is_none().then(|| "install micromamba".into()),
        (!succeeds(Command::new("unshare").args(["--user", "--map-root-user", "--mount", "true"])))
            .then(|| "allow user namespaces".into()),
    ];
    let steps: Vec<_> = steps.into_iter().flatten().collect();
    (!steps.is_empty()).then(|| format!("To run the tests: {}.", steps.join("; ")))
}

/// A path in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

fn reference_server(command: &'static str) -> Server {
    Server { tree: npm_tree("reference-servers", "tests/servers/reference"), command }
}

fn python_server(command: &'static str) -> Server {
    Server { tree: venv("python-servers", "tests/servers/python/requirements.txt"), command }
}

fn npm_tree(name: &str, project: &str) -> PathBuf {
    require("node");
    let project = repository(project);
    install_once(name, &fs::read(project.join("package-lock.json")).unwrap(), |tree| {
        fs::create_dir(tree).unwrap();
        for file in ["package.json", "package-lock.json"] {
            fs::copy(project.join(file), tree.join(file)).unwrap();
        }
        let options = ["ci", "--ignore-scripts", "--no-audit", "--no-fund"];
        run(Command::new(require("npm")).args(options).current_dir(tree));
    })
}

fn venv(name: &str, requirements: &str) -> PathBuf {
    let requirements = repository(requirements);
    install_once(name, &fs::read(&requirements).unwrap(), |tree| {
        run(Command::new(python()).args(["-m", "venv"]).arg(tree));
        run(Command::new(tree.join("bin/python3")).args(["-m", "pip", "install", "-r"]).arg(&requirements));
    })
}

/// Installs unless `pins` is what the last finished install used. The lock spans threads and processes.
pub fn install_once(name: &str, pins: &[u8], install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installs").join(name);
    fs::create_dir_all(folder.parent().unwrap()).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let stamp = folder.with_extension("pins");
    if !(folder.exists() && fs::read(&stamp).is_ok_and(|installed| installed == pins)) {
        fs::write(&stamp, "").unwrap();
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        install(&folder);
        fs::write(stamp, pins).unwrap();
    }
    folder
}

pub fn run(command: &mut Command) {
    // Users' installs hold byte code, and so must ours.
    let output = command.env_remove("PYTHONDONTWRITEBYTECODE").output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
}

fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}
