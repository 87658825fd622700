//! Works out what to install for an entry that starts a package through a runner, such as `npx` or `uvx`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::entry_context::EntryContext;
use super::in_place::binary;
use super::start::Program;
use super::{npx, uvx};
use crate::base::{package, regex};
use crate::hosts::{CommandKind, Package, Registry, Role, Runner, has_placeholder};
use crate::install::{FileUse, Programs, Request};
use crate::store::{IndexOwner, Source};

pub fn program(
    package: &Package,
    words: &[String],
    context: &EntryContext<'_>,
    programs: &Programs,
) -> Result<Program> {
    let (runner, own) = (&package.runner, &words[1..package.args_from]);
    ensure!(
        !own.iter().any(|word| has_placeholder(word)),
        "a placeholder chooses its package; write the name and version out"
    );
    let mut program = Program::new(request(package)?, package.args_from);
    let runtime = match runner.registry {
        Registry::Pypi => python(runner, context, programs)?,
        _ if runner.flag(Role::Bun).is_some() => {
            Some(context.find_program(&words[0]).context("its program was not found")?.with_file_name("bun"))
        }
        // A full path to npx is how people choose one Node among several.
        _ if words[0].contains('/') => context
            .find_program(&words[0])
            .map(|npx| npx.with_file_name("node"))
            .filter(|node| node.is_file()),
        _ => context.on_own_path("node"),
    };
    program.request.runtime = runtime.map(|runtime| programs.outside_projects(&runtime)).transpose()?;
    match runner.registry {
        Registry::Npm => as_npx_would(program, package, words, context, programs),
        Registry::Pypi => as_uvx_would(program, package, words, context),
    }
}

/// Fails if the runner has an option that is not modelled. Its value may have been taken for the package.
pub fn require_known_options(runner: &Runner) -> Result<()> {
    match runner.flag(Role::Other) {
        Some(flag) => bail!("its `{flag}` changes what {} runs; pin it with `mcp-verify add`", runner.name),
        None => Ok(()),
    }
}

fn request(package: &Package) -> Result<Request> {
    let Package { runner, specifier, .. } = package;
    // To npm, `owner/name` is a repository on GitHub.
    let is_short =
        runner.registry == Registry::Npm && regex(r"^\w[\w-]*/\w[\w.-]*(#.*)?$").is_match(specifier);
    let source = match (&package.name, runner.registry, package.version.as_deref()) {
        (Some(name), Registry::Npm, version) => Source::npm(name, version)?,
        _ if is_short => Source::package(Registry::Npm, &format!("github:{specifier}"))?,
        (None, ..) if !specifier.contains("git") => {
            bail!("its package is a folder, a file or a download; pin that with `mcp-verify add PATH`")
        }
        // The text is not quoted, since an address may hold a token.
        _ => Source::package(runner.registry, specifier).ok().context(
            "its package is neither a registry's nor at a plain Git address; pin it with `mcp-verify add`",
        )?,
    };
    let mut request = Request::new(source);
    let options = &mut request.options;
    options.bin.clone_from(&package.bin);
    options.with = runner.packages().into_iter().filter(|it| it != specifier).map(Into::into).collect();
    ensure!(
        options
            .with
            .iter()
            .all(|it| Source::package(runner.registry, it).and_then(|it| it.requirement()).is_ok()),
        "a package that it adds does not come from a registry"
    );
    options.system_certificates = runner.flag(Role::SystemCertificates).is_some();
    Ok(request)
}

/// Finds the Python that a runner's option asks for. The installer will run it, so the entry must not be able to
/// name just any program.
fn python(runner: &Runner, context: &EntryContext<'_>, programs: &Programs) -> Result<Option<PathBuf>> {
    let Some(wanted) = runner.value(Role::Python) else { return Ok(None) };
    let is_version = regex(r"^(python|cpython@?|pypy@?)?[0-9.,<>=~!]+$").is_match(wanted);
    let from_uv =
        (is_version && runner.name.starts_with("uv")).then(|| programs.python_from_uv(Some(wanted)));
    let names = [format!("python{wanted}"), wanted.into()].into_iter();
    let mut names = names.filter(|name| CommandKind::of(std::slice::from_ref(name)) == CommandKind::Python);
    let found = from_uv.flatten().or_else(|| names.find_map(|name| context.find_program(&name)));
    found.map(Some).context("the Python that it asks for is not installed")
}

/// Saved files are told from code by comparing with a fresh install, which must be of the same version.
fn may_save(code: &Path) -> bool {
    FileUse::of(code).locates_itself
}

fn as_npx_would(
    mut program: Program,
    package: &Package,
    words: &[String],
    context: &EntryContext<'_>,
    programs: &Programs,
) -> Result<Program> {
    let (runner, request) = (&package.runner, &mut program.request);
    let is_separated = words[..package.args_from].iter().any(|word| word == "--");
    ensure!(
        !runner.name.starts_with("npm ")
            || is_separated
            || !words[package.args_from..].iter().any(|word| word.starts_with('-')),
        "npm takes the options after the package for its own; put `--` before the server's"
    );
    let node = request.runtime.as_deref().filter(|_| runner.flag(Role::Bun).is_none());
    match npx::resolve(package, node, context, programs)? {
        npx::Resolved::Program(global) => {
            *request = Request { runtime: request.runtime.take(), ..binary(&global.canonicalize()?)? };
        }
        npx::Resolved::Registry { tag, cached } => {
            program.cached = cached.filter(|folder| may_save(folder));
            let ran =
                program.cached.as_ref().map(|it| package::json(&it.join("package.json"))).transpose()?;
            let version = ran.as_ref().and_then(|it| it["version"].as_str()).or(tag.as_deref());
            if version.is_some() && package.name.is_some() {
                request.source = request.source.at(version)?;
            }
        }
    }
    Ok(program)
}

fn as_uvx_would(
    mut program: Program,
    package: &Package,
    words: &[String],
    context: &EntryContext<'_>,
) -> Result<Program> {
    let request = &mut program.request;
    let is_uv = package.runner.name.starts_with("uv");
    request.options.index_of = Some(if is_uv { IndexOwner::Uv } else { IndexOwner::Pip });
    if package.runner.flag(Role::Module).is_some() {
        request.options.bin = Some(format!("-m {}", words[package.runner.operand]));
    } else if is_python(package.bin.as_ref().or(package.name.as_ref())) {
        // To uv, `python` is the environment's interpreter, and no package or program.
        let module = words.get(package.args_from..package.args_from + 2).filter(|it| it[0] == "-m");
        let module = module.filter(|_| package.bin.is_some());
        request.options.bin =
            Some(module.context("it runs a script with packages that no project lists")?.join(" "));
        program.args_from += 2;
    }
    let latest = uvx::environments(package, context)?.pop();
    let Some(ran) =
        latest.filter(|it| it.is_installed_tool || it.modules.iter().any(|module| may_save(module)))
    else {
        return Ok(program);
    };
    // The installer fails if that version is outside the entry's range.
    if package.version.is_some() && !package.is_exact() {
        request.options.with.push(request.source.requirement()?);
    }
    request.source = request.source.at(Some(&ran.version))?;
    Ok(Program { cached: Some(ran.site_packages), ..program })
}

pub fn is_python(program: Option<&String>) -> bool {
    program.is_some_and(|name| {
        !name.contains('/') && CommandKind::of(std::slice::from_ref(name)) == CommandKind::Python
    })
}
