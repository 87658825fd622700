//! The fuzzer. Under `scripts/fuzz`, libFuzzer takes the place of this crate's test harness, and runs
//! the one target of the workspace that `FUZZ_TARGET` names.
//!
//! Checks of the same name, in any crate, make up one target. An input's first byte chooses among them.

mod contracts;
mod log;
mod policy;
mod source;

use crate::{adopt, advisories, audit, config, hosts, install, oauth, scan, tool};

/// A target's name, seeds, and a check that panics on a broken invariant and gives `None` for refused input.
type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets, and those that need only the public items of another.
const TARGETS: &[Target] = &[
    ("rules", policy::host_seeds, policy::hosts),
    ("rules", policy::path_seeds, policy::paths),
    ("rules", policy::route_seeds, policy::routes),
    ("sanitizer", policy::text_seeds, policy::sanitizer),
    ("sanitizer", policy::stand_in_seeds, policy::stand_ins),
    ("credentials", policy::secret_seeds, policy::secrets),
    ("definitions", policy::definition_seeds, policy::definitions),
    ("contracts", contracts::schema_seeds, contracts::schema),
    ("contracts", contracts::pattern_seeds, contracts::pattern),
    ("log", log::seeds, log::file),
    ("config", config::fuzz::seeds, config::fuzz::config),
    ("config", config::floor::fuzz::file_seeds, config::floor::fuzz::file),
    ("config", config::floor::fuzz::entry_seeds, config::floor::fuzz::entry),
    ("config", tool::fuzz::grant_seeds, tool::fuzz::grant),
    ("stored", install::sources::fuzz::seeds, install::sources::fuzz::lock),
    ("stored", tool::fuzz::stored_seeds, tool::fuzz::stored),
    ("remote", oauth::fuzz::seeds, oauth::fuzz::challenge),
    ("registries", install::registries::fuzz::seeds, install::registries::fuzz::metadata),
    ("registries", install::ages::fuzz::seeds, install::ages::fuzz::packument),
    ("registries", install::sources::fuzz::installer_seeds, install::sources::fuzz::installer_files),
    ("packages", install::publisher_fuzz::seeds, install::publisher_fuzz::declarations),
    ("packages", scan::fuzz::seeds, scan::fuzz::code),
    ("bundle", install::sources::mcpb::fuzz::seeds, install::sources::mcpb::fuzz::bundle),
    ("bundle", install::sources::mcpb::fuzz::command_seeds, install::sources::mcpb::fuzz::command),
    ("bundle", install::sources::mcpb::fuzz::variable_seeds, install::sources::mcpb::fuzz::variable),
    ("osv-record", advisories::fuzz::seeds, advisories::fuzz::record),
    ("attestations", install::provenance::fuzz::seeds, install::provenance::fuzz::attestations),
    ("host-config", adopt::fuzz::seeds, adopt::fuzz::host_config),
    ("host-config", hosts::fuzz::seeds, hosts::fuzz::entries),
    ("command-lines", audit::fuzz::seeds, audit::fuzz::command),
    ("command-lines", source::seeds, source::source),
    ("command-lines", install::propose::fuzz::seeds, install::propose::fuzz::address),
    ("command-lines", adopt::fuzz::wrapper_seeds, adopt::fuzz::wrapper),
    ("scripts", adopt::fuzz::rule_seeds, adopt::fuzz::host_rules),
    ("scripts", adopt::fuzz::variable_seeds, adopt::fuzz::variables),
    ("scripts", audit::fuzz::script_seeds, audit::fuzz::script),
    ("scripts", install::sources::fuzz::output_seeds, install::sources::fuzz::installer_output),
    ("scripts", install::sources::fuzz::program_seeds, install::sources::fuzz::program),
];

/// The checks of the chosen target, whose seeds it writes to `FUZZ_CORPUS`. With no target chosen, it lists them
/// and exits.
#[cfg(fuzzing)]
#[cfg_attr(clippy, expect(dead_code, reason = "clippy runs without libFuzzer"))]
static CHOSEN: std::sync::LazyLock<Vec<Target>> = std::sync::LazyLock::new(|| {
    use std::collections::BTreeSet;
    use std::{env, fs, process};
    let all = [
        mcp_verify_verifier::fuzz::TARGETS,
        mcp_verify_gateway::fuzz::TARGETS,
        mcp_verify_log::fuzz::TARGETS,
        mcp_verify_egress::fuzz::TARGETS,
        mcp_verify_sandbox::fuzz::TARGETS,
        TARGETS,
    ]
    .concat();
    let wanted = env::var("FUZZ_TARGET").unwrap_or_default();
    let chosen: Vec<_> = all.iter().copied().filter(|(name, ..)| *name == wanted).collect();
    if chosen.is_empty() {
        BTreeSet::from_iter(all.iter().map(|(name, ..)| name)).iter().for_each(|name| println!("{name}"));
        process::exit((!wanted.is_empty()).into())
    }
    if let Ok(corpus) = env::var("FUZZ_CORPUS") {
        for (choice, (_, seeds, _)) in (0_u8..).zip(&chosen) {
            for (number, seed) in seeds().iter().enumerate() {
                fs::write(format!("{corpus}/seed-{choice}-{number}"), [&[choice], &seed[..]].concat())
                    .unwrap();
            }
        }
    }
    chosen
});

#[cfg(all(fuzzing, not(clippy)))]
libfuzzer_sys::fuzz_target!(init: { _ = CHOSEN.len() }, |input: &[u8]| {
    if let [choice, input @ ..] = input {
        CHOSEN[usize::from(*choice) % CHOSEN.len()].2(input);
    }
});

#[test]
fn every_seed_is_accepted_and_keeps_the_invariants() {
    for (name, seeds, check) in TARGETS {
        for seed in seeds() {
            assert!(check(&seed).is_some(), "{name}: {:.200}", String::from_utf8_lossy(&seed));
        }
    }
}
