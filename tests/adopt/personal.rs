//! The person's zone, locale and Git settings.

use super::*;
use crate::support::{Launch, list};

#[test]
fn git_gets_the_persons_identity_for_each_repository_and_no_credential() {
    let lab = Lab::new();
    let config = "[user]\nname = \"Ada \\\"L\\\"\"\n[include]\npath = more\n[includeIf \"gitdir:~/work/\"]\npath = ~/job\n\
        [http]\nextraHeader = hunter2\n[url \"https://hunter2@example.com/\"]\ninsteadOf = x\n";
    lab.write("user/.gitconfig", config);
    lab.write("user/more", "[user]\nemail = home@example.com\n[credential]\nhelper = hunter2\n");
    lab.write("user/job", "[user]\nemail = job@example.com\n[github]\ntoken = hunter2\n");
    lab.shell("for name in work/a b c; do git init -q user/$name; done; git -C user/c config user.email own@example.com");
    let script = format!(
        "cd {}; git config user.name; for name in work/a b c; do git -C $name config user.email; done",
        lab.path("user").display()
    );
    let tool = lab.tool("granted").shell(&script);
    ["work", "b", "c"].iter().fold(tool, |tool, name| tool.reads(lab.path("user").join(name))).install();
    let printed = lab.run("exec granted").succeeds().stdout;
    assert_eq!(printed, "Ada \"L\"\njob@example.com\nhome@example.com\nown@example.com\n");
    lab.shell("! grep -rF hunter2 home");

    lab.tool("plain").shell("git config user.name || echo nobody").install();
    assert_eq!(lab.run("exec plain").succeeds().stdout, "nobody\n");
}

#[test]
fn a_tool_gets_the_persons_user_name() {
    let lab = Lab::new();
    lab.tool("who").shell("echo $USER $LOGNAME").install();
    lab.command("exec who").env("USER", "ada").env("LOGNAME", "adal").finish().succeeds().prints("ada adal");
}

#[test]
fn zone_and_locale_follow_the_host_and_else_stay_as_they_were_at_adoption() {
    let lab = Lab::new();
    host_with(&lab, CURSOR, json!({"a": reporting(&[], json!({}))}));
    lab.command(ADOPT).env("TZ", "Asia/Tokyo").env("LANG", "ja_JP.UTF-8").finish().succeeds();
    let mut entry = parsed(&lab, CURSOR)["mcpServers"]["a"].take();
    let got = report(&lab, &entry, "report");
    assert_eq!([&got["env"]["TZ"], &got["env"]["LANG"]], ["Asia/Tokyo", "ja_JP.UTF-8"]);
    entry["env"] = json!({"TZ": ":/usr/share/zoneinfo/Europe/Paris", "LC_TIME": "fr_FR.UTF-8"});
    let got = report(&lab, &entry, "report");
    assert_eq!([&got["env"]["TZ"], &got["env"]["LC_TIME"]], ["Europe/Paris", "fr_FR.UTF-8"]);
}

#[test]
fn definitions_that_were_pinned_in_utc_need_no_new_approval() {
    let (lab, tree) = (Lab::new(), installs::time_server().tree);
    host_with(&lab, CURSOR, json!({"a": {"command": tree.join("bin/mcp-server-time")}}));
    lab.command(ADOPT).env("TZ", "UTC").finish().succeeds();
    // Earlier releases wrote no such key.
    let config = lab.read(Lab::CONFIG);
    lab.write(
        Lab::CONFIG,
        config.lines().filter(|line| !line.starts_with("locale")).collect::<Vec<_>>().join("\n"),
    );
    let mut entry = parsed(&lab, CURSOR)["mcpServers"]["a"].take();
    entry["env"] = json!({"TZ": "Asia/Tokyo"});
    assert_eq!(ask(&lab, &entry, &[list("tools")])[0]["tools"].as_array().unwrap().len(), 2);
}

#[test]
fn a_search_path_is_kept_if_it_is_pinned_and_otherwise_leaves_the_entry_alone() {
    let lab = Lab::new();
    lab.write("server/requirements.txt", "");
    let (inside, _) = (lab.folder("server/src"), lab.folder("elsewhere"));
    let entry = |folder: &str| reporting(&[], json!({"NODE_PATH": folder}));
    host_with(&lab, CURSOR, json!({"a": entry("LAB/server/src"), "b": entry("LAB/elsewhere")}));
    lab.run(ADOPT).succeeds().prints("its NODE_PATH loads code").prints("Adopted 1 server.");
    assert_eq!(
        report(&lab, &parsed(&lab, CURSOR)["mcpServers"]["a"], "report")["env"]["NODE_PATH"],
        json!(inside)
    );
}

#[test]
fn a_tool_cannot_have_a_key_copied_as_the_ignore_list() {
    for (config, plant) in [
        ("[core]\nexcludesFile = ~/work/ignore\n", "ln -s ../key user/work/ignore"),
        ("[core]\nexcludesFile = ~/ignore\n", "ln -s work/ignore user/ignore; ln -s ../key user/work/ignore"),
        ("[include]\npath = work/more\n", "git config --file user/work/more core.excludesFile ../key"),
    ] {
        let lab = Lab::new();
        lab.write("user/.gitconfig", config);
        lab.write("user/key", "hunter2");
        let script = "cat \"$(git config core.excludesFile)\" || echo refused";
        lab.tool("a").shell(script).writes(lab.folder("user/work")).install();
        lab.shell(plant);
        lab.run("exec a").succeeds().prints("refused").omits("hunter2");
        lab.shell("! grep -rF hunter2 home");
    }
}
