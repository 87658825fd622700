//! Works out what `python -m MODULE` runs when that Python has no virtual environment.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::Digest;
use walkdir::WalkDir;

use super::access::excludes_home;
use super::entry_context::EntryContext;
use super::in_place::in_tree;
use super::start::Program;
use super::uvx::Environment;
use crate::install::{OwnCode, Programs, Request};
use crate::store::{IndexOwner, Source};

/// Prints where packages are installed, in the order of their use. `-S` keeps their `.pth` files from running.
const SITE_FOLDERS: &str =
    "import site; print(site.getusersitepackages(), *site.getsitepackages(), sep='\\n')";

/// `options` are the interpreter's, and end in `-m MODULE`.
pub fn program(
    python: PathBuf,
    options: &[String],
    context: &EntryContext<'_>,
    programs: &Programs,
) -> Result<Program> {
    let (module, args_from) = (options.last().context("it names no module")?, options.len() + 1);
    let top = module.split('.').next().unwrap_or_default();
    let code_in = |folder: &Path| [folder.join(top), folder.join(format!("{top}.py"))];
    let has_code = |folder: &PathBuf| code_in(folder).iter().any(|it| it.exists());

    let search = context.written.get("PYTHONPATH").into_iter().flat_map(|list| list.split(':'));
    let mut own =
        context.base().map(PathBuf::from).into_iter().chain(search.filter_map(|it| context.path(it)));
    if let Some(folder) = own.find(has_code) {
        ensure!(
            excludes_home(&folder),
            "its module lies in your home folder itself; give it a folder of its own"
        );
        let request = in_tree(&folder.canonicalize()?, "python3", options, None)?;
        return Ok(Program::new(Request { runtime: Some(python), ..request }, args_from));
    }

    let python = programs.outside_projects(&python)?;
    let listed = programs.command(&python)?.args(["-ISc", SITE_FOLDERS]).current_dir("/").output()?.stdout;
    let site = String::from_utf8_lossy(&listed).lines().map(PathBuf::from).find(has_code);
    let site = site.context(
        "its module is not among that Python's packages; if it is a project's, give the entry a `cwd`",
    )?;
    let code = code_in(&site);
    let owners: Vec<_> =
        Environment::all_in(&site).filter(|it| code.iter().any(|code| it.modules.contains(code))).collect();
    let owner = owners.first().filter(|it| owners.len() == 1 && it.is_from_index);
    let owner =
        owner.context("its module was not installed from an index; pin its folder with `mcp-verify add`")?;
    let mut request =
        Request { runtime: Some(python), ..Request::new(Source::pypi(&owner.name, Some(&owner.version))?) };
    (request.options.bin, request.options.index_of) = (Some(format!("-m {module}")), Some(IndexOwner::Pip));
    Ok(Program { installed_in: Some(site), ..Program::new(request, args_from) })
}

/// Fails unless the fresh install has the code that is installed in `site`. pip does not record which index a
/// package came from, and another index may have a stranger's package of the same name and version.
pub fn require_same_code(site: &Path, own: &OwnCode) -> Result<()> {
    for entry in WalkDir::new(&own.code).into_iter().filter_entry(|it| it.file_name() != "__pycache__") {
        let entry = entry?;
        let installed = site.join(entry.path().strip_prefix(&own.folder)?);
        ensure!(
            entry.file_type().is_dir()
                || Digest::of_file(&installed).ok() == Some(Digest::of_file(entry.path())?),
            "{} is not as the index has it at that version",
            installed.display()
        );
    }
    Ok(())
}
