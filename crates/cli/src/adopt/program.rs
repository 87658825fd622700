//! Works out what to install or pin for an entry's command.

use anyhow::{Context, Result, bail};

use super::access::excludes_home;
use super::entry_context::EntryContext;
use super::start::Program;
use super::{in_place, python_module, runner, uv_run};
use crate::hosts::{CommandKind, Package, Role};
use crate::install::Programs;

/// An entry's `--directory` becomes the working folder of its `context`.
pub fn of(words: &[String], context: &mut EntryContext<'_>, programs: &mut Programs) -> Result<Program> {
    // A placeholder such as `${NODE}` is expanded and a link is followed first. Otherwise an interpreter
    // could be mistaken for the server, and be pinned in place of its script.
    let first = context
        .expand(&words[0])
        .context("its command has a placeholder that is not set here; set it, or give the full path")?;
    let as_if = |program: &str| [&[program.into()], &words[1..]].concat();
    let words = &as_if(&first);
    let found = context.find_program(&first);
    let program = || found.clone().context("its program was not found");
    let kind = match CommandKind::of(words) {
        CommandKind::Binary => CommandKind::of(&as_if(&program()?.canonicalize()?.to_string_lossy())),
        kind => kind,
    };
    if let CommandKind::Package(Package { runner, .. }) | CommandKind::UvRun(runner) = &kind {
        runner::require_known_options(runner)?;
        if let Some(folder) = runner.value(Role::Directory) {
            let folder = context.path(folder).filter(|folder| folder.is_dir());
            let folder = folder.context("its `--directory` is no folder, or one that only the host knows")?;
            programs.projects.extend(Some(folder.clone()).filter(|folder| excludes_home(folder)));
            context.cwd = Some(folder);
        }
    }
    match kind {
        CommandKind::Package(package) => runner::program(&package, words, context, programs),
        CommandKind::UvRun(runner) => uv_run::program(runner, words, context, programs),
        CommandKind::Node => in_place::node(program()?, words, context),
        CommandKind::Bun => in_place::bun(program()?, words, context),
        CommandKind::Python => match in_place::module_outside_environment(&program()?, words) {
            Some(options) => python_module::program(program()?, options, context, programs),
            None => in_place::python(program()?, words, context),
        },
        CommandKind::Binary => Ok(Program::new(in_place::binary(&program()?.canonicalize()?)?, 1)),
        CommandKind::Container { .. } => {
            bail!("it runs in a container, which mcp-verify neither pins nor confines")
        }
        CommandKind::Shell => {
            bail!("it is a shell command; give the program as `command`, and variables in `env`")
        }
        CommandKind::Wrapper(name) => bail!("`{name}` chooses what runs; pin that with `mcp-verify add`"),
        CommandKind::Guarded { .. } => bail!("it is behind mcp-verify already"),
    }
}
