//! Works out what to install or pin for an entry's command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::access::excludes_home;
use super::entry_context::EntryContext;
use super::{npx, uvx};
use crate::base::package;
use crate::base::text_file::starts_with;
use crate::hosts::{CommandKind, Package, Registry, find_program, has_placeholder};
use crate::install::{FileUse, Programs, Request, command_for};
use crate::store::{IndexOwner, Source};

/// An interpreter's options that load nothing and take no value.
const NODE_OPTIONS: &[&str] =
    &["--no-warnings", "--no-deprecation", "--enable-source-maps", "--experimental-sqlite"];
const PYTHON_OPTIONS: &[&str] = &["-u", "-B", "-O", "-s", "-E", "-I"];

const NODE_PROJECT: &[&str] = &["node_modules"];
const PYTHON_PROJECT: &[&str] = &["pyproject.toml", "requirements.txt", "setup.py"];

pub struct Program {
    pub request: Request,
    /// Where the server's own arguments start.
    pub args_from: usize,
    /// The folder of a runner's own copy of the code, in which the server may have saved data.
    pub cached: Option<PathBuf>,
}

pub fn of(words: &[String], context: &EntryContext<'_>, programs: &Programs) -> Result<Program> {
    // A placeholder such as `${NODE}` is expanded and a link is followed first. Otherwise an interpreter
    // could be mistaken for the server, and be pinned in place of its script.
    let first = context
        .expand(&words[0])
        .context("its command has a placeholder that is not set here; set it, or give the full path")?;
    let as_if = |program: &str| [&[program.into()], &words[1..]].concat();
    let words = &as_if(&first);
    let program = || find(&first, context).context("its program was not found");
    let kind = match CommandKind::of(words) {
        CommandKind::Binary => CommandKind::of(&as_if(&program()?.canonicalize()?.to_string_lossy())),
        kind => kind,
    };
    let (request, args_from) = match kind {
        CommandKind::Package(package) => {
            return in_context(&package, from_registry(&package, words, context)?, context, programs);
        }
        CommandKind::Node => node(program()?, words, context),
        CommandKind::Python => python(program()?, words, context),
        CommandKind::Binary => Ok((binary(&program()?.canonicalize()?)?, 1)),
        CommandKind::Container { .. } => {
            bail!("it runs in a container, which mcp-verify neither pins nor confines")
        }
        CommandKind::Shell => {
            bail!("it is a shell command; give the program as `command`, and variables in `env`")
        }
        CommandKind::Wrapper(name) => bail!("`{name}` chooses what runs; pin that with `mcp-verify add`"),
        CommandKind::Guarded { .. } => bail!("it is behind mcp-verify already"),
    }?;
    Ok(Program { request, args_from, cached: None })
}

/// Adjusts the request for a package to what its runner would really start in the entry's folder.
fn in_context(
    package: &Package,
    mut request: Request,
    context: &EntryContext<'_>,
    programs: &Programs,
) -> Result<Program> {
    let (name, args_from) = (package.name.as_deref().unwrap_or_default(), package.args_from);
    request.runtime = request.runtime.map(|runtime| programs.outside_projects(&runtime)).transpose()?;
    // Saved files are told from code by comparing with a fresh install, which must be of the same version.
    let may_save = |code: &Path| FileUse::of(code).locates_itself;
    let cached = if package.registry == Registry::Npm {
        match npx::resolve(package, name, request.runtime.as_deref(), context, programs)? {
            npx::Resolved::Program(program) => {
                let request = Request { runtime: request.runtime, ..binary(&program.canonicalize()?)? };
                return Ok(Program { request, args_from, cached: None });
            }
            npx::Resolved::Registry { tag, cached } => {
                let cached = cached.filter(|folder| may_save(folder));
                let ran = cached.as_ref().map(|it| package::json(&it.join("package.json"))).transpose()?;
                if let Some(version) = ran.as_ref().and_then(|it| it["version"].as_str()).or(tag.as_deref()) {
                    request.source = request.source.at(Some(version))?;
                }
                cached
            }
        }
    } else {
        request.options.index_of =
            Some(if package.runner.starts_with("uv") { IndexOwner::Uv } else { IndexOwner::Pip });
        let latest = uvx::environments(package, name, context)?.pop();
        let ran =
            latest.filter(|it| it.is_installed_tool || it.modules.iter().any(|module| may_save(module)));
        if let Some(ran) = &ran {
            request.source = request.source.at(Some(&ran.version))?;
        }
        ran.map(|ran| ran.site_packages)
    };
    Ok(Program { request, args_from, cached })
}

fn find(program: &str, context: &EntryContext<'_>) -> Option<PathBuf> {
    let program = context.expand(program)?;
    if program.contains('/') {
        context.path(&program).filter(|file| file.is_file())
    } else {
        context.on_own_path(&program).or_else(|| find_program(std::env::var_os("PATH"), &program))
    }
}

