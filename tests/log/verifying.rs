use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use mcp_verify_log::Event;
use mcp_verify_verifier::Digest;

use super::{CURRENT, calls, chain, files, writer};
use crate::support::Lab;

fn logged(count: usize) -> Lab {
    let lab = Lab::new();
    calls(&writer(&lab), count);
    lab.run("log verify").succeeds();
    lab
}

fn rewrite(lab: &Lab, change: impl FnOnce(&mut Vec<String>)) {
    let mut lines: Vec<_> = lab.read(CURRENT).lines().map(String::from).collect();
    change(&mut lines);
    lab.write(CURRENT, lines.join("\n") + "\n");
}

fn head(lab: &Lab) -> String {
    lab.run("log verify --format json").succeeds().json()["head"].as_str().unwrap().into()
}

/// Each as `code line`, or `code` alone.
#[track_caller]
fn findings(lab: &Lab, flags: &str) -> Vec<String> {
    let report = lab.run(&format!("log verify --format json {flags}")).exits(1).json();
    assert_eq!(report["ok"], false);
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|found| format!("{} {}", found["code"].as_str().unwrap(), found["line"]).replace(" null", ""))
        .collect()
}

#[test]
fn an_untouched_log_passes_and_its_head_is_its_last_line() {
    let lab = logged(5000);
    let last = chain(&lab).pop().unwrap();
    let head = format!("{}:{}", last["seq"], last["hash"].as_str().unwrap());
    lab.run("log verify").succeeds().prints(&head).prints("pruned    entries 1 to ");
}

