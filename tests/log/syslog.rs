use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;

use mcp_verify_log::{Event, Log, Syslog};
use serde_json::{Value, json};

use super::rsyslog::Rsyslog;
use super::{calls, chain, events, wait_for};
use crate::support::Lab;

fn forwarding(lab: &Lab, urls: &[String]) -> Log {
    Log::forwarding(lab.path("home/log"), 64, urls.iter().map(|url| Syslog::new(url).unwrap()), [])
}

#[test]
fn a_real_daemon_parses_each_line_from_the_local_socket_udp_and_tcp() {
    let lab = Lab::new();
    let daemon = Rsyslog::start(&lab);
    let log = forwarding(&lab, &daemon.urls);
    calls(&log, 1);
    log.record(Event::Denial, "files", json!({"reason": "é\n<0>1 forged", "long": "x".repeat(7300)}))
        .unwrap();
    log.record(Event::Verification, "files", json!({"ok": false, "findings": [{"code": "file-added"}]}))
        .unwrap();
    drop(log);
    let expected = |(line, priority): (&Value, &str), input| {
        json!({"input": input, "version": 1, "priority": priority, "time": line["time"], "app": "mcp-verify",
            "pid": line["pid"].to_string(), "id": line["event"], "line": line})
    };
    let (received, lines) = (daemon.received(9), chain(&lab));
    assert_eq!(received.len(), 9);
    for input in ["imuxsock", "imudp", "imtcp"] {
        for line in lines.iter().zip(["user.info", "user.warning", "user.err"]) {
            let mut wanted = expected(line, input);
            let found =
                received.iter().find(|message| message["input"] == input && message["line"] == *line.0);
            if input == "imuxsock" {
                // The daemon takes the time of a local message from the kernel.
                wanted["time"] = found.unwrap()["time"].clone();
            }
            assert_eq!(found, Some(&wanted));
        }
    }
}

#[test]
fn a_receiver_that_reads_nothing_holds_up_no_record_and_no_other_receiver() {
    let lab = Lab::new();
    let daemon = Rsyslog::start(&lab);
    let _deaf = UnixDatagram::bind(lab.path("deaf.sock")).unwrap();
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    let stalled = [
        format!("unix://{}", lab.path("deaf.sock").display()),
        format!("tcp://{}", deaf.local_addr().unwrap()),
    ];
    let live = Syslog::new(&daemon.urls[2]).unwrap().events(vec!["exit".into()]).unwrap();
    let receivers = stalled.iter().map(|url| Syslog::new(url).unwrap()).chain([live]);
    let log = Log::forwarding(lab.path("home/log"), 64, receivers, []);
    // More than the kernel's buffers and our queues hold together.
    for _ in 0..10_000 {
        log.record(Event::Call, "files", json!({"action": "x".repeat(1000)})).unwrap();
    }
    log.record(Event::Exit, "files", json!({})).unwrap();
    drop(log);
    assert_eq!(daemon.received(1)[0]["id"], "exit");
    assert_eq!(events(&chain(&lab)).iter().filter(|event| **event == "call").count(), 10_000);
}

#[test]
fn the_first_event_after_a_receiver_restarts_arrives() {
    let lab = Lab::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let log = forwarding(&lab, &[format!("tcp://{}", listener.local_addr().unwrap())]);
    for seq in 1..=3 {
        calls(&log, 1);
        let (stream, _) = wait_for("a connection", || listener.accept().ok());
        let mut message = Vec::new();
        BufReader::new(stream).read_until(b'}', &mut message).unwrap();
        assert!(String::from_utf8(message).unwrap().contains(&format!(r#""seq":{seq},"#)));
    }
}

#[test]
fn a_receiver_that_starts_late_gets_later_events() {
    let lab = Lab::new();
    let log = forwarding(&lab, &[format!("unix://{}", lab.path("late.sock").display())]);
    calls(&log, 1);
    log.flush();
    let socket = UnixDatagram::bind(lab.path("late.sock")).unwrap();
    socket.set_nonblocking(true).unwrap();
    wait_for("a message", || {
        calls(&log, 1);
        socket.recv(&mut [0; 1024]).ok()
    });
}
