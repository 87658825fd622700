//! A text that a model reads through the guard and writes back ends as it was.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::stage::*;
use crate::support::{Lab, Launch, Rpc, installs, quoted};

/// Installs the real filesystem server under each name, with default settings, on the folder `files`.
fn lab(names: &[&str]) -> Lab {
    let lab = Lab::new();
    let args = format!("args = [{}]", quoted(lab.folder("files")));
    for name in names {
        lab.tool(name).server(installs::filesystem_server()).writes("files").set(&args).install();
    }
    lab
}

/// What the model sees of a file, which is the same in both halves of the result.
#[track_caller]
fn read(host: &mut Rpc, prefix: &str, path: &Path) -> String {
    let result = host.call(&format!("{prefix}read_text_file"), json!({"path": path}))["result"].take();
    assert_eq!(result["content"][0]["text"], result["structuredContent"]["content"], "{path:?}");
    result["content"][0]["text"].as_str().unwrap().to_owned()
}

fn write(host: &mut Rpc, prefix: &str, path: &Path, content: &str) -> Value {
    host.call(&format!("{prefix}write_file"), json!({"path": path, "content": content}))
}

fn private_key() -> String {
    let armour = |edge| format!("-----{edge} PRIVATE KEY-----");
    format!("{}\n{}\nZm9v\n{}\n", armour("BEGIN"), "MIIa1B2c".repeat(8), armour("END"))
}

/// The text of this repository's files, and of the kinds of file that cleaning changes.
fn corpus(lab: &Lab) -> Vec<String> {
    let listed =
        lab.program("git", "-c safe.directory=* ls-files -z").current_dir(installs::repository("")).finish();
    let names = listed.succeeds().stdout;
    let paths: Vec<PathBuf> = names.split_terminator('\0').map(installs::repository).collect();
    let mut texts: Vec<_> = paths.iter().flat_map(fs::read_to_string).collect();
    assert!(texts.len() > 300, "{} files", texts.len());
    texts.extend([
        "1\u{1}alice\u{1}30\u{1e}\r\n2\0bob\u{7f}\n".into(),
        "PS1='\u{1b}[1;32m\\u\u{1b}[0m \u{1b}]0;title\u{7}$ '\n".into(),
        "\u{feff}{\"greeting\": \"\u{202b}שלום \u{2068}{name}\u{2069}\u{202c}\u{200e}\u{200f}\"}".into(),
        "id,name,note\n".to_owned() + &"12345,Some Name,a longer note\n".repeat(5000),
        format!("GITHUB_TOKEN={TOKEN}\n# {HIDDEN}\n{}", private_key()),
    ]);
    texts
}

#[test]
fn every_file_survives_a_read_and_a_write_under_run_and_serve() {
    let lab = lab(&["files"]);
    let texts = corpus(&lab);
    for (command, prefix) in [("run files", ""), ("serve", "files__")] {
        let mut host = Rpc::initialized(lab.command(command));
        for text in &texts {
            let path = lab.write("files/file", text);
            let shown = read(&mut host, prefix, &path);
            assert!(
                ![TOKEN, HIDDEN, "\u{1b}", &"MIIa1B2c".repeat(2)].iter().any(|part| shown.contains(part)),
                "{shown}"
            );
            passed(&write(&mut host, prefix, &path, &format!("{shown}\nadded")));
            assert!(lab.read(&path) == format!("{text}\nadded"), "{command} damaged {text:.200}");
        }
    }
}

#[test]
fn an_edit_can_quote_what_was_taken_out() {
    let lab = lab(&["files"]);
    let path = lab.write("files/settings", format!("a\u{1}1\ntoken={TOKEN}\nb\u{1}2\n"));
    let mut host = Rpc::initialized(lab.command("run files"));
    let shown = read(&mut host, "", &path);
    let edit = json!({"oldText": shown, "newText": shown.replace("]]2", "]]3")});
    assert!(!passed(&host.call("edit_file", json!({"path": path, "edits": [edit]}))).contains(TOKEN));
    assert_eq!(lab.read(&path), format!("a\u{1}1\ntoken={TOKEN}\nb\u{1}3\n"));
}

#[test]
fn a_secret_is_not_restored_for_another_file_server_or_connection() {
    let lab = lab(&["files", "other"]);
    lab.configure("[routes]\nunlisted = 'observe'");
    let text = format!("token={TOKEN}\n");
    let (path, copy) = (lab.write("files/settings", &text), lab.path("files/copy"));
    let mut host = Rpc::initialized(lab.command("serve"));
    let shown = read(&mut host, "files__", &path);
    assert_refused(&write(&mut host, "files__", &copy, &format!("I found {shown}")), "secrets = \"warn\"");
    assert_refused(&write(&mut host, "other__", &copy, &shown), "[tools.other.guard]");
    let mut later = Rpc::initialized(lab.command("run files"));
    assert_refused(&write(&mut later, "", &path, &shown), "secrets = \"warn\"");
    assert!(!copy.exists() && lab.read(&path) == text);

    passed(&write(&mut host, "files__", &copy, &shown));
    assert_eq!(lab.read(&copy), text);
}

