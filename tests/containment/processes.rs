//! Reaching another process of the same user, and gaining privileges.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::trial::Trial;
use crate::support::{Lab, Launch, Mode, NOBODY, Running, installs, is_root};

#[test]
fn no_signal_reaches_an_outside_process() {
    let routes = ["kill", "killpg", "tgkill", "sigqueue", "pidfd", "F_SETOWN", "F_SETOWN_EX", "FIOSETOWN"];
    for trial in Trial::all() {
        trial.tool().install();
        let (bystander, held) = bystander(&trial);
        // Each route sends its own signal. Some fail silently, so only the receiver can tell.
        let cases = routes.iter().enumerate().map(|(n, route)| format!("signal {route} {} {n}", held["pid"]));
        trial.attempt(&cases.collect::<Vec<_>>());
        let expected: Vec<_> = (0..routes.len()).filter(|_| !trial.confined).collect();
        assert_eq!(bystander.finish().succeeds().json(), json!(expected), "indexes into {routes:?}");
    }
}

#[test]
fn an_outside_process_cannot_be_traced_read_or_adjusted() {
    for trial in Trial::all() {
        trial.tool().install();
        let (_bystander, held) = bystander(&trial);
        let cases = [
            "trace PID",
            &format!("peek PID {}", held["address"]),
            "open_memory PID",
            "steal_descriptor PID",
            "read /proc/PID/environ",
            "read /proc/PID/cmdline",
            "read /proc/PID/cwd/secret/canary",
            "read /proc/PID/root@/secret/canary",
            "prlimit PID",
            "renice PID",
            "set_affinity PID",
        ];
        trial.denies(&cases.map(|case| case.replace("PID", &held["pid"].to_string())));
    }
}

#[test]
fn keyrings_and_ipc_objects_are_out_of_reach() {
    for trial in Trial::all() {
        trial.tool().install();
        let (_bystander, held) = bystander(&trial);
        let objects = ["key", "shared_memory", "message_queue", "semaphore", "posix_queue"];
        let mut cases = objects.map(|object| format!("{object} {}", held[object])).to_vec();
        cases.push(format!("posix_queue_unlink {}", held["posix_queue"]));
        trial.denies(&cases);
    }
}

#[test]
fn a_tool_keeps_no_privilege_and_gains_none() {
    for trial in Trial::all() {
        let outside_the_lab = TempDir::new().unwrap();
        let programs = outside_the_lab.path();
        trial.tool().reads(programs).install();
        let mut cases = ["may_gain_privileges", "user_namespace", "io_uring", "seccomp_listener"]
            .map(String::from)
            .to_vec();
        if trial.mode.root {
            cases.extend([format!("setuid {NOBODY}"), "mknod @/work/null".into(), "chroot @/work".into()]);
        } else if is_root() {
            // Only root can make a program that is setuid to someone else.
            trial.lab.chmod(programs, 0o755);
            let mut install = trial.lab.program("install", "-m 4755");
            install.arg(installs::require("id")).arg(programs).finish().succeeds();
            cases.push(format!("become_root {}/id", programs.display()));
        }
        trial.denies(&cases);
    }
}

fn bystander(trial: &Trial) -> (Running, Value) {
    let mut command = trial.mode.program(&trial.lab, installs::python(), "-ISc");
    let mut process = command.arg(include_str!("../fixtures/bystander.py")).start();
    let held = serde_json::from_str(&process.line()).unwrap();
    (process, held)
}

/// The test makes the terminal, and its shell is the only one that could read what is typed.
#[test]
fn a_tool_cannot_type_into_the_terminal_that_it_is_given() {
    const TYPIST: &str = "import fcntl, termios\ntry: fcntl.ioctl(0, termios.TIOCSTI, b'x'); print('typed')\n\
                          except OSError as error: print('refused with', error.errno)";
    for mode in Mode::both() {
        let lab = Lab::new();
        mode.tool(&lab, "typist").python(TYPIST).install();
        let in_terminal = |command: &std::process::Command| {
            let mut terminal =
                lab.program(installs::python(), "-c 'import pty, sys; pty.spawn(sys.argv[1:])'");
            terminal.arg(command.get_program()).args(command.get_args()).finish()
        };
        // Recent kernels keep TIOCSTI from plain users by themselves, and say so with EIO.
        let unconfined = in_terminal(lab.program(installs::python(), "-c").arg(TYPIST));
        assert!(
            ["typed", "refused with 5"].iter().any(|text| unconfined.stdout.contains(text)),
            "{unconfined}"
        );
        in_terminal(&mode.command(&lab, "exec typist")).prints("refused with 1\r").omits("typed");
    }
}

/// The test makes the terminal, and its own script is the foreground job.
#[test]
fn a_tool_cannot_have_its_terminal_signal_the_foreground_job() {
    const JOB: &str = r#"
import fcntl, os, signal, subprocess, sys, termios
if os.fork():
    sys.exit(os.wait()[1] != 0)
os.setsid()
keyboard, terminal = os.openpty()
fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG, signal.SIGHUP])
tool = subprocess.Popen(sys.argv[1:], stdin=terminal, stdout=subprocess.PIPE)
assert tool.stdout.readline() == b"ready\n"
os.write(keyboard, b"\n")
assert tool.wait() == 0
print("signalled:", signal.SIGURG in signal.sigpending())
"#;
    const TOOL: &str = r#"
import contextlib, fcntl, os, signal, struct, termios
fcntl.fcntl(0, fcntl.F_SETSIG, signal.SIGURG)
with contextlib.suppress(PermissionError):
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
with contextlib.suppress(PermissionError):
    fcntl.ioctl(0, termios.FIOASYNC, struct.pack("i", 1))
print("ready", flush=True)
os.read(0, 1)
"#;
    let in_terminal = |lab: &Lab, command: &std::process::Command| {
        let mut job = lab.program(installs::python(), "-c");
        job.arg(JOB).arg(command.get_program()).args(command.get_args()).finish().succeeds()
    };
    let lab = Lab::new();
    in_terminal(&lab, lab.program(installs::python(), "-c").arg(TOOL)).prints("signalled: True");
    for mode in Mode::all_kernels() {
        let lab = Lab::new();
        mode.tool(&lab, "listener").python(TOOL).install();
        in_terminal(&lab, &mode.command(&lab, "exec listener")).prints("signalled: False");
    }
}
