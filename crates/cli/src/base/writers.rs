use std::fs::Metadata;
use std::path::Path;

pub const FIX: &str = "Take away the others' access with chmod go-w or chown.";

/// Lists who, other than root and the user, can change a file or replace a folder above it.
#[cfg(unix)]
pub fn others(path: &Path) -> Vec<String> {
    let real = super::canonical(path);
    let mut writers = Vec::new();
    for (place, metadata) in real.ancestors().filter_map(|place| Some((place, place.metadata().ok()?))) {
        let through = if place == real { String::new() } else { format!(", through {}", place.display()) };
        writers.extend(by_mode(&metadata, place != real).into_iter().map(|writer| writer + &through));
    }
    writers
}

/// Lists who else can change this one file or folder, whatever is above it.
#[cfg(unix)]
pub fn of(metadata: &Metadata) -> Vec<String> {
    by_mode(metadata, false)
}

/// Others can add a name to a sticky folder but cannot replace one, so such an ancestor is safe.
#[cfg(unix)]
fn by_mode(metadata: &Metadata, is_ancestor: bool) -> Vec<String> {
    use std::os::unix::fs::MetadataExt;
    use std::sync::LazyLock;

    const STICKY: u32 = 0o1000;
    static TRUSTED: LazyLock<[u32; 2]> = LazyLock::new(|| [0, rustix::process::geteuid().as_raw()]);
    let open_to = |bit: u32| metadata.mode() & bit != 0 && !(is_ancestor && metadata.mode() & STICKY != 0);
    let mut writers = Vec::new();
    if !TRUSTED.contains(&metadata.uid()) {
        writers.push(format!("uid {}", metadata.uid()));
    }
    if open_to(0o002) {
        writers.push("everyone".into());
    // Most distributions give each user a group of their own, with the same number.
    } else if open_to(0o020) && !TRUSTED.contains(&metadata.gid()) {
        writers.push(format!("group {}", metadata.gid()));
    }
    writers
}

#[cfg(not(unix))]
pub fn others(_: &Path) -> Vec<String> {
    vec!["unknown: access lists are not read on this system".into()]
}

#[cfg(not(unix))]
pub fn of(_: &Metadata) -> Vec<String> {
    Vec::new()
}
