//! Reads the person's `.netrc`, which holds the passwords of Python indexes.

use std::path::PathBuf;

use mcp_verify_verifier::files;

use crate::base::http::basic;
use crate::base::regex;

/// Gives the text of the file, which is empty if it cannot be read.
pub fn read() -> String {
    let file =
        std::env::var_os("NETRC").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".netrc")));
    file.and_then(|file| files::read_text(&file, 1).ok()).unwrap_or_default()
}

/// Keeps the entries whose machine passes a test, and the default one.
pub fn entries_where(text: &str, is_wanted: impl Fn(&str) -> bool) -> String {
    let is_kept = |entry: &Entry<'_>| entry[0].0 == "default" || is_wanted(entry[0].1);
    entries(text)
        .into_iter()
        .filter(is_kept)
        .flatten()
        .flat_map(|(key, value)| [key, " ", value, "\n"])
        .collect()
}

/// Gives the `Authorization` header for a host. A `default` entry is configured for no index, and is not used.
pub(super) fn authorization(text: &str, host: &str) -> Option<String> {
    let entry = entries(text).into_iter().find(|entry| unquoted(entry[0].1).eq_ignore_ascii_case(host))?;
    let value = |keys: &[&str]| {
        entry
            .iter()
            .rfind(|(key, _)| keys.contains(key))
            .map_or_else(String::new, |(_, value)| unquoted(value))
    };
    Some(basic(&value(&["login", "user"]), &value(&["password"])))
}

/// Keys with their values as they are written. The first key is `machine` or `default`.
type Entry<'a> = Vec<(&'a str, &'a str)>;

fn entries(text: &str) -> Vec<Entry<'_>> {
    let word = regex(r#""(?:\\.|[^"\\])*"|\S+"#);
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let (mut entries, mut pending_key) = (Vec::<Entry<'_>>::new(), None);
    while let Some(line) = lines.find(|line| !line.starts_with('#')) {
        for word in word.find_iter(line).map(|found| found.as_str()) {
            match (pending_key.take(), word) {
                (Some(key @ "machine"), host) => entries.push(vec![(key, host)]),
                (Some(key), value) => entries.last_mut().into_iter().for_each(|it| it.push((key, value))),
                (None, "default") => entries.push(vec![(word, "")]),
                (None, "machine" | "login" | "user" | "password" | "account") => pending_key = Some(word),
                // The words of a macro, which an empty line ends, and of a comment are not keys. A `default`
                // among them would offer the password that follows to every host.
                (None, "macdef") => {
                    lines.find(|line| line.is_empty());
                    break;
                }
                (None, _) if word.starts_with('#') => break,
                (None, _) => {}
            }
        }
    }
    entries
}

fn unquoted(word: &str) -> String {
    let Some(inside) = word.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return word.into();
    };
    let mut letters = inside.chars();
    std::iter::from_fn(|| letters.next().and_then(|it| if it == '\\' { letters.next() } else { Some(it) }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "\u{feff}# machine b password old\r\nmachine a login x password default\r\n\
        machine b\r\n  user me\r\n  password \"machine \\\"a\"\r\nmachine c password z\r\ndefault login d";

    #[test]
    fn only_the_wanted_machines_are_kept_whatever_their_passwords_say() {
        let expected = "machine b\nuser me\npassword \"machine \\\"a\"\ndefault \nlogin d\n";
        assert_eq!(entries_where(TEXT, |host| host == "b"), expected);
    }

    #[test]
    fn a_comment_or_a_macro_gives_no_password_to_another_host() {
        let text = "machine a # my default\n login me # the user for CI\n password #secret\n\
            macdef init\n user other\n default\n\nmachine b login you password\n own";
        assert_eq!(entries_where(text, |host| host == "b"), "machine b\nlogin you\npassword own\n");
        assert_eq!(authorization(text, "a"), Some(basic("me", "#secret")));
    }

    #[test]
    fn only_the_entry_of_the_host_is_used() {
        assert_eq!(authorization(TEXT, "B"), Some(basic("me", "machine \"a")));
        assert_eq!(authorization(TEXT, "d"), None);
    }
}
