//! The official conformance suite, which speaks only HTTP: suite, shim, guard, server.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::thread;

use serde_json::Value;

use crate::support::{Lab, Launch, installs};

/// The status of each check, by scenario.
type Results = BTreeMap<String, Vec<(String, String)>>;

#[test]
fn the_conformance_suite_gives_the_same_results_with_the_guard_in_the_legacy_era() {
    compare("2025-11-25", 70);
}

#[test]
fn the_conformance_suite_gives_the_same_results_with_the_guard_in_the_modern_era() {
    compare("2026-07-28", 160);
}

fn compare(revision: &str, least_passes: usize) {
    let lab = Lab::new();
    lab.tool("server")
        .python(include_str!("../fixtures/conforming.py"))
        .set("guard.sampling = true")
        .install();
    let servers = [lab.program(installs::python(), "tools/server/main.py"), lab.command("run server")];
    let [plain, guarded] = thread::scope(|scope| {
        let lab = &lab;
        servers
            .each_ref()
            .map(|server| scope.spawn(move || suite(lab, server, revision)))
            .map(|run| run.join().unwrap())
    });
    assert_eq!(guarded, plain);
    let checks = guarded.expect("a required scenario fails even without the guard").into_values().flatten();
    let passes = checks.filter(|(_, status)| status == "SUCCESS").count();
    assert!(passes >= least_passes, "only {passes} checks passed");
}

/// `None` unless every scenario that the revision requires passes.
fn suite(lab: &Lab, server: &Command, revision: &str) -> Option<Results> {
    let (node, package) = installs::conformance_suite();
    let mut shim = lab.program(installs::python(), "");
    shim.arg(installs::repository("tests/fixtures/http_shim.py"))
        .arg(server.get_program())
        .args(server.get_args());
    let mut shim = shim.start();
    let (port, folder) = (shim.line(), tempfile::tempdir_in(lab.path("")).unwrap());
    let mut suite = lab.program(node, "");
    suite.arg("--require").arg(installs::repository("tests/fixtures/patient_streams.cjs"));
    suite.arg(package.join("dist/index.js")).args(["server", "--requirements", revision, "--url"]);
    let outcome = suite.arg(format!("http://127.0.0.1:{port}/mcp")).arg("-o").arg(folder.path()).finish();
    shim.finish().succeeds();
    println!("{}", outcome.stdout.rsplit("=== SUMMARY ===").next().unwrap());

    let scenario = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.unwrap();
        let checks: Vec<Value> = serde_json::from_str(&lab.read(entry.path().join("checks.json"))).unwrap();
        let verdicts = checks.iter().filter(|check| check["status"] != "INFO");
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut name = entry.file_name().into_string().unwrap();
        name.truncate(name.len() - "-2027-01-01T00-00-00-000Z".len());
        (name, verdicts.map(|check| (text(&check["id"]), text(&check["status"]))).collect())
    };
    outcome.status.success().then(|| fs::read_dir(folder.path()).unwrap().map(scenario).collect())
}
