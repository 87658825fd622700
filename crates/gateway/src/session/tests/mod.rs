//! Tables of inputs, each with the effects that it must have. No test here has a thread, a file or a clock.

mod simulation;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use mcp_verify_policy::routes::{Routes, Unlisted};
use mcp_verify_policy::surface::Surface;
use serde_json::{Value, json};

use super::*;
use crate::protocol::{Incoming, Reader, mcp};
use crate::report::Record;
use crate::{Refusal, Regrant, Rules};

/// The servers' names. A server is known to the session by its index in this list.
const NAMES: [&str; 2] = ["a", "b"];

#[expect(clippy::large_enum_variant, reason = "a table has a dozen rows")]
enum Step {
    Give(Input),
    /// Runs the oldest job that the session has asked for, and gives it the result.
    FinishJob,
    /// Lets this many seconds pass.
    Wait(u64),
}

use Step::{FinishJob, Give, Wait};

struct Table {
    session: Session,
    now: Instant,
    jobs: VecDeque<(usize, Job)>,
    /// The last message that was sent to anybody.
    last_sent: Value,
}

impl Table {
    /// One started server, `a`, which has listed `tools`. The listing used the id 1.
    fn single(rules: Rules, tools: Value) -> Self {
        let mut table = Self::new(1, Routing::default());
        table.check([
            (Wait(0), "a: start"),
            (started(0, rules), ""),
            (host(1, "tools/list", json!({})), "a <- tools/list 1"),
            (answer(0, 1, json!({"tools": tools})), "host <- result 1"),
        ]);
        table
    }

    /// The servers `a` and `b` as one, past the handshake, for a host that can show a form. Each has
    /// listed the tool `echo`, and the listing used the id 2.
    fn merged(routing: Routing, rules: impl Fn() -> Rules) -> Self {
        let mut table = Self::new(2, routing);
        let offer = || json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}});
        let confirmed = "a <- notifications/initialized; b <- notifications/initialized; host <- result 1";
        table.check([
            (Wait(0), "a: start; b: start"),
            (started(0, rules()), ""),
            (started(1, rules()), ""),
            (host(1, "initialize", offer()), "a <- initialize 1; b <- initialize 1"),
            (answer(0, 1, offer()), ""),
            (answer(1, 1, offer()), confirmed),
            (host(2, "tools/list", json!({})), "a <- tools/list 2; b <- tools/list 2"),
            (answer(0, 2, json!({"tools": [echo()]})), ""),
            (answer(1, 2, json!({"tools": [echo()]})), "host <- result 2"),
        ]);
        table
    }

    fn new(servers: usize, routing: Routing) -> Self {
        let now = Instant::now();
        let session = Session::new(NAMES[..servers].iter().copied(), servers > 1, routing, now);
        Self { session, now, jobs: VecDeque::new(), last_sent: Value::Null }
    }

    #[track_caller]
    fn check<const N: usize>(&mut self, rows: [(Step, &str); N]) {
        for (row, (step, expected)) in rows.into_iter().enumerate() {
            let input = match step {
                Give(input) => input,
                FinishJob => finish(self.jobs.pop_front().expect("a job was asked for")),
                Wait(seconds) => {
                    self.now += Duration::from_secs(seconds);
                    Input::Tick
                }
            };
            let effects = self.session.handle(input, self.now);
            let effects: Vec<_> = effects.into_iter().map(|effect| self.describe(effect)).collect();
            assert_eq!(effects.join("; "), expected, "row {row}; last sent: {}", self.last_sent);
        }
    }

    fn describe(&mut self, effect: Effect) -> String {
        match effect {
            Effect::ToHost(message) => format!("host <- {}", self.describe_message(message)),
            Effect::Question { .. } => "keep question".into(),
            Effect::Record(Record::Warning(_)) => "warn".into(),
            Effect::Record(Record::Log(line)) => {
                let detail =
                    ["rule", "verdict", "key", "cause"].iter().find_map(|key| line.fields[key].as_str());
                format!("log {} {}", line.event.name(), detail.unwrap_or_default()).trim_end().into()
            }
            Effect::Server(index, effect) => match effect {
                ServerEffect::Send { message, log_first } => {
                    let logged = log_first.map(|line| format!(" after log {}", line.event.name()));
                    format!(
                        "{} <- {}{}",
                        NAMES[index],
                        self.describe_message(message),
                        logged.unwrap_or_default()
                    )
                }
                ServerEffect::Permit(_, permission) => format!("{}: permit {permission:?}", NAMES[index]),
                ServerEffect::EndPermissions => format!("{}: end permissions", NAMES[index]),
                ServerEffect::CloseInput => format!("{}: close input", NAMES[index]),
                ServerEffect::Signal(signal) => format!("{}: {signal:?}", NAMES[index]),
                ServerEffect::SaveRecording(_) => format!("{}: save recording", NAMES[index]),
                ServerEffect::SaveWithheld { key, .. } => format!("{}: save {key}", NAMES[index]),
            },
            Effect::Job(index, job) => {
                let what = match &job {
                    Job::Start { .. } => return format!("{}: start", NAMES[index]),
                    Job::Compile(source) => format!("compile {}", source.tool),
                    Job::CheckOutputSchemas(sources) => format!("check {} schemas", sources.len()),
                    Job::ResolvePaths(_, paths) => format!("resolve {paths:?}").replace('"', ""),
                };
                self.jobs.push_back((index, job));
                format!("{}: {what}", NAMES[index])
            }
        }
    }

    fn describe_message(&mut self, message: Message) -> String {
        self.last_sent = serde_json::from_slice(&message.into_line()).unwrap();
        let sent = &self.last_sent;
        let kind = match sent["method"].as_str() {
            Some(method) => method,
            None if sent["result"]["isError"] == true => "refusal",
            None if sent["result"].is_object() => "result",
            None => "error",
        };
        if sent["id"].is_number() { format!("{kind} {}", sent["id"]) } else { kind.into() }
    }

    /// The person's answer to the question that was sent last.
    fn consent(&self, scope: &str) -> Step {
        let result = json!({"action": "accept", "content": {"scope": scope}});
        Give(Input::Host(parse(json!({"id": self.last_sent["id"], "result": result}))))
    }
}