#[test]
fn an_edit_to_any_line_is_found_at_that_line() {
    for number in 1..=4 {
        for (old, new) in
            [("files", "other"), (r#""seq":"#, r#""seq":9"#), ("{", ""), (r#""}"#, r#"","x":1}"#)]
        {
            let lab = logged(4);
            rewrite(&lab, |lines| lines[number - 1] = lines[number - 1].replacen(old, new, 1));
            assert_eq!(findings(&lab, ""), [format!("line-edited {number}")], "{old} to {new}");
            lab.run("log verify").exits(1).prints(&format!("security.jsonl:{number}: "));
        }
    }
}

#[test]
fn a_hash_in_another_letter_case_is_an_edit() {
    let lab = logged(3);
    rewrite(&lab, |lines| {
        let (start, hash) = lines[1].rsplit_once(':').unwrap();
        lines[1] = format!("{start}:{}", hash.to_uppercase());
    });
    assert_eq!(findings(&lab, ""), ["line-edited 2"]);
}

#[test]
fn an_edit_with_a_fresh_hash_breaks_the_next_link() {
    let lab = logged(4);
    rewrite(&lab, |lines| {
        let covered = lines[1].split_once(r#","hash":"#).unwrap().0.replace("files", "other");
        lines[1] = format!(r#"{covered},"hash":"{}"}}"#, Digest::of(&covered));
    });
    assert_eq!(findings(&lab, ""), ["chain-broken 3"]);
}

#[test]
fn removed_moved_repeated_and_inserted_lines_are_each_one_finding() {
    let found = |change: fn(&mut Vec<String>)| {
        let lab = logged(6);
        rewrite(&lab, change);
        // Later writers must not paper over it.
        calls(&writer(&lab), 1);
        findings(&lab, "")
    };
    assert_eq!(found(|lines| _ = lines.drain(2..4)), ["line-removed 3"]);
    assert_eq!(found(|lines| _ = lines.remove(0)), ["line-removed 1"]);
    assert_eq!(found(|lines| lines.swap(2, 3)), ["line-reordered 4"]);
    assert_eq!(found(|lines| lines.swap(0, 1)), ["line-reordered 2"]);
    assert_eq!(found(|lines| lines.insert(4, lines[1].clone())), ["line-reordered 5"]);
    assert_eq!(found(|lines| lines.insert(2, "x".repeat(100_000))), ["line-edited 3"]);
    assert_eq!(found(|lines| lines[5].truncate(40)), ["line-edited 6"]);
}

#[test]
fn a_removed_file_is_found_even_after_more_rotations() {
    for (index, before, after) in [
        (0, "file-removed 1", "file-removed 1"),
        (1, "file-removed 1", "file-removed 1"),
        (3, "file-removed", "gap 2"),
    ] {
        let lab = logged(1500);
        assert_eq!(files(&lab).len(), 4);
        fs::remove_file(&files(&lab)[index]).unwrap();
        assert_eq!(findings(&lab, ""), [before]);
        calls(&writer(&lab), 600);
        assert_eq!(findings(&lab, ""), [after]);
    }
}

#[test]
fn removing_the_oldest_file_of_a_pruned_log_does_not_pass_for_pruning() {
    let lab = logged(5000);
    fs::remove_file(&files(&lab)[0]).unwrap();
    assert_eq!(findings(&lab, ""), ["file-removed 1"]);
}

#[test]
fn an_earlier_head_exposes_truncation_rewriting_and_deletion() {
    let lab = logged(5);
    let flags = format!("--head {}", head(&lab));
    calls(&writer(&lab), 2);
    lab.run(&format!("log verify {flags}")).succeeds();

    rewrite(&lab, |lines| lines.truncate(3));
    lab.run("log verify").succeeds();
    lab.run(&format!("log verify {flags}")).exits(1).mentions("cut back to entry 3");
    calls(&writer(&lab), 5);
    lab.run(&format!("log verify {flags}")).exits(1).mentions("rewritten");
    lab.shell("rm -r home/log");
    assert_eq!(findings(&lab, &flags), ["head-missing"]);
}

#[test]
fn a_head_that_pruning_has_passed_is_neither_passed_nor_called_tampering() {
    let lab = logged(5);
    let flags = format!("--head {}", head(&lab));
    calls(&writer(&lab), 5000);
    assert_eq!(findings(&lab, &flags), ["head-pruned"]);
    lab.run(&format!("log verify {flags}")).mentions("cannot be checked").omits("evidence");
}

#[test]
fn a_torn_last_line_is_noted_and_is_no_finding() {
    let lab = logged(3);
    lab.write(CURRENT, lab.read(CURRENT) + r#"{"format":1,"seq":4,"ti"#);
    assert_eq!(lab.run("log verify --format json").succeeds().json()["torn"], true);
    calls(&writer(&lab), 1);
    assert_eq!(lab.run("log verify --format json").succeeds().json()["lines"], 5);
}

#[test]
fn a_copy_saved_with_crlf_and_a_bom_has_the_same_head() {
    let lab = logged(3);
    let before = head(&lab);
    lab.write(CURRENT, format!("\u{feff}{}", lab.read(CURRENT).trim_end().replace('\n', "\r\n")));
    assert_eq!(head(&lab), before);
}

#[test]
fn a_log_that_is_being_written_and_rotated_passes() {
    let (lab, done) = (logged(1), AtomicBool::new(false));
    let outcomes: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                calls(&writer(&lab), 100);
            }
        });
        let outcomes = (0..10).map(|_| lab.run("log verify")).collect();
        done.store(true, Ordering::Relaxed);
        outcomes
    });
    outcomes.into_iter().for_each(|outcome| _ = outcome.succeeds());
}

#[test]
fn a_newer_format_is_refused_by_readers_and_writers() {
    let lab = logged(2);
    lab.write(CURRENT, lab.read(CURRENT) + "{\"format\":2,\"other\":true}\n");
    for command in ["verify", "show", "stats"] {
        lab.run(&format!("log {command}")).exits(2).mentions("format 2").mentions("upgrade");
    }
    assert!(
        writer(&lab).record(Event::Call, "files", ().into()).unwrap_err().to_string().contains("upgrade")
    );
}

#[test]
fn no_log_and_a_malformed_head_are_errors() {
    Lab::new().run("log verify").exits(2).mentions("there is no log");
    logged(1).run("log verify --head abc").exits(2).mentions("64 hex digits");
}
