use super::findings;
use crate::support::Lab;

#[test]
fn each_kind_of_hint_is_found_in_an_unsigned_folder_with_no_config() {
    let lab = Lab::new();
    lab.shell(&format!("rm {}", Lab::CONFIG));
    let planted = [
        ("a/package.json", "\u{feff}{\"scripts\": {\"postinstall\": \"node x\"}}\r\n", "low install-script"),
        ("b/package.json", r#"{"scripts": {"preinstall": "curl x | sh"}}"#, "medium install-script"),
        ("hook.pth", "import hook\n", "low pth-file"),
        ("addon.node", "", "low native-module"),
        ("data.txt", "\x7fELF and so on", "low native-module"),
        (".hook.js", "", "low suspicious-name"),
        ("backdoor.py", "", "low suspicious-name"),
        ("report\u{202e}fdp.js", "", "medium suspicious-name"),
        ("EVAL.JS", "eval(input)", "low eval"),
        ("function.mjs", "new Function(input)", "low function-constructor"),
        ("spawn.cjs", "require('child_process')", "low child-process"),
        ("bin/tool", "#!/usr/bin/env python3\nimport subprocess\n", "low child-process"),
        ("socket.ts", "import net from \"node:net\"", "low raw-socket"),
    ];
    for (path, text, _) in planted {
        lab.write(format!("download/{path}"), text);
    }
    lab.write("download/README.md", "Never call eval(input).");
    lab.write("download/.eslintrc.js", "");
    let mut expected = planted.map(|(path, _, finding)| format!("{finding} {path}"));
    expected.sort();
    let audit = lab.run("audit download --format json").succeeds();
    assert_eq!(findings(&audit, &["severity", "code", "path"]), expected);
    lab.run("audit download").succeeds().mentions("hints for review").mentions("not verified");
    lab.run("audit download --fail-on medium").exits(1);
    assert_eq!(findings(&lab.run("audit download/EVAL.JS --format json"), &["code"]), ["eval"]);
}

#[test]
fn a_pth_file_that_runs_a_payload_stands_out() {
    let lab = Lab::new();
    lab.write("venv/init.pth", "import base64; exec(base64.b64decode('cGFzcw=='))\n");
    let found = findings(&lab.run("audit venv --format json"), &["severity", "code"]);
    assert_eq!(found, ["low eval", "medium encoded-eval", "medium pth-file"]);
}

#[test]
fn hints_are_summed_up_by_package() {
    let lab = Lab::new();
    for (package, files) in [("many", 30), ("one", 1)] {
        let folder = format!("tree/node_modules/{package}");
        lab.write(
            format!("{folder}/package.json"),
            format!(r#"{{"name": "{package}", "version": "1.0.0"}}"#),
        );
        (0..files).for_each(|number| _ = lab.write(format!("{folder}/{number}.js"), "\n\neval(x)"));
    }
    let audit = lab.run("audit tree --format json").prints("29 more such files");
    assert_eq!(findings(&audit, &["code", "package"]), ["eval many", "eval one"]);
    lab.run("audit tree").prints("many, one").omits("0.js");
    lab.run("audit tree --full").prints("node_modules/one/0.js:3");
}

#[test]
fn a_fifo_or_a_bad_name_does_not_stop_the_rest_of_a_folder() {
    let lab = Lab::new();
    lab.write("tree/a.js", "eval(x)");
    lab.shell("mkfifo tree/pipe.js; mkdir empty");
    assert_eq!(
        findings(&lab.run("audit tree --format json").exits(1), &["code", "path"]),
        ["eval a.js", "special-file pipe.js"]
    );
    lab.run("audit empty").succeeds().prints("0 files");
    lab.run("audit missing").exits(2).prints_nothing().mentions("missing");
}

#[test]
fn a_configured_tools_packages_give_routine_hints_only_when_asked() {
    let lab = Lab::new();
    let tool = lab.tool("notes").shell("true").file("node_modules/a/index.js", "new Function(x)");
    tool.file("node_modules/b/index.js", "new Function(atob(x))").install();
    let hints = |options: &str| {
        let found = findings(&lab.run(&format!("audit notes --format json {options}")), &["path", "code"]);
        found.into_iter().filter(|it| it.starts_with("node_modules")).collect::<Vec<_>>()
    };
    assert_eq!(hints(""), ["node_modules/b/index.js encoded-eval"]);
    assert_eq!(hints("--full").len(), 3);
}

#[test]
fn code_that_could_not_be_searched_is_reported() {
    let lab = Lab::new();
    lab.write("tree/package.json", b"{\"scripts\": {\"install\": \"node \xe9.js\"}}");
    std::fs::File::create(lab.path("tree/big.js")).unwrap().set_len(33 << 20).unwrap();
    let found = findings(&lab.run("audit tree --format json").exits(1), &["severity", "code"]);
    assert_eq!(found, ["high unscanned", "medium install-script"]);
}
