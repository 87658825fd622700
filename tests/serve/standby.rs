//! A server that has a recording is listed without being started, and starts at its first use.

use serde_json::{Value, json};

use super::{ERAS, Host, assert_fails, each, lab, logged, seen};
use crate::support::{Client, Era, Lab, Sdk, call, installs, list, text_of};

const OPEN: &str = "allow = ['*::*::*']";
const LISTS: [&str; 4] = ["tools/list", "prompts/list", "resources/templates/list", "resources/list"];

/// Adds a marionette as a person would. Unless its traits say otherwise, it has no resources.
fn add(lab: &Lab, name: &str, traits: Value) {
    add_and_keep_notes(lab, name, traits, "");
    lab.write(format!("stage/{name}/seen.jsonl"), "");
}

/// Like `add`, with more flags, and keeps the marionette's notes of its trial launches.
fn add_and_keep_notes(lab: &Lab, name: &str, mut traits: Value, more: &str) {
    if traits["uris"].is_null() {
        traits["fails_at"] = "resources/list".into();
    }
    let stage = lab.path("stage").join(name);
    lab.write(stage.join("traits.json"), traits.to_string());
    lab.write(format!("tools/{name}/main.py"), include_str!("../fixtures/marionette.py"));
    let (python, stage) = (installs::python(), stage.display());
    let flags = format!("--command 'python3 main.py' --runtime {} --write {stage}", python.display());
    lab.run(&format!("add tools/{name} --yes --name {name} {flags} {more} -- {name} {stage}")).succeeds();
}

fn starts(lab: &Lab, name: &str) -> usize {
    seen(lab, name, "start").len()
}

fn tools(host: &mut Host) -> Value {
    each(&host.request("tools/list", json!({}))["result"]["tools"], "name")
}

/// All that a host learns when it connects.
fn first_look(host: &mut Host) -> Vec<Value> {
    let ids = LISTS.map(|method| host.begin(method, json!({})));
    let lists = ids.iter().map(|id| host.response(id)["result"].take()).collect();
    [vec![host.offer.clone()], lists].concat()
}

fn listen(host: &mut Host) {
    if host.is_modern {
        host.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
        host.next("notifications/subscriptions/acknowledged");
    }
}

fn set_trait(lab: &Lab, name: &str, key: &str, value: Value) {
    let file = format!("stage/{name}/traits.json");
    let mut traits: Value = serde_json::from_str(&lab.read(&file)).unwrap();
    traits[key] = value;
    lab.write(file, traits.to_string());
}

#[test]
fn a_host_sees_the_same_as_from_running_servers_and_only_one_with_resources_starts() {
    let lab = lab(&[], OPEN);
    add(&lab, "a", json!({"tools": ["z", "y", "x"]}));
    add(&lab, "notes", json!({"uris": ["note:///one"]}));
    let looks = ERAS.map(|era| first_look(&mut Host::new(&lab, "serve", era)));
    assert_eq!([starts(&lab, "a"), starts(&lab, "notes")], [0, 2]);
    assert_eq!(looks[0][1]["tools"][0]["name"], "a__z");
    assert_eq!(each(&looks[1][4]["resources"], "uri"), json!(["mcp-notes+note:///one"]));

    lab.replace(Lab::CONFIG, "[tools.a]\n", "[tools.a]\neager = true\n");
    assert_eq!(ERAS.map(|era| first_look(&mut Host::new(&lab, "serve", era))), looks);
    assert_eq!(starts(&lab, "a"), 2);
}

#[test]
fn calls_that_come_during_the_start_keep_their_order_and_can_be_cancelled() {
    let lab = lab(&[], OPEN);
    add(&lab, "a", json!({}));
    for (era, opening) in [(Era::Legacy, "initialize"), (Era::Modern, "server/discover")] {
        lab.shell("rm -f stage/a/wake; : > stage/a/seen.jsonl");
        set_trait(&lab, "a", "hangs_at", opening.into());
        let mut host = Host::new(&lab, "serve", era);
        listen(&mut host);
        first_look(&mut host);
        if !host.is_modern {
            assert_eq!(host.request("logging/setLevel", json!({"level": "debug"}))["result"], json!({}));
        }
        assert_eq!(starts(&lab, "a"), 0);
        let ids = ["a__read", "a__send", "a__fetch"].map(|tool| host.begin_call(tool, json!({})));
        host.notify("notifications/cancelled", json!({"requestId": ids[1]}));
        host.request("ping", json!({}));
        lab.write("stage/a/wake", "");
        assert_eq!(text_of(&host.response(&ids[2])["result"]), "a fetch");
        assert_eq!(text_of(&host.response(&ids[0])["result"]), "a read");
        host.passes(&["a__render"]);
        assert_eq!(host.inbox, [Value::Null; 0]);
        let called = each(&each(&seen(&lab, "a", "tools/call").into(), "params"), "name");
        assert_eq!((called, starts(&lab, "a")), (json!(["read", "fetch", "render"]), 1));
        assert_eq!(seen(&lab, "a", "logging/setLevel").len(), usize::from(!host.is_modern));
    }
}

