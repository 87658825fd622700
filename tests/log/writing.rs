use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::thread;

use mcp_verify_log::Event;
use serde_json::json;

use super::{CURRENT, calls, chain, events, files, writer};
use crate::support::Lab;

#[test]
fn nothing_is_made_before_the_first_record_and_then_it_is_private() {
    let lab = Lab::new();
    let log = writer(&lab);
    assert!(!lab.path("home/log").exists());
    calls(&log, 1000);
    assert_eq!(lab.path("home/log").metadata().unwrap().mode() & 0o777, 0o700);
    assert!(files(&lab).len() > 1);
    for file in files(&lab) {
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_hash_is_the_sha256_of_its_line_up_to_the_hash() {
    let lab = Lab::new();
    calls(&writer(&lab), 1);
    let line = &chain(&lab)[0];
    assert_eq!((&line["format"], &line["seq"], &line["action"]), (&json!(1), &json!(1), &json!("a1")));
    lab.write("covered", lab.read(CURRENT).split_once(r#","hash":"#).unwrap().0);
    lab.openssl("dgst -sha256 covered").prints(line["hash"].as_str().unwrap());
}

#[test]
fn writers_at_once_make_one_chain_across_rotations() {
    let lab = Lab::new();
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| calls(&writer(&lab), 300))));
    let lines = chain(&lab);
    let count = |wanted| events(&lines).into_iter().filter(|event| *event == wanted).count();
    assert!(count("checkpoint") >= 4);
    assert_eq!((count("call"), lines.len()), (2400, 2400 + count("checkpoint")));
}

#[test]
fn the_log_is_pruned_to_its_limit_behind_a_checkpoint() {
    let lab = Lab::new();
    let (idle, busy) = (writer(&lab), writer(&lab));
    calls(&idle, 1);
    for _ in 0..100 {
        calls(&busy, 100);
        assert!(files(&lab).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() <= 1 << 20);
    }
    calls(&idle, 1);
    let lines = chain(&lab);
    assert!(lines.len() > 2500 && !events(&lines).contains(&"gap"));
    let checkpoint = lines.iter().rfind(|line| line["event"] == "checkpoint").unwrap();
    let (seq, prev) = (lines[0]["seq"].as_u64().unwrap(), lines[0]["prev"].as_str().unwrap());
    assert_eq!(checkpoint["pruned"], format!("{}:{prev}", seq - 1));
}

#[test]
fn a_crash_at_any_byte_of_a_line_loses_no_other_line() {
    let lab = Lab::new();
    calls(&writer(&lab), 2);
    let whole = lab.read(CURRENT);
    let second = whole.find('\n').unwrap() + 1;
    for end in second + 1..whole.len() {
        lab.write(CURRENT, &whole[..end]);
        calls(&writer(&lab), 1);
        let lines = chain(&lab);
        if end == whole.len() - 1 {
            assert_eq!(events(&lines), ["call", "call", "call"]);
        } else {
            assert_eq!(events(&lines), ["call", "torn", "call"]);
            assert_eq!(lines[1]["text"], whole[second..end]);
        }
    }
}

#[test]
fn a_crash_in_the_middle_of_a_rotation_loses_nothing() {
    let lab = Lab::new();
    let log = writer(&lab);
    calls(&log, 600);
    let before = chain(&lab).len();
    fs::rename(lab.path(CURRENT), lab.path("home/log/security.next")).unwrap();
    calls(&log, 1);
    assert_eq!(chain(&lab).len(), before + 1);
}

#[test]
fn hostile_fields_stay_one_short_printable_line() {
    let lab = Lab::new();
    let log = writer(&lab);
    let text = "é\n\u{1b}[2J\u{7f}\u{9b}\u{202e}\u{2028}\u{e0041}";
    log.record(Event::Denial, text, json!({"reason": text, "seq": 9, "hash": "x"})).unwrap();
    log.record(Event::Denial, &text.repeat(999), json!({"rule": "paths", "reason": text.repeat(99_999)}))
        .unwrap();
    let findings = vec![json!({"code": "file-added", "path": "p".repeat(300)}); 5000];
    log.record(Event::Verification, "files", json!({"ok": false, "findings": findings})).unwrap();
    for line in lab.read(CURRENT).lines() {
        assert!(line.len() < 7680 && line.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{line}");
    }
    let lines = chain(&lab);
    assert_eq!((&lines[0]["reason"], &lines[0]["_seq"]), (&json!(text), &json!(9)));
    assert_eq!((&lines[1]["rule"], &lines[1]["cut"]), (&json!("paths"), &json!(true)));
    assert_eq!(lines[2]["findings"][0]["code"], "file-added");
}

#[test]
fn a_log_deleted_cut_or_replaced_under_a_writer_gets_a_gap_line() {
    let replace = format!("head -n 1 {CURRENT} > old; mv old {CURRENT}");
    for damage in ["rm -r home/log", &format!("rm {CURRENT}"), &format!(": > {CURRENT}"), &replace] {
        let lab = Lab::new();
        let log = writer(&lab);
        calls(&log, 3);
        lab.shell(damage);
        calls(&log, 2);
        assert!(events(&chain(&lab)).ends_with(&["gap", "call", "call"]), "{damage}");
    }
}

#[test]
fn a_deletion_is_noticed_even_after_another_writer_has_refilled_the_log() {
    let lab = Lab::new();
    let log = writer(&lab);
    calls(&log, 3);
    lab.shell("rm -r home/log");
    calls(&writer(&lab), 10);
    calls(&log, 1);
    assert!(events(&chain(&lab)).ends_with(&["gap", "call"]));
}

#[test]
fn recording_fails_while_the_log_is_unwritable_and_then_resumes() {
    for obstacle in ["mkdir", "mkfifo", "ln -s ../../kept"] {
        let lab = Lab::new();
        let log = writer(&lab);
        calls(&log, 1);
        lab.shell(&format!("mv {CURRENT} kept; {obstacle} {CURRENT}"));
        let error = log.record(Event::Call, "files", json!({})).unwrap_err().to_string();
        assert!(error.contains("security.jsonl: it is not a regular file"), "{error}");
        lab.shell(&format!("rm -r {CURRENT}; mv kept {CURRENT}"));
        calls(&log, 1);
        assert_eq!(events(&chain(&lab)), ["call", "call"]);
    }
}

/// Holds a lock as a process does that was suspended while it had it.
fn hold(lab: &Lab, path: &str) -> File {
    let holder = File::open(lab.path(path)).unwrap();
    holder.lock().unwrap();
    holder
}

#[test]
fn lines_written_under_a_stuck_lock_join_the_chain_in_order_across_rotations() {
    for lock in [CURRENT, "home/log/security.lock"] {
        let lab = Lab::new();
        calls(&writer(&lab), 400);
        let holder = hold(&lab, lock);
        calls(&writer(&lab), 200);
        holder.unlock().unwrap();
        assert!(lab.run("log verify --format json").succeeds().json()["deferred"].as_u64() > Some(0));
        calls(&writer(&lab), 1);

        let lines = chain(&lab);
        let actions: Vec<_> = lines.iter().filter_map(|line| line["action"].as_str()).collect();
        let wanted: Vec<_> = (1..=400).chain(1..=200).chain([1]).map(|number| format!("a{number}")).collect();
        assert_eq!(actions, wanted, "{lock}");
        assert!(events(&lines).contains(&"checkpoint") && !lab.path("home/log/security.deferred").exists());
        assert_eq!(lab.run("log verify --format json").succeeds().json()["deferred"], 0);
    }
}

#[test]
fn a_link_in_place_of_the_deferred_folder_is_named_and_its_files_are_left_alone() {
    let lab = Lab::new();
    let log = writer(&lab);
    calls(&log, 1);
    lab.write("notes/plan.txt", "keep this");
    lab.shell("ln -s ../../notes home/log/security.deferred");
    let cause = log.record(Event::Call, "files", json!({})).unwrap_err().to_string();
    assert!(cause.contains("security.deferred is not a folder"), "{cause}");
    assert_eq!(lab.read("notes/plan.txt"), "keep this");
    lab.shell("rm home/log/security.deferred");
    calls(&log, 1);
    assert_eq!(chain(&lab).len(), 2);
}

#[test]
fn deferred_lines_stay_within_the_size_limit_and_a_damaged_one_is_recorded_as_torn() {
    let lab = Lab::new();
    let log = writer(&lab);
    calls(&log, 1);
    let holder = hold(&lab, CURRENT);
    log.record(Event::Call, "files", json!({"action": vec!["x".repeat(70); 101]})).unwrap();
    calls(&log, 255);
    assert!(log.record(Event::Call, "files", json!({})).unwrap_err().to_string().contains("keeps it locked"));
    lab.write("home/log/security.deferred/9", r#"{"format":1,"seq":0,"time":{}"#);
    holder.unlock().unwrap();
    calls(&log, 1);
    let lines = chain(&lab);
    assert_eq!((lines.len(), &lines[1]["deferred"]), (259, &json!(true)));
    assert!(events(&lines).ends_with(&["call", "torn", "call"]));
    lab.run("log verify").succeeds();
}