/// Does a job on a disk where `/granted/link` leads to `/elsewhere`, and nothing else is a link.
fn finish((index, job): (usize, Job)) -> Input {
    let real = |path: &PathBuf| Some(if path.ends_with("link") { "/elsewhere".into() } else { path.clone() });
    let result = match job {
        Job::Start { .. } => unreachable!("a table starts its servers itself"),
        Job::Compile(source) => ServerInput::Compiled(source.clone(), source.compile()),
        Job::CheckOutputSchemas(sources) => ServerInput::OutputSchemasChecked(
            sources.iter().map(|source| (source.clone(), source.check_output())).collect(),
        ),
        Job::ResolvePaths(waiter, paths) => {
            ServerInput::PathsResolved(waiter, paths.iter().map(|path| (path.clone(), real(path))).collect())
        }
    };
    Input::Server(index, result)
}

fn parse(mut message: Value) -> Incoming {
    message["jsonrpc"] = "2.0".into();
    Reader::new(message.to_string().as_bytes()).next().unwrap()
}

fn host(id: u64, method: &str, params: Value) -> Step {
    Give(Input::Host(parse(json!({"id": id, "method": method, "params": params}))))
}

fn call(id: u64, tool: &str, arguments: Value) -> Step {
    host(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

fn server(index: usize, input: ServerInput) -> Step {
    Give(Input::Server(index, input))
}

fn says(index: usize, message: Value) -> Step {
    server(index, ServerInput::Message { incoming: parse(message), is_congested: false })
}

fn answer(index: usize, id: u64, result: Value) -> Step {
    says(index, json!({"id": id, "result": result}))
}

fn done(index: usize, id: u64) -> Step {
    answer(index, id, json!({"content": []}))
}

fn started(index: usize, rules: Rules) -> Step {
    server(index, ServerInput::Started { rules: rules.into(), is_local: true })
}

fn cancel(id: u64) -> Step {
    Give(Input::Host(parse(json!({"method": "notifications/cancelled", "params": {"requestId": id}}))))
}

fn wants_host() -> Step {
    server(0, ServerInput::HostWanted("api.test".into(), mpsc::channel().0))
}

fn regranted(regrant: Regrant) -> Step {
    server(0, ServerInput::Regranted(regrant))
}

fn rules() -> Rules {
    Rules { surface: Surface::unpinned(), ..Rules::default() }
}

fn with_paths() -> Rules {
    Rules { paths: vec!["*/path".parse().unwrap()], folders: vec!["/granted".into()], ..rules() }
}

fn echo() -> Value {
    json!({"name": "echo", "inputSchema": {"type": "object", "properties": {"count": {"type": "integer"}}}})
}

#[test]
fn a_call_waits_for_its_schema_and_takes_its_log_line_with_it() {
    let mut table = Table::single(rules(), json!([echo()]));
    table.check([
        (call(2, "echo", json!({"count": 1})), "a: compile echo"),
        (call(3, "echo", json!({"count": "2"})), ""),
        (FinishJob, "a <- tools/call 2 after log call; a <- tools/call 3 after log call"),
    ]);
    assert_eq!(table.last_sent["params"]["arguments"], json!({"count": 2}));
    table.check([
        (done(0, 3), "host <- result 3"),
        (call(4, "echo", json!({"count": "many"})), "log denial contract; warn; host <- refusal 4"),
        (call(5, "other", json!({})), "log denial unknown; warn; host <- error 5"),
        (host(6, "ping", json!({})), "a <- ping 4"),
    ]);
}

#[test]
#[cfg(unix)]
fn a_call_whose_line_cannot_be_logged_is_refused_and_uses_no_file_operation() {
    let not_logged = ServerInput::NotLogged { id: Id::Number(2.into()), why: "the disk is full".into() };
    let path = || json!({"path": "/granted/file"});
    Table::single(Rules { file_operations: Some(1), ..with_paths() }, json!([echo()])).check([
        (call(2, "echo", path()), "a: compile echo"),
        (FinishJob, "a: resolve [/granted/file]"),
        (FinishJob, "a <- tools/call 2 after log call"),
        (server(0, not_logged), "host <- refusal 2"),
        (done(0, 2), ""),
        (call(3, "echo", path()), "a: resolve [/granted/file]"),
        (FinishJob, "a <- tools/call 3 after log call"),
        (call(4, "echo", path()), "a: resolve [/granted/file]"),
        (FinishJob, "log denial file_operations; warn; host <- refusal 4"),
    ]);
}

#[test]
#[cfg(unix)]
fn every_reading_of_a_path_is_resolved_before_the_call_is_judged() {
    Table::single(with_paths(), json!([echo()])).check([
        (call(2, "echo", json!({"path": "/granted/link"})), "a: compile echo"),
        (FinishJob, "a: resolve [/granted/link]"),
        (FinishJob, "log denial paths; warn; host <- refusal 2"),
        (call(3, "echo", json!({"path": "/granted/%6cink"})), "a: resolve [/granted/%6cink]"),
        (FinishJob, "a: resolve [/granted/link]"),
        (FinishJob, "log denial paths; warn; host <- refusal 3"),
        (call(4, "echo", json!({"path": "/granted/file"})), "a: resolve [/granted/file]"),
        (cancel(4), ""),
        (FinishJob, ""),
    ]);
}

#[test]
#[cfg(unix)]
fn roots_are_resolved_and_cut_down_to_the_grants() {
    let roots = json!({"roots": [{"uri": "file:///granted/link"}, {"uri": "file:///"}]});
    let mut table = Table::single(with_paths(), json!([]));
    table.check([
        (says(0, json!({"id": 9, "method": "roots/list"})), "host <- roots/list"),
        (Give(Input::Host(parse(json!({"id": "a:2", "result": roots})))), "a: resolve [/granted/link, /]"),
        (FinishJob, "a <- result 9"),
    ]);
    assert_eq!(table.last_sent["result"], json!({"roots": [{"uri": "file:///granted"}]}));
}

#[test]
fn a_listing_waits_for_its_output_schemas_and_loses_the_tool_with_a_bad_one() {
    let typed = |name, kind| json!({"name": name, "inputSchema": {}, "outputSchema": {"type": kind}});
    let tools = || json!({"tools": [typed("good", "object"), typed("bad", "int")]});
    let mut table = Table::new(1, Routing::default());
    table.check([
        (Wait(0), "a: start"),
        (started(0, rules()), ""),
        (host(1, "tools/list", json!({})), "a <- tools/list 1"),
        (answer(0, 1, tools()), "a: check 2 schemas"),
        (FinishJob, "log denial schema; warn; host <- result 1"),
        (host(2, "tools/list", json!({})), "a <- tools/list 2"),
        (answer(0, 2, tools()), "host <- result 2"),
    ]);
    assert_eq!(table.last_sent["result"]["tools"], json!([typed("good", "object")]));
}

#[test]
fn a_changed_definition_is_saved_before_the_host_gets_the_list_without_it() {
    let mut table = Table::single(rules(), json!([echo()]));
    let changed = json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]});
    table.check([
        (host(2, "tools/list", json!({})), "a <- tools/list 2"),
        (answer(0, 2, changed), "log denial surface; warn; a: save tool:echo; host <- result 2"),
    ]);
    assert_eq!(table.last_sent["result"]["tools"], json!([]));
    table.check([(call(3, "echo", json!({})), "log denial surface; warn; host <- error 3")]);
}

