//! The page for teams, with the reference servers. Under root, the colleague is another user.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::super::on_terminal;
use crate::support::{Lab, Mode, Outcome, Rpc, installs, is_root, quoted, text_of};

const CONFIG: &str = "--config repo/mcp/mcp-verify.toml";

/// Types a block of the page in a person's checkout, and answers each question with yes.
fn type_in(lab: &Lab, mode: Mode, block: &str) -> Outcome {
    let online = lab.online("");
    // Another user cannot read root's settings, or write its cache.
    let is_own = |name: &str| ["npm_config_userconfig", "PIP_CONFIG_FILE"].contains(&name);
    let mut shell = mode.program(lab, "sh", "-ec");
    for (name, value) in online.get_envs().filter_map(|(name, value)| Some((name.to_str()?, value?))) {
        match name {
            "npm_config_cache" => continue,
            _ if is_own(name) => shell.env(name, lab.write(format!("user/{name}"), fs::read(value).unwrap())),
            _ => shell.env(name, value),
        };
    }
    let path = [installs::python(), installs::require("node"), installs::require("git")]
        .map(|it| it.with_file_name(""));
    shell.env("PATH", std::env::join_paths(path).unwrap());
    shell.arg(format!("alias mcp-verify='\"$0\"'\ncd repo\n{block}")).arg(mode.binary(lab));
    on_terminal(lab, &shell, &"y\n".repeat(8))
}

fn ask(server: Command, tool: &str, arguments: serde_json::Value) -> String {
    text_of(&Rpc::initialized(server).call(tool, arguments)["result"])
}

#[test]
#[cfg(target_os = "linux")]
fn the_page_for_teams_works_from_top_to_bottom() {
    let page = fs::read_to_string(installs::repository("docs/team.md")).unwrap();
    let blocks: Vec<_> =
        page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let [add, sync, change, pull] = blocks[..] else { panic!("the page has {} blocks", blocks.len()) };
    let (ada, bob) = (Lab::new(), Lab::outside_tmp());
    let first = Mode { namespaces: true, root: is_root(), landlock_abi: None };
    let second = Mode { root: false, ..first };
    for lab in [&ada, &bob] {
        lab.write("user/.gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    }
    ada.shell("git init -qb main repo");
    type_in(&ada, first, add).succeeds();
    let (config, lock) = (ada.read("repo/mcp/mcp-verify.toml"), ada.read("repo/mcp/mcp-verify.lock"));
    let example = page.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
    assert!(config.contains(example), "{config}");
    assert!(!config.contains("\"/") && !lock.contains("mcp-lab-"), "{config}");

    bob.shell(&format!("git clone -q {} repo; chmod -R a-w repo/mcp", quoted(ada.path("repo"))));
    type_in(&bob, second, &format!("{sync}git status --short; git diff --quiet"))
        .succeeds()
        .prints("installed git");
    let run = |name: &str| second.command(&bob, &format!("{CONFIG} run {name}"));
    let plan = json!({"path": bob.path("repo/notes/plan.txt")});
    assert_eq!(ask(run("filesystem"), "read_text_file", plan), "Ship on Friday.\n");
    assert!(ask(run("git"), "git_log", json!({"repo_path": bob.path("repo")})).contains("Add the MCP tools"));

    bob.shell("chmod -R u+w repo/mcp");
    type_in(&bob, second, &format!("{change}git bundle create ../theirs main")).succeeds();
    ada.shell(&format!(
        "cd repo; git remote add -f origin {}; git branch -u origin/main",
        quoted(bob.path("theirs"))
    ));
    type_in(&ada, first, pull).succeeds().prints("+ tools.filesystem.sandbox.write").omits("installed");
}
