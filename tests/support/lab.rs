//! A scratch folder in which the binary runs, cut off from the real user's files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Launch, Outcome, Tool, installs};

const BINARY: &str = env!("CARGO_BIN_EXE_mcp-verify");

/// The uid and gid of the unprivileged account that tests use when they run as root.
pub const NOBODY: u32 = 65534;

/// Commands run in the lab's root, and every method takes paths relative to it:
///
/// ```text
/// home/                      $MCP_VERIFY_HOME, with mcp-verify.toml
/// user/                      $HOME
/// keys/release.{key,pem}     the config's key `release`
/// tools/NAME/                trees, and their manifests/NAME.manifest.json
/// ```
///
/// Any other folder is the test's own, and can be granted to a tool.
pub struct Lab {
    root: PathBuf,
    _cleanup: TempDir,
}

impl Lab {
    pub const CONFIG: &str = "home/mcp-verify.toml";

    pub fn new() -> Self {
        Self::inside(&std::env::temp_dir())
    }

    /// A lab that leaves `/tmp` out of a tool's view, as a real home does.
    pub fn outside_tmp() -> Self {
        Self::inside("/var/tmp".as_ref())
    }

    fn inside(parent: &Path) -> Self {
        let cleanup = TempDir::with_prefix_in("mcp-lab-", parent).unwrap();
        let lab = Self { root: cleanup.path().canonicalize().unwrap(), _cleanup: cleanup };
        lab.chmod("", 0o755);
        for folder in ["user", "keys", "manifests"] {
            lab.folder(folder);
        }
        lab.run("keygen release --out keys").succeeds();
        lab.write(Self::CONFIG, format!("[keys]\nrelease = {}\n", quoted(lab.path("keys/release.pem"))));
        lab
    }

    /// Starts describing a tool; `install` then signs and configures it.
    pub fn tool(&self, name: &str) -> Tool<'_> {
        Tool::new(self, name)
    }

    /// Runs `mcp-verify` to its end. `arguments` is split as a shell would, but not expanded.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Outcome {
        self.command(arguments).finish()
    }

    /// Like `run`, with the variables and settings by which this machine's npm and pip find their registries.
    #[track_caller]
    pub fn run_online(&self, arguments: &str) -> Outcome {
        self.online(arguments).finish()
    }

    /// The command that `run_online` runs.
    pub fn online(&self, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        let is_setting = |name: &str| {
            let name = name.to_uppercase();
            ["NPM_", "PIP_", "UV_", "PYENV_"].iter().any(|start| name.starts_with(start))
                || ["PROXY", "CERT", "CA_BUNDLE"].iter().any(|part| name.contains(part))
        };
        let home = std::env::home_dir().unwrap();
        let files = [("npm_config_userconfig", ".npmrc"), ("PIP_CONFIG_FILE", ".config/pip/pip.conf")];
        command.envs(
            files.map(|(name, file)| (name, home.join(file))).into_iter().filter(|(_, file)| file.exists()),
        );
        command.env("npm_config_cache", Path::new(env!("CARGO_TARGET_TMPDIR")).join("installs/npm-cache"));
        command.envs(std::env::vars().filter(|(name, _)| is_setting(name)));
        command
    }

    /// Like `run`, with `fault`, in the words of strace, at the `nth` sync. Every write ends in one.
    /// The calls are listed in the file `trace`.
    #[track_caller]
    pub fn run_with_fault(&self, arguments: &str, fault: &str, nth: usize) -> Outcome {
        let options = format!("-o trace -e trace=fsync -e inject=fsync:{fault}:when={nth}");
        self.program(installs::strace(), &options).args([BINARY]).args(arguments.split(' ')).finish()
    }

    /// Runs `check` on a configured tool, ready for [`Outcome::finds`].
    #[track_caller]
    pub fn check(&self, name: &str) -> Outcome {
        self.run(&format!("check {name} --format json"))
    }

    /// The command that `run` runs, to adjust, start or hand to a client.
    pub fn command(&self, arguments: &str) -> Command {
        self.program(BINARY, arguments)
    }

    /// Like `command`, but never as root: under root, the lab is given to `NOBODY`, who runs it.
    pub fn command_as_plain_user(&self, arguments: &str) -> Command {
        if !is_root() {
            return self.command(arguments);
        }
        // The build folder may be closed to other users.
        self.program("install", "-D").args([BINARY, "bin/mcp-verify"]).finish().succeeds();
        self.shell(&format!("chown -hR {NOBODY}:{NOBODY} ."));
        let mut command = self.program(self.path("bin/mcp-verify"), arguments);
        command.uid(NOBODY).gid(NOBODY);
        command
    }

    /// Any other program, in the lab's folder and environment.
    pub fn program(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(shlex::split(arguments).expect("unbalanced quotes"))
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.path("user"))
            .env("MCP_VERIFY_HOME", self.path("home"));
        command
    }

    /// Runs a set-up script, which must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Outcome {
        self.program("sh", "-ec").arg(script).finish().succeeds()
    }

    /// Runs `openssl`, which must succeed.
    #[track_caller]
    pub fn openssl(&self, arguments: &str) -> Outcome {
        self.program(installs::require("openssl"), arguments).finish().succeeds()
    }

    /// Makes an authority, `ca.pem`, and has it certify `server.key` for these names in `server.pem`.
    pub fn certify(&self, names: &str) {
        let request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        self.openssl(&format!(
            "{request} -subj /CN=company -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign"
        ));
        self.openssl(&format!(
            "{request} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName={names}"
        ));
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    pub fn folder(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(&path).unwrap();
        path
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        self.folder(path.parent().unwrap());
        fs::write(&path, contents).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Replaces text that the file must hold.
    #[track_caller]
    pub fn replace(&self, path: impl AsRef<Path>, old: &str, new: &str) {
        let text = self.read(&path);
        assert!(text.contains(old), "no {old:?} in:\n{text}");
        self.write(path, text.replace(old, new));
    }

    pub fn chmod(&self, path: impl AsRef<Path>, mode: u32) {
        fs::set_permissions(self.path(path), Permissions::from_mode(mode)).unwrap();
    }

    /// Appends TOML to the config. Bare keys join its last table.
    pub fn configure(&self, toml: &str) {
        self.write(Self::CONFIG, format!("{}{toml}\n", self.read(Self::CONFIG)));
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A path as a string literal, valid in TOML, JSON, JavaScript and Python.
pub fn quoted(path: impl AsRef<Path>) -> String {
    serde_json::to_string(path.as_ref()).unwrap()
}
