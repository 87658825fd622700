//! What other tests rely on: this machine's programs, and the SDK drivers with no `mcp-verify` between.

use serde_json::json;

use crate::support::{Client, Lab, call, get_prompt, installs, read_resource, text_of};

#[test]
#[cfg(target_os = "linux")]
fn this_machine_has_what_the_tests_need() {
    assert_eq!(installs::missing(), None);
}

#[test]
fn each_driver_takes_every_kind_of_step_and_gives_its_scripted_answers() {
    let lab = Lab::new();
    let everything = installs::everything_server();
    let (runtime, script) = everything.command.split_once(' ').unwrap();
    let mut server = lab.program(runtime, "");
    server.arg(everything.tree.join(script));
    let sampled =
        json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "sampled-text"}});
    let steps = [
        read_resource("demo://resource/dynamic/text/1"),
        get_prompt("args-prompt", json!({"city": "Lisbon"})),
        get_prompt("absent", json!({})),
        call("trigger-sampling-request", json!({"prompt": "hi"})),
        call("trigger-elicitation-request", json!({})),
        call("get-roots-list", json!({})),
    ];

    for client in Client::all() {
        let transcript = client
            .answering("sampling", sampled.clone())
            .answering("elicitation", json!({"action": "decline"}))
            .answering("roots", json!({"roots": [{"uri": "file:///scripted-root"}]}))
            .run(&server, &steps);
        let results = &transcript.results;
        assert!(results[0]["contents"][0]["text"].is_string(), "{}", results[0]);
        assert!(results[1]["messages"].to_string().contains("Lisbon"), "{}", results[1]);
        assert_eq!(results[2]["error"]["code"], -32602);
        for (result, answer) in results[3..].iter().zip(["sampled-text", "decline", "scripted-root"]) {
            assert!(text_of(result).contains(answer), "{result}");
        }
        assert!(transcript.asked.iter().any(|request| request["method"] == "sampling/createMessage"));
        assert!(transcript.stderr.contains("Starting"), "{}", transcript.stderr);
    }
}