#[test]
fn a_call_is_cancelled_at_its_timeout() {
    let rules = Rules { timeout: Some(Duration::from_secs(10)), ..rules() };
    Table::single(rules, json!([echo()])).check([
        (call(2, "echo", json!({})), "a: compile echo"),
        (FinishJob, "a <- tools/call 2 after log call"),
        (Wait(9), ""),
        (Wait(1), "log limit timeout_ms; a <- notifications/cancelled; host <- error 2"),
        (done(0, 2), ""),
    ]);
}

#[test]
fn a_stalled_server_is_sent_nothing_until_it_reads_again() {
    Table::single(rules(), json!([])).check([
        (server(0, ServerInput::Stalled(true)), ""),
        (host(2, "ping", json!({})), "host <- error 2"),
        (server(0, ServerInput::Stalled(false)), ""),
        (host(3, "ping", json!({})), "a <- ping 2"),
    ]);
}

#[test]
fn when_the_host_has_gone_open_requests_get_five_seconds_and_then_signals_follow() {
    let mut table = Table::single(rules(), json!([]));
    table.check([
        (host(2, "ping", json!({})), "a <- ping 2"),
        (Give(Input::HostClosed), ""),
        (Wait(4), ""),
        (Wait(1), "a: close input"),
        (Wait(2), "a: Terminate"),
        (Wait(2), "a: Kill"),
    ]);
    assert!(!table.session.is_finished());
    table.check([(server(0, ServerInput::Ended("it was killed".into())), "host <- error 2")]);
    assert!(table.session.is_finished());
}