fn from_registry(package: &Package, words: &[String], context: &EntryContext<'_>) -> Result<Request> {
    let is_handled = |option: &&String| {
        package.registry == Registry::Pypi && ["--with", "--python", "-p"].contains(&option.as_str())
    };
    // This comes first, since an unknown option's value may have been taken for the package.
    if let Some(option) = package.options.iter().find(|option| !is_handled(option)) {
        bail!("its `{option}` changes what {} installs; pin it with `mcp-verify add`", package.runner);
    }
    ensure!(
        !words[1..package.args_from].iter().any(|word| has_placeholder(word)),
        "a placeholder chooses its package; write the name and version out"
    );
    let (name, version) = (package.name.as_deref(), package.version.as_deref());
    let name = name.context("its package comes from a URL, a repository or a folder, not from a registry")?;
    let mut request = Request::new(match package.registry {
        Registry::Npm => Source::npm(name, version)?,
        Registry::Pypi => Source::pypi(name, version)?,
    });
    request.options.bin.clone_from(&package.bin);
    let values = |option: &str| -> Vec<&str> {
        let pairs = words[..package.args_from].windows(2);
        let values = pairs.map(|pair| match pair[0].strip_prefix(option)? {
            "" => Some(&*pair[1]),
            rest => rest.strip_prefix('='),
        });
        values.flatten().collect()
    };
    let is_package = |it: &String| Source::parse(&format!("pypi:{it}")).is_ok();
    request.options.with = values("--with").into_iter().map(Into::into).collect();
    ensure!(request.options.with.iter().all(is_package), "its `--with` is not NAME or NAME==VERSION");
    if let Some(option) = package.options.iter().rfind(|option| *option != "--with") {
        let wanted = values(option).pop().unwrap_or_default();
        // The installer will run it, so the entry must not be able to name just any program.
        let names = [format!("python{wanted}"), wanted.into()].into_iter();
        let mut names =
            names.filter(|name| CommandKind::of(std::slice::from_ref(name)) == CommandKind::Python);
        let found = names.find_map(|name| find(&name, context));
        request.runtime = Some(found.context("the Python that it asks for is not on PATH")?);
    }
    // A full path to npx is how people choose one Node among several.
    if package.registry == Registry::Npm && words[0].contains('/') {
        request.runtime =
            find(&words[0], context).map(|npx| npx.with_file_name("node")).filter(|node| node.is_file());
    } else if package.registry == Registry::Npm {
        request.runtime = context.on_own_path("node");
    }
    Ok(request)
}

fn node(runtime: PathBuf, words: &[String], context: &EntryContext<'_>) -> Result<(Request, usize)> {
    let at = after_options(words, NODE_OPTIONS);
    let script = script(words.get(at), context)?;
    let request = in_tree(&node_tree(&script), "node", &words[1..at], Some(&script))?;
    Ok((Request { runtime: Some(runtime), ..request }, at + 1))
}

fn python(runtime: PathBuf, words: &[String], context: &EntryContext<'_>) -> Result<(Request, usize)> {
    let at = after_options(words, PYTHON_OPTIONS);
    let environment = environment_of(&runtime);
    let inside = |root: &Path, environment: &Path| {
        relative(root, &environment.join("bin").join(runtime.file_name().unwrap_or_default()))
    };
    if words.get(at).is_some_and(|word| word == "-m") && words.len() > at + 1 {
        let environment = environment.context(
            "its module is among all that this Python has installed; pin its package with `mcp-verify add pypi:NAME`",
        )?;
        // A project's own module lies beside its environment, not in it.
        let root =
            environment.parent().filter(|folder| is_project(folder, PYTHON_PROJECT)).unwrap_or(&environment);
        return Ok((in_tree(root, &inside(root, &environment)?, &words[1..at + 2], None)?, at + 2));
    }
    let script = script(words.get(at), context)?;
    let Some(environment) = environment else {
        let project = script.ancestors().skip(1).take(3).find(|folder| is_project(folder, PYTHON_PROJECT));
        let request = in_tree(project.unwrap_or(&script), "python3", &words[1..at], Some(&script))?;
        return Ok((Request { runtime: Some(runtime), ..request }, at + 1));
    };
    let root =
        environment.ancestors().take(2).find(|folder| script.starts_with(folder) && excludes_home(folder));
    let root = root.context("its script and its virtual environment share no folder that can be pinned")?;
    Ok((in_tree(root, &inside(root, &environment)?, &words[1..at], Some(&script))?, at + 1))
}

/// Pins a program, together with the files around it if npm or pip installed it.
fn binary(program: &Path) -> Result<Request> {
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

fn script(word: Option<&String>, context: &EntryContext<'_>) -> Result<PathBuf> {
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
fn in_tree(root: &Path, interpreter: &str, options: &[String], script: Option<&Path>) -> Result<Request> {
    let script = script.map(|script| relative(root, script)).transpose()?;
    let command = [&[interpreter.into()], options, script.as_slice()].concat();
    Ok(Request::new(Source::Path { path: root.into(), command }))
}

fn relative(root: &Path, file: &Path) -> Result<String> {
    let base = root.parent().filter(|_| root == file).unwrap_or(root);
    Ok(file.strip_prefix(base)?.to_str().context("its path is not UTF-8")?.into())
}
