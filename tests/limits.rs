//! Each limit stops a tool that takes a bounded amount too much, and the same tool passes with it raised.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Lab, Launch, Mode, Outcome, installs};

const GREEDY: &str = include_str!("fixtures/greedy.py");

#[test]
fn memory_mb_bounds_the_heap() {
    enforced(modes(), "memory_mb", [64, 512], &["heap 100"]);
}

#[test]
fn memory_mb_counts_shared_mappings_and_children() {
    enforced(modes(), "memory_mb", [64, 512], &["shared_mapping 100", "heaps_of_children 100"]);
}

#[test]
fn memory_mb_counts_memory_that_a_tool_hides() {
    enforced(Mode::all(), "memory_mb", [64, 512], &["heaps_of_hidden_children 100"]);
}

#[test]
fn memory_mb_counts_shared_pages_that_no_process_shows() {
    // The wide margin allows for shared memory that other tests free meanwhile.
    enforced(Mode::both(), "memory_mb", [64, 1024], &["dropped_mapping 600"]);
}

#[test]
fn memory_mb_counts_files_in_dev_shm_and_memory_files() {
    let cases = ["shared_memory_files 100", "heap_and_shared_memory_files 80", "memory_file 100"];
    enforced(Mode::both(), "memory_mb", [64, 512], &cases);
}

#[test]
fn memory_mb_is_named_even_where_a_tool_would_survive_a_failed_allocation() {
    for mode in Mode::all() {
        held(greedy(mode, &Lab::new(), "memory_mb = 64", "heap_or_carry_on 100"))
            .mentions("stopped at memory_mb = 64; raise it");
    }
}

#[test]
fn memory_mb_does_not_count_what_is_only_reserved() {
    for mode in Mode::both() {
        for case in ["idle_threads 500", "reservations 1500", "deep_stack_allowance 64"] {
            greedy(mode, &Lab::new(), "", case).finish().succeeds().prints("survived");
        }
    }
}

#[test]
fn java_and_webassembly_reserve_more_than_memory_mb() {
    const JAVA: &str = r#"class Main { public static void main(String[] arguments) {
        System.out.println("hello"); } }"#;
    const NODE: &str = "const memory = new WebAssembly.Memory({ initial: 24000 });
        new Uint8Array(memory.buffer)[0] = 1; console.log('hello');";
    installs::require("java");
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("java").file("Main.java", JAVA).command("java -XX:MaxRAM=64g Main.java").install();
        lab.tool("node").node(NODE).install();
        for name in ["java", "node"] {
            mode.run(&lab, &format!("exec {name}")).succeeds().prints("hello");
        }
    }
}

#[test]
fn a_stack_cannot_grow_past_memory_mb() {
    unconfined("stack 100");
    for mode in modes() {
        let outcome = held(greedy(mode, &Lab::new(), "memory_mb = 64", "stack 100"));
        assert!(!outcome.status.success(), "{outcome}");
    }
}

#[test]
fn cpu_seconds_stops_a_tool_that_ignores_the_warning_signal() {
    unconfined("cpu 1300");
    for mode in modes() {
        held(greedy(mode, &Lab::new(), "cpu_seconds = 1", "cpu 1300")).mentions("cpu_seconds");
    }
}

#[test]
fn cpu_seconds_adds_up_children_that_have_exited() {
    enforced(Mode::both(), "cpu_seconds", [1, 60], &["cpu_of_children 1300"]);
}

/// Load can only lower the share, so this bound holds on a busy machine.
#[test]
fn cpu_percent_throttles_a_child_in_its_own_session() {
    for mode in Mode::all() {
        let outcome = greedy(mode, &Lab::new(), "cpu_percent = 10", "cpu_share 300").finish().succeeds();
        let share: u32 = outcome.stdout.lines().nth(1).unwrap().parse().unwrap();
        assert!(share <= 20, "it got {share}% of a core\n{outcome}");
    }
}

#[test]
fn processes_counts_children_and_orphans() {
    enforced(modes(), "processes", [4, 32], &["children 12", "orphans 12"]);
}

#[test]
fn processes_does_not_count_threads() {
    for mode in Mode::all() {
        greedy(mode, &Lab::new(), "processes = 1", "threads 12").finish().succeeds().prints("survived");
        held(greedy(mode, &Lab::new(), "processes = 1", "children 1")).mentions("processes");
    }
}

#[test]
fn file_size_mb_bounds_one_file() {
    enforced(modes(), "file_size_mb", [2, 16], &["one_file 8"]);
}

#[test]
fn file_size_mb_is_named_to_a_tool_that_survives_the_failed_write() {
    const SCRIPT: &str = "import fs from 'node:fs';
        try { fs.writeFileSync(process.argv[2], Buffer.alloc(process.argv[3] << 20)); }
        catch (error) { console.log(error.code); }";
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("saver").node(SCRIPT).writes("work").sandbox("file_size_mb = 2").install();
        for file in ["work/file", "home/state/saver/file"] {
            let save = |size: u32| mode.run(&lab, &format!("exec saver -- {:?} {size}", lab.path(file)));
            save(1).succeeds().omits("file_size_mb");
            save(3).succeeds().prints("EFBIG").mentions("ran into file_size_mb = 2; raise it");
        }
    }
}

#[test]
fn scratch_mb_bounds_all_files_together() {
    enforced(modes(), "scratch_mb", [2, 16], &["many_files 8"]);
}

