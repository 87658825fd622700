use super::{Conversation, Decision, Reason, Route, Routes, Unlisted, Verdict};

fn routes(allow: &str, ask: &str, unlisted: Unlisted) -> Routes {
    let parse = |list: &str| list.split_whitespace().map(|route| route.parse().unwrap()).collect::<Vec<_>>();
    Routes::new(parse(allow), parse(ask), unlisted)
}

/// The verdicts on `server.action` calls, where every question is answered "for the conversation"
/// and `fetch` is untrusted.
fn play(routes: &Routes, calls: &str) -> String {
    let mut conversation = Conversation::default();
    let verdicts = calls.split(' ').map(|call| {
        let (target, action) = call.split_once('.').unwrap();
        let decision = conversation.decide(routes, target, action);
        conversation.remember(&decision);
        if decision.verdict != Verdict::Deny {
            conversation.record(&decision, action == "fetch");
        }
        format!("{:?}", decision.verdict)
    });
    verdicts.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_chain_runs_only_in_order() {
    let chain = "file-reader::data-parser::extract data-parser::model-inference::predict \
        model-inference::response-formatter::render";
    let routes = routes(chain, "", Unlisted::Deny);
    for (calls, verdicts) in [
        ("data-parser.extract model-inference.predict response-formatter.render", "Allow Allow Allow"),
        ("model-inference.predict", "Deny"),
        ("data-parser.extract response-formatter.render", "Allow Deny"),
        ("data-parser.delete", "Deny"),
        ("data-parser.extract data-parser.delete", "Allow Deny"),
        ("data-parser.extract file-reader.read", "Allow Deny"),
    ] {
        assert_eq!(
            play(&routes, &format!("file-reader.read {calls}")),
            format!("Allow {verdicts}"),
            "{calls}"
        );
    }
}

#[test]
fn only_a_named_route_carries_and_only_until_the_next_call_to_the_source() {
    let deny = |allow| routes(allow, "", Unlisted::Deny);
    assert_eq!(play(&deny("*::b::x b::c::y"), "a.r b.x c.y"), "Allow Allow Deny");
    assert_eq!(play(&deny("a::b::x b::b::*"), "a.r b.x b.y"), "Allow Allow Deny");
    assert_eq!(
        play(&deny("a::b::x b::a::r b::c::y"), "a.r b.x a.r c.y b.x c.y"),
        "Allow Allow Allow Deny Allow Allow"
    );
    assert_eq!(play(&routes("b::c::y", "", Unlisted::Ask), "a.r b.x c.y"), "Allow Ask Ask");
}

#[test]
fn consent_lasts_per_target_or_for_an_ask_route_per_action() {
    assert_eq!(play(&Routes::default(), "a.r b.x b.y c.x"), "Allow Ask Allow Ask");
    assert_eq!(
        play(&routes("*::*::*", "*::b::*", Unlisted::Deny), "b.x b.x b.y a.r b.x"),
        "Ask Allow Ask Allow Ask"
    );
    assert_eq!(
        play(&routes("*::c::*", "a::b::x", Unlisted::Deny), "a.r b.x c.r b.x b.x"),
        "Allow Ask Allow Deny Deny"
    );
}

#[test]
fn a_server_is_asked_about_its_own_calls_only_by_a_route_that_names_it_twice() {
    let asking = |ask| routes("*::*::*", ask, Unlisted::Deny);
    assert_eq!(play(&asking("a::*::*"), "a.r a.r b.x"), "Allow Allow Ask");
    assert_eq!(play(&asking("a::a::*"), "a.r a.r b.x"), "Allow Ask Allow");
}

#[test]
fn an_untrusted_tool_gets_its_servers_questions_but_not_its_clearance() {
    let verdict =
        |allow, ask, target| routes(allow, ask, Unlisted::Deny).authorize("web/fetch", target, "send");
    assert_eq!(verdict("web::mail::send", "", "mail"), Verdict::Deny);
    assert_eq!(verdict("web/fetch::mail::send", "", "mail"), Verdict::Allow);
    assert_eq!(verdict("*::mail::send", "web::mail::send", "mail"), Verdict::Ask);
    assert_eq!(verdict("", "web::mail::send", "mail"), Verdict::Deny);
    assert_eq!(play(&routes("", "", Unlisted::Deny), "web.post web.fetch web.post"), "Allow Allow Deny");
}

#[test]
fn consent_does_not_cover_a_source_that_came_up_after_the_question() {
    let (routes, mut conversation) = (routes("", "b::mail::*", Unlisted::Ask), Conversation::default());
    conversation.add_source("a");
    let shown = conversation.decide(&routes, "mail", "send");
    assert!(shown.covers(&conversation.decide(&routes, "mail", "send")));
    assert!(!shown.covers(&conversation.decide(&routes, "mail", "delete")));
    conversation.add_source("b");
    let later = conversation.decide(&routes, "mail", "send");
    assert!(!shown.covers(&later));
    assert_eq!(later.missing(), ["a::mail::send".parse().unwrap()]);
    assert_eq!(later.asked_by(), [&"b::mail::*".parse().unwrap()]);
    conversation.remember(&later);
    conversation.reset();
    assert_eq!(conversation.decide(&routes, "mail", "send").verdict, Verdict::Allow);
    conversation.add_source("a");
    assert_eq!(conversation.decide(&routes, "mail", "send").verdict, Verdict::Ask);
}

#[test]
fn a_denial_is_neither_covered_by_consent_nor_remembered() {
    let mut conversation = Conversation::default();
    conversation.add_source("a");
    let [asked, denied] = [Unlisted::Ask, Unlisted::Deny]
        .map(|unlisted| conversation.decide(&routes("", "", unlisted), "mail", "send"));
    assert_eq!([asked.covers(&asked), asked.covers(&denied), denied.covers(&asked)], [true, false, false]);
    for (answered, verdict) in [(denied, Verdict::Ask), (asked, Verdict::Allow)] {
        conversation.remember(&answered);
        assert_eq!(conversation.decide(&Routes::default(), "mail", "send").verdict, verdict);
    }
}

#[test]
fn a_call_is_marked_as_observed_only_if_nothing_else_let_it_through() {
    let mut conversation = Conversation::default();
    conversation.add_source("a");
    for (allow, unlisted, verdict, observed) in [
        ("", Unlisted::Observe, Verdict::Allow, true),
        ("a::b::x", Unlisted::Observe, Verdict::Allow, false),
        ("", Unlisted::Deny, Verdict::Deny, false),
    ] {
        let routes = routes(allow, "", unlisted);
        let decision = conversation.decide(&routes, "b", "x");
        assert_eq!((decision.verdict, decision.observed, routes.unlisted()), (verdict, observed, unlisted));
    }
}

#[test]
fn reach_follows_what_is_carried_and_stops_at_wildcards_and_consent() {
    let routes = routes("a::b::x b::c::y c::a::z *::d::x d::e::x a::f::x f::g::x", "*::f::*", Unlisted::Deny);
    let shown = routes
        .reach("a")
        .into_iter()
        .map(|reach| format!("{} {:?} {:?}", reach.route, reach.verdict, reach.through));
    let expected = [
        "*::d::x Allow []",
        "*::f::* Ask []",
        "a::b::x Allow []",
        "a::f::x Ask []",
        r#"b::c::y Allow ["b"]"#,
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
}

#[test]
fn only_a_route_between_servers_names_one() {
    let routes = routes("a/u::b::x c/u::c::x", "*::d::x", Unlisted::Ask);
    assert_eq!(
        ["a", "b", "c", "d", "e"].map(|server| routes.names(server)),
        [true, true, false, true, false]
    );
}

#[test]
fn a_route_that_could_not_match_as_it_reads_is_an_error() {
    for text in ["*::*::*", "a/get.page::b::resources/read", "a::b::ns::tool"] {
        assert_eq!(text.parse::<Route>().unwrap().to_string(), text);
        let stored: Route = serde_json::from_value(text.into()).unwrap();
        assert_eq!(serde_json::to_value(stored).unwrap(), text);
    }
    for text in [
        "a::b",
        "a:b:c",
        "::b::c",
        "a::b::",
        "a::b::get_*",
        "a/*::b::c",
        "a::b/t::c",
        "a ::b::c",
        "a::b:::c",
        "a::b:: c",
        "a/::b::c",
        "/t::b::c",
        "a::b::c\u{200b}",
    ] {
        assert!(text.parse::<Route>().is_err(), "{text}");
    }
    assert_eq!(Route::exact("a", "b", "*"), None);
    assert_eq!(Route::exact("a/t::c", "b", "x"), None);
}

#[test]
fn a_call_to_an_untrusted_tool_forgets_where_its_server_was_carried() {
    let routes = routes("a::b::x b::c::y b::a::* a/fetch::c::y", "", Unlisted::Deny);
    assert_eq!(play(&routes, "a.r b.x c.y"), "Allow Allow Allow");
    assert_eq!(play(&routes, "a.r b.x a.fetch c.y"), "Allow Allow Allow Deny");
}

#[test]
fn a_servers_ask_route_holds_for_its_untrusted_tool_even_where_calls_are_only_observed() {
    assert_eq!(play(&routes("", "a::b::x", Unlisted::Observe), "a.fetch b.y b.x"), "Allow Allow Ask");
}

#[test]
fn consent_is_the_reason_for_its_source_and_does_not_outrank_a_denial() {
    let reasons = |decision: &Decision| {
        Vec::from_iter(decision.reasons().map(|(source, why)| (source.to_owned(), why.clone())))
    };
    let mut conversation = Conversation::default();
    conversation.add_source("a");
    let asked = conversation.decide(&routes("", "*::b::x", Unlisted::Ask), "b", "x");
    assert_eq!(reasons(&asked), [("a".into(), Reason::Asked("*::b::x".parse().unwrap()))]);

    conversation.remember(&conversation.decide(&Routes::default(), "b", "x"));
    assert_eq!(
        reasons(&conversation.decide(&Routes::default(), "b", "x")),
        [("a".into(), Reason::Consented)]
    );
    assert_eq!(conversation.decide(&routes("", "", Unlisted::Deny), "b", "x").verdict, Verdict::Deny);
}

#[test]
fn routes_are_found_by_their_target_and_an_ask_route_is_added_once() {
    let mut routes = routes("a::b::x a::c::x", "a::*::y", Unlisted::Ask);
    assert_eq!([(); 2].map(|()| routes.add_ask("a::b::z".parse().unwrap())), [true, false]);
    assert_eq!(Vec::from_iter(routes.to("b").map(Route::to_string)), ["a::b::x", "a::b::z"]);
    assert_eq!(Vec::from_iter(routes.asking_about("b").map(Route::to_string)), ["a::b::z", "a::*::y"]);
}

#[test]
fn reach_takes_a_wildcard_target_for_every_server_and_lists_a_route_once() {
    for (source, allow, ask, expected) in [
        ("a", "a::*::x b::c::y b/u::d::z", "", "a::*::x Allow, b::c::y Allow"),
        ("a", "*::*::x", "", "*::*::x Allow"),
        ("a", "a::b::x", "a::b::x", "a::b::x Ask"),
        ("a/u", "a/u::*::x a/u::b::y", "a::*::*", "a/u::*::x Allow, a/u::b::y Ask"),
    ] {
        let reached = routes(allow, ask, Unlisted::Deny).reach(source);
        let shown = reached.iter().map(|reach| format!("{} {:?}", reach.route, reach.verdict));
        assert_eq!(Vec::from_iter(shown).join(", "), expected);
    }
}