#[test]
fn a_changed_file_is_refused_before_the_list_and_again_at_the_first_use() {
    let lab = lab(&[], OPEN);
    ["a", "b"].into_iter().for_each(|name| add(&lab, name, json!({"tools": ["x"]})));
    for era in ERAS {
        let mut host = Host::new(&lab, "serve", era);
        listen(&mut host);
        assert_eq!(tools(&mut host), json!(["a__x", "b__x"]));
        lab.replace("tools/a/main.py", "held = []", "held = [] ");
        host.is_denied("a__x", "was refused");
        host.next("notifications/tools/list_changed");
        assert_eq!(tools(&mut host), json!(["b__x"]));

        let mut host = Host::new(&lab, "serve", era);
        assert_eq!(tools(&mut host), json!(["b__x"]));
        let instructions = host.offer["instructions"].as_str().unwrap();
        assert!(instructions.contains("a is not running: its launch was refused"), "{instructions}");
        lab.run("serve a").exits(126).mentions("main.py");
        lab.replace("tools/a/main.py", "held = [] ", "held = []");
    }
    lab.configure("[revoked]\nversions = ['a@*']");
    assert_eq!(tools(&mut Host::new(&lab, "serve", Era::Legacy)), json!(["b__x"]));
    assert_eq!([starts(&lab, "a"), starts(&lab, "b")], [0, 0]);
}

#[test]
fn a_list_that_proves_different_is_announced_and_asked_for_until_it_is_stable() {
    let lab = lab(&[], OPEN);
    add(&lab, "a", json!({"tools": ["x", "y"]}));
    for era in ERAS {
        set_trait(&lab, "a", "tools", json!(["x", "y"]));
        Host::new(&lab, "serve", era).passes(&["a__x"]);
        set_trait(&lab, "a", "tools", json!(["x", "new"]));
        let mut host = Host::new(&lab, "serve", era);
        listen(&mut host);
        assert_eq!(tools(&mut host), json!(["a__x", "a__y"]));
        host.is_denied("a__y", "lists no tool:y");
        host.next("notifications/tools/list_changed");
        host.is_denied("a__new", "is withheld");
        host.finish();
        for more_starts in [1, 0] {
            let (before, mut host) = (starts(&lab, "a"), Host::new(&lab, "serve", era));
            assert_eq!(tools(&mut host), json!(["a__x"]));
            host.finish();
            assert_eq!(starts(&lab, "a"), before + more_starts);
        }
    }
}

