//! Enforces the view's paths with Landlock. A `write` grant that the broker handles is read-only here.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};

use super::{machine, mounts, sys};
use crate::Profile;
use crate::process::{TERMINALS, TMP};
use crate::view::{Access, View};

/// The newest ABI whose file rights and scopes are used. The rights for TCP (ABI 4), named Unix sockets (9) and
/// UDP (10) are left to seccomp and the broker, which hold them on every kernel.
const NEWEST: u8 = 6;

/// The ABI to use: the kernel's, or the profile's cap if that is lower.
pub fn abi(profile: &Profile) -> io::Result<u8> {
    Ok(sys::landlock_abi()?.min(profile.landlock_abi.unwrap_or(NEWEST).clamp(1, NEWEST)))
}

/// Restricts this process to the view. Any right that the kernel would not enforce is an error.
pub fn restrict(view: &View, abi: u8, private_proc: bool, own_tmp: bool) -> io::Result<()> {
    let abi = ABI::from(i32::from(abi));
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi)).map_err(io::Error::other)?;
    }
    let mut ruleset =
        ruleset.handle_access(AccessFs::from_all(abi)).and_then(Ruleset::create).map_err(io::Error::other)?;

    let proc = Path::new("/proc");
    let own = match private_proc {
        // The private root holds only what is shared, and a replaced grant is mounted there anew.
        true => {
            vec![(proc.into(), Access::Read), ("/".into(), Access::Read), (TERMINALS.into(), Access::Device)]
        }
        false => {
            // The folder of a process also shows the host's connections, so a broker opens its entries instead.
            let process = (!view.has_broker).then(|| proc.join(std::process::id().to_string()));
            machine::files().into_iter().chain(process).map(|file| (file, Access::Read)).collect()
        }
    };
    // A device's rights, on a folder, let a file be opened in it but give no way to make a name.
    let tmp = own_tmp.then(|| (TMP.into(), Access::Device));
    for (path, access) in view.shares.iter().chain(&own).chain(&tmp) {
        // This right would reach the hidden folders below too, so the broker opens such a folder instead.
        if *access == Access::List && view.has_broker && view.granted.contains_key(path) {
            continue;
        }
        // What cannot be opened stays denied.
        let Ok((target, is_folder)) = mounts::open_exactly(path) else { continue };
        let rights = match access {
            Access::List => AccessFs::ReadDir.into(),
            Access::Read | Access::Brokered => AccessFs::from_read(abi),
            Access::Device => AccessFs::from_file(abi) & !AccessFs::Execute,
            Access::Write => {
                AccessFs::from_all(abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev)
            }
        };
        let rights = if is_folder { rights } else { rights & AccessFs::from_file(abi) };
        ruleset = ruleset.add_rule(PathBeneath::new(target, rights)).map_err(io::Error::other)?;
    }
    ruleset.restrict_self().map(drop).map_err(io::Error::other)
}

/// Lets the calling thread make socket files only below these folders.
pub fn restrict_new_sockets<'a>(folders: impl Iterator<Item = &'a Path>) -> io::Result<()> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let mut ruleset =
        ruleset.handle_access(AccessFs::MakeSock).and_then(Ruleset::create).map_err(io::Error::other)?;
    for (folder, _) in folders.flat_map(mounts::open_exactly).filter(|(_, is_folder)| *is_folder) {
        ruleset = ruleset.add_rule(PathBeneath::new(folder, AccessFs::MakeSock)).map_err(io::Error::other)?;
    }
    ruleset.restrict_self().map(drop).map_err(io::Error::other)
}