#[test]
fn scratch_mb_counts_files_that_have_no_name() {
    enforced(Mode::all(), "scratch_mb", [2, 16], &["unlinked_files 8"]);
}

#[test]
fn scratch_mb_counts_what_a_folder_that_cannot_be_listed_may_hold_and_no_more() {
    for mode in Mode::all().filter(|mode| !mode.root) {
        let empty = greedy(mode, &Lab::new(), "scratch_mb = 4096", "files_in_a_closed_folder 1").finish();
        empty.succeeds().prints("survived");
        // The wide margin allows for files that other tests remove meanwhile.
        held(greedy(mode, &Lab::new(), "scratch_mb = 2", "files_in_a_closed_folder 500"))
            .mentions("scratch_mb");
    }
}

#[test]
fn an_idle_tool_is_left_alone_and_is_held_to_its_limits_when_it_wakes() {
    // Enough files to make measuring scratch slow.
    const SCRIPT: &str = r#"cd "$TMPDIR"; for n in $(seq 1000); do : >$n; done
        echo ready; read go; head -c 8M /dev/zero >large && read end"#;
    let labs: Vec<_> = Mode::both().map(|mode| (mode, Lab::new())).collect();
    let mut tools = Vec::new();
    for (mode, lab) in &labs {
        lab.tool("idle").shell(SCRIPT).sandbox("scratch_mb = 6").install();
        let mut tool = mode.command(lab, "exec idle").start();
        assert_eq!(tool.line(), "ready");
        tools.push(tool);
    }
    for (mut tool, (_, lab)) in tools.into_iter().zip(&labs) {
        let slept_a_second = |_| {
            let before = wakings(lab);
            std::thread::sleep(std::time::Duration::from_secs(1));
            wakings(lab) == before
        };
        assert!((0..30).any(slept_a_second), "the launcher keeps waking");
        tool.send("go\n");
        tool.outcome().mentions("scratch_mb = 6; raise it");
    }
}

#[test]
fn the_limit_on_core_dumps_is_the_one_that_stops_piped_dumps_too() {
    let lab = Lab::new();
    let script = "import resource; print(resource.getrlimit(resource.RLIMIT_CORE))";
    lab.tool("plain").python(script).install();
    let bytes = rustix::process::getrlimit(rustix::process::Resource::Core).maximum.unwrap_or(1).min(1);
    lab.run("exec plain").succeeds().prints(&format!("({bytes}, {bytes})"));
}

#[test]
fn limits_are_not_claimed_where_children_cannot_be_listed() {
    let lab = Lab::new();
    lab.tool("plain").shell("echo started").install();
    let launch = |before: &str| {
        let mut command = lab.program(installs::require("unshare"), "--map-root-user --mount sh -ec");
        command.arg(format!("{before}; exec $0 exec plain")).arg(lab.command("").get_program()).finish()
    };
    launch("true").succeeds().prints("started");
    launch("mount -t tmpfs none /proc/$$/task").exits(126).prints_nothing().mentions("rlimits");
}

/// How often the threads of the lab's launcher have gone to sleep.
fn wakings(lab: &Lab) -> Vec<String> {
    let files = |folder: &Path| fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path());
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    let launcher = files("/proc".as_ref()).find(|process| {
        process.join("cwd").read_link().is_ok_and(|cwd| cwd == lab.path(""))
            && fs::read_to_string(process.join("status")).is_ok_and(|status| status.contains(&parent))
    });
    let threads =
        files(&launcher.unwrap().join("task")).flat_map(|thread| fs::read_to_string(thread.join("status")));
    threads
        .map(|status| status.split_once("voluntary_ctxt_switches").unwrap().1.lines().take(1).collect())
        .collect()
}

/// The Landlock caps are tried as a plain user only, to save time.
fn modes() -> impl Iterator<Item = Mode> {
    Mode::all_kernels().filter(|mode| mode.landlock_abi.is_none() || !mode.root)
}

/// Each case passes unconfined and under the high figure, and is stopped, by name, under the low one.
#[track_caller]
fn enforced(modes: impl Iterator<Item = Mode>, key: &str, [low, high]: [u32; 2], cases: &[&str]) {
    cases.iter().for_each(|case| unconfined(case));
    for mode in modes {
        for case in cases {
            let launch = |lab: &Lab, figure: u32| greedy(mode, lab, &format!("{key} = {figure}"), case);
            launch(&Lab::new(), high).finish().succeeds().prints("survived").omits(key);
            let stopped = held(launch(&Lab::new(), low));
            assert!(stopped.stderr.contains(key), "expected {key} on stderr\n{stopped}");
        }
    }
}

#[track_caller]
fn unconfined(case: &str) {
    let lab = Lab::new();
    lab.write("greedy.py", GREEDY);
    lab.program(installs::python(), &format!("greedy.py {case}")).finish().succeeds().prints("survived");
}

fn greedy(mode: Mode, lab: &Lab, limit: &str, case: &str) -> Command {
    mode.tool(lab, "greedy").python(GREEDY).sandbox(limit).install();
    mode.command(lab, &format!("exec greedy -- {case}"))
}

/// The tool is stopped. Its input stays open, so it holds what it took until a sampled limit sees it.
#[track_caller]
fn held(mut command: Command) -> Outcome {
    command.start().outcome().prints("started").omits("survived")
}
