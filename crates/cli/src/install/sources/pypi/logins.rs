//! Finds the passwords that uv or pip would use for the person's indexes, and no others.

use std::path::PathBuf;

use mcp_verify_policy::network::Network;
use mcp_verify_verifier::files;
use url::Url;

use crate::install::programs::Programs;
use crate::install::registries::netrc;

/// The entries of the person's `.netrc` that apply to these hosts.
pub fn from_netrc(hosts: &Network) -> String {
    netrc::entries_where(&netrc::read(), |name| name.parse().is_ok_and(|host| hosts.names(&host)))
}

/// Asks the person's `keyring` program, which cannot run in the sandbox, and gives an entry for a `.netrc`.
pub fn from_keyring(programs: &Programs, index: &Url) -> Option<String> {
    let (program, host, mut address) = (programs.find("keyring")?, index.host_str()?, index.clone());
    address.set_username("").and(address.set_password(None)).ok()?;
    let user = Some(index.username()).filter(|user| !user.is_empty());
    [address.as_str(), host].into_iter().find_map(|service| {
        let mut command = programs.command(&program).ok()?;
        command.args(["get", service, user.unwrap_or("--mode=creds")]).current_dir("/");
        let printed = command.output().ok().filter(|output| output.status.success())?.stdout;
        let mut lines = user.into_iter().chain(str::from_utf8(&printed).ok()?.lines()).map(quoted);
        Some(format!("machine {host} login {} password {}\n", lines.next()?, lines.next()?))
    })
}

/// The file in which `uv auth login` keeps the passwords of indexes.
pub fn saved_by_uv() -> Option<Vec<u8>> {
    let named = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
    let data = || named("XDG_DATA_HOME").or_else(|| Some(dirs::home_dir()?.join(".local/share")));
    let folder = named("UV_CREDENTIALS_DIR").or_else(|| Some(data()?.join("uv/credentials")))?;
    files::read(&folder.join("credentials.toml"), 1).ok()
}

/// Python before 3.11 takes no quotes in a `.netrc`, so only a word that needs them gets them.
fn quoted(word: &str) -> String {
    match word.contains([' ', '\t', '"', '\\']) {
        true => format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"")),
        false => word.into(),
    }
}
