//! Choosing layers, and finding out which were in force and what they refused.

use crate::support::{Lab, Mode, Outcome, quoted};

#[test]
fn explain_lists_exactly_the_layers_in_force() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.tool("plain").shell("true").install();
        lab.tool("waived").shell("true").sandbox("waive = ['namespaces', 'landlock']").install();
        let all = ["rlimits", "landlock", "seccomp", "namespaces", "seal"];
        let expected = if mode.namespaces { all.join(", ") } else { all[..3].join(", ") + ", copy" };
        for command in ["exec", "run"] {
            assert_eq!(layers(mode.run(&lab, &format!("{command} --explain plain"))), expected);
        }
        assert_eq!(layers(mode.run(&lab, "exec --explain waived")), "rlimits, seccomp");
        mode.run(&lab, "exec plain").succeeds().omits("layers:");
    }
}

#[test]
fn a_required_layer_that_the_kernel_denies_refuses_the_launch() {
    for mode in Mode::all() {
        let lab = Lab::new();
        for layer in ["namespaces", "seal"] {
            lab.tool(layer).shell("echo started").sandbox(&format!("require = ['{layer}']")).install();
            let outcome = mode.run(&lab, &format!("exec {layer}"));
            match mode.namespaces {
                true => outcome.succeeds().prints("started"),
                false => outcome.exits(126).prints_nothing().mentions(layer).mentions("require"),
            };
        }
    }
}

#[test]
fn explain_names_each_refused_path_with_a_line_that_then_grants_it() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let (note, report) = (lab.write("notes/todo", "buy milk"), lab.folder("out").join("report"));
        let script =
            format!("cat {} 2>/dev/null; (echo done >{}) 2>/dev/null", quoted(note), quoted(&report));
        lab.tool("needy").shell(&script).install();
        let refused = mode.run(&lab, "exec --explain needy").prints_nothing();
        assert!(!report.exists());

        for (key, folder) in [("read", "notes"), ("write", "out")] {
            let start = format!("grant needy --{key} {}", lab.path(folder).display());
            let line = refused.stderr.lines().find_map(|line| line.find(&start).map(|at| &line[at..]));
            lab.run(line.unwrap_or_else(|| panic!("expected {start}\n{refused}"))).succeeds();
        }
        mode.run(&lab, "exec needy").succeeds().prints("buy milk");
        assert_eq!(lab.read(report), "done\n");
    }
}

#[test]
fn explain_escapes_a_path_that_the_tool_chose() {
    for mode in Mode::both() {
        let lab = Lab::new();
        let path = lab.write("secret/\x1b[2Jcanary", "canary");
        lab.tool("sly").shell(&format!("cat '{}' 2>/dev/null", path.display())).install();
        mode.run(&lab, "exec --explain sly").prints_nothing().mentions("2Jcanary").omits("\x1b");
    }
}

#[track_caller]
fn layers(outcome: Outcome) -> String {
    let outcome = outcome.succeeds().prints_nothing().mentions("layers: ");
    outcome.stderr.lines().find_map(|line| line.split_once("layers: ")).unwrap().1.to_owned()
}

#[test]
fn a_refused_file_is_offered_as_its_repository_unless_that_is_the_home_folder() {
    let lab = Lab::outside_tmp();
    lab.shell("git init -q user && git init -q user/shop");
    let (source, note) = (lab.write("user/shop/src/cart.js", ""), lab.write("user/notes/todo", ""));
    lab.tool("linter").shell(&format!("cat {source:?} {note:?} || true")).install();
    let offer = |path: &str| format!("--read {} --config", lab.path(path).display());
    lab.run("exec --explain linter").mentions(&offer("user/shop")).mentions(&offer("user/notes/todo"));
}
