use std::os::unix::fs::PermissionsExt;

use super::{SERVER, empty_home, greet, greeting, listed};
use crate::support::{Lab, Launch, Rpc};

#[test]
fn a_folder_is_pinned_where_it_is_and_repinned_after_review() {
    let lab = empty_home();
    lab.write(
        "My Notes/package.json",
        r#"{"name": "notes", "version": "1.0.0", "type": "module", "main": "./src/main.js"}"#,
    );
    lab.write("My Notes/src/main.js", SERVER);
    lab.run("add 'My Notes' --yes").succeeds();
    lab.run("update my-notes").succeeds().prints("up to date");
    lab.replace("My Notes/src/main.js", "Hello,", "Welcome,");
    lab.check("my-notes").finds(&["file-modified src/main.js"]);
    lab.run("update my-notes --full").exits(1).prints("-  return `Hello,").prints("+  return `Welcome,");
    lab.run("update my-notes --yes").succeeds();
    assert!(greeting(&lab, "my-notes").starts_with("Welcome"));
    lab.run("update my-notes --rollback --yes").exits(2).mentions("restore the files");
    lab.run("remove my-notes --yes").succeeds();
    assert!(lab.path("My Notes/src/main.js").exists());
}

#[test]
fn one_file_is_started_by_its_kind_and_a_folder_by_a_given_command() {
    let lab = empty_home();
    lab.write("hello.mjs", SERVER);
    lab.run("add hello.mjs --yes").succeeds();
    assert!(greeting(&lab, "hello").starts_with("Hello"));

    lab.write("odd/start.sh", "echo started");
    lab.run("add odd --yes").exits(2).mentions("--command");
    lab.run("add odd --command 'sh start.sh' --no-surface --yes").succeeds();
    lab.run("exec odd").succeeds().prints("started");
    lab.run("add . --command 'sh odd/start.sh' --name all --yes").exits(2).mentions("mcp-verify's own files");
}

#[test]
fn the_first_add_locks_the_tools_that_were_there_or_changes_nothing() {
    let lab = Lab::new();
    lab.tool("echo").shell("echo hello").install();
    lab.write("hello.mjs", SERVER);
    let (config, script) = (lab.read(Lab::CONFIG), lab.read("tools/echo/main.sh"));
    lab.write("tools/echo/main.sh", "echo changed");
    lab.run("add hello.mjs --yes").exits(2).mentions("echo 1.0.0 differs");
    assert_eq!(lab.read(Lab::CONFIG), config);
    lab.write("tools/echo/main.sh", script);
    lab.run("add hello.mjs --yes").succeeds();
    assert!(listed(&lab).iter().all(|tool| tool["locked"] == true));
    lab.run("check").succeeds().prints("echo").prints("hello");
}

#[test]
fn a_definition_may_name_the_state_folder_but_not_a_secret() {
    let lab = empty_home();
    lab.write(
        "home.mjs",
        SERVER.replace("\"Greets someone by name.\"", "process.env.TOKEN ?? process.env.HOME"),
    );
    let mut add = lab.command("add home.mjs --pass-env TOKEN --yes");
    add.env("TOKEN", "a-secret-of-some-length")
        .finish()
        .exits(2)
        .mentions("value of TOKEN")
        .omits("a-secret");
    lab.run("add home.mjs --yes").succeeds();
    assert!(greeting(&lab, "home").starts_with("Hello"));
}

#[test]
fn add_shows_whole_definitions_on_request_and_writes_a_private_config() {
    let lab = empty_home();
    lab.write("hello.mjs", SERVER.replace("by name.", &format!("{}at last.", "and so on ".repeat(12))));
    lab.run("add hello.mjs").exits(1).prints("--full").omits("at last");
    lab.run("add hello.mjs --full --yes").succeeds().prints("at last").prints("inputSchema");
    assert!(lab.read(Lab::CONFIG).starts_with("locked = true\n\n[keys]"));
    assert_eq!(lab.path(Lab::CONFIG).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_folder_that_holds_our_keys_is_refused_under_any_name() {
    let lab = empty_home();
    lab.write("tool/index.mjs", SERVER);
    lab.shell("mkdir tool/data; ln -s tool/data home");
    lab.run("add tool --yes").exits(2).mentions("mcp-verify's own files").omits("starting");
    lab.shell("rm home");
    lab.run("add tool --yes").succeeds();
}

#[test]
fn update_does_not_accept_a_changed_runtime_in_passing() {
    let lab = empty_home();
    lab.write("tool/start.sh", "echo started");
    lab.shell("mkdir runtime; cp /bin/sh runtime/sh");
    lab.run("add tool --command 'sh start.sh' --runtime runtime/sh --no-surface --yes").succeeds();
    lab.run("lock tool --runtime").succeeds();
    lab.shell("echo >> runtime/sh");
    lab.run("update tool --yes").succeeds().mentions("mcp-verify lock tool");
    lab.run("check").exits(1).mentions("runtime");
    lab.run("lock tool").succeeds();
    lab.run("exec tool").succeeds().prints("started");
}

#[test]
fn the_command_that_add_gives_for_the_host_works_without_our_variables() {
    for flags in ["", "--config 'my settings/mcp-verify.toml' --data 'my settings'"] {
        let lab = empty_home();
        lab.write("hello.mjs", SERVER);
        let printed = lab.run(&format!("add hello.mjs --yes {flags}")).succeeds().stdout;
        let command = printed.lines().find_map(|line| line.strip_prefix("Have your host start it as: "));
        let mut host = lab.program("env", &format!("-u MCP_VERIFY_HOME {}", command.unwrap()));
        host.current_dir("/");
        assert!(greet(&mut Rpc::initialized(host)).starts_with("Hello"));
    }
}
