//! The fuzzer. Under `scripts/fuzz`, libFuzzer takes the place of this crate's test harness, and runs
//! the one target of the workspace that `FUZZ_TARGET` names.

mod log;
mod policy;

use crate::{adopt, advisories, install};

/// A target has a name, seeds, and a check that panics on a broken invariant or gives `None` for refused
/// input.
type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets, and those that need only the public items of another.
const TARGETS: &[Target] = &[
    ("hosts", policy::host_seeds, policy::hosts),
    ("paths", policy::path_seeds, policy::paths),
    ("routes", policy::route_seeds, policy::routes),
    ("sanitizer", policy::text_seeds, policy::sanitizer),
    ("definitions", policy::definition_seeds, policy::definitions),
    ("log-file", log::seeds, log::file),
    ("package-index", install::registries::fuzz::seeds, install::registries::fuzz::metadata),
    ("packument", install::ages::fuzz::seeds, install::ages::fuzz::packument),
    ("locked-installs", install::sources::fuzz::seeds, install::sources::fuzz::lock),
    ("bundle", install::sources::mcpb::fuzz::seeds, install::sources::mcpb::fuzz::bundle),
    ("osv-record", advisories::fuzz::seeds, advisories::fuzz::record),
    ("attestations", install::provenance::fuzz::seeds, install::provenance::fuzz::attestations),
    ("host-config", adopt::fuzz::seeds, adopt::fuzz::host_config),
];

/// Writes the chosen target's seeds to `FUZZ_CORPUS`. With no target chosen, it lists them and exits.
#[cfg(fuzzing)]
#[cfg_attr(clippy, expect(dead_code, reason = "clippy runs without libFuzzer"))]
static CHOSEN: std::sync::LazyLock<Target> = std::sync::LazyLock::new(|| {
    use std::{env, fs, process};
    let all = [
        mcp_verify_verifier::fuzz::TARGETS,
        mcp_verify_gateway::fuzz::TARGETS,
        mcp_verify_log::fuzz::TARGETS,
        mcp_verify_egress::fuzz::TARGETS,
        TARGETS,
    ]
    .concat();
    let wanted = env::var("FUZZ_TARGET").unwrap_or_default();
    let Some(target @ (_, seeds, _)) = all.iter().find(|(name, ..)| *name == wanted) else {
        all.iter().for_each(|(name, ..)| println!("{name}"));
        process::exit((!wanted.is_empty()).into())
    };
    if let Ok(corpus) = env::var("FUZZ_CORPUS") {
        for (number, seed) in seeds().iter().enumerate() {
            fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
        }
    }
    *target
});

#[cfg(all(fuzzing, not(clippy)))]
libfuzzer_sys::fuzz_target!(init: { _ = *CHOSEN }, |input: &[u8]| CHOSEN.2(input).unwrap_or_default());

#[test]
fn every_seed_is_accepted_and_keeps_the_invariants() {
    for (name, seeds, check) in TARGETS {
        assert!(seeds().iter().all(|seed| check(seed).is_some()), "{name}");
    }
}
