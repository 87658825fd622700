//! Knows the runners, which are programs such as `npx` that fetch code in order to run it, and tells
//! whether a command pins what they fetch.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::regex;
use crate::hosts::{CommandKind, split_packages};

/// What is wrong with one use of a runner.
#[derive(PartialEq, Eq)]
pub enum Fetch {
    /// It fetches no exact version. `name` is `None` for a URL or a repository, which may hold a secret.
    Unpinned { runner: String, name: Option<String> },
    /// It fetches an image by a version tag. Unlike a package's version, a tag can be moved.
    Tagged { runner: String, name: String },
    /// What it runs cannot be told from its command line.
    Opaque { runner: String },
}

/// How a runner is told what to fetch.
#[derive(Clone, Copy)]
enum Form {
    /// It takes a package as `npx` and `uvx` do.
    Package,
    Image,
    /// It fetches its first operand, unless that is a local file.
    Remote,
    /// It fetches its first operand.
    Operand,
    /// It fetches every operand.
    Operands,
    Opaque,
}

/// Each row gives programs, the subcommands with which they fetch (none if they always do), and the form.
const RUNNERS: &[(&[&str], &[&str], Form)] = &[
    (&["npx", "pnpx", "pnx", "bunx", "uvx"], &[], Form::Package),
    (&["npm"], &["exec", "x"], Form::Package),
    (&["pnpm", "yarn"], &["dlx"], Form::Package),
    (&["bun"], &["x"], Form::Package),
    (&["uv"], &["tool run"], Form::Package),
    (&["pipx"], &["run"], Form::Package),
    (&["docker", "podman", "nerdctl", "finch"], &["compose", "mcp"], Form::Opaque),
    (&["docker", "podman", "nerdctl", "finch", "container"], &["run"], Form::Image),
    (&["deno"], &["x"], Form::Operand),
    (&["deno"], &[], Form::Remote),
    (&["go"], &["run", "install"], Form::Remote),
    (&["uv"], &["tool install", "pip install", "add"], Form::Operands),
    (&["uv"], &["run"], Form::Remote),
    (&["nix"], &["run", "shell", "develop"], Form::Remote),
    (&["jbang"], &[], Form::Remote),
    (&["dnx", "dx", "pkgx"], &[], Form::Operand),
    (&["dotnet"], &["dnx", "tool exec"], Form::Operand),
    (&["gem", "pixi"], &["exec"], Form::Operand),
    (&["cargo", "gem"], &["install", "binstall"], Form::Operand),
    (&["npm", "pnpm", "yarn", "bun"], &["install", "i", "add", "create", "init"], Form::Operands),
    (&["pip", "pip3", "pipx"], &["install"], Form::Operands),
    (&["docker-compose", "podman-compose", "nix-shell"], &[], Form::Opaque),
    (&["kubectl", "thv", "smithery", "mcpm", "apptainer", "singularity"], &["run"], Form::Opaque),
    (&["cs", "coursier"], &["launch"], Form::Opaque),
];

/// Options of those runners whose value is the next word, and is no package.
#[rustfmt::skip]
const OPTIONS_WITH_VALUE: &[&str] = &[
    "-C", "-c", "-e", "-f", "-H", "-i", "-p", "-r", "-t", "--cache-dir", "--config", "--context", "--cwd",
    "--dir", "--directory", "--extra", "--extra-index-url", "--filter", "--group", "--host", "--import-map",
    "--index", "--index-url", "--log-level", "--loglevel", "--package", "--prefix", "--project", "--python",
    "--registry", "--source", "--target", "--version", "--with", "-ldflags", "-tags",
];

/// The most words read after a runner. Its own words come first, and no real command has more.
const MAX_WORDS: usize = 256;
/// The most runners read in one command. No real command names more.
const MAX_RUNNERS: usize = 16;

/// Matches a commit or a content digest.
static DIGEST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:[@#/=]|@sha256:)[0-9a-f]{40}(?:[0-9a-f]{24})?(?:$|[#/&?])"));
/// Matches one exact release, as npm, JSR, Go, NuGet, Maven and PyPI write it.
static EXACT: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"[^/][@:]v?[0-9]+\.[0-9]+\.[0-9]+(?:[-+.][0-9A-Za-z.+-]+)?(?:$|[/:])|==[0-9][0-9A-Za-z.!+-]*$")
});
/// Matches a word that names code to fetch, whichever program is given it.
static FLOATING: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(?:npm|jsr|pypi|pipx|github|gitlab|bitbucket|docker|oci):[@/0-9A-Za-z]|^git\+[a-z]+://|^[@0-9A-Za-z][^ =]*@(?:latest|next)$",
    )
});
static PLAIN_NAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:(?:npm|jsr):)?(@?[0-9A-Za-z][0-9A-Za-z._/-]{0,200})(?:$|[@=<>~\[]|:[0-9A-Za-z._-]+$)")
});
static VERSION_TAG: LazyLock<Regex> = LazyLock::new(|| regex(r":v?[0-9]+\.[0-9]+\.[0-9]+[^/:]*$"));

