//! How a verified tool is started, limited and stopped.

use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Lab, Launch, NOBODY, is_root};

const IDLE: &str = "console.log('ready'); setInterval(() => {}, 1000);";

#[test]
fn standard_streams_and_the_exit_code_pass_through() {
    let lab = Lab::new();
    lab.tool("cat").shell("cat; echo complaint >&2; exit 42").install();
    let tool = lab.command("exec cat").start();
    tool.send("one\r\ntwo");
    let outcome = tool.finish().exits(42).mentions("complaint");
    assert_eq!(outcome.stdout, "one\r\ntwo");
}

#[test]
fn a_tool_killed_by_a_signal_exits_with_128_plus_its_number() {
    let lab = Lab::new();
    lab.tool("victim").shell("kill -KILL $$").install();
    lab.run("exec victim").exits(137);
}

#[test]
fn arguments_come_from_the_manifest_then_the_config_then_the_command_line() {
    let lab = Lab::new();
    let tool = lab.tool("args").shell("printf '[%s]' \"$@\"").command("sh main.sh signed");
    tool.set("args = ['from config']").install();
    lab.run("exec args -- --flag '$HOME' ''").succeeds().prints("[signed][from config][--flag][$HOME][]");
}

#[test]
fn the_environment_holds_only_the_basics_and_what_the_config_names() {
    let lab = Lab::new();
    let tool = lab.tool("env").node("console.log(JSON.stringify(process.env))");
    tool.set("pass_env = ['GRANTED', 'UNSET']\nenv = { FIXED = 'value' }").install();
    let mut launch = lab.command("exec env");
    launch.envs([
        ("GRANTED", "token"),
        ("SECRET", "hunter2"),
        ("NODE_OPTIONS", "--bad"),
        ("TZ", "Asia/Tokyo"),
    ]);
    let env = launch.finish().succeeds().omits("hunter2").omits("--bad").json();

    assert_eq!([&env["GRANTED"], &env["FIXED"], &env["TZ"]], ["token", "value", "Asia/Tokyo"]);
    for name in ["HOME", "TMPDIR", "PATH", "LANG"] {
        assert!(env[name].is_string(), "no {name} in {env}");
    }
    for name in ["UNSET", "MCP_VERIFY_HOME"] {
        assert!(env[name].is_null(), "{name} in {env}");
    }
    assert_ne!(env["HOME"], json!(lab.path("user")));
    lab.write("name", "env");
    assert_eq!(env["MCP_TOOL_ID"], lab.openssl("dgst -sha256 -r name").stdout[..12]);
}

