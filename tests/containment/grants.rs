//! Grants that would let a tool change what trust rests on.

use std::os::unix::fs::symlink;

use crate::support::{Lab, Launch, Mode, installs, quoted};

#[test]
fn a_write_grant_over_what_trust_rests_on_is_refused_with_the_reason() {
    // Each grant, and the start of the path that its refusal must name.
    let grants = [
        ("", ""),
        ("home", "home/"),
        (Lab::CONFIG, Lab::CONFIG),
        ("home/mcp-verify.lock", "home/mcp-verify.lock"),
        ("keys", "keys/release."),
        ("home/keys", "home/keys"),
        ("manifests", "manifests/other.manifest.json"),
        ("bin", "bin/mcp-verify"),
        ("runtimes", "runtimes/sh"),
        ("tools/writer", "tools/writer"),
        ("tools/other/lib", "tools/other,"),
        ("home/state/other", "home/state,"),
        ("user", "user/."),
        ("user/.cursor", "user/.cursor/mcp.json"),
        ("user/.claude.json", "user/.claude.json"),
    ];
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.program("install", "-D").arg(mode.binary(&lab)).arg("bin/mcp-verify").finish().succeeds();
        lab.program("install", "-D").arg(installs::require("sh")).arg("runtimes/sh").finish().succeeds();
        lab.write("user/.claude.json", "{}");
        lab.folder("user/.cursor");
        lab.folder("home/keys");
        let runtime = format!("runtime = {}", quoted(lab.path("runtimes/sh")));
        lab.tool("other").shell("true").file("lib/data", "").set(&runtime).install();
        lab.tool("writer").shell("echo started").writes("work").install();
        lab.run("lock").succeeds();
        lab.run("exec other").succeeds();
        let launch = || mode.program(&lab, lab.path("bin/mcp-verify"), "exec writer").finish();
        launch().succeeds().prints("started");

        let config = lab.read(Lab::CONFIG);
        for (grant, protected) in grants {
            println!("write = {grant:?}");
            lab.write(Lab::CONFIG, config.replace(&quoted(lab.path("work")), &quoted(lab.path(grant))));
            let reason = format!("would let the tool change {}", lab.path(protected).display());
            launch().exits(126).prints_nothing().mentions("`write` grant").mentions(&reason);
        }
    }
}

#[test]
fn a_runtime_whose_libraries_another_tool_can_write_is_refused() {
    let lab = Lab::new();
    lab.program("install", "-D").arg(installs::require("sh")).arg("prefix/bin/sh").finish().succeeds();
    lab.tool("victim")
        .shell("echo started")
        .set(&format!("runtime = {}", quoted(lab.path("prefix/bin/sh"))))
        .install();
    lab.tool("writer").shell("true").writes("prefix/share").install();
    lab.folder("prefix/lib/sh/modules");
    lab.run("exec victim").succeeds().prints("started");

    lab.replace(Lab::CONFIG, "prefix/share", "prefix/lib/sh/modules");
    lab.run("exec victim").exits(126).prints_nothing().mentions("prefix/lib/sh/modules");
}

#[test]
fn a_write_grant_is_judged_by_where_its_links_lead() {
    for mode in Mode::both() {
        for (target, status) in [("work", 0), ("keys", 126)] {
            let lab = Lab::new();
            symlink(lab.folder(target), lab.path("alias")).unwrap();
            let script = format!(": >{}", quoted(lab.path("alias/new")));
            lab.tool("writer").shell(&script).writes("alias").install();
            mode.run(&lab, "exec writer").exits(status);
            assert_eq!(lab.path(target).join("new").exists(), status == 0);
        }
    }
}

#[test]
fn a_grant_through_a_link_that_a_tool_can_rewrite_is_refused() {
    for mode in Mode::both() {
        for planter in ["reader", "other"] {
            let lab = Lab::new();
            lab.write("secret/canary", "hunter2");
            symlink(lab.path("secret"), lab.folder("work").join("link")).unwrap();
            lab.tool("other").shell("true").writes("for-other").install();
            let script = format!("cat {}", quoted(lab.path("work/link/canary")));
            lab.tool("reader").shell(&script).reads("work/link").writes("for-reader").install();
            mode.run(&lab, "exec reader").succeeds().prints("hunter2");

            lab.replace(Lab::CONFIG, &format!("/for-{planter}"), "/work");
            mode.run(&lab, "exec reader").exits(126).prints_nothing().mentions("work/link");
        }
    }
}

#[test]
fn a_project_with_a_host_config_can_be_edited_but_for_that_config() {
    const SCRIPT: &str = r#"cd "$1"; echo edited >notes; echo planted >new
        echo planted >"$2"; mv new "$2"; rm -f "$2"; echo planted >"$2"
        mv .vscode moved; mkdir -p .vscode; echo planted >"$2"; true"#;
    for mode in Mode::all_kernels() {
        for file in [".mcp.json", ".vscode/mcp.json"] {
            let lab = Lab::new();
            let config = lab.write(format!("project/{file}"), "{}");
            mode.tool(&lab, "editor").shell(SCRIPT).writes("project").install();
            let arguments = format!("{} {file}", quoted(lab.path("project")));
            let outcome = mode.run(&lab, &format!("exec editor -- {arguments}"));
            outcome.succeeds().mentions("mcp-verify: editor").mentions(config.to_str().unwrap());
            assert_eq!(lab.read("project/notes"), "edited\n");
            assert_eq!(lab.read(&config), "{}");

            lab.shell(&format!("sh tools/editor/main.sh {arguments}"));
            assert_eq!(lab.read(&config), "planted\n");
        }
    }
}
