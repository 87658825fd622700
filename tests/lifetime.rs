//! No process or mount outlives the launcher, and no scratch folder that is empty.

use std::fs;
use std::os::unix::process::CommandExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

use crate::support::{Lab, Launch, Mode, Running, installs};

const LINGERING: &str = include_str!("fixtures/lingering.py");

#[test]
fn unconfined_the_daemon_outlives_its_parent() {
    let lab = Lab::new();
    lab.write("main.py", LINGERING);
    let mut tool = lab.program(installs::python(), "main.py");
    tool.arg(marker(&lab)).env("TMPDIR", lab.folder("tmp")).finish().succeeds();
    let survivors = processes(&lab);
    assert_eq!(survivors.len(), 1);
    kill_process(survivors[0], Signal::KILL).unwrap();
}

#[test]
fn nothing_is_left_after_the_end_of_input() {
    for mode in Mode::all_kernels() {
        let lab = Lab::new();
        start(mode, &lab).finish().succeeds();
        assert_eq!(traces(&lab), [""; 0]);
        assert_eq!(scratch_folders(&lab), 0);
    }
}

#[test]
fn nothing_is_left_after_a_sigterm_that_the_tool_ignores() {
    // All at once, since each waits out the launcher's grace period.
    let labs: Vec<_> = Mode::all().map(|mode| (mode, Lab::new())).collect();
    let launchers: Vec<_> = labs.iter().map(|(mode, lab)| start(*mode, lab)).collect();
    launchers.iter().for_each(|launcher| launcher.signal(Signal::TERM));
    for ((mode, lab), mut launcher) in labs.iter().zip(launchers) {
        launcher.outcome().exits(137);
        assert_eq!((traces(lab), scratch_folders(lab)), (vec![], 0), "{mode:?}");
    }
}

#[test]
fn nothing_is_left_after_sigkill() {
    for mode in Mode::all_kernels() {
        let lab = Lab::new();
        let launcher = start(mode, &lab);
        launcher.signal(Signal::KILL);
        wait_until_gone(&lab);
    }
}

#[test]
fn nothing_is_left_after_sigkill_to_the_launchers_whole_group() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let _launcher = start(mode, &lab);
        let launcher = processes(&lab).into_iter().find(|&pid| is_our_child(pid)).unwrap();
        assert_eq!(getpgid(Some(launcher)).unwrap(), launcher);
        kill_process_group(launcher, Signal::KILL).unwrap();
        wait_until_gone(&lab);
    }
}

#[test]
fn a_daemon_does_not_outlive_a_timeout() {
    let labs: Vec<_> = Mode::all_kernels().map(|mode| (mode, Lab::new())).collect();
    let launchers: Vec<_> =
        labs.iter().map(|(mode, lab)| launch(*mode, lab, "timeout_ms = 4000", "")).collect();
    for ((mode, lab), mut launcher) in labs.iter().zip(launchers) {
        launcher.outcome().exits(124).prints("ready").mentions("timeout_ms");
        assert_eq!(traces(lab), [""; 0], "{mode:?}");
    }
}

#[test]
fn a_tool_cannot_get_free_by_killing_or_stopping_its_parent() {
    for mode in Mode::all_kernels() {
        for signal in ["SIGKILL", "SIGSTOP"] {
            let lab = Lab::new();
            launch(mode, &lab, "", signal).finish().succeeds().prints("ready");
            assert_eq!(traces(&lab), [""; 0]);
        }
    }
}

