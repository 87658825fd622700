//! A sealed tool runs from a private copy of the bytes that were hashed.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::sync::mpsc::{TryRecvError, channel};
use std::thread;
use std::time::Duration;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::support::{Lab, Launch, Mode, quoted};

/// Each test of the seal runs with it waived too, to show the attack working.
const REQUIRED: &str = "require = ['copy']";
const WAIVED: &str = "waive = ['seal']";

#[test]
fn a_file_rewritten_replaced_or_added_after_launch_never_runs() {
    const SCRIPT: &str = "echo ready; read go; for part in lib/*; do . ./$part; done";
    for mode in Mode::all() {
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
    for mode in Mode::all() {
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
    for mode in Mode::all() {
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
fn the_copy_keeps_the_trees_path_modes_links_and_times() {
    const LISTING: &str =
        "dirname $0; stat -c '%n %Y %s' lib/data; cd $(dirname $0); readlink link; cat link; ./helper";
    for mode in Mode::all() {
        let lab = Lab::new();
        let tool = lab.tool("lister").shell(LISTING).file("lib/data", "signed\n");
        let tool = tool.file("helper", "#!/bin/sh\necho helped");
        lab.shell("cd tools/lister; chmod +x helper; ln -s lib/data link; touch -d @1000 lib/data");
        tool.sandbox(REQUIRED).install();
        let original = lab.shell("cd tools/lister; sh $PWD/main.sh").prints("lib/data 1000 7");
        let copied = mode.run(&lab, "exec lister").succeeds().stdout;
        assert!(copied.ends_with(&original.stdout), "{copied}");
        assert_eq!(copied == original.stdout, mode.namespaces);
    }
}

#[test]
fn the_copy_has_the_same_modes_under_any_umask() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let tool = lab.tool("modes").shell("cd $(dirname $0); stat -c %a . lib lib/data");
        tool.file("lib/data", "signed\n").sandbox(REQUIRED).install();
        for umask in ["022", "027", "077"] {
            let mut shell = mode.program(&lab, "sh", &format!("-c 'umask {umask}; exec \"$0\" exec modes'"));
            assert_eq!(shell.arg(mode.binary(&lab)).finish().succeeds().stdout, "755\n755\n644\n");
        }
    }
}

#[test]
fn an_excluded_file_is_absent_from_the_copy() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let tool = lab.tool("lister").shell("ls $(dirname $0)").file("debug.log", "unsigned");
        tool.sign_flags("--version 1.0.0 --exclude '*.log'").install();
        assert_eq!(mode.run(&lab, "exec lister").succeeds().stdout, "main.sh\n");
    }
}

#[test]
fn a_tree_above_seal_mb_runs_from_a_copy_on_disk_unless_the_seal_is_required() {
    let lab = Lab::new();
    let script = "echo ready; read go; cat data";
    let tool =
        |name: &str| lab.tool(name).shell(script).file("data", "signed").file("ballast", vec![0; 2 << 20]);
    tool("fits").sandbox("seal_mb = 3\nrequire = ['seal']").install();
    tool("large").sandbox("seal_mb = 1").install();
    tool("strict").sandbox("seal_mb = 1\nrequire = ['seal']").install();
    lab.run("exec fits").succeeds().omits("seal_mb");
    lab.run("exec strict").exits(126).prints_nothing().mentions("seal_mb");
    let mut large = lab.command("exec --explain large").start();
    assert_eq!(large.line(), "ready");
    lab.write("tools/large/data", "edited");
    large.finish().succeeds().prints("signed").mentions("namespaces, copy\n").mentions("seal_mb");
}

#[test]
fn a_seal_that_turns_out_not_to_be_mountable_is_written_to_disk() {
    let lab = Lab::new();
    lab.tool("plain").shell("cat lib/data").file("lib/data", "signed").install();
    // The limit holds only in the test's own user namespace. It lets the seal be made, but not the private root.
    let script = r#"echo 0 >/proc/sys/user/max_net_namespaces; exec "$0" exec --explain plain"#;
    let mut command = lab.program("unshare", "--map-root-user sh -ec");
    command.arg(script).arg(lab.command("").get_program());
    command.finish().succeeds().prints("signed").mentions("seccomp, copy\n");
}

#[test]
fn the_installs_own_path_shows_the_copy_even_inside_a_grant_and_neither_can_be_changed() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let tree = quoted(lab.path("tools/late"));
        let script = format!(
            "echo ready; read go; cat {tree}/data {tree}/../late/data absolute {tree}/added {tree}/out
            for file in {tree}/data data; do echo x >$file || chmod 777 $file || echo kept; done"
        );
        let tool = lab.tool("late").shell(&script).file("data", "signed\n").reads("tools");
        symlink(lab.path("tools/late/data"), lab.path("tools/late/absolute")).unwrap();
        symlink(lab.write("secret", "hunter2"), lab.path("tools/late/out")).unwrap();
        tool.install();
        let mut tool = mode.command(&lab, "exec late").start();
        assert_eq!(tool.line(), "ready");
        lab.shell("cd tools/late; echo edited >data; echo added >added");
        assert_eq!(tool.finish().succeeds().stdout, "signed\nsigned\nsigned\nkept\nkept\n");
    }
}

#[test]
fn launches_share_a_copy_on_disk_only_while_it_is_intact_and_the_last_one_removes_it() {
    let lab = Lab::new();
    let tool = lab.tool("twin").shell("dirname $0; read go; cat data").file("data", "signed");
    tool.sandbox("waive = ['namespaces']").install();
    let mut first = lab.command("exec twin").start();
    let copy = first.line();
    lab.run("exec twin").succeeds().prints(&copy).prints("signed");
    lab.write(format!("{copy}/data"), "edited");
    lab.run("exec twin").succeeds().omits(&copy).prints("signed");
    first.signal(rustix::process::Signal::KILL);
    first.finish();
    lab.run("exec twin").succeeds().prints("signed");
    lab.shell("timeout 20 sh -c 'until rmdir home/scratch; do sleep 0.1; done'");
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
    for mode in Mode::all() {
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
