use std::fs;
use std::time::Duration;

use mcp_verify_log::{Alert, Event, Log, Trigger};
use serde_json::{Value, json};

use super::{parse, wait_for};
use crate::support::Lab;

/// A log whose alert appends its input to `alerts`.
fn alerting(lab: &Lab, trigger: Trigger, count: u16, program: &str) -> Log {
    let alert = Alert {
        trigger,
        count: count.try_into().unwrap(),
        window: Duration::from_secs(600),
        program: lab.path(program),
        args: vec!["-c".into(), "cat >> alerts".into()],
        cwd: lab.path(""),
        pass_env: Vec::new(),
    };
    Log::forwarding(lab.path("home/log"), 1, [], [alert])
}

pub fn fired(lab: &Lab, at_least: usize) -> Vec<Value> {
    let is_whole = |text: &String| text.ends_with('\n') && text.lines().count() >= at_least;
    parse(&wait_for("an alert", || fs::read_to_string(lab.path("alerts")).ok().filter(is_whole)))
}

#[test]
fn only_a_refusal_over_content_is_a_hash_mismatch() {
    let lab = Lab::new();
    let log = alerting(&lab, Trigger::HashMismatch, 1, "/bin/sh");
    log.record(Event::Denial, "files", json!({"rule": "paths"})).unwrap();
    for codes in [&[][..], &["expired"], &["expired", "file-modified"]] {
        let findings: Vec<_> = codes.iter().map(|code| json!({"code": code})).collect();
        log.record(Event::Verification, "files", json!({"ok": codes.is_empty(), "findings": findings}))
            .unwrap();
    }
    drop(log);
    assert_eq!(fired(&lab, 1).iter().map(|line| &line["seq"]).collect::<Vec<_>>(), [4]);
}

#[test]
fn one_tools_burst_does_not_mask_anothers() {
    let lab = Lab::new();
    let log = alerting(&lab, Trigger::Violations, 2, "/bin/sh");
    for tool in ["noisy", "noisy", "noisy", "once", "quiet", "noisy", "quiet"] {
        log.record(Event::Denial, tool, json!({"rule": "paths"})).unwrap();
    }
    drop(log);
    let mut lines: Vec<_> = fired(&lab, 2).iter().map(|line| line["seq"].as_u64().unwrap()).collect();
    lines.sort_unstable();
    assert_eq!(lines, [2, 7]);
}

#[test]
fn an_alert_that_could_not_start_is_tried_again_within_the_burst() {
    let lab = Lab::new();
    let deny =
        || alerting(&lab, Trigger::Violations, 1, "shell").record(Event::Denial, "files", json!({})).unwrap();
    deny();
    lab.shell("ln -s /bin/sh shell");
    deny();
    assert_eq!(fired(&lab, 1)[0]["seq"], 2);
}

#[test]
fn an_alert_fires_once_even_while_the_log_cannot_be_written() {
    let lab = Lab::new();
    lab.write("home/log", "in the way");
    let log = alerting(&lab, Trigger::Violations, 2, "/bin/sh");
    (0..5).for_each(|_| _ = log.record(Event::Denial, "files", json!({})).unwrap_err());
    drop(log);
    assert_eq!(fired(&lab, 1).iter().map(|line| &line["unlogged"]).collect::<Vec<_>>(), [true]);
}

#[test]
fn a_mistake_under_log_is_a_config_error_that_names_it() {
    for (toml, words) in [
        ("[log]\nmax_mb = 0", "nonzero"),
        ("[log]\nmax_size = 1", "max_size"),
        ("[[log.syslog]]\nurl = 'localhost:514'", "udp://HOST"),
        ("[[log.syslog]]\nurl = 'unix:///none'\nfacility = 'kern'", "local0"),
        ("[[log.syslog]]\nurl = 'unix:///none'\nevents = ['denails']", "denails"),
        ("[[log.alert]]\non = 'mismatch'\ncommand = ['./a']", "hash-mismatch"),
        ("[[log.alert]]\non = 'violations'\ncommand = []", "is empty"),
        ("[[log.alert]]\non = 'violations'\ncommand = ['mail', 'root']", "full path"),
        ("[[log.alert]]\non = 'violations'\ncommand = ['./a']\ncount = 5000", "1000"),
    ] {
        let lab = Lab::new();
        lab.configure(toml);
        lab.run("check").exits(2).mentions("mcp-verify.toml").mentions(words);
    }
}
