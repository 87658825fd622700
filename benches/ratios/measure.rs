//! Timing and reporting, shared by every area.

use std::process::{Command, Stdio};
use std::time::Instant;

/// Odd, so that the median is a real sample.
const ROUNDS: usize = 51;

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// The median milliseconds of each job. The jobs take turns, so a busy moment slows them all alike,
/// and an untimed first round warms the caches. What a job returns is dropped after its time is taken.
pub fn interleaved<T, const N: usize>(jobs: [&mut dyn FnMut() -> T; N]) -> [f64; N] {
    interleaved_over(ROUNDS, jobs)
}

pub fn interleaved_over<T, const N: usize>(rounds: usize, mut jobs: [&mut dyn FnMut() -> T; N]) -> [f64; N] {
    jobs.iter_mut().for_each(|job| drop(job()));
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (job, samples) in jobs.iter_mut().zip(&mut samples) {
            let start = Instant::now();
            let _kept = job();
            samples.push(start.elapsed().as_secs_f64() * 1000.0);
        }
    }
    samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[rounds / 2]
    })
}

/// Prints one figure beside its target. `detail` gives the measurements behind it.
pub fn report(what: &str, figure: f64, unit: &str, target: Target, detail: &str) {
    let (met, sign, bound) = match target {
        Target::AtLeast(bound) => (figure >= bound, ">=", bound),
        Target::AtMost(bound) => (figure <= bound, "<=", bound),
    };
    let verdict = if met { "met" } else { "MISSED" };
    println!("  {what:<44} {figure:>6.2}{unit:<3} target {sign} {bound:<4} {verdict:<6} {detail}");
}

/// A memory figure of a process, such as `VmRSS`.
pub fn status_mb(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib: f64 =
        status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().nth(1)?.parse().ok()?;
    Some(kib * 1024.0 / 1e6)
}

pub fn mcp_verify() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-verify"));
    // A tool would be passed this and spend its start reading the file, which the bare side is not given.
    command.env_remove("NODE_EXTRA_CA_CERTS");
    command
}

/// Runs a whole process, which must succeed: a fast failure would pass for a good figure.
pub fn succeed(command: &mut Command) {
    let output = command.stdout(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}
