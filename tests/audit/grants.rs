use serde_json::json;

use super::{NONE, coded};
use crate::support::Lab;

#[test]
fn a_whole_home_folder_is_named_however_it_is_spelt() {
    let lab = Lab::new();
    lab.shell("ln -s user elsewhere");
    lab.tool("narrow").shell("true").reads("user/notes").install();
    lab.tool("linked").shell("true").writes("elsewhere").install();
    lab.tool("above").shell("true").reads("user/..").install();
    lab.tool("ssh").shell("true").reads("user/.ssh").sandbox("waive = [\"landlock\"]").install();
    lab.tool("tilde").shell("true").reads("swap").install();
    lab.replace(Lab::CONFIG, lab.path("swap").to_str().unwrap(), "~");
    assert_eq!(
        coded(&lab, "home-granted", &["severity", "tool"]),
        ["high above", "high linked", "high tilde"]
    );
    assert_eq!(coded(&lab, "credentials-granted", &["tool"]), ["ssh"]);
    assert_eq!(coded(&lab, "layer-waived", &["severity", "tool"]), ["medium ssh"]);
}

#[test]
fn a_grant_of_any_host_is_named_as_wide() {
    let lab = files_and_web();
    lab.tool("fetch").shell("true").sandbox("network = [\"*\"]").install();
    assert_eq!(coded(&lab, "any-host-granted", &["severity", "tool"]), ["medium fetch"]);
}

fn files_and_web() -> Lab {
    let lab = Lab::new();
    lab.tool("files").shell("true").reads("notes").install();
    assert_eq!(coded(&lab, "unrouted-flow", &[]), NONE);
    lab.tool("web").shell("true").sandbox("network = [\"*.example.com\"]").install();
    lab
}

#[test]
fn private_data_and_a_way_out_need_a_route_between_them() {
    let lab = files_and_web();
    let tools = lab.read(Lab::CONFIG);
    for (routes, is_open) in [
        ("", true),
        ("unlisted = \"observe\"", true),
        ("allow = [\"*::web::*\"]", true),
        ("unlisted = \"ask\"", false),
        ("unlisted = \"deny\"", false),
        ("allow = [\"files::web::search\"]", false),
        ("unlisted = \"observe\"\nask = [\"*::web::post\"]", false),
    ] {
        lab.write(Lab::CONFIG, format!("{tools}[routes]\n{routes}"));
        let expected = Vec::from_iter(is_open.then_some("medium web"));
        assert_eq!(coded(&lab, "unrouted-flow", &["severity", "tool"]), expected, "{routes}");
    }
}

#[test]
fn routes_do_not_count_where_a_host_starts_the_tools_apart() {
    let lab = files_and_web();
    let entry = |args: &[&str]| json!({"command": "mcp-verify", "args": args});
    lab.write("user/.cursor/mcp.json", json!({"mcpServers": {"all": entry(&["serve"])}}).to_string());
    assert_eq!(coded(&lab, "unrouted-flow", &[]), NONE);

    lab.configure("[routes]\nunlisted = \"deny\"");
    let apart = json!({"mcpServers": {"files": entry(&["run", "files"]), "web": entry(&["run", "web"])}});
    lab.write("user/.cursor/mcp.json", apart.to_string());
    assert_eq!(coded(&lab, "unrouted-flow", &["tool"]), ["web"]);
    lab.run("audit web").mentions("starts them apart");
}

#[test]
fn one_tool_can_hold_all_three() {
    let lab = Lab::new();
    lab.tool("git")
        .shell("true")
        .reads("repo")
        .set("guard.untrusted = []")
        .sandbox("network = [\"example.com\"]")
        .install();
    assert_eq!(coded(&lab, "unrouted-flow", &["tool"]), ["git"]);
    lab.replace(Lab::CONFIG, "untrusted = []", "untrusted = [\"read_issue\"]");
    assert_eq!(coded(&lab, "unrouted-flow", &[]), NONE);
}

#[test]
fn a_folder_in_the_working_folder_does_not_pass_for_a_configured_tool() {
    let lab = Lab::new();
    lab.tool("wide").shell("true").reads("user").install();
    lab.write("wide/main.sh", "true");
    lab.run("audit wide").exits(1).prints("home-granted");
    lab.run("audit ./wide").succeeds().omits("home-granted");
}
