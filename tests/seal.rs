//! A sealed tool runs from a private copy of the bytes that were hashed.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::sync::mpsc::{TryRecvError, channel};
use std::thread;
use std::time::Duration;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::support::{Lab, Launch, Mode, quoted};

/// Each test of the seal runs with it waived too, to show the attack working.
const REQUIRED: &str = "require = ['seal']";
const WAIVED: &str = "waive = ['seal']";

#[test]
fn a_file_rewritten_replaced_or_added_after_launch_never_runs() {
    const SCRIPT: &str = "echo ready; read go; for part in lib/*; do . ./$part; done";
    for mode in modes() {
        for (seal, expected) in [(WAIVED, "added\nreplaced\nrewritten\n"), (REQUIRED, "signed\nsigned\n")] {
            let lab = Lab::new();
            let tool = lab.tool("late").shell(SCRIPT).sandbox(seal);
            tool.file("lib/replaced", "echo signed").file("lib/rewritten", "echo signed").install();
            let mut tool = mode.command(&lab, "exec late").start();
            assert_eq!(tool.line(), "ready");
            fs::remove_file(lab.path("tools/late/lib/replaced")).unwrap();
            for name in ["added", "replaced", "rewritten"] {
                lab.write(format!("tools/late/lib/{name}"), format!("echo {name}"));
            }
            tool.send("go\n");
            assert_eq!(tool.finish().succeeds().stdout, expected);
        }
    }
}

#[test]
fn a_read_grant_inside_the_tree_does_not_uncover_the_copy() {
    for mode in modes() {
        for (seal, expected) in [(WAIVED, "rewritten\n"), (REQUIRED, "signed\n")] {
            let lab = Lab::new();
            let tool = lab.tool("late").shell("echo ready; read go; . ./lib/part").sandbox(seal);
            tool.file("lib/part", "echo signed").reads("tools/late/lib").install();
            let mut tool = mode.command(&lab, "exec late").start();
            assert_eq!(tool.line(), "ready");
            lab.write("tools/late/lib/part", "echo rewritten");
            tool.send("go\n");
            assert_eq!(tool.finish().succeeds().stdout, expected);
        }
    }
}

#[test]
fn a_grant_that_is_disturbed_during_launch_never_costs_the_seal() {
    let lab = Lab::new();
    lab.tool("writer").shell("true").writes("work").install();
    let (work, other) = (lab.path("work"), lab.path("other"));
    symlink(lab.folder("elsewhere"), &other).unwrap();
    let swap = || renameat_with(CWD, &work, CWD, &other, RenameFlags::EXCHANGE).unwrap();
    while_repeating(swap, || {
        let (mut ran, mut disturbed) = (0, 0);
        let raced = (0..2000).any(|_| {
            let outcome = lab.run("exec --explain writer");
            match outcome.status.code() {
                Some(0) => {
                    outcome.mentions("namespaces, seal\n");
                    ran += 1;
                }
                Some(125) => {
                    outcome.mentions("work");
                    disturbed += 1;
                }
                // The grant was a link at launch, and no longer is.
                Some(137) => _ = outcome.mentions("work was replaced").mentions("namespaces, seal\n"),
                _ => _ = outcome.exits(126).mentions("a link that a tool can rewrite"),
            }
            ran >= 3 && disturbed >= 3
        });
        assert!(raced, "no race: {ran} ran and {disturbed} were disturbed");
    });
}

#[test]
fn a_file_rewritten_in_a_loop_during_launch_never_runs_changed() {
    for mode in modes() {
        let lab = Lab::new();
        for (name, seal) in [("unsealed", WAIVED), ("sealed", REQUIRED)] {
            lab.tool(name).shell("echo 0").sandbox(seal).install();
        }
        while_flipping(&lab, "unsealed", || {
            let mut launch = mode.command(&lab, "exec unsealed");
            assert!((0..1000).any(|_| launch.finish().stdout == "1\n"), "the race was never won unsealed");
        });
        while_flipping(&lab, "sealed", || {
            let mut launch = mode.command(&lab, "exec sealed");
            let (mut ran, mut refused) = (0, 0);
            while ran < 30 || refused == 0 {
                let outcome = launch.finish();
                if outcome.status.success() {
                    assert_eq!(outcome.stdout, "0\n");
                    ran += 1;
                } else {
                    outcome.exits(126).prints_nothing().mentions("main.sh");
                    refused += 1;
                }
                assert!(ran + refused < 2000, "no race: {ran} ran and {refused} were refused");
            }
        });
    }
}

