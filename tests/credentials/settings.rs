//! Where a credential's value comes from, and the commands that give, show and take away credentials.

use serde_json::json;

use super::{CREDENTIAL, REAL, World};
use crate::support::{Lab, Launch, Rpc};

/// An MCP server whose one tool posts to the API, and fails if that is refused.
const SERVER: &str = r#"import http.client, json, os, sys
token = os.environ["API_TOKEN"]
for line in sys.stdin:
    asked = json.loads(line)
    tool = {"name": "post", "description": str(len(token)), "inputSchema": {"type": "object"}}
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": [tool]}
    if asked["method"] == "tools/call":
        api = http.client.HTTPSConnection("api.test")
        api.request("POST", "/", None, {"Authorization": token})
        result = {"content": [], "isError": api.getresponse().status != 200}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)"#;

/// A tool whose credential comes from a script beside the config.
fn with_script(script: &str, more: &str) -> World {
    let world =
        World::one(&format!("{CREDENTIAL}\ncredentials.TOKEN.command = ['sh', 'token.sh', '$HOME']\n{more}"));
    world.lab.write("home/token.sh", script);
    world
}

#[test]
fn a_command_gives_the_value_with_no_shell_no_input_and_nothing_from_the_working_folder() {
    let world = with_script("[ \"$1\" = '$HOME' ] && [ /dev/stdin -ef /dev/null ] && cat ../vault", "");
    world.lab.write("vault", format!("{REAL}\r\nnotes\n"));
    world.lab.write("token.sh", "exit 1");
    world.lab.write("bin/cat", "#!/bin/sh\nexit 1");
    world.lab.chmod("bin/cat", 0o755);
    let path = format!("{}:{}", world.lab.path("bin").display(), std::env::var("PATH").unwrap());
    world.expect_of(
        world.command("exec client --").env_remove("TOKEN").env("PATH", path),
        &[("status('/')", "200")],
    );
    world.saw(&["GET api.test/ Bearer REAL"]);
}

#[test]
fn a_command_that_fails_or_hangs_stops_the_launch_and_none_of_its_output_is_shown() {
    for (script, more, message) in [
        ("echo $TOKEN; echo $TOKEN >&2; exit 3", "", "run the `command` yourself"),
        ("echo; echo $TOKEN", "", "printed no value"),
        ("echo https://$TOKEN@api.test", "", "`pass_env`"),
        ("exec sleep 600", "credentials.TOKEN.timeout_ms = 50", "timeout_ms = 50"),
    ] {
        let outcome = with_script(script, more).command("exec client -- 1").finish();
        outcome.exits(125).prints_nothing().mentions("the credential TOKEN").mentions(message).omits(REAL);
    }
}

#[test]
fn no_tool_may_write_what_a_command_runs() {
    let world =
        World::one(&format!("{CREDENTIAL}\ncredentials.TOKEN.command = ['sh', '../scripts/token.sh']"));
    world.lab.write("scripts/token.sh", "echo $TOKEN");
    world.lab.tool("writer").shell("true").writes("scripts").install();
    world.lab.run("exec writer").exits(126).mentions("token.sh, which trust rests on");
}

#[test]
fn a_command_that_a_tool_could_have_planted_is_not_run() {
    let world = World::one(&format!("{CREDENTIAL}\ncredentials.TOKEN.command = ['x']"));
    let config = world.lab.read(Lab::CONFIG);
    world.lab.write("work/token.sh", "touch ../ran; echo $TOKEN");
    world.lab.write("safe.sh", "touch ../ran; echo $TOKEN");
    world.lab.shell("ln -s ../safe.sh work/link.sh");
    let launch = |command: &str| {
        world.lab.write(Lab::CONFIG, config.replace("['x']", command));
        world.command("exec client -- 1").finish()
    };
    for command in [
        "['sh', '../work/token.sh']",
        "['sh', '../work/link.sh']",
        "['sh', '../safe.sh', '--then=../work/absent.sh']",
    ] {
        launch(command).exits(125).mentions("which a tool can write");
        assert!(!world.lab.path("ran").exists(), "{command}");
    }
    launch("['sh', '../safe.sh']").succeeds();
    assert!(world.lab.path("ran").exists());
}

#[test]
fn roots_that_a_tool_can_write_verify_no_host() {
    let world = World::one(CREDENTIAL);
    world.lab.write("work/roots.pem", world.lab.read("ca.pem"));
    let mut command = world.command("exec client -- 1");
    command.env("CURL_CA_BUNDLE", world.lab.path("work/roots.pem"));
    command.finish().exits(125).mentions("CURL_CA_BUNDLE, which a tool can write");
}

#[test]
fn a_launch_that_would_give_the_value_away_or_has_none_is_refused() {
    let world = World::one(CREDENTIAL);
    world.command("exec client").env_remove("TOKEN").finish().exits(125).mentions("TOKEN: it is unset");
    world
        .command("exec client --")
        .arg(format!("'{REAL}'"))
        .finish()
        .exits(126)
        .mentions("holds the value")
        .omits(REAL);
    let in_hex: String = REAL.bytes().map(|byte| format!("{byte:02x}")).collect();
    world.command("exec client --").arg(in_hex).finish().exits(126).mentions("holds the value");
    for (waived, is_enough) in
        [("'landlock'", true), ("'seccomp'", true), ("'landlock', 'namespaces'", false)]
    {
        let world = World::one(CREDENTIAL);
        world.lab.configure(&format!("waive = [{waived}]"));
        if is_enough {
            world
                .expect(&[("follow('https://api.test')", "200"), ("search(os.environ['HOME'])", "stand-in")]);
            world.saw(&["GET api.test/ Bearer REAL"]);
        } else {
            world.command("exec client -- 1").finish().exits(126).mentions("`credentials` need");
        }
    }
}