pub fn is_runner(word: &str) -> bool {
    let program = program(word);
    RUNNERS.iter().any(|(programs, ..)| programs.contains(&&*program))
}

/// Finds what one command fetches without a pin. A runner may stand at any word, behind any wrapper.
pub fn fetches(words: &[String]) -> Vec<Fetch> {
    let mut starts = (0..words.len()).filter(|at| is_runner(&words[*at]));
    let uses = starts.by_ref().take(MAX_RUNNERS);
    let mut found: Vec<_> = uses.flat_map(|at| runner(&words[at..words.len().min(at + MAX_WORDS)])).collect();
    let first = || words.first().map(|word| program(word)).unwrap_or_default();
    if starts.next().is_some() || is_inline_code(words) {
        found.push(Fetch::Opaque { runner: first() });
    }
    if found.is_empty() {
        let floating = words.iter().skip(1).filter(|word| FLOATING.is_match(word));
        found.extend(floating.filter_map(|word| unpinned(&first(), word)));
    }
    found
}

fn runner(words: &[String]) -> Vec<Fetch> {
    let name = program(&words[0]);
    let plain: Vec<_> = operands(&words[1..]).collect();
    let matching =
        RUNNERS.iter().filter(|(programs, ..)| programs.contains(&&*name)).find_map(|(_, verbs, form)| {
            // `deno run` and `docker container run` may leave out their first word.
            let skipped = usize::from(plain.first().is_some_and(|(_, word)| {
                *word == "container"
                    || verbs.is_empty()
                        && ["deno", "jbang"].contains(&&*name)
                        && ["run", "serve"].contains(word)
            }));
            let given = || plain.iter().skip(skipped).map(|(_, word)| *word);
            let is_given = |verb: &&&str| given().take(verb.split(' ').count()).eq(verb.split(' '));
            let verb = if verbs.is_empty() { &"" } else { verbs.iter().find(is_given)? };
            Some((*verb, skipped + verb.split_whitespace().count(), *form))
        });
    let plainly = [std::slice::from_ref(&name), &words[1..]].concat();
    // The value of an option that is not listed here can hide a subcommand, or pass for another one.
    if !matches!(matching, Some((_, _, Form::Package)))
        && let CommandKind::Package(found) = CommandKind::of(&plainly)
    {
        let runner = found.runner.name;
        let added = added(&words[1..found.args_from], &name).filter_map(|spec| unpinned(runner, spec));
        return added.chain(package(&plainly, runner.into())).collect();
    }
    let Some((verb, verb_words, form)) = matching else { return Vec::new() };
    let runner = format!("{name} {verb}").trim_end().to_owned();
    let operands = &plain[verb_words..];

    let own = &words[1..=operands.first().map_or(words.len() - 1, |(at, _)| *at)];
    let mut found: Vec<_> = added(own, &name).filter_map(|spec| unpinned(&runner, spec)).collect();
    let mut specs = operands.iter().map(|(_, word)| *word).filter(|word| !is_local(word));
    let first = operands.first().map(|(_, word)| *word).filter(|word| !is_local(word));
    match form {
        Form::Package => found.extend(package(&plainly, runner)),
        Form::Image => found.extend(image(&plainly, runner)),
        Form::Remote => {
            // Go takes a module without a version from the project's `go.mod`.
            let remote = first.filter(|word| word.contains([':', '@', '#']));
            found.extend(remote.and_then(|spec| unpinned(&runner, spec)));
        }
        Form::Operand if words.iter().any(|word| word.starts_with("--version")) => {}
        Form::Operand => found.extend(first.and_then(|spec| unpinned(&runner, spec))),
        Form::Operands => found.extend(specs.find_map(|spec| unpinned(&runner, spec))),
        Form::Opaque => found.push(Fetch::Opaque { runner }),
    }
    found
}

fn package(words: &[String], runner: String) -> Option<Fetch> {
    let words = &without_shell_syntax(words)[..];
    let CommandKind::Package(package) = CommandKind::of(words) else {
        let asks = words[1..].iter().all(|word| ["--version", "-v", "--help"].contains(&word.as_str()));
        return (!asks).then_some(Fetch::Opaque { runner });
    };
    let has_commit = || words[..package.args_from.min(words.len())].iter().any(|word| DIGEST.is_match(word));
    if !package.is_exact() && !has_commit() {
        return Some(Fetch::Unpinned { runner, name: package.name });
    }
    // Smithery's runner may be pinned, and still fetches the server that it is given by name.
    (package.name.as_deref() == Some("@smithery/cli"))
        .then(|| Fetch::Opaque { runner: "@smithery/cli".into() })
}

/// Drops a command's redirections and the rest of its pipeline, or the words would be taken for a shell's command.
fn without_shell_syntax(words: &[String]) -> Vec<String> {
    let (mut rest, mut kept) = (words.iter(), Vec::new());
    while let Some(word) = rest.next() {
        if word.strip_prefix(['1', '2', '&']).unwrap_or(word).starts_with(['<', '>']) {
            if word.ends_with(['<', '>', '&']) {
                rest.next();
            }
        } else if word.starts_with(['|', '&', ';']) {
            break;
        } else {
            kept.push(word.clone());
        }
    }
    kept
}