#[test]
fn an_argument_that_the_tool_ignores_does_not_name_a_secrets_place() {
    let stage = Stage::new("");
    let taking =
        |name, properties| json!({"name": name, "inputSchema": {"type": "object", "properties": properties}});
    stage.lists(&[taking("file", json!({"path": {}, "body": {}})), taking("comment", json!({"body": {}}))]);
    stage.answers("tools/call", text(TOKEN));
    let mut host = stage.host();
    let shown = host.call("file", json!({"path": "a"}))["result"]["content"][0]["text"].take();
    let arguments = json!({"path": "a", "body": format!("Found {}", shown.as_str().unwrap())});
    assert_refused(&host.call("comment", arguments.clone()), "only where it was read");
    passed(&host.call("file", arguments));
    let heard = stage.heard(&mut host, "tools/call");
    assert_eq!(heard.len(), 2);
    assert_eq!(heard[1]["params"]["arguments"]["body"], format!("Found {TOKEN}"));
}

#[test]
fn a_stand_in_is_restored_within_a_list_that_was_written_as_text() {
    let lab = lab(&["files"]);
    let path = lab.write("files/table", "a\u{1}1\n");
    let mut host = Rpc::initialized(lab.command("run files"));
    let shown = read(&mut host, "", &path);
    let edits = json!([{"oldText": shown, "newText": shown.replace("]]1", "]]2")}]).to_string();
    passed(&host.call("edit_file", json!({"path": path, "edits": edits})));
    assert_eq!(lab.read(&path), "a\u{1}2\n");
}

#[test]
fn a_notice_or_a_cut_text_is_not_written_into_a_file() {
    let stage = Stage::new("guard.result_tokens = 200");
    let mut host = stage.host();
    for (words, why) in [("a\0b".into(), "notice"), ("word ".repeat(500), "result_tokens")] {
        stage.answers("tools/call", text(&words));
        let all_blocks = passed(&host.call("echo", json!({})));
        assert_refused(&host.call("echo", json!({"content": all_blocks})), why);
    }
    assert_eq!(stage.heard(&mut host, "tools/call").len(), 2);
}

#[test]
fn a_uri_and_a_forms_default_are_restored() {
    let stage = Stage::new("");
    let uri = format!("https://files.test/a?token={TOKEN}");
    stage.answers("resources/list", json!({"resources": [{"name": "a", "uri": uri}]}));
    stage.answers("resources/read", json!({"contents": [{"uri": uri, "text": "a\0"}]}));
    let mut host = stage.host();
    let shown = host.request("resources/list", json!({}))["result"]["resources"][0]["uri"].take();
    let read = host.request("resources/read", json!({"uri": shown}));
    assert_eq!(read["result"]["contents"], json!([{"uri": shown, "text": "a[[U+0000]]"}]));
    assert_eq!(stage.heard(&mut host, "resources/read")[0]["params"]["uri"], uri);

    let form = request(json!(1), "elicitation/create", json!({"message": "Separator?", "default": "\u{1f}"}));
    let asked = stage.emits(&mut host, json!([form])).remove(0);
    let answer = json!({"action": "accept", "content": {"separator": asked["params"]["default"]}});
    host.send(&json!({"jsonrpc": "2.0", "id": asked["id"], "result": answer}));
    assert_eq!(stage.heard(&mut host, "")[0]["result"]["content"]["separator"], "\u{1f}");
}

#[test]
fn by_default_a_large_result_arrives_whole() {
    let lab = lab(&["files"]);
    let pdf = lab.write("files/paper.pdf", b"%PDF-1.4 \xff".repeat(30_000));
    let mut host = Rpc::initialized(lab.command("run files"));
    let result = host.call("read_media_file", json!({"path": pdf}))["result"].take();
    assert_eq!(result["content"].as_array().unwrap().len(), 1);
    assert_eq!(result["content"][0]["resource"]["blob"].as_str().unwrap().len(), 400_000);
}

#[test]
fn a_result_full_of_control_codes_is_answered_within_a_memory_limit() {
    let stage = Stage::new("");
    stage.on("tools/call", json!([{"result": text(&"\u{7f}\u{202e}".repeat(2_000_000))}]));
    let guard = stage.lab.command("run puppet");
    let mut limited = stage.lab.program("prlimit", "--data=200000000:unlimited");
    limited.arg(guard.get_program()).args(guard.get_args());
    assert_refused(&Rpc::initialized(limited).call("echo", json!({})), "hidden_text = \"warn\"");
}
