//! Builds wheels from source in the sandbox, for a repository or under `--install-scripts`.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_verify_policy::network::{Grant, Network};

use super::cool_down;
use super::index::Index;
use crate::advisories::pip_constraints;
use crate::install::confined::Job;
use crate::install::sources::{CHECKOUT, Task, build_network};

/// Makes wheels in the sandbox, so that the install itself is again of wheels alone. The build can write only
/// `folder`, in which `wheels` lies.
pub(super) fn wheels(
    task: Task<'_>,
    python: &Path,
    folder: &Path,
    wheels: &Path,
    wanted: &[OsString],
) -> Result<()> {
    let index = Index::choose(task.options.index_of, python)?;
    let index = index.for_build()?;
    fs::create_dir(wheels)?;
    let real = wheels.canonicalize()?;
    // A company's resolver may send PyPI's names to its mirror, and no package controls those names.
    let pypi = ["pypi.org", "files.pythonhosted.org"].into_iter().filter(|_| index.is_none());
    let mut hosts = build_network(task.options)?;
    hosts.extend(pypi.clone().flat_map(str::parse::<Grant>));
    let network = Network::new(hosts, pypi.map(Into::into).collect())?;
    let flags = "-I -m pip wheel --no-input --disable-pip-version-check";
    let args = flags.split(' ').map(OsString::from).chain(wanted.iter().cloned()).collect();
    let headers =
        python.ancestors().nth(2).map(|prefix| prefix.join("include")).filter(|folder| folder.is_dir());
    let mut env = vec![("PIP_WHEEL_DIR", wheels.into())];
    env.extend(index.map(|url| ("PIP_INDEX_URL", url.into())));
    let (constraints, mut failure) = (tempfile::NamedTempFile::new()?, "the build failed");
    if let Some(text) = pip_constraints(task.config, task.tool)? {
        fs::write(&constraints, text)?;
        // From version 25.3, pip has a variable of its own for what a build itself needs.
        env.extend(["PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT"].map(|name| (name, constraints.path().into())));
        failure = "the build failed (a constraint that pip names is there to rule out known malware)";
    }
    // A repository's wheel was built before, and is among what is wanted.
    let checkout = Some(task.install.folder().join(CHECKOUT)).filter(|it| it != folder && it.exists());
    Job {
        runtime: python,
        args,
        folder,
        read: headers
            .into_iter()
            .chain(checkout)
            .chain(Some(task.install.folder().join(cool_down::CONSTRAINTS)).filter(|it| it.exists()))
            .chain([constraints.path().into()])
            .collect(),
        write: Vec::new(),
        network,
        env,
    }
    .run(task.config, task.tool)
    .context(failure)?;
    // The installer has the person's credentials, and would follow a link and the addresses in a page.
    ensure!(wheels.canonicalize()? == real, "the build replaced its folder of wheels with a link");
    for entry in fs::read_dir(wheels)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        ensure!(
            entry.file_type()?.is_file() && name.ends_with(".whl"),
            "the build left {name} among its wheels, which is no plain wheel"
        );
    }
    Ok(())
}
