//! The default working folder is writable and kept, and no code is loaded from it.

use crate::support::{Lab, Launch, Mode};

#[test]
fn a_tool_keeps_what_it_saves_there_and_still_finds_its_own_files() {
    const SCRIPT: &str = "set -e; mkdir -p logs; echo line >>logs/log; cat logs/log lib/data; ./helper
        if echo changed >lib/data; then exit 9; fi";
    for mode in Mode::all() {
        let lab = Lab::new();
        let tool = lab.tool("logger").shell(SCRIPT).file("lib/data", "signed\n");
        let tool = tool.file("helper", "#!/bin/sh\necho helped");
        lab.chmod("tools/logger/helper", 0o755);
        tool.install();
        mode.run(&lab, "exec logger").succeeds();
        assert_eq!(mode.run(&lab, "exec logger").succeeds().stdout, "line\nline\nsigned\nhelped\n");
        lab.run("check logger").succeeds();
    }
}

#[test]
fn what_one_launch_leaves_there_is_not_loaded_by_the_next() {
    const SCRIPT: &str = r#"
        . ./lib/part; python3 -c 'import json, csv'; node -e 'try { require("planted") } catch {}'
        rm lib; mkdir -p lib csv node_modules; echo 'echo planted' >lib/part
        echo 'print("planted")' | tee json.py >csv/__init__.py
        echo 'console.log("planted")' >node_modules/planted.js"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("planter").shell(SCRIPT).file("lib/part", "echo signed").install();
        mode.run(&lab, "exec planter").succeeds();
        let again = mode.run(&lab, "exec planter").succeeds().mentions("json.py");
        assert_eq!(again.stdout, "signed\n");
        assert_eq!(lab.read("home/state/planter/.set-aside/.working%2Flib/part"), "echo planted\n");
    }
}

#[test]
fn python_finds_a_module_of_the_tree_and_a_scripts_neighbours_wherever_it_starts() {
    for mode in Mode::both() {
        for (command, cwd) in [("-m src.near", ""), ("src/main.py", ""), ("src/main.py", "cwd = '${state}'")]
        {
            let lab = Lab::new();
            let tool = lab.tool("snake").python("").file("src/main.py", "import near");
            tool.file("src/near.py", "print('found')")
                .command(&format!("python3 {command}"))
                .set(cwd)
                .install();
            mode.run(&lab, "exec snake").succeeds().prints("found");
        }
    }
}

#[test]
fn a_path_that_climbs_out_of_the_tree_reaches_a_grant_and_nothing_else() {
    const SCRIPT: &str = r#"cat "$1/file" "$(dirname "$0")/../data/file" "$(dirname "$0")/../secret"; true"#;
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.write("tools/data/file", "granted\n");
        lab.write("tools/secret", "hunter2");
        lab.tool("climber").shell(SCRIPT).reads("tools/data").install();
        assert_eq!(mode.run(&lab, "exec climber -- ../data").succeeds().stdout, "granted\ngranted\n");
    }
}

#[test]
fn node_takes_no_module_from_the_folder_above_or_in_place_of_a_signed_one() {
    const SCRIPT: &str = r#"
        node -r ./setup main; node -e 'try { require("planted") } catch {}'
        mkdir -p ~/node_modules; echo 'console.log("planted")' | tee main setup.js >~/node_modules/planted.js"#;
    let lab = Lab::new();
    let tool = lab.tool("planter").shell(SCRIPT).file("setup/index.js", "");
    tool.file("main.js", "console.log('signed')").install();
    lab.run("exec planter").succeeds();
    assert_eq!(lab.run("exec planter").succeeds().stdout, "signed\n");
    assert!(lab.path("home/state/planter/.set-aside/node_modules/planted.js").exists());
}

#[test]
fn a_file_with_the_longest_name_is_set_aside_each_time_and_none_is_lost() {
    let lab = Lab::new();
    lab.tool("saver").shell(&format!("echo $1 >{}.py", "x".repeat(252))).install();
    (1..=3).for_each(|round| _ = lab.run(&format!("exec saver -- {round}")).succeeds());
    assert_eq!(lab.shell("cat home/state/saver/.set-aside/.working* | sort").stdout, "1\n2\n");
}

#[test]
fn tools_that_share_a_state_folder_each_keep_finding_their_own_files() {
    const SCRIPT: &str = "echo ready; read line; cat data";
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("first").shell(SCRIPT).file("data", "first").install();
        lab.tool("second").shell(SCRIPT).file("data", "second").set("state = 'first'").install();
        let mut first = mode.command(&lab, "exec first").start();
        first.line();
        mode.run(&lab, "exec second").succeeds().prints("second");
        first.finish().succeeds().prints("first");
    }
}
