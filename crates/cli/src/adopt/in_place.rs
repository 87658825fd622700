//! Works out which files to pin for an entry that starts a script or a program of this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::access::excludes_home;
use super::entry_context::EntryContext;
use super::start::Program;
use crate::base::canonical;
use crate::base::text_file::starts_with;
use crate::install::{Request, command_for};
use crate::store::Source;

/// An interpreter's options that load nothing and take no value.
const NODE_OPTIONS: &[&str] =
    &["--no-warnings", "--no-deprecation", "--enable-source-maps", "--experimental-sqlite"];
const BUN_OPTIONS: &[&str] = &["run", "--bun", "--silent", "--smol"];
const PYTHON_OPTIONS: &[&str] = &["-u", "-B", "-O", "-s", "-E", "-I"];

const NODE_PROJECT: &[&str] = &["node_modules"];
const PYTHON_PROJECT: &[&str] = &["pyproject.toml", "requirements.txt", "setup.py"];

pub fn node(runtime: PathBuf, words: &[String], context: &EntryContext<'_>) -> Result<Program> {
    let at = after_options(words, NODE_OPTIONS);
    let script = script(words.get(at), context)?;
    let request = in_tree(&node_tree(&script), "node", &words[1..at], Some(&script))?;
    Ok(Program::new(Request { runtime: Some(runtime), ..request }, at + 1))
}

pub fn bun(runtime: PathBuf, words: &[String], context: &EntryContext<'_>) -> Result<Program> {
    let at = after_options(words, BUN_OPTIONS);
    ensure!(
        words.get(at).is_none_or(|word| word.contains(['.', '/', '-'])),
        "a script of its package.json chooses what runs; give Bun the file itself"
    );
    let script = script(words.get(at), context)?;
    let tree = node_tree(&script);
    // Bun would download a missing package, and load what a `bunfig.toml` in its working folder names.
    let mut options = vec!["--no-install".into()];
    if context.base().is_some_and(|folder| canonical(folder) != tree) {
        options.push("--config=/dev/null".into());
    }
    Ok(Program::new(
        Request { runtime: Some(runtime), ..in_tree(&tree, "bun", &options, Some(&script))? },
        at + 1,
    ))
}

/// The interpreter's words up to the module's name, if a Python with no virtual environment is given `-m`.
pub fn module_outside_environment<'a>(python: &Path, words: &'a [String]) -> Option<&'a [String]> {
    let at = after_options(words, PYTHON_OPTIONS);
    words.get(1..at + 2).filter(|_| words[at] == "-m" && environment_of(python).is_none())
}

pub fn python(runtime: PathBuf, words: &[String], context: &EntryContext<'_>) -> Result<Program> {
    let at = after_options(words, PYTHON_OPTIONS);
    let environment = environment_of(&runtime);
    let inside = |root: &Path, environment: &Path| {
        relative(root, &environment.join("bin").join(runtime.file_name().unwrap_or_default()))
    };
    if let Some(environment) = environment.as_ref().filter(|_| words.len() > at + 1 && words[at] == "-m") {
        // A project's own module lies beside its environment, not in it.
        let root =
            environment.parent().filter(|folder| is_project(folder, PYTHON_PROJECT)).unwrap_or(environment);
        return Ok(Program::new(
            in_tree(root, &inside(root, environment)?, &words[1..at + 2], None)?,
            at + 2,
        ));
    }
    let script = script(words.get(at), context)?;
    let Some(environment) = environment else {
        let project = script.ancestors().skip(1).take(3).find(|folder| is_project(folder, PYTHON_PROJECT));
        let request = in_tree(project.unwrap_or(&script), "python3", &words[1..at], Some(&script))?;
        return Ok(Program::new(Request { runtime: Some(runtime), ..request }, at + 1));
    };
    let root =
        environment.ancestors().take(2).find(|folder| script.starts_with(folder) && excludes_home(folder));
    let root = root.context("its script and its virtual environment share no folder that can be pinned")?;
    Ok(Program::new(in_tree(root, &inside(root, &environment)?, &words[1..at], Some(&script))?, at + 1))
}

/// Pins a program, together with the files around it if npm or pip installed it.
pub fn binary(program: &Path) -> Result<Request> {
    let is_script = || starts_with(program, b"#!");
    let path = match environment_of(program) {
        Some(environment) if is_script()? => return in_tree(&environment, "bin/python3", &[], Some(program)),
        _ if is_script()? && program.iter().any(|part| part == "node_modules") => node_tree(program),
        _ => program.into(),
    };
    let command = if path.is_dir() { command_for(&path, &relative(&path, program)?)? } else { Vec::new() };
    Ok(Request::new(Source::Path { path, command }))
}

fn after_options(words: &[String], known: &[&str]) -> usize {
    1 + words[1..].iter().take_while(|word| known.contains(&word.as_str())).count()
}

pub fn script(word: Option<&String>, context: &EntryContext<'_>) -> Result<PathBuf> {
    let word = word.context("it names no script")?;
    ensure!(
        !word.starts_with('-'),
        "its interpreter has an option that is not handled; pin it with `mcp-verify add`"
    );
    let script = context.path(word).context("only the host knows where its script is; give the full path")?;
    script.canonicalize().ok().filter(|script| script.is_file()).context("its script was not found")
}

/// Chooses what to pin for a script: the folder with its dependencies, else its package, else the script.
fn node_tree(script: &Path) -> PathBuf {
    let folders = || script.ancestors().skip(1);
    let is_package = |folder: &&Path| is_project(folder, &["package.json"]);
    let with_dependencies = folders().filter(is_package).find(|folder| is_project(folder, NODE_PROJECT));
    // A dependency's own `node_modules` holds only what could not be shared with the others.
    let outermost = folders().filter(|folder| folder.ends_with("node_modules")).last().and_then(Path::parent);
    let tree = outermost.filter(is_package).or(with_dependencies).or_else(|| folders().find(is_package));
    tree.unwrap_or(script).into()
}

fn environment_of(program: &Path) -> Option<PathBuf> {
    program.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").is_file())?.canonicalize().ok()
}

fn is_project(folder: &Path, marks: &[&str]) -> bool {
    excludes_home(folder) && marks.iter().any(|mark| folder.join(mark).exists())
}

/// Pins `root`, to be started as `interpreter`, followed by `options` and the script.
pub fn in_tree(root: &Path, interpreter: &str, options: &[String], script: Option<&Path>) -> Result<Request> {
    let script = script.map(|script| relative(root, script)).transpose()?;
    let command = [&[interpreter.into()], options, script.as_slice()].concat();
    Ok(Request::new(Source::Path { path: root.into(), command }))
}

fn relative(root: &Path, file: &Path) -> Result<String> {
    let base = root.parent().filter(|_| root == file).unwrap_or(root);
    Ok(file.strip_prefix(base)?.to_str().context("its path is not UTF-8")?.into())
}
