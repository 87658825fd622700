//! The security log. Tests that need particular lines write them through the library.

mod alerts;
mod launches;
#[cfg(target_os = "linux")]
pub mod purposes;
mod reading;
#[cfg(target_os = "linux")]
mod rsyslog;
#[cfg(target_os = "linux")]
mod syslog;
mod trust;
mod verifying;
mod writing;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mcp_verify_log::{Event, Log};
use serde_json::{Value, json};

use crate::support::Lab;

const CURRENT: &str = "home/log/security.jsonl";

/// Each has its own open file and lock, as another process would.
fn writer(lab: &Lab) -> Log {
    Log::open(lab.path("home/log"), 1)
}

fn calls(log: &Log, count: usize) {
    for number in 1..=count {
        log.record(Event::Call, "files", json!({"method": "tools/call", "action": format!("a{number}")}))
            .unwrap();
    }
}

/// Oldest first.
fn files(lab: &Lab) -> Vec<PathBuf> {
    let paths = fs::read_dir(lab.path("home/log")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.extension().unwrap() == "jsonl").collect();
    files.sort();
    files
}

fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Every line, after checking the links between them without the product's help.
#[track_caller]
fn chain(lab: &Lab) -> Vec<Value> {
    let lines = parse(&files(lab).iter().map(|file| lab.read(file)).collect::<String>());
    for pair in lines.windows(2) {
        assert_eq!(pair[1]["prev"], pair[0]["hash"], "{pair:?}");
        assert_eq!(pair[1]["seq"], pair[0]["seq"].as_u64().unwrap() + 1, "{pair:?}");
    }
    lines
}

fn events(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["event"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