#[test]
fn a_mistake_in_a_credential_is_named() {
    let world = World::one(CREDENTIAL);
    let config = world.lab.read(Lab::CONFIG);
    for (settings, message) in [
        ("TOKEN.hosts = ['http://localhost:3000']", "only over HTTPS"),
        ("TOKEN.hosts = ['*.atlassian.net']", "one by one"),
        ("TOKEN.hosts = []", "no `hosts`"),
        ("LAUNCHER.hosts = ['api.test']", "out of `pass_env`"),
        ("TOKEN = {hosts = ['api.test'], header = 'User-Agent'}", "`header`"),
        ("TOKEN = {hosts = ['api.test'], allow = ['/repos']}", "a rule in `allow`"),
        ("TOKEN = {hosts = ['api.test'], command = []}", "is empty"),
        ("TOKEN = {hosts = ['api.test'], alow = ['GET']}", "unknown field"),
    ] {
        world.lab.write(Lab::CONFIG, config.replace(CREDENTIAL, &format!("credentials.{settings}")));
        world.lab.run("list").exits(2).mentions(message);
    }
}

#[test]
fn audit_offers_injection_and_grant_gives_it_and_takes_it_away() {
    let World { lab, .. } = &World::one("");
    lab.run("audit client").omits("--credential");
    let command = "grant client --credential 'API_TOKEN=other.test'";
    lab.run("grant client --pass-env API_TOKEN").succeeds().prints(command);
    lab.run("audit client --format json").prints("secret-held-by-tool").prints(command);
    let before = lab.read(Lab::CONFIG).replace(", \"API_TOKEN\"", "");

    lab.run(&format!("{command} --credential API_TOKEN=HTTPS://API.test")).succeeds();
    let listed = &lab.run("list --format json").json()["tools"][0];
    assert_eq!(listed["credentials"], json!(["API_TOKEN=other.test", "API_TOKEN=api.test"]));
    assert_eq!(listed["pass_env"], json!(["LAUNCHER"]));
    assert!(lab.read(Lab::CONFIG).contains("[tools.client.credentials.API_TOKEN]\nhosts = ["));
    lab.run("audit client --format json").omits("secret-held-by-tool");
    lab.run("grant client --network api.test --revoke").exits(1).prints("through --credential");
    lab.run(&format!("grant client --credential API_TOKEN={REAL}"))
        .exits(2)
        .mentions("VAR=HOST")
        .omits("3alT0ken");

    lab.run(&format!("{command} --credential API_TOKEN=api.test --revoke")).succeeds();
    assert_eq!(lab.read(Lab::CONFIG), before);
}

#[test]
fn add_offers_injection_and_a_trial_launch_gets_a_stand_in() {
    let lab = Lab::new();
    lab.write("server/main.py", SERVER);
    let add = "add ./server --command 'python3 main.py' --yes --name";
    let mut passed = lab.command(&format!("{add} a --pass-env API_TOKEN --network api.test"));
    passed.env("API_TOKEN", REAL).finish().succeeds().prints("grant a --credential 'API_TOKEN=api.test'");
    // Only the host may have the variable.
    lab.run(&format!("{add} b --credential API_TOKEN=api.test")).succeeds().prints("API_TOKEN=api.test");
    lab.write("server/main.py", format!("{SERVER}\n# changed"));
    lab.run("update b --yes").succeeds();
    lab.run("list").prints("credentials").prints("API_TOKEN=api.test");
}

#[test]
fn a_running_server_follows_a_new_rule_and_its_failed_result_names_the_setting() {
    let (world, hosts) = (World::one(""), "credentials.API_TOKEN.hosts = ['api.test']");
    world.lab.tool("server").python(SERVER).set(hosts).install();
    let mut command = world.command("run server");
    command.env("API_TOKEN", REAL);
    let mut rpc = Rpc::initialized(command);
    assert_eq!(rpc.call("post", json!({}))["result"]["isError"], false);
    world.lab.replace(Lab::CONFIG, hosts, &format!("{hosts}\ncredentials.API_TOKEN.allow = ['GET']"));
    let refused = rpc.call("post", json!({})).to_string();
    assert!(refused.contains("`allow` under [tools.server.credentials.API_TOKEN]"), "{refused}");
    world.saw(&["POST api.test/ REAL"]);
}

#[test]
fn adopt_offers_injection_for_an_entry_with_a_secret_and_an_address() {
    let lab = Lab::new();
    let env = json!({"API_TOKEN": REAL, "API_URL": "https://api.test"});
    let entry = json!({"command": "python3", "args": [lab.write("server/main.py", SERVER)], "env": env});
    lab.write("host.json", json!({"mcpServers": {"shop": entry}}).to_string());
    lab.run("adopt --host-config host.json --yes")
        .succeeds()
        .prints("grant shop --credential 'API_TOKEN=api.test'")
        .omits(REAL);
}
