//! Finds the account's home folder without asking the environment, which the person controls.

use std::path::PathBuf;

use anyhow::Result;

/// A static binary cannot load the modules that know a directory service's accounts, so the system's own
/// `getent` is asked about those that `/etc/passwd` lacks.
// #[gamma::skip(fn_value, reason = "It reads this machine, so tests/floor tests it.")]
#[cfg(unix)]
pub fn home() -> Result<PathBuf> {
    use anyhow::Context;

    let uid = rustix::process::getuid().as_raw().to_string();
    let listed = || home_in(&std::fs::read("/etc/passwd").ok()?, &uid);
    let asked = || {
        let answer =
            std::process::Command::new("/usr/bin/getent").args(["passwd", &uid]).env_clear().output();
        home_in(&answer.ok()?.stdout, &uid)
    };
    listed()
        .or_else(asked)
        .with_context(|| format!("it uses `~`, and the system knows no home for uid {uid}"))
}

#[cfg(unix)]
pub(super) fn home_in(accounts: &[u8], uid: &str) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;

    accounts.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#")).find_map(|line| {
        let mut fields = line.split(|byte| *byte == b':');
        fields.nth(2).filter(|own| *own == uid.as_bytes())?;
        Some(PathBuf::from(std::ffi::OsStr::from_bytes(fields.nth(2)?))).filter(|home| home.is_absolute())
    })
}

#[cfg(not(unix))]
pub fn home() -> Result<PathBuf> {
    anyhow::bail!("it uses `~`, which only a Unix system can resolve")
}
