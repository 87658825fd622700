//! Works out what `uv run` starts: a program of a project's environment, or of packages that it is given.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;

use super::access::excludes_home;
use super::entry_context::EntryContext;
use super::in_place::{in_tree, script};
use super::runner::{self, is_python};
use super::start::Program;
use super::uvx::Environment;
use crate::base::python::name_in;
use crate::base::text_file::starts_with;
use crate::hosts::{Package, Role, Runner};
use crate::install::{Programs, site_packages};

pub fn program(
    runner: Runner,
    words: &[String],
    context: &EntryContext<'_>,
    programs: &Programs,
) -> Result<Program> {
    let (at, target) = (runner.operand, &words[runner.operand]);
    let is_module = runner.flag(Role::Module).is_some();
    let is_script = !is_module && (target.ends_with(".py") || target.contains('/'));
    if is_script {
        let text = files::read_text(&script(Some(target), context)?, 16)?;
        ensure!(
            !text.lines().any(|line| line.trim_end() == "# /// script"),
            "its script lists its own dependencies, which uv keeps in its cache; make it a project with `uv init`"
        );
    }
    let start = match runner.value(Role::Project) {
        Some(folder) => Some(context.path(folder).context("only the host knows where its `--project` is")?),
        None if is_script && context.base().is_none() => context.path(target),
        None => context.base().map(Into::into),
    };
    let start = start.filter(|_| runner.flag(Role::NoProject).is_none());
    let projects =
        start.iter().flat_map(|start| start.ancestors()).filter(|it| it.join("pyproject.toml").is_file());
    let (projects, packages): (Vec<_>, _) =
        (projects.filter(|it| excludes_home(it)).collect(), runner.packages());
    if projects.is_empty() {
        let is_named = |package: &&&str| name_in(package) == name_in(target);
        let main = packages.iter().find(is_named).or(packages.first()).filter(|_| !is_script);
        let main =
            main.context("it runs outside any project that is known here; give it `--directory PROJECT`")?;
        return runner::program(
            &Package::new(runner.clone(), Some((*main).into()), words),
            words,
            context,
            programs,
        );
    }
    ensure!(
        context.variable("UV_PROJECT_ENVIRONMENT").is_none(),
        "UV_PROJECT_ENVIRONMENT moves its environment out of its project"
    );
    ensure!(runner.flag(Role::Isolated).is_none(), "its `--isolated` makes a new environment at each start");
    let root = root_of(&projects)?;
    let site = site_packages(&root.join(".venv")).context("its `.venv` holds no packages")?;
    for package in packages {
        let name = name_in(package);
        let installed = Environment::holding(&site, &name);
        // Only an exact version can be compared without uv.
        let wanted = package.trim_start_matches(|it: char| !"<>=~!@".contains(it));
        ensure!(
            installed.is_some_and(|it| wanted.is_empty() || wanted.strip_prefix("==") == Some(&it.version)),
            "its `--with` adds {name} to the project only while it runs; move that to the project with `uv add`"
        );
    }
    let (options, file, last) = match words.get(at + 1).map(String::as_str) {
        _ if is_module => (vec!["-m".into(), target.clone()], None, at),
        Some("-m") if is_python(Some(target)) && words.len() > at + 2 => {
            (words[at + 1..at + 3].to_vec(), None, at + 2)
        }
        _ if is_python(Some(target)) => (Vec::new(), Some(script(words.get(at + 1), context)?), at + 1),
        _ if is_script => (Vec::new(), Some(script(Some(target), context)?), at),
        _ => {
            let file = root.join(".venv/bin").join(target);
            ensure!(
                starts_with(&file, b"#!").unwrap_or(false),
                "its project's `.venv` has no such Python program"
            );
            (Vec::new(), Some(file), at)
        }
    };
    ensure!(file.as_ref().is_none_or(|it| it.starts_with(&root)), "its script lies outside its project");
    Ok(Program::new(in_tree(&root, ".venv/bin/python3", &options, file.as_deref())?, last + 1))
}

/// Finds the folder whose `.venv` uv uses: that of the workspace around a project, or else the project's own.
fn root_of(projects: &[&Path]) -> Result<PathBuf> {
    let is_workspace = |folder: &&&Path| {
        files::read_text(&folder.join("pyproject.toml"), 1)
            .is_ok_and(|text| text.contains("[tool.uv.workspace]"))
    };
    let own = projects.first().filter(|it| it.join(".venv").exists());
    let root = own.or(projects.iter().find(is_workspace)).unwrap_or(&projects[0]).canonicalize()?;
    ensure!(
        root.join(".venv/pyvenv.cfg").is_file(),
        "its project has no `.venv` to pin yet; run `uv sync` in {}",
        root.display()
    );
    Ok(root)
}
