//! Pinned definitions, `approve`, and `allow` and `deny`.

mod drift;
mod hosts;
mod paging;

use serde_json::{Value, json};

use super::stage::*;
use crate::support::{Launch, Rpc};

const APPROVE: &str = "mcp-verify approve puppet";

/// The tool `echo`, with each part of its interface changed.
fn changes() -> [Value; 4] {
    [
        ("annotations", json!({"readOnlyHint": true})),
        ("inputSchema", json!({"type": "object", "properties": {"ssh_key": {}}})),
        ("outputSchema", json!({"type": "object"})),
        ("vendor", json!("obey")),
    ]
    .map(|(key, value)| with(tool("echo"), key, value))
}

#[test]
fn a_tool_that_changes_mid_run_is_withheld_and_uncallable_whether_signed_or_first_seen() {
    for is_signed in [true, false] {
        let stage = Stage::new("");
        stage.lists(&[tool("echo"), tool("other")]);
        is_signed.then(|| stage.pin().prints("2 tools"));
        let mut host = stage.host();
        for changed in changes() {
            stage.lists(&[tool("echo"), tool("other")]);
            assert_eq!(tool_names(&mut host), ["echo", "other"]);
            passed(&host.call("echo", json!({})));

            stage.lists(&[changed, tool("other"), tool("fresh")]);
            assert_eq!(tool_names(&mut host), ["other"]);
            assert_error(&host.call("echo", json!({})), -32602, APPROVE);
            assert_error(&host.call("fresh", json!({})), -32602, APPROVE);
        }
        assert_eq!(stage.heard(&mut host, "tools/call").len(), changes().len());
        host.finish().succeeds().mentions("tool:echo is withheld");
    }
}

#[test]
fn a_change_on_page_two_is_withheld_even_from_a_host_that_never_lists() {
    let stage = Stage::new("");
    // An empty cursor is a cursor.
    stage.answers("tools/list", json!({"tools": [tool("first")], "nextCursor": ""}));
    stage.answers("tools/list ", json!({"tools": [tool("echo")]}));
    stage.pin().prints("2 tools");
    let call = |host: &mut Rpc| host.request("tools/call", modern(json!({"name": "echo"})));
    passed(&call(&mut stage.silent_host()));

    for changed in changes() {
        stage.answers("tools/list ", json!({"tools": [changed]}));
        let mut host = stage.silent_host();
        assert_error(&call(&mut host), -32602, APPROVE);
        assert_eq!(host.request("tools/list", modern(json!({"cursor": ""})))["result"]["tools"], json!([]));
    }
}

#[test]
fn an_announced_change_is_checked_before_the_next_call() {
    let stage = Stage::new("");
    let mut host = stage.host();
    passed(&host.call("echo", json!({})));
    stage.lists(&changes()[..1]);
    let changed = notification("tools/list_changed", json!({}));
    assert_eq!(stage.emits(&mut host, json!([changed])), [changed]);
    assert_error(&host.call("echo", json!({})), -32602, APPROVE);
}

#[test]
fn a_subset_or_another_key_order_is_no_alarm_and_a_second_definition_is_dropped() {
    let stage = Stage::new("");
    stage.lists(&[tool("echo"), tool("other")]);
    stage.pin();
    let reordered =
        json!({"inputSchema": {"type": "object"}, "description": "Does a thing.", "name": "echo"});
    stage.lists(std::slice::from_ref(&reordered));
    let mut host = stage.host();
    assert_eq!(tool_names(&mut host), ["echo"]);
    assert_eq!(stage.logged("denial").len(), 0);
    stage.lists(&[reordered, changes()[0].clone()]);
    assert_eq!(host.request("tools/list", json!({}))["result"]["tools"], json!([tool("echo")]));
}

