//! Ten real servers listed under `serve`, against the same ten started bare at once and listed.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread;

use serde_json::json;
use tempfile::TempDir;

use crate::installs::{self, Server};
use crate::measure::{Target, interleaved_over, mcp_verify, report, succeed};
use crate::session::Session;

const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 11 };

pub fn run() {
    let scratch = TempDir::new().unwrap();
    let (home, notes) = (scratch.path().join("home"), scratch.path().join("notes"));
    fs::create_dir(&notes).unwrap();
    let command = |verb: &str| {
        let mut command = mcp_verify();
        command.arg(verb).env("MCP_VERIFY_HOME", &home).env("HOME", scratch.path().join("user"));
        command
    };
    // Each is added twice, as two tools that are verified apart.
    let kinds = [
        (installs::filesystem_server(), Some(&notes)),
        (installs::memory_server(), None),
        (installs::everything_server(), None),
        (installs::git_server(), None),
        (installs::time_server(), None),
    ];
    let servers: Vec<_> = kinds.iter().cycle().take(10).collect();
    for (number, (server, folder)) in servers.iter().enumerate() {
        let flags = ["--yes", "--name", &format!("tool-{number}"), "--command", server.command, "--"];
        succeed(command("add").arg(&server.tree).args(flags).args(folder));
    }

    let mut served = || vec![listed(&mut command("serve"))];
    let mut bare = || {
        thread::scope(|scope| {
            let start = |&(server, folder): &&(Server, Option<_>)| {
                let mut command = bare(server, *folder);
                scope.spawn(move || listed(&mut command))
            };
            let started: Vec<_> = servers.iter().map(start).collect();
            started.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        })
    };
    let [ours, theirs] = interleaved_over(ROUNDS, [&mut served, &mut bare]);
    let detail = format!("{ours:.0} ms against {theirs:.0} ms");
    report("ten servers listed, over bare: time", ours / theirs, "x", Target::AtMost(0.25), &detail);

    // Each side is measured alone, or the two would share the pages of their runtimes.
    let measure = |sessions: Vec<(Session, usize)>| -> (f64, usize) {
        let memory = sessions.iter().map(|(session, _)| tree_pss_mb(session.pid())).sum();
        (memory, sessions.iter().map(|(_, tools)| tools).sum())
    };
    let ((ours, our_tools), (theirs, their_tools)) = (measure(served()), measure(bare()));
    assert_eq!(our_tools, their_tools, "`serve` lists other tools than the bare servers");
    let detail = format!("{ours:.0} MB against {theirs:.0} MB, for {our_tools} tools");
    report("ten servers listed, over bare: memory", ours / theirs, "x", Target::AtMost(0.1), &detail);
}

/// Opens a session, lists its tools and prompts, and returns it with the number of tools.
fn listed(server: &mut Command) -> (Session, usize) {
    let mut session = Session::open(server);
    let tools = session.request("tools/list", &json!({}))["tools"].as_array().map_or(0, Vec::len);
    assert!(tools > 0, "{server:?} lists no tools");
    session.request("prompts/list", &json!({}));
    (session, tools)
}

fn bare(server: &Server, folder: Option<&std::path::PathBuf>) -> Command {
    let mut words = server.command.split(' ');
    let program = words.next().unwrap();
    let program = if program.contains('/') { server.tree.join(program) } else { installs::require(program) };
    let mut command = Command::new(program);
    command.args(words).args(folder).current_dir(&server.tree).env_clear();
    // The Git server looks for `git`, and new byte code would change a tree that was added.
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// The proportional set size of a process and all of its descendants.
fn tree_pss_mb(pid: u32) -> f64 {
    let process = Path::new("/proc").join(pid.to_string());
    let rollup = fs::read_to_string(process.join("smaps_rollup")).unwrap();
    let kib = rollup.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()).unwrap();
    let threads = fs::read_dir(process.join("task")).unwrap().flatten();
    let children: Vec<_> = threads.flat_map(|it| fs::read_to_string(it.path().join("children"))).collect();
    let children = children.iter().flat_map(|list| list.split_whitespace());
    kib.parse::<f64>().unwrap() * 1024.0 / 1e6
        + children.map(|child| tree_pss_mb(child.parse().unwrap())).sum::<f64>()
}
