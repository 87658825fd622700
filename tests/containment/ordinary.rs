//! What honest tools do keeps working in every mode.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::{Lab, Launch, Mode, Tool, installs, quoted};

#[test]
fn python_uses_threads_children_pairs_and_its_writable_folders() {
    works(|mode, lab| mode.tool(lab, "honest").python(include_str!("../fixtures/ordinary.py")));
}

#[test]
fn node_spawns_children_starts_workers_and_edits_files() {
    const SCRIPT: &str = "
        import assert from 'node:assert';
        import { spawn, spawnSync } from 'node:child_process';
        import { once } from 'node:events';
        import fs from 'node:fs/promises';
        import { Worker } from 'node:worker_threads';
        assert.equal(spawnSync('cat', { input: 'hello' }).stdout, 'hello');
        const child = spawn('sleep', ['60']);
        child.kill();
        assert.deepEqual(await once(child, 'exit'), [null, 'SIGTERM']);
        assert.deepEqual(await once(new Worker('', { eval: true }), 'exit'), [0]);
        assert(process.memoryUsage().rss > 0);
        process.chdir(process.argv[2]);
        await fs.writeFile('draft', 'one two');
        await fs.chmod('draft', 0o600);
        await fs.utimes('draft', 5, 7);
        await fs.truncate('draft', 3);
        await fs.copyFile('draft', 'copy');
        await fs.rename('copy', 'final');
        assert.equal(await fs.readFile('final', 'utf8'), 'one');
        console.log('all done');";
    works(|mode, lab| mode.tool(lab, "honest").node(SCRIPT));
}

#[test]
fn node_lists_only_a_loopback_interface() {
    const SCRIPT: &str = "
        import os from 'node:os';
        const all = Object.values(os.networkInterfaces()).flat();
        console.log(all.filter(one => one.family == 'IPv4').map(one => one.address));";
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.tool("honest").node(SCRIPT).install();
        mode.run(&lab, "exec honest").succeeds().prints("[ '127.0.0.1', '127.0.0.2' ]");
    }
}

#[test]
fn a_shell_runs_more_pipelines_in_turn_than_it_may_run_at_once() {
    const SCRIPT: &str = r#"set -e
        for n in $(seq 40); do test "$(echo "$n" | cat | tr -d x 2>/dev/null)" = "$n"; done
        sleep 60 & kill $!; wait $! || test $? = 143
        echo all done"#;
    works(|mode, lab| mode.tool(lab, "honest").shell(SCRIPT).sandbox("processes = 8"));
}

#[test]
fn git_commits_in_a_write_grant() {
    const SCRIPT: &str = r#"set -e; cd "$1"; git init -q; echo hello >note; git add note
        git -c user.name=T -c user.email=t@example.com commit -qm 'all done'; git log --format=%s"#;
    installs::require("git");
    works(|mode, lab| mode.tool(lab, "honest").shell(SCRIPT));
}

#[test]
fn a_path_that_the_kernel_refuses_fails_with_the_same_error_in_a_write_grant() {
    const SCRIPT: &str = r#"
import os, sys
os.chdir(sys.argv[1])
os.mkdir("folder")
os.symlink("folder", "link")
open("file", "w").close()
for call, *arguments in [
    *[(open, path, "w") for path in ["new/", "file/", "file/.", "new/.", "new/../a", "file/../a"]],
    (os.mkdir, "new/."), (os.unlink, "link/"), (os.unlink, "folder/."), (os.chmod, "file/", 0o600),
    (os.rename, "file", "new/"), (os.rename, "file/", "new"), (os.rename, "folder/", "moved/"),
]:
    try:
        call(*arguments)
    except OSError as error:
        print(arguments, error.errno)
print(sorted(os.listdir()))
"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        let bare = lab.program(installs::python(), "-c").arg(SCRIPT).arg(lab.folder("bare")).finish();
        lab.tool("honest").python(SCRIPT).writes("work").install();
        let confined = mode.run(&lab, &format!("exec honest -- {}", quoted(lab.path("work"))));
        assert_eq!(confined.succeeds().stdout, bare.succeeds().stdout);
    }
}

#[test]
fn a_change_that_a_signal_interrupts_was_not_made() {
    const SCRIPT: &str = r#"
import os, signal, sys
os.chdir(sys.argv[1])
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
for n in range(100):
    # Python repeats an interrupted open, and that would fail if the first had made the file.
    open(f"file{n}", "x").close()
    while True:
        try:
            os.mkdir(f"folder{n}")
            break
        except InterruptedError:
            pass
signal.setitimer(signal.ITIMER_REAL, 0)
print("all done")
"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("honest").python(SCRIPT).writes("work").install();
        mode.run(&lab, &format!("exec honest -- {}", quoted(lab.path("work")))).succeeds().prints("all done");
    }
}

#[test]
fn an_open_gives_its_file_although_the_launcher_is_stopped_and_continued() {
    const SCRIPT: &str = r#"
import os, select, sys
path = sys.argv[1] + "/file"
open(path, "w").close()
inode = os.stat(path).st_ino
print("ready", flush=True)
while not select.select([0], [], [], 0)[0]:
    file = os.open(path, os.O_WRONLY)
    assert (file, os.fstat(file).st_ino) == (3, inode), file
    os.close(file)
print("all done")
"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("honest").python(SCRIPT).writes("work").install();
        let mut launcher = mode.command(&lab, "exec honest --").arg(lab.path("work")).start();
        assert_eq!(launcher.line(), "ready");
        for signal in [Signal::STOP, Signal::CONT].repeat(1000) {
            launcher.signal(signal);
            std::thread::sleep(Duration::from_micros(300));
        }
        launcher.finish().succeeds().prints("all done");
    }
}

#[test]
fn java_finds_its_security_settings() {
    const SOURCE: &str = r#"class Main { public static void main(String[] arguments) throws Exception {
        System.out.println(javax.net.ssl.SSLContext.getDefault().getProtocol()); } }"#;
    installs::require("java");
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("honest").file("Main.java", SOURCE).command("java -Xms32m Main.java").install();
        mode.run(&lab, "exec honest").succeeds().prints("Default");
    }
}

/// The tool `honest`, given a writable folder, prints "all done".
#[track_caller]
fn works(tool: impl Fn(Mode, &Lab) -> Tool) {
    for mode in Mode::all_kernels() {
        let lab = Lab::new();
        tool(mode, &lab).writes("work").install();
        mode.run(&lab, &format!("exec honest -- {}", quoted(lab.path("work")))).succeeds().prints("all done");
    }
}

#[test]
fn python_lists_a_set_in_the_same_order_at_every_launch() {
    let lab = Lab::new();
    lab.tool("fields").python("print(','.join(set('abcdefghijklmnop')))").install();
    assert_eq!(lab.run("exec fields").succeeds().stdout, lab.run("exec fields").succeeds().stdout);
}