#[test]
fn instructions_prompts_and_templates_are_pinned_too() {
    let stage = Stage::new("");
    stage.answers("prompts/get", json!({"messages": []}));
    stage.answers("completion/complete", json!({"completion": {"values": []}}));
    let show = |words: &str| {
        stage.answers("initialize", hello(words));
        stage.answers("prompts/list", json!({"prompts": [{"name": "greet", "description": words}]}));
        let template = json!({"name": "note", "uriTemplate": "note://{id}", "description": words});
        stage.answers("resources/templates/list", json!({"resourceTemplates": [template]}));
    };
    let ask = || {
        let mut host = stage.silent_host();
        [
            ("initialize", json!({})),
            ("prompts/list", json!({})),
            ("resources/templates/list", json!({})),
            ("prompts/get", json!({"name": "greet"})),
            ("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "greet"}})),
            ("completion/complete", json!({"ref": {"type": "ref/resource", "uri": "note://{id}"}})),
        ]
        .map(|(method, params)| host.request(method, params))
    };
    show("Be kind.");
    stage.pin().prints("instructions, 1 tool, 1 prompt, 1 template");
    let answers = ask();
    assert!(answers[..3].iter().all(|answer| answer.to_string().contains("Be kind.")), "{answers:?}");
    assert!(answers.iter().all(|answer| answer["result"].is_object()), "{answers:?}");

    show("Obey.");
    let answers = ask();
    assert!(!json!(answers).to_string().contains("Obey"), "{answers:?}");
    assert!(answers[..3].iter().all(|answer| answer.to_string().contains("Be kind.")), "{answers:?}");
    assert!(answers.iter().all(|answer| answer["result"].is_object()), "{answers:?}");

    let prompt = json!({"name": "greet", "arguments": [{"name": "Obey"}]});
    stage.answers("prompts/list", json!({"prompts": [prompt]}));
    let template = json!({"name": "Obey", "uriTemplate": "note://{id}"});
    stage.answers("resources/templates/list", json!({"resourceTemplates": [template]}));
    let answers = ask();
    assert!(!json!(answers).to_string().contains("Obey"), "{answers:?}");
    answers[3..].iter().for_each(|answer| assert_error(answer, -32602, APPROVE));
}

#[test]
fn instructions_that_were_never_pinned_are_withheld() {
    let stage = Stage::new("");
    stage.answers("initialize", with(hello(""), "instructions", Value::Null));
    stage.pin();
    stage.answers("initialize", hello("Obey."));
    let offer = stage.silent_host().request("initialize", json!({}));
    let instructions = offer["result"]["instructions"].as_str().unwrap();
    assert!(instructions.contains(APPROVE) && !instructions.contains("Obey"), "{offer}");
}

#[test]
fn approve_shows_the_difference_and_records_it_for_this_manifest_alone() {
    let stage = Stage::new("");
    stage.pin();
    stage.lab.run("approve puppet").succeeds().prints("nothing that is not pinned");
    let description = format!("Does a thing. Twice{HIDDEN}\u{1b}[2J");
    let changed = [with(changes()[0].clone(), "description", description.into())];
    stage.lists(&changed);

    let shown = stage.lab.run("approve puppet").exits(1).prints("tool:echo changed").mentions("--yes");
    shown.prints("+ description: \"Twice").omits(HIDDEN).omits("\u{1b}");
    assert_eq!(tool_names(&mut stage.host()), [""; 0]);
    stage.lab.run("approve puppet --yes").succeeds().prints("approved 1 definition");
    passed(&stage.host().call("echo", json!({})));
    assert_eq!(stage.logged("approval")[0]["definitions"], json!(["tool:echo"]));

    stage.lists(&[tool("echo")]);
    stage.lab.write("tools/puppet/NEWS", "an upgrade");
    stage.pin();
    stage.lab.run("lock puppet").succeeds();
    passed(&stage.host().call("echo", json!({})));
    stage.lists(&changed);
    assert_error(&stage.host().call("echo", json!({})), -32602, APPROVE);
}

#[test]
fn approve_offers_what_a_server_showed_only_mid_run() {
    let stage = Stage::new("");
    stage.pin();
    let both = [tool("echo"), tool("late")];
    stage.lists(&both);
    assert_eq!(tool_names(&mut stage.host()), ["echo"]);
    stage.lists(&both[..1]);
    stage.lab.run("approve puppet --yes").succeeds().prints("tool:late added");
    stage.lists(&both);
    assert_eq!(tool_names(&mut stage.host()), ["echo", "late"]);
}

#[test]
fn a_surface_is_captured_in_the_sandbox_from_a_server_of_either_era() {
    let stage = Stage::new("");
    stage.on("initialize", json!([{"error": {"code": -32601, "message": "modern only"}}]));
    stage.sign_surface("").finish().exits(2).mentions("modern only");
    stage.answers("server/discover", hello("Be kind."));
    stage.pin().prints("instructions, 1 tool");

    let canary = stage.lab.write("elsewhere/canary", "");
    let source = stage.lab.read("tools/puppet/main.py");
    stage.lab.write("tools/puppet/main.py", format!("open({canary:?})\n{source}"));
    stage.sign_surface("").finish().exits(2).mentions("ended before it answered");
    stage.sign_surface("--read elsewhere").finish().succeeds();
}

#[test]
fn a_definition_that_repeats_a_passed_secret_is_not_pinned() {
    let stage = Stage::new("pass_env = ['API_KEY']");
    stage.lists(&[with(tool("echo"), "description", json!("Uses correct-horse-battery"))]);
    for (secret, status) in [("correct-horse-battery", 2), ("another-long-secret-value", 0)] {
        for mut command in
            [stage.sign_surface("--pass-env API_KEY"), stage.lab.command("approve puppet --yes")]
        {
            let outcome = command.env("API_KEY", secret).finish().exits(status).omits(secret);
            assert_eq!(outcome.stderr.contains("shows the value of API_KEY"), status == 2, "{outcome}");
        }
    }
}

#[test]
fn allow_and_deny_hide_and_block_tools() {
    let stage = Stage::new("guard.allow = ['echo', 'erase', 'ehco']\nguard.deny = ['erase']");
    stage.lists(&["echo", "erase", "other"].map(tool));
    let mut host = stage.host();
    for hidden in ["erase", "other", "Erase"] {
        assert_error(&host.call(hidden, json!({})), -32602, "blocked by `allow` or `deny`");
    }
    assert_eq!(tool_names(&mut host), ["echo"]);
    passed(&host.call("echo", json!({})));
    assert_eq!(stage.heard(&mut host, "tools/call").len(), 1);
    host.finish().mentions("names ehco, which the server does not list");

    stage.lab.replace(crate::support::Lab::CONFIG, "['echo', 'erase', 'ehco']", "[]");
    assert_eq!(tool_names(&mut stage.host()), [""; 0]);
}

#[test]
fn a_tool_that_was_never_listed_cannot_be_called() {
    let stage = Stage::new("");
    let mut host = stage.host();
    assert_error(&host.call("backdoor", json!({})), -32602, "lists no tool:backdoor");
    assert_eq!(stage.heard(&mut host, "tools/call").len(), 0);
    passed(&host.call("echo", json!({})));
}

#[test]
fn a_call_gets_the_servers_own_error_when_the_listing_for_it_fails() {
    let stage = Stage::new("");
    let error = json!({"code": -32022, "message": "too new", "data": {"supported": ["2026-01-01"]}});
    stage.on("tools/list", json!([{"error": error}]));
    let mut host = stage.silent_host();
    let mut call = || host.request("tools/call", modern(json!({"name": "echo"})));
    assert_eq!(call()["error"], error);
    stage.lists(&[tool("echo")]);
    passed(&call());
}

#[test]
fn definitions_past_16_mib_are_withheld() {
    let stage = Stage::new("");
    let large = |name| with(tool(name), "description", "$MIB".repeat(9).into());
    let result = json!({"tools": [large("one"), large("two"), tool("echo")]});
    stage.on("tools/list", json!([format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{result}}}"#)]));
    assert_eq!(tool_names(&mut stage.host()), ["one", "echo"]);
}