#[test]
fn a_tool_cannot_outlive_a_timeout_by_taking_away_its_parents_descriptors() {
    // The orphan's exit makes the parent wait anew, under the new limit.
    const SCRIPT: &str = "import contextlib, os, resource, time
with contextlib.suppress(OSError): resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (0, 0))
os.system('true &')
time.sleep(30)
print('survived')";
    for mode in Mode::both() {
        for waived in [""].into_iter().chain(mode.namespaces.then_some("waive = ['seccomp']")) {
            let lab = Lab::new();
            lab.tool("sly").python(SCRIPT).sandbox("timeout_ms = 2000").sandbox(waived).install();
            let outcome = mode.run(&lab, &format!("exec sly -- {}", marker(&lab))).prints_nothing();
            // Where nothing shields the parent, it gives up on the tool before the time is out.
            outcome.exits(if waived.is_empty() { 124 } else { 137 });
            assert_eq!(traces(&lab), [""; 0]);
        }
    }
}

#[test]
fn scratch_left_by_a_kill_is_gone_by_the_next_launch_and_scratch_in_use_is_kept() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.tool("next").shell("true").install();
        let _launcher = start(mode, &lab);
        mode.run(&lab, "exec next").succeeds();
        // Without namespaces, the copy of the tool is a folder there too.
        let in_use = if mode.namespaces { 1 } else { 2 };
        assert_eq!(scratch_folders(&lab), in_use);

        // As in a power cut, no process gets to clean up.
        let victims = processes(&lab);
        for signal in [Signal::STOP, Signal::KILL] {
            // One may already have gone with its namespace.
            victims.iter().for_each(|&pid| _ = kill_process(pid, signal));
        }
        wait_until_gone(&lab);
        assert_eq!(scratch_folders(&lab), in_use);
        mode.run(&lab, "exec next").succeeds();
        assert_eq!(scratch_folders(&lab), 0);
    }
}

/// Returns once the launcher, the tool, its daemon and any mounts can all be seen.
#[track_caller]
fn start(mode: Mode, lab: &Lab) -> Running {
    let mut launcher = launch(mode, lab, "", "");
    assert_eq!(launcher.line(), "ready");
    assert!(processes(lab).len() >= 3);
    assert_eq!(!mounts(lab).is_empty(), mode.namespaces);
    launcher
}

fn launch(mode: Mode, lab: &Lab, limit: &str, signal: &str) -> Running {
    mode.tool(lab, "lingering").python(LINGERING).sandbox(limit).install();
    mode.command(lab, &format!("exec lingering -- {} {signal}", marker(lab))).process_group(0).start()
}

#[track_caller]
fn wait_until_gone(lab: &Lab) {
    // Shorter than the daemon's own life.
    let deadline = Instant::now() + Duration::from_secs(30);
    while let Some(trace) = traces(lab).first() {
        assert!(Instant::now() < deadline, "left behind: {trace}");
        sleep(Duration::from_millis(10));
    }
}

fn traces(lab: &Lab) -> Vec<String> {
    processes(lab).iter().map(|pid| format!("process {pid}")).chain(mounts(lab)).collect()
}

/// An argument that every process of this lab's launch inherits.
fn marker(lab: &Lab) -> String {
    lab.path("marker").display().to_string()
}

fn processes(lab: &Lab) -> Vec<Pid> {
    let marker = marker(lab);
    of_every_process("cmdline").filter(|(_, words)| words.contains(&marker)).map(|(pid, _)| pid).collect()
}

/// The mounts of the lab's folders, in any namespace.
fn mounts(lab: &Lab) -> Vec<String> {
    let root = lab.path("").display().to_string();
    let lines = |table: String| table.lines().filter(|line| line.contains(&root)).map(String::from).collect();
    of_every_process("mountinfo").flat_map(|(_, table)| -> Vec<_> { lines(table) }).collect()
}

fn of_every_process(file: &str) -> impl Iterator<Item = (Pid, String)> {
    fs::read_dir("/proc").unwrap().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        Some((pid, fs::read_to_string(entry.path().join(file)).ok()?))
    })
}

fn is_our_child(pid: Pid) -> bool {
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains(&parent))
}

fn scratch_folders(lab: &Lab) -> usize {
    fs::read_dir(lab.path("home/scratch")).map_or(0, Iterator::count)
}
