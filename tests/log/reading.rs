use mcp_verify_log::Event;
use serde_json::{Value, json};

use super::{CURRENT, calls, chain, events, parse, writer};
use crate::support::{Lab, Launch};

/// Readers verify nothing, so lines with chosen times need no chain.
fn history() -> Lab {
    let usage = |cpu_ms, kb| json!({"usage": {"wall_ms": 2000, "cpu_ms": cpu_ms, "peak_memory_kb": kb}});
    let lines = [
        ("01T00:00", "verification", "files", json!({"ok": true, "findings": []})),
        ("01T00:01", "launch", "files", json!({})),
        ("01T01:00", "call", "files", json!({"action": "read_file"})),
        ("01T01:01", "denial", "files", json!({"rule": "paths", "reason": "outside the grants"})),
        ("01T01:02", "denial", "files", json!({"rule": "paths"})),
        ("01T02:00", "exit", "files", usage(100, 2048)),
        ("02T00:00", "exit", "files", usage(400, 1024)),
        ("02T01:00", "redaction", "mail", json!({})),
        ("02T02:00", "route", "mail", json!({"verdict": "allow"})),
        ("02T03:00", "route", "mail", json!({"verdict": "deny"})),
        ("02T04:00", "limit", "mail", json!({"key": "memory_mb"})),
        ("02T16:00", "verification", "mail", json!({"ok": false, "findings": [{"code": "file-added"}]})),
    ];
    let lines = lines.into_iter().zip(1..).map(|((time, event, tool, mut line), seq)| {
        let common = json!({"seq": seq, "time": format!("2020-03-{time}:00Z"), "pid": 1, "event": event, "tool": tool});
        line.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        format!("{line}\n")
    });
    let lab = Lab::new();
    lab.write(CURRENT, lines.collect::<String>());
    lab
}

fn shown(lab: &Lab, flags: &str) -> Vec<Value> {
    parse(&lab.run(&format!("log show --format json {flags}")).succeeds().stdout)
}

#[test]
fn show_prints_every_line_oldest_first_across_rotated_files() {
    let lab = Lab::new();
    assert!(shown(&lab, "").is_empty());
    calls(&writer(&lab), 1500);
    assert_eq!(shown(&lab, ""), chain(&lab));
}

#[test]
fn show_filters_by_tool_event_time_and_number() {
    let lab = history();
    assert_eq!(events(&shown(&lab, "--tool files --event call --event launch")), ["launch", "call"]);
    assert_eq!(events(&shown(&lab, "--tool files --since 2020-03-02")), ["exit"]);
    assert_eq!(events(&shown(&lab, "--tool files --last 3")), ["denial", "exit", "exit"]);
    assert!(shown(&lab, "--last 0").is_empty());
    lab.run("log show --event denail").exits(2).mentions("denial");
    lab.run("log show --event denial").prints(
        "2020-03-01T01:01:00.000Z files        denial       rule=paths reason=\"outside the grants\"\n",
    );
    lab.shell("rm -r home/log");
    calls(&writer(&lab), 1);
    assert_eq!(shown(&lab, "--since 1h").len(), 1);
    assert!(shown(&lab, "--since 0s").is_empty());
}

#[test]
fn text_from_a_tool_stays_text_in_every_view() {
    let lab = Lab::new();
    let text = "a\n\u{1b}[2J\u{9b}\u{202e}";
    writer(&lab).record(Event::Denial, text, json!({"rule": text, text: [text]})).unwrap();
    for view in ["show", "show --format json", "stats", "stats --format json"] {
        let printed = lab.run(&format!("log {view}")).succeeds().prints("[2J").stdout;
        assert!(!printed.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !printed.contains("a\n"), "{printed}");
    }
}

#[test]
fn a_damaged_line_is_skipped_with_a_warning() {
    let lab = Lab::new();
    calls(&writer(&lab), 3);
    lab.replace(CURRENT, r#""a2""#, "");
    lab.run("log show").succeeds().prints("a1").prints("a3").mentions("skipped 1 damaged line");
}

#[test]
fn follow_misses_and_repeats_nothing_across_rotation_and_deletion() {
    let lab = Lab::new();
    let log = writer(&lab);
    calls(&log, 2);
    let mut follower = lab.command("log show --follow --last 1 --event call --format json").start();
    let mut next = || parse(&follower.line())[0]["action"].clone();
    assert_eq!(next(), "a2");
    for count in [1, 1500, 3] {
        calls(&log, count);
        (1..=count).for_each(|number| assert_eq!(next(), format!("a{number}")));
    }
    lab.shell("rm -r home/log");
    calls(&log, 1);
    assert_eq!(next(), "a1");
}

#[test]
fn stats_count_violations_by_type_and_tool_and_use_by_period() {
    let lab = history();
    let report = lab.run("log stats --format json").succeeds().json();
    assert_eq!(
        report["violations"][0],
        json!({"tool": "files", "type": "denial/paths", "count": 2, "per_hour": 0.05,
            "first": "2020-03-01T01:01:00Z", "last": "2020-03-01T01:02:00Z"})
    );
    assert_eq!(
        report["tools"][0],
        json!({"tool": "files", "launches": 1, "calls": 1, "violations": 2, "redactions": 0,
            "wall_ms": 4000, "cpu_ms": 500, "peak_memory_kb": 2048})
    );
    let hourly = lab.run("log stats --by hour --tool files --format json").succeeds().json();
    assert_eq!(hourly["periods"].as_array().unwrap().len(), 4);
    assert_eq!(hourly["periods"][2]["start"], "2020-03-01T02:00:00Z");
    assert_eq!(
        lab.run("log stats").succeeds().stdout,
        "\
5 violations in 12 lines, from 2020-03-01T00:00:00Z to 2020-03-02T16:00:00Z

TOOL   VIOLATION                COUNT  PER HOUR                  LAST
files  denial/paths                 2      0.05  2020-03-01T01:02:00Z
mail   limit/memory_mb              1      0.03  2020-03-02T04:00:00Z
mail   route/deny                   1      0.03  2020-03-02T03:00:00Z
mail   verification/file-added      1      0.03  2020-03-02T16:00:00Z

PERIOD      TOOL   LAUNCHES  CALLS  VIOLATIONS  REDACTIONS  WALL s  CPU s  PEAK MiB
2020-03-01  files         1      1           2           0     2.0    0.1       2.0
2020-03-02  files         0      0           0           0     2.0    0.4       1.0
2020-03-02  mail          0      0           3           1     0.0    0.0       0.0
all         files         1      1           2           0     4.0    0.5       2.0
all         mail          0      0           3           1     0.0    0.0       0.0
"
    );
}
