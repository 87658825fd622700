//! What stays in the host's config, and what is granted.

use super::*;
use crate::support::Launch;

const SECRETS: [&str; 5] = ["hunter2", "correct-horse", "Zq81xK0pLmN4vB7cD2eF", "pw0rd", "in-a-comment"];

#[test]
fn secrets_reach_the_server_and_are_neither_copied_nor_printed() {
    let lab = Lab::new();
    let before = host(
        &lab,
        CURSOR,
        r#"{"mcpServers": {
        "a": {"command": "PYTHON", "args": [/* in-a-comment */ "SERVER", "--log-level", "debug", "-p", "hunter2", "db://u:pw0rd@h/d"],
              "env": {"API_TOKEN": "Zq81xK0pLmN4vB7cD2eF", "PHRASE": "correct-horse"}},
        "b": {"command": "PYTHON SERVER --token=Zq81xK0pLmN4vB7cD2eF"},
        "c": {"url": "http://127.0.0.1:1/hunter2", "headers": {"Authorization": "correct-horse"}}}}"#,
    );
    keeps_to_the_host(&lab, lab.run(ADOPT).succeeds(), &SECRETS)
        .prints("it has a token (API_TOKEN) and no host to send it to")
        .prints("mcp-verify grant a");

    let servers = &parsed(&lab, CURSOR)["mcpServers"];
    let got = report(&lab, &servers["a"], "report");
    assert_eq!(got["args"], json!(["--log-level", "debug", "-p", "hunter2", "db://u:pw0rd@h/d"]));
    assert_eq!([&got["env"]["API_TOKEN"], &got["env"]["PHRASE"]], ["Zq81xK0pLmN4vB7cD2eF", "correct-horse"]);
    assert_eq!(report(&lab, &servers["b"], "report")["args"], json!(["--token=Zq81xK0pLmN4vB7cD2eF"]));
    keeps_to_the_host(&lab, lab.run(UNDO).succeeds(), &SECRETS);
    assert_eq!(lab.read(CURSOR), before);
}

#[test]
fn a_failed_trial_leaves_the_entry_alone_and_shows_none_of_its_secrets() {
    let lab = Lab::new();
    let before = host_with(
        &lab,
        CURSOR,
        json!({
            "long": reporting(&["--fail", "Zq81xK0pLmN4vB7cD2eF"], json!({})),
            "short": reporting(&["--fail", "--password", "hunter2"], json!({"PHRASE": "correct-horse"})),
        }),
    );
    keeps_to_the_host(&lab, lab.run(ADOPT).exits(1), &SECRETS)
        .prints("is left alone: the trial launch failed")
        .mentions("cannot start with");
    assert_eq!(lab.read(CURSOR), before);
    assert!(tools(&lab).is_null());
}

#[test]
fn placeholders_stay_for_the_host_to_fill_in() {
    let lab = Lab::new();
    let (config, notes) = ("project/.cursor/mcp.json", lab.folder("notes"));
    let env = json!({"KEY": "${MY_KEY}", "ASKED": "${input:token}", "NOTES": "${env:MY_NOTES}"});
    let source = lab.folder("project/src");
    host_with(
        &lab,
        config,
        json!({"a": reporting(&["stdio", "${workspaceFolder}/src", "--quiet"], env.clone())}),
    );
    let mut command = lab.command(&format!("{ADOPT} --host-config {config}"));
    keeps_to_the_host(
        &lab,
        command.env("MY_KEY", SECRETS[2]).env("MY_NOTES", &notes).finish().succeeds(),
        &SECRETS,
    );

    let entry = &parsed(&lab, config)["mcpServers"]["a"];
    assert!(entry["args"].as_array().unwrap().ends_with(&[
        json!("--"),
        json!("${workspaceFolder}/src"),
        json!("--quiet")
    ]));
    assert_eq!(entry["env"], env);
    assert_eq!(tools(&lab)["a"]["sandbox"]["write"], json!([source, notes]));
    let filled = entry.to_string().replace("${MY_KEY}", "later").replace("${workspaceFolder}", "/p");
    let got = report(&lab, &filled.parse().unwrap(), "report");
    assert_eq!((&got["args"], &got["env"]["KEY"]), (&json!(["stdio", "/p/src", "--quiet"]), &json!("later")));
}

