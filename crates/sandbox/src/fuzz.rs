//! The fuzz targets for the texts by which a confined tool could mislead its supervisor. They touch no file.

use crate::autorun;
use crate::backend::linux::procfs;

/// A target's name, seeds, and a check that panics on a broken invariant and gives `None` for refused input.
pub type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets, which `scripts/fuzz` runs.
pub const TARGETS: &[Target] = &[
    ("sandbox", autorun::fuzz::config_seeds, autorun::fuzz::config),
    ("sandbox", autorun::fuzz::path_seeds, autorun::fuzz::path),
    ("sandbox", || vec!["a) S 9 9 (\nVmRSS: 9".into()], process_name),
];

#[test]
fn every_seed_is_accepted_and_keeps_the_invariants() {
    for (name, seeds, check) in TARGETS {
        assert!(seeds().iter().all(|seed| check(seed).is_some()), "{name}");
    }
}

/// A process chooses its name, and no name changes what is read about it. Only `status` escapes line breaks.
fn process_name(name: &[u8]) -> Option<()> {
    let stat =
        procfs::stat_in(&[b"7 (", name, b") S 1 2 2 0 -1 64 0 0 0 0 3 4 5 6 20 0 1\n"].concat()).unwrap();
    assert_eq!((stat.parent, stat.group, stat.ticks, stat.reaped_ticks), (1, 2, 7, 11));
    let escaped = name.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\\n"[..]);
    let status = [b"Name:\t", &*escaped, b"\nVmRSS:\t 8 kB\nVmPTE:\t 4 kB\n"].concat();
    assert_eq!(procfs::sum_in(&status, &["VmRSS", "VmPTE"]), Some(12));
    Some(())
}
