//! Classifies an entry's command by what it starts.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::{Package, Runner};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommandKind {
    /// `mcp-verify`, with its subcommand.
    Guarded {
        command: String,
        tools: Vec<String>,
        args_from: usize,
    },
    Package(Package),
    /// `uv run`, which starts a project's program, a script or a package.
    UvRun(Runner),
    Node,
    Bun,
    Python,
    /// Docker or Podman, with the image if it can be told.
    Container {
        image: Option<String>,
    },
    /// A shell, or a line that only a shell can run.
    Shell,
    /// A program, such as `env` or `poetry run`, that goes on to choose another.
    Wrapper(String),
    Binary,
}

const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash", "ksh", "fish", "cmd", "powershell", "pwsh"];

const WRAPPERS: &[&str] = &[
    "env", "sudo", "ssh", "wsl", "nohup", "timeout", "op", "doppler", "dotenv", "direnv", "mise", "asdf",
    "nix", "npx", "npm", "pnpm", "pnpx", "yarn", "bunx", "deno", "tsx", "ts-node", "uv", "uvx", "pipx",
    "poetry", "pdm", "conda", "go", "cargo", "dotnet", "dnx", "java", "jbang", "ruby", "php", "perl",
    "kubectl",
];

/// The options of `docker run` that take no value.
const SWITCHES: &[&str] =
    &["--rm", "--init", "--interactive", "--tty", "--privileged", "--read-only", "--quiet", "--detach"];

impl CommandKind {
    /// Classifies a program and its arguments.
    pub fn of(words: &[String]) -> Self {
        let first = words.first().map_or("", String::as_str);
        let file = first.rsplit(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
        let program = file.trim_end_matches(".exe").trim_end_matches(".cmd");
        let is_operator = |word: &String| ["|", "||", "&&", ";", ">", "2>", "<"].contains(&word.as_str());
        if program == "mcp-verify" || std::env::current_exe().is_ok_and(|own| own.as_os_str() == first) {
            return guarded(words);
        }
        if SHELLS.contains(&program) || words.iter().any(is_operator) || first.contains(['|', ';', '`', '='])
        {
            return Self::Shell;
        }
        match Runner::parse(program, words) {
            Some(runner) if runner.name == "uv run" => return Self::UvRun(runner),
            Some(runner) => return Self::Package(Package::of(runner, words)),
            None => {}
        }
        match program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "node" | "nodejs" => Self::Node,
            "bun" => Self::Bun,
            "python" | "pypy" => Self::Python,
            "docker" | "podman" | "nerdctl" => Self::Container { image: image(words) },
            _ if WRAPPERS.contains(&program) => Self::Wrapper(program.into()),
            _ => Self::Binary,
        }
    }
}

/// Finds the program that a host with this `PATH` would start. The result says nothing about whether
/// it is safe to run.
pub fn find_program(path: Option<impl AsRef<OsStr>>, name: &str) -> Option<PathBuf> {
    std::env::split_paths(&path?).map(|folder| folder.join(name)).find(|it| it.is_absolute() && it.is_file())
}

fn guarded(words: &[String]) -> CommandKind {
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    let mut plain = words[..end].windows(2).filter_map(|pair| {
        let is_value = ["--config", "--data"].contains(&pair[0].as_str());
        (!is_value && !pair[1].starts_with('-')).then(|| pair[1].clone())
    });
    let command = plain.next().unwrap_or_default();
    CommandKind::Guarded { command, tools: plain.collect(), args_from: words.len().min(end + 1) }
}

fn image(words: &[String]) -> Option<String> {
    let mut rest = words.iter().skip_while(|word| *word != "run").skip(1);
    while let Some(word) = rest.next() {
        let Some(flag) = word.strip_prefix('-') else { return Some(word.clone()) };
        let is_short = !flag.starts_with('-');
        let is_alone = SWITCHES.contains(&word.as_str())
            || word.contains('=')
            || is_short && (flag.len() > 1 || "itdqP".contains(flag));
        if !is_alone {
            rest.next();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(line: &str) -> CommandKind {
        CommandKind::of(&shlex::split(line).unwrap())
    }

    #[test]
    fn a_runner_gives_its_package_and_whether_the_version_is_exact() {
        for (line, name, version, is_exact, args_from) in [
            ("npx -y @a/b /srv", Some("@a/b"), None, false, 3),
            ("/opt/bin/NPX.cmd --yes b@latest", Some("b"), None, false, 3),
            ("bunx @a/b@1.2.3-rc.1 -y", Some("@a/b"), Some("1.2.3-rc.1"), true, 2),
            ("pnpm dlx b@^1.2.3", Some("b"), Some("^1.2.3"), false, 3),
            ("npx b@1.2", Some("b"), Some("1.2"), false, 2),
            ("npm exec --package=b@1.0.0 -- tool", Some("b"), Some("1.0.0"), true, 5),
            ("npm --yes exec -- b -- x", Some("b"), None, false, 5),
            ("npx --loglevel error --yes=true b", Some("b"), None, false, 5),
            ("pnpm --package=b@1.0.0 dlx tool", Some("b"), Some("1.0.0"), true, 4),
            ("bun --bun x -p b tool", Some("b"), None, false, 6),
            ("uv -q tool run -p3.12 --system-certs b", Some("b"), None, false, 7),
            ("npx github:a/b", None, None, false, 2),
            ("npx a/b", None, None, false, 2),
            ("npx b@npm:other", None, None, false, 2),
            ("uvx b@1.2 --flag", Some("b"), Some("1.2"), true, 2),
            ("uvx --from b[cli]==1.0.post1 tool", Some("b[cli]"), Some("1.0.post1"), true, 4),
            ("uv tool run --python 3.12 b>=1", Some("b"), Some(">=1"), false, 6),
            ("pipx run --spec b==1.* tool", Some("b"), Some("1.*"), false, 5),
            ("uvx --from git+https://example.com/b tool", None, None, false, 4),
        ] {
            let CommandKind::Package(package) = of(line) else { panic!("{line}") };
            let found =
                (package.name.as_deref(), package.version.as_deref(), package.is_exact(), package.args_from);
            assert_eq!(found, (name, version, is_exact, args_from), "{line}");
        }
    }

    #[test]
    fn a_list_of_packages_is_split_where_uv_splits_it() {
        let line = "uv --directory d run --with 'a[x,y]>=1,<2, b' -w=c --with d,e tool --with f";
        let CommandKind::UvRun(runner) = of(line) else { panic!("{line}") };
        assert_eq!(runner.packages(), ["a[x,y]>=1,<2", "b", "c", "d", "e"]);
    }

    #[test]
    fn other_commands_are_told_apart() {
        let guarded =
            CommandKind::Guarded { command: "run".into(), tools: vec!["files".into()], args_from: 6 };
        for (line, expected) in [
            ("/usr/bin/mcp-verify --config c run files -- x", guarded),
            ("node a.js", CommandKind::Node),
            ("/p/.venv/bin/python3.12 -m a", CommandKind::Python),
            (
                "docker run -i --rm -e A -v a:b mcp/a x",
                CommandKind::Container { image: Some("mcp/a".into()) },
            ),
            ("bash -c 'npx a'", CommandKind::Shell),
            ("npx a | tee log", CommandKind::Shell),
            ("TOKEN=a npx b", CommandKind::Shell),
            ("poetry run a.py", CommandKind::Wrapper("poetry".into())),
            ("bun run a.ts", CommandKind::Bun),
            ("/opt/github-mcp-server stdio", CommandKind::Binary),
        ] {
            assert_eq!(of(line), expected, "{line}");
        }
    }
}