#[test]
fn paths_become_grants_and_variables_are_passed_by_name() {
    let lab = Lab::new();
    let (docs, data) = (lab.folder("user/docs"), lab.folder("data"));
    let (settings, key) = (lab.write("etc/settings.ini", ""), lab.write("etc/key.json", ""));
    lab.write("etc/a.env", "# mine\nexport FROM_FILE=\"hunter2\"\n");
    let env =
        json!({"CREDENTIALS": key, "BASE_URL": "https://api.example.com/v1", "NODE_OPTIONS": "--require=x"});
    let mut entry =
        reporting(&["~/docs", "--config=LAB/etc/settings.ini", "--db-path", "LAB/data/new.db"], env);
    entry["envFile"] = json!("LAB/etc/a.env");
    host_with(&lab, CURSOR, json!({"a": entry}));
    keeps_to_the_host(&lab, lab.run(ADOPT).succeeds(), &SECRETS)
        .prints("its NODE_OPTIONS is not passed on")
        .prints("network   api.example.com");

    let tool = &tools(&lab)["a"];
    assert_eq!(
        tool["sandbox"],
        json!({"read": [settings, key], "write": [docs, data], "network": ["api.example.com"]})
    );
    assert_eq!(tool["pass_env"], json!(["FROM_FILE"]));
    let got = report(&lab, &parsed(&lab, CURSOR)["mcpServers"]["a"], "report");
    assert_eq!((&got["args"][0], &got["env"]["CREDENTIALS"]), (&json!(docs), &json!(key)));
    assert!(got["env"]["NODE_OPTIONS"].as_str().is_none_or(|options| !options.contains("require")));
}

#[test]
fn a_whole_home_is_proposed_for_reading_only() {
    let lab = Lab::new();
    host_with(&lab, CURSOR, json!({"a": reporting(&["~"], json!({}))}));
    lab.run(ADOPT).succeeds().prints("for reading only");
    assert_eq!(tools(&lab)["a"]["sandbox"], json!({"read": [lab.path("user")]}));
}

#[test]
fn a_password_that_reads_like_a_setting_stays_with_the_host() {
    let lab = Lab::new();
    let entries = json!({
        "a": reporting(&["--transport", "stdio", "--dbPass", "letmein"], json!({})),
        "b": reporting(&["--port", "8080", "--login", "correct-horse"], json!({})),
        "c": {"command": "npx", "args": ["--token", SECRETS[2], "pkg"]},
    });
    host_with(&lab, CURSOR, entries);
    keeps_to_the_host(&lab, lab.run(ADOPT).succeeds(), &["letmein", SECRETS[1], SECRETS[2]]);
    assert_eq!(tools(&lab)["b"]["args"], json!(["--port", "8080", "--login"]));
    let got = report(&lab, &parsed(&lab, CURSOR)["mcpServers"]["a"], "report");
    assert_eq!(got["args"], json!(["--transport", "stdio", "--dbPass", "letmein"]));
}

#[test]
fn a_failed_trial_shows_no_part_of_a_header_or_an_address() {
    let lab = Lab::new();
    let args =
        ["--fail-in-parts", "--header", "Authorization: Bearer Zq81xK0pLmN4vB7cD2eF", "db://u:pw0rd@h/d"];
    host_with(&lab, CURSOR, json!({"a": reporting(&args, json!({}))}));
    keeps_to_the_host(&lab, lab.run(ADOPT).exits(1), &SECRETS).mentions("cannot start with");
}