#[test]
fn a_call_after_another_servers_output_needs_a_route_until_the_conversation_ends() {
    let routes = Routes::new([], [], Unlisted::Deny);
    let routing = Routing { routes, idle: Some(Duration::from_secs(60)), ..Routing::default() };
    let denied = |id| format!("log route deny; log denial route; warn; host <- refusal {id}");
    Table::merged(routing, rules).check([
        (call(3, "a__echo", json!({})), "a: compile echo"),
        (FinishJob, "a <- tools/call 3 after log call; log route allow"),
        (done(0, 3), "host <- result 3"),
        (call(4, "b__echo", json!({})), "b: compile echo"),
        (FinishJob, &denied(4)),
        (Give(Input::ResetRequested), ""),
        (
            call(5, "b__echo", json!({})),
            "log reset person; b <- tools/call 3 after log call; log route allow",
        ),
        (done(1, 3), "host <- result 5"),
        (Wait(59), ""),
        (call(6, "a__echo", json!({})), &denied(6)),
        (Wait(60), ""),
        (call(7, "a__echo", json!({})), "log reset idle; a <- tools/call 4 after log call; log route allow"),
    ]);
}

#[test]
fn at_the_turn_limit_the_person_is_asked_and_the_question_lapses() {
    let mut table = Table::merged(Routing::default(), || Rules { turn_limit: Some(1), ..rules() });
    let asked = "log limit turn_limit; host <- elicitation/create";
    table.check([
        (call(3, "a__echo", json!({})), "a: compile echo"),
        (FinishJob, "a <- tools/call 3 after log call; log route allow"),
        (call(4, "a__echo", json!({})), asked),
    ]);
    table.check([
        (table.consent("once"), "a <- tools/call 4 after log call; log route allow"),
        (call(5, "a__echo", json!({})), asked),
    ]);
    table.check([
        (table.consent("no"), "log denial consent; warn; host <- refusal 5"),
        (call(6, "a__echo", json!({})), asked),
        (Wait(599), ""),
        (Wait(1), "host <- notifications/cancelled; host <- refusal 6"),
    ]);
}

#[test]
fn a_call_restarts_a_server_that_has_ended_once() {
    let ended = || server(1, ServerInput::Ended("it ended with status 1".into()));
    Table::merged(Routing::default(), rules).check([
        (server(1, ServerInput::OutputClosed), "b: close input"),
        (ended(), ""),
        (call(3, "b__echo", json!({})), "b: start"),
        (ended(), "host <- error 3"),
    ]);
}

