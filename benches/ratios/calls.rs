//! What a call costs behind the guard, and behind a large gateway. The log is on, as it always is.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use crate::installs;
use crate::launch::{bare, launcher, sign};
use crate::measure::{Target, interleaved, interleaved_over, mcp_verify, report, status_mb, succeed};
use crate::session::Session;

const CALLS: usize = 5001;
const IDLE: Duration = Duration::from_secs(4);

pub fn run() {
    let scratch = TempDir::new().unwrap();
    let scratch = scratch.path();
    succeed(mcp_verify().args(["keygen", "bench"]).current_dir(scratch));
    guard(scratch);
    gateway(scratch);
}

fn guard(scratch: &Path) {
    let (server, notes) = (installs::filesystem_server(), scratch.join("notes"));
    fs::create_dir(&notes).unwrap();
    fs::write(notes.join("small.txt"), "A short note.\n").unwrap();
    // The server sends a file's text twice.
    let prose = fs::read_to_string(installs::repository("docs/sandbox.md")).unwrap();
    fs::write(notes.join("large.txt"), prose.repeat(2_000_000 / prose.len() + 1)).unwrap();
    sign(scratch, &server.tree, server.command);
    let settings = format!("read = [{notes:?}]\n[tools.tool.guard]\nresult_tokens = 'none'");
    let mut guarded =
        Session::open(launcher(scratch, "guard", &server.tree, &settings, "run").arg("--").arg(&notes));
    let mut direct = Session::open(bare(&server).arg(&notes));
    let file = |name| json!({"path": notes.join(name)});

    for (what, tool, arguments) in [
        ("small call", "read_text_file", file("small.txt")),
        ("call that does no work", "list_allowed_directories", json!({})),
    ] {
        let (mut ours, mut theirs) =
            (guarded.caller(tool, arguments.clone()), direct.caller(tool, arguments));
        compare(&format!("{what} over no guard"), interleaved_over(CALLS, [&mut ours, &mut theirs]), 1.15);
    }
    footprint(&mut guarded);
    let mut ours = guarded.caller("read_text_file", file("large.txt"));
    let mut theirs = direct.caller("read_text_file", file("large.txt"));
    compare("4 MB result over no guard", interleaved([&mut ours, &mut theirs]), 1.25);
}

fn footprint(guarded: &mut Session) {
    let pid = guarded.pid();
    let resident = || status_mb(pid, "VmRSS").unwrap();
    let before = resident();
    let mut call = guarded.caller("list_allowed_directories", json!({}));
    (0..100_000).for_each(|_| call());
    let after = resident();
    report("the guard's memory", after, " MB", Target::AtMost(20.0), "resident");
    let detail = format!("{after:.1} MB against {before:.1} MB");
    report("its growth over 100,000 calls", after / before, "x", Target::AtMost(1.05), &detail);

    std::thread::sleep(IDLE);
    let start = cpu_seconds(pid);
    std::thread::sleep(IDLE);
    let share = (cpu_seconds(pid) - start) / IDLE.as_secs_f64() * 100.0;
    report("its CPU while idle", share, "%", Target::AtMost(0.1), "of one core");
}

fn cpu_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let nanoseconds = |text: String| text.split(' ').next().unwrap().parse::<f64>().unwrap();
    threads
        .flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")))
        .map(nanoseconds)
        .sum::<f64>()
        / 1e9
}

/// The servers are the example, with 50 tools. It does next to nothing, so the gateway's share is at its largest.
fn gateway(scratch: &Path) {
    let tree = scratch.join("many");
    fs::create_dir(&tree).unwrap();
    let source = fs::read_to_string(installs::repository("examples/hello/server.js")).unwrap();
    let tools = "[GREET, ...Array.from({ length: 49 }, (_, n) => ({ ...GREET, name: `tool${n}` }))]";
    fs::write(tree.join("server.mjs"), source.replace("[GREET]", tools)).unwrap();
    sign(scratch, &tree, "node server.mjs");

    let mut config = "[keys]\nbench = 'bench.pem'\n[routes]\nunlisted = 'deny'\nallow = [\n".to_owned();
    for number in 0..9_962 {
        writeln!(config, "'s{}::s{}::tool{}',", number % 20, number / 20 % 20, number / 400).unwrap();
    }
    (1..20).for_each(|other| writeln!(config, "'*::s{other}::greet', 's{other}::s0::greet',").unwrap());
    config += "]\n";
    for number in 0..20 {
        let place = "path = 'many'\nmanifest = 'tool.manifest.json'\npackage = 'tool'\nsigners = ['bench']";
        writeln!(config, "[tools.s{number}]\n{place}").unwrap();
    }
    fs::write(scratch.join("mcp-verify.toml"), config).unwrap();
    let start = |words: &[&str]| Session::open(mcp_verify().args(words).env("MCP_VERIFY_HOME", scratch));
    let (mut many, mut one, ada) = (start(&["serve"]), start(&["run", "s0"]), json!({"name": "Ada"}));
    assert_eq!(many.request("tools/list", &json!({}))["tools"].as_array().unwrap().len(), 1000);
    // Every other server is made a source, so each timed call has 19 to clear.
    (1..20).for_each(|number| drop(many.caller(&format!("s{number}__greet"), ada.clone())));
    let (mut routed, mut single) = (many.caller("s0__greet", ada.clone()), one.caller("greet", ada));
    compare(
        "call through serve over one through run",
        interleaved_over(CALLS, [&mut routed, &mut single]),
        1.1,
    );
}

fn compare(what: &str, [ours, theirs]: [f64; 2], target: f64) {
    report(what, ours / theirs, "x", Target::AtMost(target), &format!("{ours:.3} ms against {theirs:.3} ms"));
}
