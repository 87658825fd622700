//! Fuzz targets for what a host or a server sends. `scripts/fuzz` runs them.

use crate::protocol::fuzz;

/// A name, seeds, and a check that panics on a broken invariant and gives `None` for refused input.
pub type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets.
pub const TARGETS: &[Target] = &[("framing", fuzz::seeds, fuzz::framing)];

#[test]
fn every_seed_is_accepted_and_keeps_the_invariants() {
    for (name, seeds, check) in TARGETS {
        assert!(seeds().iter().all(|seed| check(seed).is_some()), "{name}");
    }
}
