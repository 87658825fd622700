//! Prints speed as ratios measured within one run, so that figures compare across machines.
//!
//! `cargo bench` runs every area; `cargo bench --bench ratios -- check` runs those named.

mod audit;
mod calls;
mod check;
mod credentials;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/installs.rs"]
mod installs;
mod launch;
mod measure;
mod serve;
mod session;

use std::process::ExitCode;

const AREAS: &[(&str, fn())] = &[
    ("audit", audit::run),
    ("check", check::run),
    ("launch", launch::run),
    ("serve", serve::run),
    ("calls", calls::run),
    ("credentials", credentials::run),
];

fn main() -> ExitCode {
    // Cargo adds flags of its own, such as `--bench`.
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names: Vec<&str> = AREAS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("there is no area {unknown:?}; choose from: {}", names.join(", "));
        return ExitCode::from(2);
    }
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; use `cargo bench` for real figures");
    }
    for (name, run) in AREAS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("{name}");
            run();
        }
    }
    ExitCode::SUCCESS
}
