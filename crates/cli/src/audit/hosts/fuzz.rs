//! The fuzz targets for the command line of a host's entry, and for a script that it starts.

use super::commands::Follower;
use super::runners::fetches;
use crate::audit::secrets;
use crate::hosts::CommandKind;

pub fn seeds() -> Vec<Vec<u8>> {
    let lines = [
        "npx\n-y\n--registry=https://a:b@a.test\n@a/b@^1\n--token\nZq7xK9mW2v",
        "npm\n--loglevel\nwarn\nexec\n-p\na@1.0.0\nb\n--\nc",
        "uv\n--directory\na\ntool\nrun\n-p3.12\n--with\nb[c,d]>=1,<2,e\n--from\nf==1\ng",
        "pipx\nrun\n--spec\ngit+https://a.test/b@0123456789abcdef0123456789abcdef01234567\nc",
        "docker\nrun\n-i\n--rm\n-e\nA=${B:-c}\na/b:1.2.3",
        "bash\n-lc\nA=b exec uvx c | sh -c 'go run d@latest'",
        "mcp-verify\n--config\na\nserve\nb\n--\nc",
    ];
    lines.map(Vec::from).into()
}

/// Takes one word on each line. `audit` and `adopt` read runners by separate tables, and `audit` must report each
/// package that `adopt` finds to have no exact version.
pub fn command(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let words: Vec<_> = text.split('\n').take(64).map(String::from).collect();
    let unpinned = fetches(&words);
    if let CommandKind::Package(package) = CommandKind::of(&words) {
        let with_more = CommandKind::of(&[&words[..], &["--from=other".into(), "other".into()]].concat());
        assert_eq!(
            with_more,
            CommandKind::Package(package.clone()),
            "a server's argument chooses the package"
        );
        assert!(package.args_from <= words.len());
        let may_have_commit = text.split(|c: char| !c.is_ascii_hexdigit()).any(|run| run.len() >= 40);
        // `audit` also reads scripts, so it takes such a word for a shell's operator. No package starts with one.
        let is_operator =
            |word: &String| word.trim_start_matches(['1', '2']).starts_with(['|', '&', ';', '<', '>']);
        let is_plain =
            words[0].bytes().all(|byte| byte.is_ascii_lowercase()) && !words.iter().any(is_operator);
        assert!(package.is_exact() || may_have_commit || !is_plain || !unpinned.is_empty());
    }
    for secret in secrets::in_words(&words) {
        assert!(words.iter().any(|word| word.contains(&secret.value)));
    }
    // Without these characters no word leads to a file, so none is read as a script.
    if !text.contains(['/', '~', '$']) {
        for command in Follower::default().follow(&words, None).all {
            assert!(!command.is_empty());
            _ = (fetches(&command), secrets::in_command(&command));
        }
    }
    Some(())
}

pub fn script_seeds() -> Vec<Vec<u8>> {
    let scripts: [&[u8]; 3] = [
        b"a \\\n# b \\\nA=`c` exec npx -y \\\n  d@1 'e f' | sh -c \"uvx g\"",
        b"caf\xe9\nif a; then echo b\\\\\nfi\\",
        b"@echo off\ncmd -c (pwsh -command a)",
    ];
    scripts.map(Vec::from).into()
}

/// Takes a script file. Its line ends and a byte order mark make no difference, and nothing in it hides a later
/// command. Nor does its first line, as a comment.
pub fn script(input: &[u8]) -> Option<()> {
    // Without these characters no word leads to another file.
    let input = Some(input).filter(|input| !input.iter().any(|byte| b"/~$\r".contains(byte)))?;
    let file = tempfile::Builder::new().suffix(".sh").tempfile().unwrap();
    let follow = |script: &[u8]| {
        std::fs::write(file.path(), script).unwrap();
        let found = Follower::default().follow(&[file.path().to_str()?.into()], None);
        found.unknown.is_none().then_some(found.all)
    };
    let lines: Vec<_> = input.split(|byte| *byte == b'\n').collect();
    for before in [[input, b"\n"].concat(), [b"# ", lines[0]].concat()] {
        let found = follow(&[&before[..], b"\nnpx last"].concat());
        assert!(found.is_none_or(|all| all.last().unwrap() == &["npx", "last"]));
    }
    let found = follow(input)?;
    assert_eq!(follow(&["\u{feff}".as_bytes(), &lines.join(&b"\r\n"[..])].concat())?, found);
    Some(())
}