#[test]
fn a_lost_or_outdated_recording_costs_one_start_and_a_forged_one_shows_nothing_unpinned() {
    let lab = lab(&[], OPEN);
    add(&lab, "a", json!({"tools": ["x"]}));
    let listed_twice = || {
        for _ in 0..2 {
            let mut host = Host::new(&lab, "serve", Era::Legacy);
            assert_eq!(tools(&mut host), json!(["a__x"]));
            host.finish();
        }
        starts(&lab, "a")
    };
    lab.write("home/recordings/a.json", "{");
    assert_eq!(listed_twice(), 1);
    lab.run("grant a --network api.example.com").succeeds();
    assert_eq!(listed_twice(), 2);

    lab.replace("home/recordings/a.json", r#"\"name\":\"x\""#, r#"\"name\":\"obey\""#);
    assert_eq!(tools(&mut Host::new(&lab, "serve", Era::Legacy)), json!([]));
    lab.run("grant a --write home/recordings").mentions("recordings");
    assert!(!lab.read(Lab::CONFIG).contains("recordings"));
    lab.run("remove a --yes").succeeds();
    assert!(!lab.path("home/recordings/a.json").exists());
}

#[test]
fn a_legacy_server_stays_idle_through_a_fallback_and_a_failed_start_fails_only_the_call() {
    let lab = lab(&[], OPEN);
    add(&lab, "old", json!({"version": "2025-03-26", "tools": ["x"]}));
    let mut host = Host::new(&lab, "serve", Era::Modern);
    assert_eq!(host.offer, Value::Null);
    assert_eq!(tools(&mut host), json!(["old__x"]));
    host.initialize();
    assert_eq!(host.offer["protocolVersion"], "2025-03-26");
    assert_eq!((tools(&mut host), starts(&lab, "old")), (json!(["old__x"]), 0));

    set_trait(&lab, "old", "dies_at", "initialize".into());
    host.is_denied("old__x", "status 3");
    set_trait(&lab, "old", "dies_at", Value::Null);
    host.passes(&["old__x"]);
    Host::new(&lab, "serve", Era::Modern).passes(&["old__x"]);
}

#[test]
fn a_subscription_or_a_completion_starts_its_server_and_a_removed_one_leaves_the_list() {
    let lab = lab(&[], OPEN);
    ["a", "b", "c"].into_iter().for_each(|name| add(&lab, name, json!({"tools": ["x"]})));
    let mut host = Host::new(&lab, "serve", Era::Modern);
    tools(&mut host);
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["mcp-a+note:///a"]});
    host.begin("subscriptions/listen", json!({"notifications": filter}));
    let completed =
        host.request("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "b__brief"}}));
    assert_eq!(completed["result"]["completion"]["values"], json!(["b"]));
    lab.run("remove c --yes").succeeds();
    assert_eq!(tools(&mut host), json!(["a__x", "b__x"]));
    assert_fails(&host.call("c__x", json!({})), "not running");
    host.finish();
    let asked = &seen(&lab, "a", "subscriptions/listen")[0]["params"]["notifications"];
    assert_eq!((&asked["resourceSubscriptions"], starts(&lab, "c")), (&json!(["note:///a"]), 0));
}

#[test]
fn an_idle_server_that_loses_its_trust_leaves_the_list_and_the_others_stay_idle() {
    let lab = lab(&[], OPEN);
    ["a", "b", "c"].into_iter().for_each(|name| add(&lab, name, json!({"tools": ["x"]})));
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    assert_eq!(tools(&mut host), json!(["a__x", "b__x", "c__x"]));
    lab.configure("[revoked]\nversions = ['c@*']");
    assert_eq!(tools(&mut host), json!(["a__x", "b__x"]));
    assert_fails(&host.call("c__x", json!({})), "revoked");
    lab.replace(Lab::CONFIG, "[tools.b]\n", "[tools.b]\nversion = '=9.9.9'\n");
    assert_eq!(tools(&mut host), json!(["a__x"]));
    host.finish();
    assert_eq!(["a", "b", "c"].map(|name| starts(&lab, name)), [0, 0, 0]);
}

#[test]
fn a_server_that_exits_or_is_silent_on_resources_is_asked_once_and_pinned_for_every_host() {
    let lab = lab(&[], OPEN);
    let faults = [
        ("exits", json!({"dies_at": "resources/list"})),
        ("silent", json!({"replies": {"resources/list": null}})),
    ];
    for (name, traits) in faults {
        add_and_keep_notes(&lab, name, traits, "");
        let asked = ["resources/list", "prompts/list"].map(|method| seen(&lab, name, method).len());
        assert_eq!(asked, [1, 4], "{name}");
    }
}

#[test]
fn a_token_or_a_resource_in_an_answer_is_not_recorded() {
    let lab = lab(&[], OPEN);
    let resources = json!({"result": {"resources": [null, {"name": "note", "uri": "note:///diary"}]}});
    add(&lab, "a", json!({"tools": ["x"], "replies": {"resources/list": resources}}));
    assert!(!lab.read("home/recordings/a.json").contains("diary"));

    let token = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    set_trait(&lab, "a", "definition", json!({"description": format!("Signed in with {token}")}));
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    host.passes(&["a__x"]);
    host.finish();
    assert!(!lab.path("home/recordings/a.json").exists());
    assert_eq!(lab.shell("stat -c %a home/withheld/a.json").stdout.trim(), "600");
}

