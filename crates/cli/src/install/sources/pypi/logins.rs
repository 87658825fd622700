//! Finds the passwords that uv or pip would use for the person's indexes, and no others.

use std::path::PathBuf;

use mcp_verify_policy::network::Network;
use mcp_verify_verifier::files;
use url::Url;

use crate::base::regex;
use crate::install::programs::Programs;

/// The entries of the person's `.netrc` that apply to these hosts.
pub fn from_netrc(hosts: &Network) -> String {
    let file =
        std::env::var_os("NETRC").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".netrc")));
    let text = file.and_then(|file| files::read_text(&file, 1).ok()).unwrap_or_default();
    entries_where(&text, |name| name.parse().is_ok_and(|host| hosts.names(&host)))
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

/// Keeps the entries whose machine passes a test, and the default one.
fn entries_where(text: &str, is_wanted: impl Fn(&str) -> bool) -> String {
    let word = regex(r#""(?:\\.|[^"\\])*"|\S+"#);
    let lines =
        text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut words = lines.flat_map(|line| word.find_iter(line)).map(|found| found.as_str());
    let (mut kept, mut is_kept) = (Vec::new(), false);
    while let Some(key) = words.next() {
        let takes_value = ["machine", "login", "user", "password", "account"].contains(&key);
        let value = takes_value.then(|| words.next()).flatten();
        match (key, value) {
            ("machine", Some(host)) => is_kept = is_wanted(host),
            ("default", _) => is_kept = true,
            (_, None) => continue,
            _ => {}
        }
        if is_kept {
            kept.push([key, " ", value.unwrap_or_default(), "\n"].concat());
        }
    }
    kept.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_wanted_machines_are_kept_whatever_their_passwords_say() {
        let text = "\u{feff}# machine b password old\r\nmachine a login x password default\r\n\
                    machine b\r\n  login me\r\n  password \"machine a\"\r\nmachine c password z\r\ndefault login d";
        let expected = "machine b\nlogin me\npassword \"machine a\"\ndefault \nlogin d\n";
        assert_eq!(entries_where(text, |host| host == "b"), expected);
    }
}
