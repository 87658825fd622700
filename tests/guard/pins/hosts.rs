//! Servers that show other definitions to other hosts.

use serde_json::{Value, json};

use super::*;
use crate::support::{Client, Era, Lab, Sdk, call, list, sdk, text_of};

const SERVER: &str = include_str!("../../fixtures/sdk_eras.mjs");

#[test]
fn a_modern_host_gets_the_tools_of_its_own_era() {
    let lab = Lab::new();
    sdk::add_node(&lab, SERVER);
    let steps = [list("tools"), call("names", json!({})), call("only_modern", json!({}))];
    let transcript = Client::new(Sdk::TypeScript2, Era::Modern).run(&lab.command("run sdk"), &steps);
    assert_eq!(names(&transcript.results[0]["tools"]), ["names", "only_modern"]);
    assert_eq!(transcript.results[1]["structuredContent"], json!(["a"]));
    assert_eq!(text_of(&transcript.results[2]), "modern");
    lab.run("approve sdk").succeeds().prints("nothing that is not pinned");
}

#[test]
fn each_host_gets_what_the_bare_server_shows_for_its_capabilities() {
    let lab = Lab::new();
    sdk::add_node(&lab, SERVER);
    let ui = json!({"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}});
    for capabilities in [json!({}), json!({"extensions": ui}), json!({"elicitation": {}})] {
        let bare = lab.program(crate::support::installs::require("node"), "sdk/server.mjs");
        let [bare, guarded] = [bare, lab.command("run sdk")].map(|server| {
            let mut host = Rpc::start(server);
            let client = json!({"name": "host", "version": "1"});
            let hello =
                json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client});
            host.request("initialize", hello);
            host.send(&notification("initialized", json!({})));
            host.request("ping", json!({}));
            host.request("tools/list", json!({}))["result"]["tools"].take()
        });
        assert_eq!(names(&guarded), ["names", "only_legacy", "chart", "erase"]);
        assert_eq!(guarded, bare);
        assert_eq!(guarded.to_string().contains("ui://chart"), capabilities["extensions"].is_object());
    }
}

#[test]
fn pins_that_were_taken_from_one_legacy_host_serve_the_others() {
    let stage = Stage::new("");
    let names = json!({"type": "array", "items": {"type": "string"}});
    let wrapped = json!({"type": "object", "properties": {"result": names}, "required": ["result"]});
    stage.lists(&[with(tool("names"), "outputSchema", wrapped), tool("chart")]);
    stage.pin();
    let unwrapped = with(tool("names"), "outputSchema", names);
    let viewed = with(tool("chart"), "_meta", json!({"ui": {"resourceUri": "ui://chart"}}));
    stage.lists(&[unwrapped.clone(), viewed]);
    let listing = stage.silent_host().request("tools/list", modern(json!({})));
    assert_eq!(listing["result"]["tools"], json!([unwrapped, tool("chart")]));
}

#[test]
fn approving_what_one_host_was_shown_keeps_the_pin_of_the_others() {
    let stage = Stage::new("");
    stage.lab.run("approve puppet --yes").succeeds();
    let [usual, special, other] = [tool("echo"), changes()[1].clone(), changes()[0].clone()];
    let served = |definition: &Value| {
        stage.lists(std::slice::from_ref(definition));
        stage.host().request("tools/list", json!({}))["result"]["tools"] == json!([definition])
    };
    assert!(!served(&special) && served(&usual));
    stage.lab.run("approve puppet --yes").succeeds().prints("ssh_key");
    assert!(served(&special) && !served(&other) && served(&usual));
    stage.lab.run("approve puppet --yes").succeeds().prints("readOnlyHint");
    assert!(served(&special) && served(&other) && served(&usual));
}

#[test]
fn a_server_that_ignores_or_dies_of_discovery_is_still_pinned() {
    for steps in [json!([]), json!([{"exit": 1}])] {
        let stage = Stage::new("");
        stage.on("server/discover", steps);
        stage.pin().prints("instructions, 1 tool");
        passed(&stage.host().call("echo", json!({})));
    }
}