fn image(words: &[String], runner: String) -> Option<Fetch> {
    let words = [&["docker".to_owned()], &words[1..]].concat();
    let CommandKind::Container { image: Some(image) } = CommandKind::of(&words) else {
        return Some(Fetch::Opaque { runner });
    };
    if DIGEST.is_match(&image) || image.starts_with("sha256:") {
        return None;
    }
    let name = name_in(&image);
    if VERSION_TAG.is_match(&image) {
        return Some(Fetch::Tagged { runner, name: name.unwrap_or_else(|| "its image".into()) });
    }
    Some(Fetch::Unpinned { runner, name })
}

fn unpinned(runner: &str, spec: &str) -> Option<Fetch> {
    // A repository's tag can be moved, so only a commit pins it.
    let is_repository =
        ["git+", "git:", "git@", "github:", "gitlab:", "bitbucket:"].iter().any(|it| spec.starts_with(it));
    let is_pinned = DIGEST.is_match(spec) || !is_repository && EXACT.is_match(spec);
    (!is_pinned).then(|| Fetch::Unpinned { runner: runner.into(), name: name_in(spec) })
}

fn name_in(spec: &str) -> Option<String> {
    Some(PLAIN_NAME.captures(spec)?[1].into())
}

/// Gives the words that are neither options nor their values, each with its position.
fn operands(words: &[String]) -> impl Iterator<Item = (usize, &str)> {
    let is_value = |at: usize| at > 0 && OPTIONS_WITH_VALUE.contains(&words[at - 1].as_str());
    let words = words.iter().map(String::as_str).enumerate();
    words.filter(move |(at, word)| {
        !word.starts_with(['-', '>', '<']) && !word.starts_with("2>") && !is_value(*at)
    })
}

/// Gives the packages that a runner's own options add.
fn added<'a>(words: &'a [String], program: &str) -> impl Iterator<Item = &'a str> {
    let flags = match program {
        // To `uv run`, `--package` is a member of the local workspace.
        "uv" | "uvx" => &["--with", "-w"],
        "npx" | "npm" => &["--package", "-p"],
        _ => &["--with", "--package"],
    };
    let values = words.iter().enumerate().filter_map(move |(at, word)| match word.split_once('=') {
        Some((flag, value)) if flags.contains(&flag) => Some(value),
        _ => words.get(at + 1).filter(|_| flags.contains(&word.as_str())).map(String::as_str),
    });
    values.flat_map(split_packages).filter(|spec| !is_local(spec))
}

fn is_local(word: &str) -> bool {
    word.starts_with(['.', '/', '~'])
        || word.starts_with("file:")
        || word.starts_with("${workspace")
        || word.get(1..3) == Some(":\\")
}

/// Whether an interpreter is given its program as an argument, which can fetch anything.
fn is_inline_code(words: &[String]) -> bool {
    words.windows(2).any(|pair| {
        let flags: &[&str] =
            match program(&pair[0]).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
                "node" | "bun" | "ruby" | "perl" => &["-e", "--eval"],
                "python" => &["-c"],
                "deno" => &["eval"],
                _ => &[],
            };
        flags.contains(&pair[1].as_str())
    }) && words.iter().any(|word| FETCHING.is_match(word))
}

/// Matches what inline code needs in order to start or download other code.
static FETCHING: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"child_process|subprocess|os\.system|exec|spawn|eval\(|fetch\(|urllib|https?:|npm:|jsr:")
});

/// Names the program that a word would start, in lower case and without its folder or a Windows ending.
pub fn program(word: &str) -> String {
    let name = file_name(word).to_ascii_lowercase();
    [".exe", ".cmd", ".ps1", "-cli.js"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name).into()
}

pub fn file_name(word: &str) -> &str {
    word.rsplit("${/}").next().and_then(|word| word.rsplit(['/', '\\']).next()).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirection_hides_no_package_and_is_none() {
        let fetches = |line: &str| fetches(&Vec::from_iter(line.split(' ').map(String::from)));
        for line in ["npx >log a", "npx 2> log a | b", "npx &>log a", "npx a 2>&1"] {
            assert!(
                fetches(line) == [Fetch::Unpinned { runner: "npx".into(), name: Some("a".into()) }],
                "{line}"
            );
        }
        assert!(fetches("which npx > log && b").is_empty());
    }

    #[test]
    fn an_option_before_the_subcommand_hides_no_package() {
        let fetches = |line: &str| fetches(&Vec::from_iter(line.split(' ').map(String::from)));
        for (start, runner, pinned) in [
            ("uv --color never tool run", "uv tool run", "a==1.0"),
            ("npm --cache install exec", "npm exec", "a@1.0.0"),
            ("pnpm --reporter silent dlx", "pnpm dlx", "a@1.0.0"),
        ] {
            let unpinned = Fetch::Unpinned { runner: runner.into(), name: Some("a".into()) };
            assert!(fetches(&format!("{start} a")) == [unpinned], "{start}");
            assert!(fetches(&format!("{start} {pinned}")).is_empty(), "{start}");
        }
    }
}
