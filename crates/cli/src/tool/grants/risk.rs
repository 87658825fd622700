//! Recognises the grants that amount to everything, because they leave little of the sandbox.

use std::path::{Path, PathBuf};

use crate::base::canonical;
use crate::tool::protected::CREDENTIALS;

/// Whatever is written in these folders is later run outside the sandbox.
const SYSTEM: &[&str] = &["/usr", "/etc", "/bin", "/sbin", "/lib", "/boot"];
const STARTUP: &[&str] = &[
    ".config/autostart",
    ".config/systemd",
    ".local/bin",
    ".local/share/applications",
    "Library/LaunchAgents",
];

/// Places in the home folder that hold passwords and sessions, in addition to [`CREDENTIALS`].
const PASSWORDS: &[&str] = &[
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".password-store",
    ".local/share/keyrings",
    ".mozilla",
    ".config/google-chrome",
    ".config/chromium",
];

const CONTAINERS: &str = "controls a container engine, and through that the whole machine";
const AGENT: &str = "is a key agent, which signs and logs in as you";

/// Parts of the paths of sockets, with what a connection to one gives.
const SOCKETS: &[(&[&str], &str)] = &[
    (&["docker", "podman", "containerd", "crio", "lxd", "incus", "libvirt"], CONTAINERS),
    (&["ssh", "gpg-agent", "keyring", "/agent."], AGENT),
    (&["dbus", "/bus", "/systemd/"], "is a message bus, which starts any program outside the sandbox"),
    (&[".X11-unix", "/wayland-", "/tmux-"], "lets the tool see and type into your other programs"),
];

/// The places of this user and this machine that decide what a grant gives away.
pub(super) struct Environment {
    pub home: Option<PathBuf>,
    /// The folders that hold everybody's homes.
    pub homes: Vec<PathBuf>,
    /// The entries of `PATH`.
    pub programs: Vec<PathBuf>,
    /// The socket that `SSH_AUTH_SOCK` names.
    pub agent: Option<PathBuf>,
}

/// Says why a `write` grant on this path would reach beyond the sandbox, if it would.
pub fn write_risk(path: &Path) -> Option<&'static str> {
    Environment::current().write_risk(path)
}

/// Whether a folder is neither the home folder nor one above it, however it is spelt.
pub fn excludes_home(folder: &Path) -> bool {
    Environment::current().excludes_home(folder)
}

pub fn host_risk(entry: &str) -> Option<&'static str> {
    match entry.rsplit(':').next() {
        Some("*") => Some("lets the tool send whatever it reads to any public host"),
        Some("2375" | "2376") => Some(CONTAINERS),
        _ => None,
    }
}

impl Environment {
    pub fn current() -> Self {
        Self {
            home: dirs::home_dir(),
            homes: vec!["/home".into(), "/Users".into()],
            programs: std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
            agent: std::env::var_os("SSH_AUTH_SOCK").map(Into::into),
        }
    }

    pub fn socket_risk(&self, path: &Path) -> Option<&'static str> {
        let real = canonical(path);
        let is_named = |part: &&str| [path, &real].iter().any(|path| path.to_string_lossy().contains(part));
        let agent = self.agent.as_ref().filter(|agent| canonical(agent) == real);
        agent
            .map(|_| AGENT)
            .or(SOCKETS.iter().find(|(parts, _)| parts.iter().any(is_named)).map(|(_, why)| *why))
    }

    pub fn read_risk(&self, path: &Path) -> Option<&'static str> {
        let path = canonical(path);
        let is_a_home = self.homes.iter().any(|it| path == *it || path.parent() == Some(it));
        if !self.excludes_home(&path) || is_a_home && path.is_dir() {
            Some("holds your whole home, keys and tokens included")
        } else {
            (CREDENTIALS.iter().chain(PASSWORDS).any(|place| self.overlaps(&path, place)))
                .then_some("is where programs keep keys and tokens")
        }
    }

    pub fn write_risk(&self, path: &Path) -> Option<&'static str> {
        self.read_risk(path)
            .or_else(|| self.is_run(&canonical(path)).then_some("holds what runs outside the sandbox"))
    }

    /// Whether what is written at a canonical path may be run outside the sandbox.
    fn is_run(&self, path: &Path) -> bool {
        let mut programs = self.programs.iter().filter(|it| it.is_absolute()).map(canonical);
        let is_program_in = |bin: &Path| path.parent() == Some(bin) && !path.is_dir();
        SYSTEM.iter().any(|system| path.starts_with(system))
            || STARTUP.iter().any(|place| self.overlaps(path, place))
            || programs.any(|bin| bin.ancestors().take(2).any(|it| it == path) || is_program_in(&bin))
    }

    fn excludes_home(&self, folder: &Path) -> bool {
        let folder = canonical(folder);
        folder.parent().is_some()
            && !self.home.as_ref().is_some_and(|home| canonical(home).starts_with(&folder))
    }

    /// Whether a canonical path holds, or lies in, a place in the home folder.
    fn overlaps(&self, path: &Path, place: &str) -> bool {
        let place = self.home.as_ref().map(|home| canonical(canonical(home).join(place)));
        place.is_some_and(|place| place.starts_with(path) || path.starts_with(place))
    }

    /// The folder of one program's settings that holds a file, such as `~/.tool` or `~/.config/tool`, unless that
    /// folder amounts to everything. A program that reads one file there usually reads its neighbours next.
    pub fn settings_folder<'a>(&self, file: &'a Path) -> Option<&'a Path> {
        let home = self.home.as_ref()?;
        let is_dotted =
            |folder: &Path| folder.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        let is_settings = |folder: &&Path| match folder.parent() {
            Some(parent) if parent == home => is_dotted(folder) && !folder.ends_with(".local"),
            parent => parent == Some(&home.join(".config")),
        };
        // A program's own file is granted alone, since the folder around it is its whole installation.
        let is_program = file.parent().is_some_and(|folder| folder.ends_with("bin"));
        file.ancestors().find(is_settings).filter(|folder| !is_program && self.read_risk(folder).is_none())
    }
}
