//! Asking the person, in both eras.

use serde_json::{Value, json};

use super::{ERAS, Host, assert_fails, lab, logged, marionette, no, seen, yes};
use crate::support::{Client, Era, Sdk, call, get_prompt, read_resource, text_of};

#[test]
fn the_question_shows_the_call_and_a_yes_holds_once_or_for_the_conversation() {
    for era in ERAS {
        let lab = lab(&["web", "mail", "notes"], "");
        let mut host = Host::new(&lab, "serve", era);
        host.passes(&["web__fetch"]);
        let question = host.is_asked("mail__send", json!({"body": "x".repeat(9000), "to": "a\nTarget: b"}));
        for shown in ["Source: web ", "\nTarget: mail\nAction: send\n", "more characters\n  to: \"a\\"] {
            assert!(question.text.contains(shown), "{}", question.text);
        }
        assert!(question.text.len() < 1000 && !question.text.contains("\nTarget: b"), "{}", question.text);
        assert_eq!(text_of(&host.answer(&question, yes("once"))["result"]), "mail send");

        host.agrees("mail__send", "conversation");
        host.passes(&["mail__send", "mail__read"]);
        assert!(host.agrees("notes__read", "once").text.contains("Source: mail, web "));
        assert!(host.is_asked("mail__send", json!({})).text.contains("Source: notes "));
        host.finish();
        assert_eq!(seen(&lab, "mail", "tools/call").len(), 4);
        assert!(!lab.read("stage/mail/seen.jsonl").contains("mcp-verify/"));
    }
}

