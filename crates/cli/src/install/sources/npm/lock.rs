//! Checks where npm took each package from.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;

use crate::base::package;
use crate::config::floor::{Floor, Identity};

/// Refuses a dependency that was not downloaded. For `file:~/project`, npm copies that folder into
/// the tree, where the tool could read it with no grant.
///
/// It also refuses a package that the administrator's floor denies, before any install script can run.
///
/// The addresses are then taken out of npm's records, since a registry's may hold a token.
pub fn check_origins(floor: &Floor, root: &Path) -> Result<()> {
    let root = root.canonicalize()?;
    // The second is missing if npm has only resolved.
    let unpacked = Some(root.join("node_modules/.package-lock.json")).filter(|file| file.exists());
    for file in [root.join("package-lock.json")].into_iter().chain(unpacked) {
        let mut lock = package::json(&file)?;
        let packages = lock.get_mut("packages").and_then(|packages| packages.as_object_mut());
        for (path, package) in packages.context("npm listed no packages; it must be version 7 or later")? {
            if let Some((_, folder)) = path.rsplit_once("node_modules/") {
                // The name is listed only where it differs from the folder's, as for an alias.
                let identity = Identity::Npm(package["name"].as_str().unwrap_or(folder).into());
                floor.check_not_denied(&identity, format_args!("{identity} ({path})"))?;
            }
            let resolved = package.as_object_mut().and_then(|package| package.shift_remove("resolved"));
            // With no address, npm fetches by the version, which a package's shrinkwrap can make a path.
            let version =
                package["version"].as_str().filter(|text| text.contains(['/', ':']) || text.starts_with('.'));
            let origin = resolved.as_ref().and_then(|origin| origin.as_str()).or(version);
            let is_allowed = |origin: &str| {
                let place = root.join(origin.strip_prefix("file:").unwrap_or(origin));
                ["https://", "http://"].iter().any(|scheme| origin.starts_with(scheme))
                    || resolved.is_some()
                        && !origin.contains('%')
                        && place.canonicalize().is_ok_and(|place| place.starts_with(&root))
            };
            ensure!(
                origin.is_none_or(is_allowed),
                "its dependency {path} comes from git or from this machine's files, and not from a registry"
            );
        }
        // An older npm repeats everything in the first format.
        lock.as_object_mut().and_then(|lock| lock.shift_remove("dependencies"));
        files::write(&file, format!("{lock:#}\n").as_bytes())?;
    }
    Ok(())
}