#[test]
fn the_copy_sits_at_the_trees_own_path_with_its_modes_links_and_times() {
    const LISTING: &str = "pwd; stat -c '%n %Y %s' lib/data; readlink link; cat link; ./helper";
    for mode in modes() {
        let lab = Lab::new();
        let tool = lab.tool("lister").shell(LISTING).file("lib/data", "signed\n");
        let tool = tool.file("helper", "#!/bin/sh\necho helped");
        lab.shell("cd tools/lister; chmod +x helper; ln -s lib/data link; touch -d @1000 lib/data");
        tool.sandbox(REQUIRED).install();
        let original = lab.shell("cd tools/lister; sh main.sh").prints("lib/data 1000 7");
        assert_eq!(mode.run(&lab, "exec lister").succeeds().stdout, original.stdout);
    }
}

#[test]
fn an_excluded_file_is_absent_when_sealed_and_refuses_an_unsealed_launch() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let tool = lab.tool("lister").shell("ls").file("debug.log", "unsigned");
        tool.sign_flags("--version 1.0.0 --exclude '*.log'").install();
        let outcome = mode.run(&lab, "exec lister");
        match mode.namespaces {
            true => assert_eq!(outcome.succeeds().stdout, "main.sh\n"),
            false => _ = outcome.exits(126).prints_nothing().mentions("debug.log"),
        }
    }
}

#[test]
fn a_tree_above_seal_mb_runs_unsealed_and_says_so_unless_the_seal_is_required() {
    let lab = Lab::new();
    let tool = |name: &str| lab.tool(name).shell("echo started").file("ballast", vec![0; 2 << 20]);
    tool("fits").sandbox("seal_mb = 3").sandbox(REQUIRED).install();
    tool("large").sandbox("seal_mb = 1").install();
    tool("strict").sandbox("seal_mb = 1").sandbox(REQUIRED).install();
    lab.run("exec fits").succeeds().omits("seal_mb");
    lab.run("exec large").succeeds().prints("started").mentions("unsealed").mentions("seal_mb");
    lab.run("exec --explain large").succeeds().mentions("seccomp, namespaces\n");
    lab.run("exec strict").exits(126).prints_nothing().mentions("seal_mb");
}

#[test]
fn the_copy_does_not_count_as_memory_or_scratch() {
    let lab = Lab::new();
    let tool = lab.tool("heavy").shell("wc -c <ballast").file("ballast", vec![1; 24 << 20]);
    tool.sandbox("memory_mb = 16\nscratch_mb = 1\nfile_size_mb = 1").sandbox(REQUIRED).install();
    lab.run("exec heavy").succeeds().prints("25165824");
}

#[test]
fn a_link_cannot_steer_the_copy_outside_the_tree() {
    for mode in modes() {
        let lab = Lab::new();
        let outside = lab.write("outside/data", "untouched").with_file_name("");
        let tool = lab.tool("linked").shell("cat lib/data").file("lib/data", "signed");
        symlink(&outside, lab.path("tools/linked/out")).unwrap();
        tool.sandbox(REQUIRED).install();
        mode.run(&lab, "exec linked").succeeds().prints("signed");

        // A signed link becomes a folder with a file in it, and a signed folder becomes a link.
        lab.shell("cd tools/linked; rm out; mv lib out; ln -s ../../outside lib");
        mode.run(&lab, "exec linked").exits(126).prints_nothing();
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
        assert_eq!(lab.read("outside/data"), "untouched");
    }
}

#[test]
fn a_single_signed_file_sees_none_of_its_siblings() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let sibling = lab.write("tools/sibling", "hunter2");
        lab.write("tools/single", format!("#!/bin/sh\necho started; cat {}; true", quoted(sibling)));
        lab.chmod("tools/single", 0o755);
        lab.tool("single").install();
        lab.shell("tools/single").prints("hunter2");
        mode.run(&lab, "exec single").succeeds().prints("started").omits("hunter2");
    }
}

fn modes() -> impl Iterator<Item = Mode> {
    Mode::all().filter(|mode| mode.namespaces)
}

/// Turns the tool's `echo 0` into `echo 1` and back, in place, for as long as `work` takes.
fn while_flipping(lab: &Lab, tool: &str, work: impl FnOnce()) {
    let file = File::options().write(true).open(lab.path(format!("tools/{tool}/main.sh"))).unwrap();
    let mut digits = b"10".iter().cycle();
    while_repeating(|| file.write_all_at(&[*digits.next().unwrap()], 5).unwrap(), work);
}

fn while_repeating(mut step: impl FnMut() + Send, work: impl FnOnce()) {
    thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        scope.spawn(move || {
            while done.try_recv() == Err(TryRecvError::Empty) {
                step();
                thread::sleep(Duration::from_micros(200));
            }
        });
        work();
    });
}