/// A merged session in which the call 3 is open at `a`, and the person has been asked about a host.
fn asked_about_host() -> Table {
    let mut table = Table::merged(Routing::default(), rules);
    table.check([
        (wants_host(), ""),
        (call(3, "a__echo", json!({})), "a: compile echo"),
        (FinishJob, "a <- tools/call 3 after log call; log route allow"),
        (wants_host(), "host <- elicitation/create"),
    ]);
    table
}

#[test]
fn a_host_that_was_allowed_once_is_lost_with_the_last_open_call_however_that_ends() {
    let cancelled = "a: end permissions; a <- notifications/cancelled";
    for (end, effects) in [(done(0, 4), "a: end permissions; host <- result 4"), (cancel(4), cancelled)] {
        let mut table = asked_about_host();
        table.check([
            (table.consent("once"), "a: permit Once"),
            (call(4, "a__echo", json!({})), "a <- tools/call 4 after log call; log route allow"),
            (done(0, 3), "host <- result 3"),
            (wants_host(), "a: permit Once"),
            (end, effects),
            (wants_host(), ""),
        ]);
    }
}

#[test]
fn a_late_answer_about_a_host_holds_only_during_a_call_and_can_be_revoked() {
    let mut table = asked_about_host();
    let always = table.consent("always");
    table.check([
        (done(0, 3), "host <- result 3"),
        (always, "a: permit Always"),
        (wants_host(), ""),
        (regranted(Regrant::Network(rules().into())), ""),
        (call(4, "a__echo", json!({})), "a <- tools/call 4 after log call; log route allow"),
        (wants_host(), "host <- elicitation/create"),
    ]);
}

#[test]
fn a_modern_call_that_was_cancelled_during_a_question_is_answered_when_it_comes_again() {
    let meta = json!({mcp::VERSION: mcp::MODERN, mcp::CLIENT_CAPABILITIES: {"elicitation": {}}});
    let mut table = Table::single(rules(), json!([echo()]));
    table.check([
        (host(2, "tools/call", json!({"name": "echo", "_meta": meta})), "a: compile echo"),
        (FinishJob, "a <- tools/call 2 after log call"),
        (wants_host(), "host <- result 2"),
    ]);
    let again =
        json!({"name": "echo", "_meta": meta, "requestState": table.last_sent["result"]["requestState"]});
    table.check([
        (cancel(2), "a <- notifications/cancelled"),
        (host(3, "tools/call", again), "log denial consent-token; warn; host <- refusal 3"),
    ]);
}

/// The parameters of a modern host's call, if that host can show a form.
fn modern_call(tool: &str) -> Value {
    json!({"name": tool, "_meta": {mcp::VERSION: mcp::MODERN, mcp::CLIENT_CAPABILITIES: {"elicitation": {}}}})
}

#[test]
fn a_cancellation_finds_the_request_that_the_host_now_knows_by_its_id() {
    let unreadable = Give(Input::Host(parse(json!({"id": 2, "method": "ping", "params": 1}))));
    let mut table = Table::single(rules(), json!([echo()]));
    table.check([
        (host(2, "ping", json!({})), "a <- ping 2"),
        (host(2, "ping", json!({})), "a <- ping 3"),
        (done(0, 2), "host <- result 2"),
        (cancel(2), "a <- notifications/cancelled"),
        (done(0, 3), ""),
        (host(2, "ping", json!({})), "a <- ping 4"),
        (unreadable, "log denial protocol; warn; host <- error 2"),
        (cancel(2), "a <- notifications/cancelled"),
        (host(3, "tools/call", modern_call("echo")), "a: compile echo"),
        (FinishJob, "a <- tools/call 5 after log call"),
        (wants_host(), "host <- result 3"),
    ]);
    let mut again = modern_call("echo");
    again["requestState"] = table.last_sent["result"]["requestState"].clone();
    table.check([(host(4, "tools/call", again), ""), (cancel(3), ""), (done(0, 5), "host <- result 4")]);
}

#[test]
fn a_list_that_is_cancelled_while_its_schemas_are_checked_gets_no_answer() {
    let typed = json!({"name": "typed", "inputSchema": {}, "outputSchema": {"type": "object"}});
    Table::new(1, Routing::default()).check([
        (Wait(0), "a: start"),
        (started(0, rules()), ""),
        (host(1, "tools/list", json!({})), "a <- tools/list 1"),
        (answer(0, 1, json!({"tools": [typed]})), "a: check 1 schemas"),
        (cancel(1), ""),
        (FinishJob, ""),
    ]);
}