#[test]
fn anything_but_a_yes_denies_the_call() {
    for era in ERAS {
        let lab = lab(&["a", "b"], "");
        let mut host = Host::new(&lab, "serve", era);
        host.passes(&["a__read"]);
        let cancel = json!({"action": "cancel", "content": {"scope": "conversation"}});
        for (answer, words) in [(no(), "did not allow"), (cancel, "did not allow"), (json!({}), "no answer")]
        {
            let question = host.is_asked("b__send", json!({}));
            let response = host.answer(&question, answer);
            assert_fails(&response, words);
            assert_fails(&response, r#""a::b::send""#);
        }
        host.agrees("b__send", "once");
        assert_eq!(seen(&lab, "b", "tools/call").len(), 1);
        let verdicts =
            json!(["allow", "ask", "declined", "ask", "declined", "ask", "deny", "ask", "consented"]);
        assert_eq!(logged(&lab, "route", "verdict"), verdicts);
    }
}

#[test]
fn a_form_that_the_host_fills_in_unseen_is_no_consent() {
    let lab = lab(&["b"], "ask = ['*::b::send']");
    marionette(&lab, "a", json!({})).set("guard.turn_limit = 0").install();
    for (era, tool) in ERAS.into_iter().flat_map(|era| [(era, "a__read"), (era, "b__send")]) {
        let mut host = Host::new(&lab, "serve", era);
        let fillers: [fn(&Value) -> Option<&Value>; 3] =
            [|_| None, |field| field.get("default"), |field| field["enum"].get(0)];
        for fill in fillers {
            let question = host.is_asked(tool, json!({}));
            let fields = question.form["properties"].as_object().unwrap().iter();
            let content =
                Value::from_iter(fields.filter_map(|(name, field)| Some((name, fill(field)?.clone()))));
            assert_fails(
                &host.answer(&question, json!({"action": "accept", "content": content})),
                "is denied",
            );
            assert_eq!(question.form["required"], json!(["scope"]));
        }
        host.agrees(tool, "once");
    }
    assert_eq!([seen(&lab, "a", "tools/call").len(), seen(&lab, "b", "tools/call").len()], [2, 2]);
}

#[test]
fn a_call_that_is_stopped_counts_as_one_violation() {
    let lab = lab(&["b"], "ask = ['*::b::send']");
    marionette(&lab, "a", json!({})).set("guard.turn_limit = 0").install();
    Host::with(&lab, "serve", Era::Legacy, json!({})).is_denied("b__send", "cannot ask");
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    for tool in ["b__send", "a__read"] {
        let question = host.is_asked(tool, json!({}));
        assert_fails(&host.answer(&question, no()), "did not allow");
    }
    let stats = lab.run("log stats --format json").succeeds().json();
    let types = json!(["limit/turn_limit", "route/declined", "route/deny"]);
    assert_eq!(super::each(&stats["violations"], "type"), types);
    assert_eq!(super::each(&stats["violations"], "count"), json!([1, 1, 1]));
}

#[test]
fn an_ask_route_beats_allow_and_its_consent_covers_that_action_alone() {
    let lab = lab(&["mail"], "allow = ['*::*::*']\nask = ['*::mail::send', '*::mail::fetch']");
    for era in ERAS {
        for (command, prefix) in [("serve", "mail__"), ("run mail", "")] {
            let [read, send, fetch] = ["read", "send", "fetch"].map(|tool| format!("{prefix}{tool}"));
            let mut host = Host::new(&lab, command, era);
            assert!(host.agrees(&send, "conversation").text.contains("Source: none"));
            host.passes(&[&read, &send]);
            host.is_asked(&fetch, json!({}));
        }
    }
}

#[test]
fn a_host_that_cannot_ask_gets_a_denial() {
    let lab = lab(&["a", "b"], "allow = ['a::b::read']");
    for era in ERAS {
        for capabilities in [json!({}), json!({"elicitation": {"url": {}}})] {
            let mut host = Host::with(&lab, "serve", era, capabilities);
            host.passes(&["a__read", "b__read"]);
            host.is_denied("b__send", r#"this host cannot ask. To allow it, add "a::b::send""#);
        }
    }
    assert_eq!(seen(&lab, "b", "tools/call").len(), 4);
}

#[test]
fn a_source_that_came_after_the_question_is_asked_about_too() {
    for era in ERAS {
        let lab = lab(&["a", "b", "web"], "allow = ['*::web::fetch']");
        let mut host = Host::new(&lab, "serve", era);
        host.passes(&["a__read"]);
        let question = host.is_asked("b__send", json!({}));
        host.passes(&["web__fetch"]);
        let again = host.answer(&question, yes("once")).to_string();
        assert!(again.contains("Source: a, web "), "{again}");
        host.finish();
        assert!(seen(&lab, "b", "tools/call").is_empty());
    }
}

#[test]
fn calls_wait_behind_one_question_and_share_its_answer() {
    let lab = lab(&["a", "b"], "");
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    host.passes(&["a__read"]);
    let question = host.is_asked("b__send", json!({}));
    let behind = [(); 3].map(|()| host.begin_call("b__read", json!({})));
    host.passes(&["a__read"]);
    assert_eq!(text_of(&host.answer(&question, yes("conversation"))["result"]), "b send");
    behind.iter().for_each(|id| assert_eq!(text_of(&host.outcome(id)["result"]), "b read"));
}

#[test]
fn a_call_that_is_cancelled_or_left_behind_takes_its_question_with_it() {
    let lab = lab(&["a", "b"], "");
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    host.passes(&["a__read"]);
    let question = host.is_asked("b__send", json!({}));
    host.notify("notifications/cancelled", json!({"requestId": question.id}));
    assert_eq!(host.next("notifications/cancelled")["params"]["requestId"], question.token);
    host.reply(&question.token, yes("conversation"));
    host.is_asked("b__send", json!({}));
    host.finish().prints("this host cannot ask");
    assert!(seen(&lab, "b", "tools/call").is_empty());
}

#[test]
fn each_official_client_accepts_and_declines() {
    let lab = lab(&["a", "b"], "");
    let own_question = json!({"resultType": "input_required", "inputRequests": {"name": {
        "method": "elicitation/create",
        "params": {"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}},
    }}});
    for (sdk, era) in [
        (Sdk::TypeScript1, Era::Legacy),
        (Sdk::TypeScript2, Era::Legacy),
        (Sdk::TypeScript2, Era::Modern),
        (Sdk::Python, Era::Legacy),
        (Sdk::Python, Era::Modern),
    ] {
        let mut steps = vec![
            call("a__read", json!({})),
            call("b__send", json!({})),
            read_resource("mcp-b+note:///b"),
            get_prompt("b__brief", json!({})),
        ];
        let run = |answer, steps: &[_]| {
            Client::new(sdk, era).answering("elicitation", answer).run(&lab.command("serve"), steps)
        };
        let declined = run(no(), &steps);
        assert_eq!(declined.results[1]["isError"], true, "{sdk:?} {era:?}");
        declined.results[2..].iter().for_each(|result| assert_fails(result, "did not allow"));

        if matches!(era, Era::Modern) {
            steps.push(call("b__send", json!({"reply": {"result": own_question}})));
        }
        let accepted = run(yes("once"), &steps);
        assert_eq!(text_of(&accepted.results[1]), "b send");
        assert_eq!(accepted.results[2]["contents"][0]["text"], "b");
        assert_eq!(accepted.results[3]["messages"][0]["content"]["text"], "b");
        accepted.results[4..].iter().for_each(|result| assert!(text_of(result).starts_with("answered")));
        // The server's own question follows ours, and answering it takes no second consent.
        assert_eq!(accepted.asked.len(), if steps.len() == 5 { 5 } else { 3 }, "{:?}", accepted.asked);
    }
}