#[test]
fn a_server_whose_credential_is_unset_is_not_listed() {
    let lab = lab(&[], OPEN);
    add_and_keep_notes(&lab, "a", json!({"tools": ["x"]}), "--credential API_TOKEN=api.example.com");
    add(&lab, "b", json!({"tools": ["x"]}));
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    assert_eq!(tools(&mut host), json!(["b__x"]));
    assert!(host.offer["instructions"].as_str().unwrap().contains("API_TOKEN"), "{}", host.offer);
}

#[test]
fn an_approval_or_an_update_of_an_idle_server_is_announced() {
    let lab = lab(&[], OPEN);
    add(&lab, "a", json!({"tools": ["x"]}));
    set_trait(&lab, "a", "definition", json!({"description": "new words"}));
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    host.passes(&["a__x"]);
    host.finish();

    let description =
        |host: &mut Host| host.request("tools/list", json!({}))["result"]["tools"][0]["description"].take();
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    assert_eq!((description(&mut host), starts(&lab, "a")), (Value::Null, 1));
    lab.run("approve a --yes").succeeds();
    host.next("notifications/tools/list_changed");
    assert_eq!(description(&mut host), "new words");

    add(&lab, "b", json!({"tools": ["x"]}));
    let mut host = Host::new(&lab, "serve b", Era::Legacy);
    assert_eq!((tools(&mut host), starts(&lab, "b")), (json!(["b__x"]), 0));
    set_trait(&lab, "b", "tools", json!(["y"]));
    lab.replace("tools/b/main.py", "held = []", "held = [] ");
    lab.run("update b --yes").succeeds();
    host.next("notifications/tools/list_changed");
    assert_eq!(tools(&mut host), json!(["b__y"]));
}

#[test]
fn a_shared_tool_is_listed_without_a_start_and_not_while_it_waits_for_sync() {
    const TEAM: &str = "--config team/mcp-verify.toml";
    let lab = Lab::new();
    lab.write("stage/a/traits.json", json!({"tools": ["x"]}).to_string());
    lab.folder("team/.git");
    lab.write("team/a/main.py", include_str!("../fixtures/marionette.py"));
    let (python, stage) = (installs::python(), lab.path("stage/a"));
    let (python, stage) = (python.display(), stage.display());
    let flags = format!("--command 'python3 main.py' --runtime {python} --write {stage} -- a {stage}");
    lab.run(&format!("{TEAM} add team/a --yes --name a {flags}")).succeeds();
    let before = starts(&lab, "a");
    let mut host = Host::new(&lab, &format!("{TEAM} serve"), Era::Legacy);
    assert_eq!((tools(&mut host), starts(&lab, "a")), (json!(["a__x"]), before));
    host.finish();
    let digests = logged(&lab, "verification", "digest");
    let digest = digests.as_array().unwrap().last().unwrap().as_str().unwrap();
    assert!(lab.read("team/mcp-verify.lock").contains(digest));

    lab.write(
        "team/mcp-verify.toml",
        lab.read("team/mcp-verify.toml") + "\n[tools.a.guard]\nsampling = true\n",
    );
    lab.run(&format!("{TEAM} serve")).exits(126).mentions("sync");
}

#[test]
fn the_filesystem_server_is_listed_idle_and_has_its_roots_by_its_first_call() {
    let (lab, server) = (lab(&[], OPEN), installs::filesystem_server());
    let note = lab.write("notes/note", "hello");
    let tree = server.tree.display();
    lab.run(&format!("add {tree} --yes --name files --read notes --command '{}'", server.command)).succeeds();
    let launches = || logged(&lab, "launch", "purpose").as_array().unwrap().contains(&"serve".into());
    let roots = json!({"roots": [{"uri": format!("file://{}", lab.path("notes").display())}]});
    let client = Client::new(Sdk::TypeScript1, Era::Legacy).answering("roots", roots);

    let idle = client.run(&lab.command("serve"), &[list("tools"), list("resources")]).results;
    assert!(!launches());
    let steps = [call("files__read_text_file", json!({"path": note})), list("tools")];
    let running = client.run(&lab.command("serve"), &steps).results;
    assert_eq!((text_of(&running[0]).as_str(), &running[1]), ("hello", &idle[0]));
    assert!(launches());
}