#[test]
fn a_call_that_waits_for_the_person_fails_when_the_only_server_ends() {
    let offer = || json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}});
    let ended = server(0, ServerInput::Ended("it ended with status 1".into()));
    let mut table = Table::single(Rules { turn_limit: Some(0), ..rules() }, json!([echo()]));
    table.check([
        (host(2, "initialize", offer()), "a <- initialize 2"),
        (answer(0, 2, offer()), "host <- result 2"),
        (call(3, "echo", json!({})), "a: compile echo"),
        (FinishJob, "log limit turn_limit; host <- elicitation/create"),
        (call(4, "echo", json!({})), ""),
        (ended, "host <- notifications/cancelled; host <- error 3; host <- error 4"),
    ]);
    assert!(table.session.is_finished());
}

#[test]
fn an_answer_that_was_held_during_a_question_is_a_source_in_the_conversation_that_reads_it() {
    let routing = Routing { routes: Routes::new([], [], Unlisted::Deny), ..Routing::default() };
    let mut table = Table::merged(routing, rules);
    table.check([
        (host(3, "tools/call", modern_call("a__echo")), "a: compile echo"),
        (FinishJob, "a <- tools/call 3 after log call; log route allow"),
        (wants_host(), "host <- result 3"),
    ]);
    let mut again = modern_call("a__echo");
    again["requestState"] = table.last_sent["result"]["requestState"].clone();
    table.check([
        (done(0, 3), ""),
        (Give(Input::ResetRequested), ""),
        (host(4, "tools/call", again), "log reset person; host <- result 4"),
        (host(5, "tools/call", modern_call("b__echo")), "b: compile echo"),
        (FinishJob, "log route deny; log denial route; warn; host <- refusal 5"),
    ]);
}

#[test]
fn a_restart_does_not_renew_a_cancelled_subscription_whose_id_is_used_again() {
    let listen = || host(2, "subscriptions/listen", json!({}));
    Table::single(rules(), json!([])).check([
        (listen(), "a <- subscriptions/listen 2"),
        (cancel(2), "a <- notifications/cancelled"),
        (listen(), "a <- subscriptions/listen 3"),
        (regranted(Regrant::Narrower), "a: close input"),
        (server(0, ServerInput::Ended("it ended with status 0".into())), "a: start"),
        (started(0, rules()), "a <- subscriptions/listen 4"),
    ]);
}

#[test]
fn a_revoked_path_stops_its_server_even_after_the_host_has_gone() {
    Table::single(rules(), json!([echo()])).check([
        (call(2, "echo", json!({})), "a: compile echo"),
        (Give(Input::HostClosed), ""),
        (regranted(Regrant::Narrower), "a: close input"),
        (FinishJob, ""),
        (server(0, ServerInput::Ended("it ended with status 0".into())), "host <- error 2"),
    ]);
}

#[test]
fn a_new_path_waits_for_the_open_call_and_a_revoked_one_does_not() {
    let ended = || server(0, ServerInput::Ended("it ended with status 0".into()));
    Table::single(rules(), json!([])).check([
        (host(2, "ping", json!({})), "a <- ping 2"),
        (regranted(Regrant::Wider(rules().into())), ""),
        (done(0, 2), "a: close input; host <- result 2"),
        (host(3, "ping", json!({})), ""),
        (ended(), "a: start"),
        (started(0, rules()), "a <- ping 3"),
        (regranted(Regrant::Narrower), "a: close input"),
        (ended(), "a: start; host <- error 3"),
    ]);
}

#[test]
fn long_paths_cannot_swell_a_failure() {
    let refused = |letter: &str, length| {
        let path = letter.repeat(length);
        let (what, flags) = (format!("a may not write /{path}"), vec![format!("--write /{path}")]);
        server(0, ServerInput::Refused(Refusal { what, flags, host: None }))
    };
    let mut table = Table::single(rules(), json!([echo()]));
    table.check([
        (call(2, "echo", json!({})), "a: compile echo"),
        (FinishJob, "a <- tools/call 2 after log call"),
        (refused("x", 500), ""),
        (refused("y", 4000), ""),
        (answer(0, 2, json!({"isError": true})), "host <- refusal 2"),
    ]);
    let text = table.last_sent["result"]["content"][0]["text"].as_str().unwrap();
    assert!(text.len() < 1600 && text.contains("write /yyy") && !text.contains("--write"), "{text}");
}
