//! `[routes]`, `policy explain` and `policy suggest`.

use mcp_verify_log::{Event, Log};
use serde_json::{Value, json};

use crate::support::Lab;

const CHAIN: &str = r#"allow = ["reader::parser::extract", "parser::model::predict"]
ask = ["*::mail::send"]
unlisted = "deny""#;

fn lab(routes: &str) -> Lab {
    let lab = Lab::new();
    lab.configure(&format!("[routes]\n{routes}"));
    lab
}

fn verdicts(lab: &Lab, arguments: &str) -> Value {
    let view = lab.run(&format!("policy explain --format json {arguments}")).json();
    view["calls"].as_array().unwrap().iter().map(|call| call["verdict"].clone()).collect()
}

fn log_routes(lab: &Lab, events: &[(&str, &str, &str, &[&str])]) {
    let log = Log::open(lab.path("home/log"), 64);
    for (verdict, target, action, sources) in events {
        log.record(Event::Route, target, json!({"action": action, "verdict": verdict, "sources": sources}))
            .unwrap();
    }
}

#[test]
fn explain_gives_the_grounds_for_each_call() {
    let calls = "mail::send reader::read";
    lab(CHAIN)
        .run(&format!("policy explain {calls}"))
        .exits(1)
        .prints("consent is always needed, under *::mail::send");
    let outcome =
        lab(CHAIN).run("policy explain reader::read model::predict parser__extract model::predict").exits(1);
    let expected = r#"allow   reader::read
          the model has read no other server
deny    model::predict
          reader has no route here
          to clear it, add "reader::model::predict" to `allow` under [routes]
allow   parser::extract
          reader is cleared by reader::parser::extract
allow   model::predict
          parser is cleared by parser::model::predict
          reader was carried into parser, and is cleared by parser::model::predict
"#;
    assert_eq!(outcome.stdout, expected);
    outcome.mentions("no tool reader is configured");
}

#[test]
fn explain_as_json_passes_when_nothing_is_denied() {
    let view =
        lab(CHAIN).run("policy explain reader::resources/read mail::send --format json").succeeds().json();
    assert_eq!(view["ok"], true);
    let send = json!({
        "target": "mail", "action": "send", "verdict": "ask", "observed": false, "untrusted": false,
        "sources": {"reader": {"reason": "asked", "route": "*::mail::send"}}, "missing": [],
    });
    assert_eq!(view["calls"][1], send);
}

#[test]
fn unlisted_calls_ask_by_default_and_pass_when_observed() {
    assert_eq!(verdicts(&Lab::new(), "a::x b::y"), json!(["allow", "ask"]));
    lab(r#"unlisted = "observe""#).run("policy explain a::x b::y").succeeds().prints("observe b::y");
}

#[test]
fn an_untrusted_tool_is_a_source_for_its_own_server() {
    let lab = lab(CHAIN);
    assert_eq!(verdicts(&lab, "web::fetch web::post"), json!(["allow", "allow"]));
    assert_eq!(verdicts(&lab, "web::fetch web::post --untrusted web/fetch"), json!(["allow", "deny"]));
    lab.run("policy explain --source web/fetch").succeeds().mentions("its source is web");
    lab.tool("web").shell("").set("guard.untrusted = ['fetch']").install();
    assert_eq!(verdicts(&lab, "web::post web::fetch web::post"), json!(["allow", "allow", "deny"]));
    lab.run("policy explain --source web/fetch").succeeds().omits("its source is web");
}

#[test]
fn explain_shows_what_a_source_reaches_by_being_carried() {
    let lab = lab(CHAIN);
    let expected = "reader can steer:
  allow reader::*, its own server, unless an `ask` route matches
  ask   mail::send, by *::mail::send
  allow parser::extract, by reader::parser::extract
  allow model::predict, by parser::model::predict, once carried through parser
Anything else is denied.
";
    assert_eq!(lab.run("policy explain --source reader").succeeds().stdout, expected);
    let view = lab.run("policy explain --source reader --format json").json();
    assert_eq!(
        view["reaches"][2],
        json!({"route": "parser::model::predict", "verdict": "allow", "through": ["parser"]})
    );
}

#[test]
fn a_bad_route_or_call_is_an_error_that_names_the_fix() {
    for (routes, cause) in [
        (r#"allow = ["a::b"]"#, "SOURCE::TARGET::ACTION"),
        (r#"ask = ["a::b::get_*"]"#, "whole part"),
        (r#"ask = ["*::Mail::send"]"#, "a-z"),
        (r#"unlisted = "allow""#, "observe"),
        (r#"deny = []"#, "unknown field"),
        ("idle_minutes = 0", "a second or longer"),
    ] {
        lab(routes).run("policy explain a::x").exits(2).mentions(cause).mentions("line 4");
    }
    let lab = lab("conversation_tokens = 9000\nsource_tokens = 900\nidle_minutes = 30");
    lab.run("policy explain a::x").succeeds();
    for arguments in ["", "tool", "a::*", "--source *", "a::x --source a"] {
        lab.run(&format!("policy explain {arguments}")).exits(2).prints_nothing();
    }
}

#[test]
fn the_last_of_ten_thousand_routes_is_in_force() {
    let routes: Vec<_> = (0..10_000).map(|n| format!("s{}::t{}::tool{n}", n % 20, n % 7)).collect();
    let lab = lab(&format!("allow = {routes:?}"));
    assert_eq!(verdicts(&lab, "s19::x t3::tool9999 t3::tool9998"), json!(["allow", "allow", "ask"]));
}

#[test]
fn a_suggested_draft_allows_what_went_through_and_nothing_else() {
    let observing = lab(r#"allow = ["notes::git::*"]"#);
    observing.run("policy suggest").succeeds().mentions("no call that lacks a route");
    log_routes(
        &observing,
        &[
            ("observe", "web", "fetch", &["notes"]),
            ("observe", "web", "fetch", &["notes"]),
            ("consented", "git", "commit", &["notes", "web"]),
            ("consented", "mail", "send", &["notes"]),
            ("declined", "mail", "send", &["notes"]),
            ("deny", "shell", "run", &["web/fetch"]),
            ("ask", "shell", "unanswered", &["notes"]),
        ],
    );
    let draft = observing.run("policy suggest").succeeds().stdout;
    let expected = r#"allow = [
  # "notes::mail::send", # 1 consented, 1 declined
  "notes::web::fetch", # 2 observed
  "web::git::commit", # 1 consented
  # "web/fetch::shell::run", # 1 denied
]
"#;
    assert!(draft.ends_with(expected), "{draft}");
    let first = &observing.run("policy suggest --format json").json()["routes"][0];
    assert_eq!((&first["suggested"], &first["calls"]["declined"]), (&json!(false), &json!(1)));

    let enforcing = Lab::new();
    enforcing.configure(&format!("{draft}unlisted = \"deny\""));
    assert_eq!(
        verdicts(&enforcing, "notes::read mail::send web::fetch git::commit"),
        json!(["allow", "deny", "allow", "allow"])
    );
}

#[test]
fn a_tools_name_cannot_widen_the_draft() {
    let lab = Lab::new();
    let actions = ["*", "x\n\"*::*::*\",", r#"x", "a::c::y"#];
    log_routes(&lab, &actions.map(|action| ("observe", "b", action, &["a"][..])));
    let draft: toml::Table = lab.run("policy suggest").succeeds().stdout.parse().unwrap();
    assert_eq!(json!(draft["routes"]["allow"]), json!([r#"a::b::x", "a::c::y"#]));
}
