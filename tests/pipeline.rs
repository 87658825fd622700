//! SARIF, and the workflow in the manual.

use serde_json::{Value, json};

use crate::support::{Lab, Launch, installs};

fn results(log: &Value) -> Value {
    let brief = |result: &Value| {
        json!([
            result["ruleId"],
            result["level"],
            result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        ])
    };
    log["runs"][0]["results"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn sarif_points_each_finding_at_its_file_or_at_the_manifest() {
    let lab = Lab::new();
    lab.tool("notes").shell("true").set("version = \"^1\"").install();
    let log = lab.run("check --format sarif").succeeds().json();
    assert_eq!(json!([log["version"], results(&log)]), json!(["2.1.0", []]));

    lab.write("tools/notes/é #1.js", "");
    lab.replace(Lab::CONFIG, "^1", "^2");
    let log = lab.run("check --format sarif").exits(1).json();
    let expected = json!([
        ["version-refused", "error", "manifests/notes.manifest.json"],
        ["file-added", "error", "tools/notes/%C3%A9%20%231.js"],
    ]);
    assert_eq!(results(&log), expected);
    let rules = &log["runs"][0]["tool"]["driver"]["rules"];
    assert_eq!(json!([rules[0]["id"], rules[1]["id"]]), json!(["file-added", "version-refused"]));

    let elsewhere = lab.command("check --format sarif").current_dir(lab.path("user")).finish().json();
    assert_eq!(
        results(&elsewhere)[0][2],
        format!("file://{}", lab.path("manifests/notes.manifest.json").display())
    );
}

#[test]
fn sarif_carries_warnings_and_makes_no_link_of_a_tools_text() {
    let lab = Lab::new();
    lab.tool("notes").shell("true").file("[a](b).log", "").sign_flags("--exclude *.log").install();
    let check =
        "check tools/notes --manifest manifests/notes.manifest.json --key keys/release.pem --format sarif";
    let log = lab.run(check).succeeds().json();
    assert_eq!(results(&log), json!([["partly-verified", "warning", "manifests/notes.manifest.json"]]));
    assert!(
        log["runs"][0]["results"][0]["message"]["text"].as_str().unwrap().contains(r"\[a\](b).log"),
        "{log}"
    );
}

fn workflow(lab: &Lab) -> String {
    let page = lab.read(installs::repository("docs/releases.md"));
    page.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0.into()
}

#[test]
fn the_manuals_workflow_passes_actionlint() {
    let lab = Lab::new();
    let lint = || lab.program(installs::actionlint(), "release.yml").finish();
    lab.write("release.yml", workflow(&lab));
    lint().succeeds();
    lab.replace("release.yml", "runs-on", "runs_on");
    lint().exits(1);
}

#[test]
fn the_workflows_own_commands_sign_and_check_a_tree() {
    let lab = Lab::new();
    lab.write("dist/notes/server.js", "");
    let workflow = workflow(&lab);
    let lines = workflow.lines().map(|line| line.trim().trim_start_matches("run: "));
    let script: Vec<_> = lines.filter(|line| line.starts_with("mcp-verify ")).collect();
    let script = format!("alias mcp-verify='\"$0\"'\n{}", script.join("\n"));
    let mut shell = lab.program("sh", "-ec");
    shell.arg(script).arg(lab.command("").get_program());
    shell.env("RELEASE_KEY", lab.read("keys/release.key")).env("GITHUB_REF_NAME", "v1.4.2");
    shell.finish().succeeds().prints("signed notes 1.4.2");
    assert_eq!(results(&serde_json::from_str(&lab.read("check.sarif")).unwrap()), json!([]));
}

#[test]
fn check_takes_its_key_from_a_variable() {
    let lab = Lab::new();
    lab.tool("notes").shell("true").install();
    let check = || lab.command("check tools/notes --manifest manifests/notes.manifest.json --key env:PUB");
    check().env("PUB", lab.read("keys/release.pem")).finish().succeeds();
    check().finish().exits(2).mentions("the variable PUB is not set");
    check().env("PUB", lab.read("keys/release.key")).finish().exits(2).mentions("a public key is needed");
}
