//! Checks a Python package's provenance where builds are allowed.
//!
//! A build runs code while the installer still chooses, and can replace any wheel. So the package's own wheel is
//! first installed alone and checked, and the full install must then have the same files for it.

use std::ffi::OsString;
use std::fs;

use anyhow::{Context, Result};

use super::cool_down;
use super::installer::WheelInstaller;
use super::resolved::{Environment, Wheels};
use crate::config::Resolved;
use crate::install::provenance::{Check, Provenance};
use crate::install::sources::Task;
use crate::store::Options;

const BUILT_HERE: &str = "no attested wheel of it was installed";

/// The package's own wheel as it was before any build, with what was proven of it.
pub(super) struct BeforeBuilds(Option<(Resolved, Provenance)>);

impl BeforeBuilds {
    /// Leaves the environment empty. If an origin is demanded, the checked version is added to `wanted`.
    pub fn check(
        check: &Check<'_>,
        installer: &WheelInstaller<'_>,
        (name, wanted): (&str, &mut Vec<OsString>),
        describe: impl Fn() -> Result<Environment>,
    ) -> Result<Self> {
        let registries = &installer.confined.indexes;
        if !check.demands_origin() && !check.may_find_wheel(registries, name)? {
            return Ok(Self(None));
        }
        let options = Options { install_scripts: false, ..installer.task.options.clone() };
        let alone = WheelInstaller { task: Task { options: &options, ..installer.task }, ..*installer };
        let own = &wanted[..1];
        let attempt =
            |flags: &[&str]| alone.install_chosen(&[flags, &["--no-deps"]].concat(), own, &describe);
        let list = |wheels: &Wheels| Ok(describe()?.resolved(wheels));
        let installed = cool_down::install_aged(alone.task, registries, alone.site, own, attempt, list);
        let package =
            installed.and_then(|(wheels, _)| list(&wheels)?.remove(name).context("it was not installed"));
        fs::remove_dir_all(alone.site)?;
        fs::create_dir(alone.site)?;
        let package = match package {
            // Builds are often allowed because no wheel suits this machine.
            Err(_) if !check.demands_origin() => return Ok(Self(None)),
            package => package.with_context(|| {
                format!("no wheel of {name} could be checked before the builds (--origin none goes without provenance)")
            })?,
        };
        let provenance = check.pypi(registries, &package)?;
        if check.demands_origin() {
            wanted.push(format!("{name}=={}", package.version).into());
        }
        Ok(Self(Some((package, provenance))))
    }

    pub fn confirm(self, check: &Check<'_>, installed: &Resolved) -> Result<Provenance> {
        match self.0 {
            Some((checked, provenance))
                if (&checked.version, checked.files) == (&installed.version, installed.files) =>
            {
                Ok(provenance)
            }
            _ => check.unknown(installed, BUILT_HERE),
        }
    }
}
