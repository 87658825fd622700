//! The packages that `packaging/build.py` makes, here of the binary under test.

use std::env::consts::ARCH;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Lab, Launch, Rpc, installs, quoted, text_of};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn build(lab: &Lab, out: &str) {
    let mut script = lab.program(installs::python(), &quoted(installs::repository("packaging/build.py")));
    script.args(["--key", "packager.key", "--out", out, &format!("{ARCH}=mcp-verify")]);
    script.start().finish_slowly().succeeds();
}

/// Has a runner start `adopt` on one entry, clears the runner's cache, and starts the entry as a host would.
fn adopt_through(lab: &Lab, runner: &str, cache: &str) {
    let entry = json!({"command": "node", "args": [lab.path("hello/server.js")]});
    lab.write("host.json", json!({"mcpServers": {"hello": entry}}).to_string());
    lab.shell(&format!("rm -rf home && {runner} adopt --host-config host.json --yes && rm -r {cache}"));
    let config: Value = serde_json::from_str(&lab.read("host.json")).unwrap();
    let entry = &config["mcpServers"]["hello"];
    let mut command = lab.program(entry["command"].as_str().unwrap(), "");
    command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    let answer = Rpc::initialized(command).call("greet", json!({"name": "Ada"}));
    assert!(text_of(&answer["result"]).starts_with("Hello, Ada"), "{answer}");
}

#[test]
fn the_packages_are_signed_reproducible_and_outlive_a_runners_cache() {
    let lab = Lab::new();
    lab.run("keygen packager").succeeds();
    let (binary, hello) =
        (quoted(env!("CARGO_BIN_EXE_mcp-verify")), quoted(installs::repository("examples/hello")));
    lab.shell(&format!("strip -o mcp-verify {binary} && cp -R {hello} hello"));
    build(&lab, "first");
    build(&lab, "second");
    lab.run("check second --manifest first.manifest.json --key packager.pem").succeeds();

    adopt_through(
        &lab,
        &format!(
            "npx --offline --no-update-notifier --yes --package ./first/mcp-verify-{VERSION}.tgz mcp-verify"
        ),
        "user/.npm",
    );
    let uvx = format!("{} tool run --offline --from first/*.whl mcp-verify", quoted(installs::uv()));
    adopt_through(&lab, &uvx, "user/.cache/uv");

    // A later release replaces the copy, and an earlier one leaves it alone.
    for (kept, is_replaced) in [("999.0.0", false), ("0.0.1", true)] {
        lab.write("home/bin/mcp-verify.version", kept);
        lab.write("home/bin/mcp-verify", "another release");
        lab.shell("./mcp-verify list");
        assert_eq!(fs::read(lab.path("home/bin/mcp-verify")).unwrap().starts_with(b"\x7fELF"), is_replaced);
    }
    // A program that the person put there is no copy.
    lab.shell("rm home/bin/* && echo mine > home/bin/mcp-verify && ./mcp-verify list");
    assert_eq!(lab.read("home/bin/mcp-verify"), "mine\n");

    lab.shell("dpkg-deb --extract first/*.deb root && mkdir plain && tar -xzf first/*.tar.gz -C plain");
    lab.shell("diff -r root/usr/share/man plain/share/man && cmp root/usr/bin/mcp-verify plain/mcp-verify");
    lab.shell("gzip -dc plain/share/man/man1/mcp-verify-add.1.gz").prints("mcp\\-verify\\-add");
    assert!(lab.read("root/usr/share/bash-completion/completions/mcp-verify").contains("--pass-env"));
    assert!(lab.read("root/usr/share/mcp-verify/apparmor-profile").contains("userns,"));
}
