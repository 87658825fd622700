//! The log as the binary writes it.

use std::fs;
use std::os::unix::net::UnixListener;

use super::alerts::fired;
use super::{CURRENT, calls, chain, events, files, writer};
use crate::support::{Lab, Launch};

fn tampered(toml: &str) -> Lab {
    let lab = Lab::new();
    lab.tool("echo").shell("echo hello").install();
    lab.configure(toml);
    lab.run("check").succeeds();
    lab.write("tools/echo/main.sh", "echo changed");
    lab
}

fn alert(settings: &str, script: &str) -> String {
    format!("[[log.alert]]\n{settings}\ncommand = ['/bin/sh', '-c', '{script}']")
}

#[test]
fn many_processes_at_once_make_one_chain_across_a_rotation() {
    let lab = Lab::new();
    lab.tool("echo").shell("echo hello").install();
    lab.configure("[log]\nmax_mb = 1");
    calls(&writer(&lab), 400);
    assert_eq!(files(&lab).len(), 1);
    let running: Vec<_> = (0..30).map(|_| lab.command("exec echo").start()).collect();
    running.into_iter().for_each(|process| _ = process.finish().succeeds());
    assert_eq!(files(&lab).len(), 2);
    let lines = chain(&lab);
    for wanted in ["verification", "launch", "exit"] {
        assert_eq!(events(&lines).iter().filter(|event| **event == wanted).count(), 30);
    }
    lab.run("log verify").succeeds();
    let stats = lab.run("log stats --tool echo --format json").json();
    assert_eq!(stats["tools"][0]["launches"], 30);
    assert!(stats["tools"][0]["peak_memory_kb"].as_u64().unwrap() > 0);
}

#[test]
fn a_log_that_a_user_may_not_write_denies_launches_until_it_is_mended() {
    let lab = Lab::new();
    lab.tool("echo").shell("echo hello").install();
    let run = |arguments| lab.command_as_plain_user(arguments).finish();
    run("exec echo").succeeds();
    lab.chmod(CURRENT, 0o400);
    run("exec echo").exits(126).prints_nothing().mentions("security.jsonl");
    run("check").succeeds().mentions("security log");
    run("log verify").succeeds();
    lab.chmod(CURRENT, 0o600);
    run("exec echo").succeeds().prints("hello");
}

#[test]
#[cfg(target_os = "linux")]
fn short_processes_get_their_events_to_syslog_before_they_exit() {
    let lab = Lab::new();
    let daemon = super::rsyslog::Rsyslog::start(&lab);
    lab.tool("echo").shell("echo hello").install();
    for url in &daemon.urls {
        lab.configure(&format!(
            "[[log.syslog]]\nurl = '{url}'\nfacility = 'local3'\nevents = ['verification', 'exit']"
        ));
    }
    lab.run("exec echo").succeeds().omits("warning");
    lab.write("tools/echo/main.sh", "echo changed");
    lab.run("check").exits(1).omits("warning");
    let mut received: Vec<_> = daemon
        .received(9)
        .iter()
        .map(|message| format!("{} {}", message["id"], message["priority"]))
        .collect();
    received.sort();
    let expected =
        [r#""exit" "local3.info""#, r#""verification" "local3.err""#, r#""verification" "local3.info""#];
    assert_eq!(received, expected.map(|message| [message; 3]).concat());
}

#[test]
fn a_dead_receiver_and_a_failing_command_cost_only_a_warning() {
    let lab = tampered(&alert("on = 'hash-mismatch'", "exit 3"));
    drop(UnixListener::bind(lab.path("dead.sock")).unwrap());
    lab.configure(&format!("[[log.syslog]]\nurl = 'unix://{}'", lab.path("dead.sock").display()));
    lab.check("echo").finds(&["file-modified main.sh"]).mentions("dead.sock").mentions("the alert /bin/sh");
    assert_eq!(chain(&lab)[1]["ok"], false);
}

#[test]
fn ten_refused_launches_are_one_burst() {
    for settings in ["on = 'hash-mismatch'", "on = 'violations'\ncount = 10"] {
        let lab = tampered(&alert(&format!("{settings}\nwindow_ms = 600000"), "cat >> ../alerts"));
        for _ in 0..2 {
            let running: Vec<_> = (0..10).map(|_| lab.command("exec echo").start()).collect();
            running.into_iter().for_each(|process| _ = process.finish().exits(126));
            let lines = fired(&lab, 1);
            assert_eq!(lines.len(), 1);
            assert!(lines[0]["ok"] == false && chain(&lab).contains(&lines[0]));
        }
    }
}

#[test]
fn a_mismatch_after_a_quiet_window_alerts_again() {
    let lab = tampered(&alert("on = 'hash-mismatch'\nwindow_ms = 1", "cat >> ../alerts"));
    for count in 1..=2 {
        lab.run("check").exits(1);
        assert_eq!(fired(&lab, count).len(), count);
    }
}

#[test]
fn a_slow_command_outlives_check_without_its_output_or_its_secrets() {
    let script = "echo noise; while [ -e hold ]; do sleep 0.05; done; env > ../environment; cat >> ../alerts";
    let lab = tampered(&alert("on = 'hash-mismatch'\npass_env = ['HOOK']", script));
    lab.write("home/hold", "");
    let mut check = lab.command("check --format json");
    check
        .env("HOOK", "passed")
        .env("TOKEN", "kept")
        .finish()
        .finds(&["file-modified main.sh"])
        .omits("noise");
    fs::remove_file(lab.path("home/hold")).unwrap();
    assert_eq!(fired(&lab, 1)[0]["tool"], "echo");
    let environment = lab.read("environment");
    assert!(environment.contains("HOOK=passed") && !environment.contains("TOKEN"), "{environment}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_warning_that_nobody_reads_does_not_keep_a_process_from_ending() {
    let lab = tampered(&alert("on = 'hash-mismatch'", "while [ -e hold ]; do sleep 0.05; done"));
    lab.write("home/hold", "");
    // `dd` fails once the pipe is full. `timeout` would turn a hang into the status 124.
    let script = "mkfifo errors; exec 3<>errors; dd if=/dev/zero of=errors bs=4096 oflag=nonblock; \
                  timeout 30 \"$0\" check --format json 2>&3";
    let mut check = lab.program("sh", "-c");
    check.args([script, env!("CARGO_BIN_EXE_mcp-verify")]).finish().exits(1).prints("file-modified");
}
