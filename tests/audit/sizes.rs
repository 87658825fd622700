//! Files of many small values, which take far more memory parsed than written.

use serde_json::json;

use crate::support::{Envelope, Lab, Launch, Outcome, installs};

/// 6 MB of JSON or TOML.
fn zeros() -> String {
    format!("[{}0]", "0,".repeat(3_000_000))
}

/// Runs `mcp-verify` with less memory than parsing [`zeros`] would take.
fn capped(lab: &Lab, arguments: &str) -> Outcome {
    let (mut outer, inner) =
        (lab.program(installs::require("prlimit"), "--data=150000000"), lab.command(arguments));
    outer.arg(inner.get_program()).args(inner.get_args()).finish()
}

#[test]
fn a_file_of_too_many_values_is_refused_before_it_is_built() {
    for (file, shape, arguments, code) in [
        ("host.json", r#"{"a": ZEROS}"#, "audit --host-config host.json", 1),
        ("host.json", r#"{"a": ZEROS}"#, "adopt --host-config host.json", 2),
        ("host.toml", "a = ZEROS", "audit --host-config host.toml", 1),
        ("list.json", r#"[{"name": "a", "a": ZEROS}]"#, "audit --tools list.json", 2),
        ("tree/package.json", r#"{"a": ZEROS}"#, "sign tree --key keys/release.key", 2),
        (Lab::CONFIG, "a = ZEROS", "list", 2),
    ] {
        let lab = Lab::new();
        lab.write(file, shape.replace("ZEROS", &zeros()));
        capped(&lab, arguments).exits(code).mentions("000 values");
    }
}

#[test]
fn toml_of_deeply_dotted_keys_is_refused_before_its_tables_are_built() {
    let lab = Lab::new();
    let lines = (0..3000).map(|number| format!("k{number}{} = 1", ".a".repeat(70)));
    lab.write("host.toml", lines.collect::<Vec<_>>().join("\n"));
    capped(&lab, "audit --host-config host.toml").exits(1).mentions("000 values");
}

#[test]
fn a_manifest_whose_definitions_hold_too_many_values_is_refused() {
    let lab = Lab::new();
    lab.tool("notes").shell("true").install();
    let mut manifest = Envelope::open(&lab, "notes");
    manifest.payload["predicate"]["surface"] = json!({"tool:a": vec![0; 600_000]});
    manifest.save_signed();
    lab.check("notes").finds(&["manifest-invalid"]).mentions("500000 values");
}

#[test]
fn a_long_history_or_package_file_is_read_in_little_memory() {
    let lab = Lab::new();
    let server = r#""mcpServers": {"a": {"command": "npx pkg"}}"#;
    lab.write(
        "user/.claude.json",
        format!(r#"{{"projects": {{"/p": {{"history": {}, {server}}}}}}}"#, zeros()),
    );
    capped(&lab, "audit").exits(1).prints("unpinned-package");
    lab.write("tree/lib/package.json", format!(r#"{{"a": {}, "scripts": {{"install": "x"}}}}"#, zeros()));
    capped(&lab, "audit tree").succeeds().prints("install-script");
}

#[test]
fn a_command_of_too_many_words_is_refused() {
    let lab = Lab::new();
    lab.write("host.json", json!({"mcpServers": {"a": {"command": "a ".repeat(3_000_000)}}}).to_string());
    capped(&lab, "audit --host-config host.json").exits(1).prints("limit of 4 MiB");
}

#[test]
fn a_script_of_too_many_commands_is_not_passed() {
    let lab = Lab::new();
    let entry = json!({"command": "sh", "args": ["-c", "a;".repeat(1_000_000)]});
    lab.write("host.json", json!({"mcpServers": {"a": entry}}).to_string());
    capped(&lab, "audit --host-config host.json").exits(1).prints("its scripts are too long");
}
