//! The HTTP+SSE transport of 2024-11-05.

use serde_json::json;

use super::{assert_fails, begin, cancel, greet, notified};
use crate::support::{Client, Era, HttpServer, Lab, Rpc, Sdk, call, text_of};

#[test]
fn clients_use_the_sdks_server_by_the_name_localhost() {
    let lab = Lab::new();
    let mut server = HttpServer::python(&lab, "--sse");
    lab.run(&format!("add {} --name old --yes", server.url.replace("127.0.0.1", "localhost")))
        .succeeds()
        .prints("greet");
    for (sdk, era) in [(Sdk::TypeScript1, Era::Legacy), (Sdk::Python, Era::Auto)] {
        let name = json!({"action": "accept", "content": {"name": "Ada"}});
        let client = Client::new(sdk, era).answering("elicitation", name);
        let results = client.run(&lab.command("run old"), &[call("greet", json!({}))]).results;
        assert_eq!(text_of(&results[0]), "Hello, Ada", "{client:?}");
    }
    let mut rpc = Rpc::initialized(lab.command("run old"));
    begin(&rpc, "tools/call", json!({"name": "wait", "_meta": {"progressToken": "p"}}));
    notified(&mut rpc, "notifications/progress");
    cancel(&rpc);
    server.report(|report| report == "cancelled");
    rpc.finish().succeeds();
}

#[test]
fn a_stream_that_ends_fails_its_requests_and_the_next_one_opens_a_new_session() {
    let lab = Lab::new();
    let server = HttpServer::python(&lab, "--sse");
    server.install(&lab, "old", "");
    let mut rpc = Rpc::initialized(lab.command("run old"));
    assert_fails(&rpc.call("add", json!({"a": 0, "b": 987654321})), "may or may not have run");
    assert_eq!(text_of(&rpc.call("add", json!({"a": 1, "b": 2}))["result"]), "3");
}

#[test]
fn an_endpoint_on_another_origin_is_sent_nothing() {
    let lab = Lab::new();
    let other = HttpServer::hostile(&lab);
    let server = HttpServer::python(&lab, &format!("--sse --endpoint {}", other.at("")));
    server.install(&lab, "old", "");
    assert_fails(&greet(&mut Rpc::start(lab.command("run old"))), "another origin");
    assert!(other.finish().is_empty());
}