#[test]
fn home_persists_between_launches_and_scratch_does_not() {
    let lab = Lab::new();
    lab.tool("notes")
        .shell(r#"ls "$HOME" "$TMPDIR"; : >"$HOME/kept-file"; : >"$TMPDIR/lost-file""#)
        .install();
    lab.run("exec notes").succeeds().omits("kept-file");
    lab.run("exec notes").succeeds().prints("kept-file").omits("lost-file");
}

#[test]
fn a_descriptor_that_the_host_leaked_is_not_inherited() {
    let lab = Lab::new();
    lab.write("secret", "hunter2");
    lab.tool("reader").shell("echo started; cat <&7; true").install();
    let leaking = || lab.program("sh", r#"-c 'exec "$@" 7<secret' sh"#);
    leaking().args(["sh", "tools/reader/main.sh"]).finish().prints("hunter2");
    let launch = lab.command("exec reader");
    leaking().arg(launch.get_program()).args(launch.get_args()).finish().prints("started").omits("hunter2");
}

#[test]
fn a_runtime_is_never_taken_from_a_relative_path_entry() {
    let lab = Lab::new();
    lab.tool("echo").shell("echo genuine").install();
    lab.write("planted/sh", "#!/bin/sh\necho impostor\n");
    lab.chmod("planted/sh", 0o755);
    let path = format!("planted:{}", std::env::var("PATH").unwrap());
    lab.command("exec echo").env("PATH", path).finish().succeeds().prints("genuine");
}

#[test]
fn a_missing_runtime_is_named() {
    let lab = Lab::new();
    lab.tool("echo").shell("true").command("absent-runtime main.sh").install();
    lab.run("exec echo").exits(125).mentions("absent-runtime");
}

#[test]
fn a_timeout_stops_the_tool_and_its_children_with_124() {
    let lab = Lab::new();
    // A survivor would hold the output open, which the watchdog reports.
    lab.tool("slow").shell("trap '' TERM; sleep 300 & wait").sandbox("timeout_ms = 300").install();
    lab.tool("quick").shell("echo done").sandbox("timeout_ms = 60000").install();
    lab.run("exec slow").exits(124).mentions("timeout_ms");
    lab.run("exec quick").succeeds().prints("done");
}

#[test]
fn a_preset_sets_the_rlimits_and_a_figure_overrides_it() {
    let lab = Lab::new();
    let script = "echo core=$(ulimit -Hc) cpu=$(ulimit -St) blocks=$(ulimit -Hf)";
    let roomy = "preset = 'standard'\nprocesses = 8\ntimeout_ms = 60000";
    lab.tool("preset").shell(script).sandbox(roomy).install();
    lab.tool("tuned").shell(script).sandbox(roomy).sandbox("cpu_seconds = 7\nfile_size_mb = 1").install();
    lab.run("exec preset").succeeds().prints("core=0 cpu=5 blocks=524288\n");
    lab.run("exec tuned").succeeds().prints("core=0 cpu=7 blocks=2048\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_tool_cannot_allocate_past_its_memory_limit() {
    let lab = Lab::new();
    let script = "print('started', flush=True); data = b'x' * (200 << 20); print('allocated')";
    lab.tool("small").python(script).sandbox("memory_mb = 64").install();
    lab.tool("large").python(script).sandbox("memory_mb = 512").install();
    assert_eq!(lab.run("exec small").stdout, "started\n");
    lab.run("exec large").succeeds().prints("allocated");
}

#[test]
fn signals_reach_the_tools_own_handlers() {
    let lab = Lab::new();
    let handlers = "for (const name of ['SIGHUP', 'SIGINT', 'SIGTERM'])
        process.on(name, () => { console.log(name); process.exit(7); });";
    lab.tool("handler").node(&format!("{handlers}{IDLE}")).install();
    for (signal, name) in [(Signal::HUP, "SIGHUP"), (Signal::INT, "SIGINT"), (Signal::TERM, "SIGTERM")] {
        let mut tool = lab.command("exec handler").start();
        assert_eq!(tool.line(), "ready");
        tool.signal(signal);
        tool.outcome().exits(7).prints(name);
    }
}

#[test]
fn an_unhandled_sigterm_ends_the_tool_with_143() {
    let lab = Lab::new();
    lab.tool("idle").node(IDLE).install();
    let mut tool = lab.command("exec idle").start();
    assert_eq!(tool.line(), "ready");
    tool.signal(Signal::TERM);
    tool.outcome().exits(143);
}

/// Only root can show the drop itself; every user can show the refusal.
#[test]
fn root_drops_to_the_configured_account_and_a_plain_user_is_refused() {
    const ACCOUNT: u32 = NOBODY - 1;
    let lab = Lab::new();
    let script =
        format!("echo \"$(id -u):$(id -G)\"; : >'{}'; : >\"$HOME/file\"", lab.path("out/file").display());
    lab.tool("id")
        .shell(&script)
        .writes("out")
        .sandbox(&format!("uid = {ACCOUNT}\ngid = {ACCOUNT}"))
        .install();
    lab.chmod("out", 0o777);
    if is_root() {
        let launch = lab.command("exec id");
        let mut with_groups = lab.program("setpriv", "--groups 0,4");
        with_groups.arg(launch.get_program()).args(launch.get_args());
        assert_eq!(with_groups.finish().succeeds().stdout, format!("{ACCOUNT}:{ACCOUNT}\n"));
        let made = lab.path("out/file").metadata().unwrap();
        assert_eq!((made.uid(), made.gid()), (ACCOUNT, ACCOUNT));
    }
    lab.command_as_plain_user("exec id")
        .finish()
        .exits(125)
        .prints_nothing()
        .mentions("uid")
        .mentions("root");
}

#[test]
fn a_failure_advises_explain_only_if_that_was_not_given() {
    let lab = Lab::new();
    lab.tool("fails").shell("exit 3").install();
    lab.run("exec fails").exits(3).mentions("--explain names it");
    lab.run("exec fails --explain").exits(3).mentions("ended with status 3").omits("--explain");
}
