//! Reads Git's configs as Git does, to learn which files they point to.

use std::iter::{self, Peekable};
use std::path::{Path, PathBuf};
use std::str::Chars;

/// The configs that hold in every repository. A variable adds a file and takes none away, since the person's
/// shell may not have it set.
pub fn shared_files() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let own = std::env::home_dir()
        .into_iter()
        .flat_map(|home| [".gitconfig", ".config/git/config"].map(|it| home.join(it)));
    own.chain(["/etc/gitconfig".into()])
        .chain(variable("XDG_CONFIG_HOME").map(|folder| folder.join("git/config")))
        .chain(variable("GIT_CONFIG_GLOBAL"))
        .chain(variable("GIT_CONFIG_SYSTEM"))
}

/// The paths that a value may stand for. `~NAME` is taken for the person's home, and for one beside it.
pub fn expand(value: &str) -> Vec<PathBuf> {
    let Some((rest, home)) = value.strip_prefix('~').zip(std::env::home_dir()) else {
        return vec![value.into()];
    };
    let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
    let beside = (!name.is_empty()).then(|| home.with_file_name(name));
    beside.into_iter().chain([home]).map(|home| home.join(rest.trim_start_matches('/'))).collect()
}

/// The files that a shell command may run. A first word without a slash is a program on `PATH`, or a Boolean.
pub fn files_of_command(command: &str) -> Vec<PathBuf> {
    let words = shlex::split(&command.replace("${HOME}", "~").replace("$HOME/", "~/")).unwrap_or_default();
    let is_file = |(at, word): &(usize, &String)| {
        Path::new(word).file_name().is_some() && (word.contains('/') || *at > 0 && !word.starts_with('-'))
    };
    let files = words.iter().enumerate().filter(is_file).map(|(_, word)| word.as_str());
    files.chain(command.contains('/').then_some(command)).flat_map(expand).collect()
}

/// Each `section.key` of a config, in lower case and without its subsection, with its value.
/// A line that Git would refuse is passed over.
pub fn settings(text: &str) -> impl Iterator<Item = (String, String)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut letters, mut section, mut found) = (text.chars().peekable(), String::new(), Vec::new());
    while let Some(&first) = letters.peek() {
        match first {
            ' ' | '\t' | '\r' | '\n' => _ = letters.next(),
            '[' => section = read_header(&mut letters),
            _ => {
                let key = read_name(&mut letters);
                while letters.next_if(|letter| " \t".contains(*letter)).is_some() {}
                if first.is_ascii_alphabetic() && letters.next_if_eq(&'=').is_some() {
                    found.push((format!("{section}.{key}"), read_value(&mut letters)));
                }
                // What is left of the line is a comment, which a backslash does not continue.
                while next_on_line(&mut letters).is_some() {}
            }
        }
    }
    found.into_iter()
}

type Letters<'a> = Peekable<Chars<'a>>;

fn next_on_line(letters: &mut Letters<'_>) -> Option<char> {
    letters.next_if(|letter| *letter != '\n')
}

fn read_name(letters: &mut Letters<'_>) -> String {
    let name = iter::from_fn(|| letters.next_if(|letter| letter.is_ascii_alphanumeric() || *letter == '-'));
    name.map(|letter| letter.to_ascii_lowercase()).collect()
}

/// Reads from `[` to `]`, and returns the section. A setting or another header may follow on the same line.
fn read_header(letters: &mut Letters<'_>) -> String {
    letters.next();
    let (section, mut is_quoted) = (read_name(letters), false);
    while let Some(letter) = next_on_line(letters) {
        match letter {
            '"' => is_quoted = !is_quoted,
            '\\' => _ = next_on_line(letters),
            ']' if !is_quoted => break,
            _ => {}
        }
    }
    section
}

fn read_value(letters: &mut Letters<'_>) -> String {
    let (mut value, mut end, mut is_quoted) = (String::new(), 0, false);
    while let Some(letter) = next_on_line(letters) {
        match letter {
            '#' | ';' if !is_quoted => break,
            // Spaces outside quotes count only between other characters.
            ' ' | '\t' | '\r' if !is_quoted => {
                value.extend((!value.is_empty()).then_some(letter));
                continue;
            }
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(letters.next().filter(|next| *next != '\n').map(|next| match next {
                'b' => '\u{8}',
                'n' => '\n',
                't' => '\t',
                other => other,
            })),
            _ => value.push(letter),
        }
        end = value.len();
    }
    // Git keeps a value as a C string.
    value.truncate(value.find('\0').unwrap_or(end).min(end));
    value
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::{expand, files_of_command, settings};

    #[test]
    fn a_command_names_its_program_only_by_a_path_and_its_arguments_always() {
        for (command, expected) in
            [("true", &[][..]), ("sh -e mon . ..", &["mon"]), ("h/mon --fast", &["h/mon", "h/mon --fast"])]
        {
            assert_eq!(files_of_command(command), Vec::from_iter(expected.iter().map(PathBuf::from)));
        }
    }

    #[test]
    fn a_tilde_stands_for_a_home_and_a_nul_ends_a_value() {
        let home = std::env::home_dir().unwrap();
        assert_eq!(expand("~/h"), [home.join("h")]);
        assert_eq!(files_of_command("\"$HOME/h\" ${HOME}/i")[..2], [home.join("h"), home.join("i")]);
        assert_eq!(expand("~ann/h"), [home.with_file_name("ann").join("h"), home.join("h")]);
        assert_eq!(Vec::from_iter(settings("[a]\nb = c\0d")), [("a.b".into(), "c".into())]);
    }

    #[test]
    fn settings_are_read_as_git_reads_them() {
        let text = "# C:\\\n[user][core] hooksPath = a\"]\"\n[a \"b\\\"]\"] c = \" d\\t\" e ; f\\\n\
                    g = h\\\\\ni = j \\\n k\n\r[l.m]\nn =\n";
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = std::process::Command::new("git");
        let listed = git.args(["config", "--null", "--list", "--file"]).arg(file.path()).output().unwrap();
        let listed = String::from_utf8(listed.stdout).unwrap();
        let expected = Vec::from_iter(listed.split_terminator('\0').map(|setting| {
            let (key, value) = setting.split_once('\n').unwrap();
            let (section, name) = (key.split('.').next().unwrap(), key.rsplit('.').next().unwrap());
            (format!("{section}.{name}"), value.to_owned())
        }));
        assert_eq!(expected.len(), 5);
        assert_eq!(Vec::from_iter(settings(text)), expected);
    }

    #[test]
    fn settings_are_read_as_people_write_them() {
        let text =
            "\u{feff}[Core] HooksPath = \"my #hooks\" ; why\r\n[includeIf \"gitdir:[a]/\"]\r\npath=a\\\r\nb";
        let expected = [("core.hookspath", "my #hooks"), ("includeif.path", "ab")];
        assert_eq!(Vec::from_iter(settings(text)), expected.map(|(key, value)| (key.into(), value.into())));
    }
}
