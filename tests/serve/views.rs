//! MCP Apps: a tool's view is read whole, and can call its own server.

use serde_json::{Value, json};

use super::{ERAS, Host, assert_fails, each, lab, marionette};
use crate::support::{Era, Lab, installs, text_of};

fn host(lab: &Lab, command: &str, era: Era) -> (Host, Value) {
    let ui = json!({"mimeTypes": ["text/html;profile=mcp-app"]});
    let mut host = Host::with(lab, command, era, json!({"extensions": {"io.modelcontextprotocol/ui": ui}}));
    let tools = host.request("tools/list", json!({}))["result"]["tools"].take();
    (host, tools)
}

fn with_view(lab: &Lab, name: &str, tools: &[&str]) {
    let definition = json!({"_meta": {"ui": {"resourceUri": "ui://same/view.html"}}});
    marionette(lab, name, json!({"tools": tools, "definition": definition})).install();
}

#[test]
fn the_official_example_works_under_run_and_serve() {
    let lab = lab(&["other"], "");
    let server = installs::app_server();
    let html = lab.read(
        server.tree.join("node_modules/@modelcontextprotocol/server-basic-vanillajs/dist/mcp-app.html"),
    );
    lab.tool("app").server(server).install();
    for command in ["run app", "serve"] {
        let (mut host, tools) = host(&lab, command, Era::Legacy);
        let uri = &tools[0]["_meta"]["ui"]["resourceUri"];
        assert!(
            uri.as_str().unwrap().starts_with("ui://") && *uri == tools[0]["_meta"]["ui/resourceUri"],
            "{tools}"
        );
        let contents = host.request("resources/read", json!({"uri": uri}))["result"]["contents"].take();
        assert_eq!(each(&contents, "uri"), json!([uri]), "{command}");
        assert!(contents[0]["text"] == html, "{command} changed the view");
        assert_eq!(host.request("resources/list", json!({}))["result"]["resources"][0]["uri"], *uri);

        // This is the call that the view makes.
        assert!(each(&tools, "name").as_array().unwrap().contains(&json!("get-time")), "{tools}");
        assert!(host.call("get-time", json!({}))["result"]["structuredContent"]["time"].is_string());
    }
}

#[test]
fn two_servers_keep_their_views_apart_and_a_shared_bare_name_leads_to_neither() {
    let lab = lab(&["plain"], "allow = ['*::*::*']");
    with_view(&lab, "a", &["show", "read"]);
    with_view(&lab, "b", &["show"]);
    for era in ERAS {
        let (mut host, tools) = host(&lab, "serve", era);
        for (at, server) in [(0, "a"), (2, "b")] {
            let read =
                host.request("resources/read", json!({"uri": tools[at]["_meta"]["ui"]["resourceUri"]}));
            assert_eq!(read["result"]["contents"][0]["text"], server);
        }
        assert_fails(&host.request("resources/read", json!({"uri": "ui://same/view.html"})), "no server has");
        assert_eq!(text_of(&host.call("read", json!({}))["result"]), "a read");
        host.is_denied("show", "no server has");
        host.is_denied("send", "no server has");

        let is_bare = |tool: &&Value| !tool["name"].to_string().contains("__");
        let bare: Vec<_> = tools.as_array().unwrap().iter().filter(is_bare).collect();
        assert_eq!(each(&json!(bare), "_meta"), json!([{"ui": {"visibility": ["app"]}}]));
        let listed = Host::new(&lab, "serve", era).request("tools/list", json!({}))["result"]["tools"].take();
        assert_eq!(listed.as_array().unwrap().iter().filter(is_bare).count(), 0);
    }
}

#[test]
fn an_allowed_call_brings_one_read_of_its_view_and_the_views_calls_take_routes() {
    let lab = lab(&["web"], "allow = ['web::app::show']\nunlisted = 'deny'");
    with_view(&lab, "app", &["show", "save"]);
    let (mut host, tools) = host(&lab, "serve", Era::Legacy);
    let view = json!({"uri": tools[0]["_meta"]["ui"]["resourceUri"]});
    host.passes(&["web__fetch", "app__show"]);
    assert_eq!(host.request("resources/read", view.clone())["result"]["contents"][0]["text"], "app");
    assert_fails(&host.request("resources/read", view), "web::app::resources/read");
    host.is_denied("save", "web::app::save");
}

#[test]
fn a_route_that_asks_about_reads_holds_for_a_view() {
    let lab = lab(&[], "ask = ['*::app::resources/read']");
    with_view(&lab, "app", &["show"]);
    let (mut host, tools) = host(&lab, "serve", Era::Legacy);
    host.passes(&["app__show"]);
    let view = json!({"uri": tools[0]["_meta"]["ui"]["resourceUri"]});
    assert_fails(&host.request("resources/read", view), "app::resources/read");
}

/// The official PDF viewer has such a string.
#[test]
fn a_control_character_in_a_views_script_keeps_its_meaning() {
    let lab = lab(&[], "");
    let html = "<script>f(\"\u{17}\u{1b}[0m\")</script>";
    let view = json!({"uri": "ui://a/view.html", "mimeType": "text/html;profile=mcp-app", "text": html});
    marionette(&lab, "a", json!({"replies": {"resources/read": {"result": {"contents": [view]}}}})).install();
    for command in ["run a", "serve"] {
        let read =
            Host::new(&lab, command, Era::Legacy).request("resources/read", json!({"uri": view["uri"]}));
        assert_eq!(
            each(&read["result"]["contents"], "text"),
            json!([r#"<script>f("\u0017\u001b[0m")</script>"#])
        );
    }
}
