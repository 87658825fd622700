//! What is granted in the person's home is found below the tool's `HOME`, and nothing else is.

use crate::support::{Lab, Mode, quoted};

/// A tool that runs its argument as a shell script.
const EVAL: &str = "eval \"$1\"";

#[test]
fn a_grant_shows_in_place_of_the_tools_own_folder_until_it_is_revoked() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let (granted, other) = (lab.write("user/.cloudtool/config", "person\n"), lab.folder("other"));
        let granted = quoted(granted.parent().unwrap());
        lab.write("user/.ssh/key", "hunter2");
        lab.tool("cloud").shell(EVAL).reads("other").install();
        let run = |script: &str| mode.run(&lab, &format!("exec cloud -- '{script}'"));
        run("mkdir ~/.cloudtool && echo own >~/.cloudtool/config").succeeds();

        lab.replace(Lab::CONFIG, &quoted(&other), &granted);
        let script =
            "cat ~/.cloudtool/config ~/.ssh/key ~/.cloudtool/../.ssh/key; echo x >~/.cloudtool/config";
        assert_eq!(run(script).mentions(".set-aside/.cloudtool").stdout, "person\n");
        assert_eq!(lab.read("user/.cloudtool/config"), "person\n");

        lab.replace(Lab::CONFIG, &granted, "");
        assert_eq!(run("cat ~/.cloudtool/config").succeeds().stdout, "own\n");
    }
}

#[test]
fn every_way_of_saving_a_granted_file_lands_in_the_persons_home() {
    const SCRIPT: &str = "set -e; cd; echo one >>.kube/config; sed -i s/one/two/ .kube/config
        cat .kube/config >draft; echo three >>draft; python3 -c 'import os; os.replace(\"draft\", \".kube/config\")'
        mkdir .config/x; echo new >.config/x/file; echo own >.kube/cache";
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.write("user/.kube/config", "zero\n");
        let unmade = quoted(lab.folder("user/.config").join("x"));
        lab.tool("saver").shell(SCRIPT).writes("user/.kube/config").install();
        lab.replace(Lab::CONFIG, "write = [", &format!("write = [{unmade}, "));
        mode.run(&lab, "exec saver").succeeds();
        assert_eq!(lab.read("user/.kube/config"), "zero\ntwo\nthree\n");
        assert_eq!(lab.read("user/.config/x/file"), "new\n");
        assert_eq!(lab.shell("ls -A user/.kube").stdout, "config\n");
    }
}

#[test]
fn a_link_that_the_tool_leaves_in_its_state_steers_no_change_outside() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.write("user/.config/x/file", "granted\n");
        lab.write("outside/x", "untouched");
        let outside = quoted(lab.path("outside"));
        lab.tool("planter").shell(EVAL).reads("user/.config/x").install();
        let plant = format!(
            "cd; rm -r .config .granted .working; for name in .config .granted .working .set-aside; do ln -s {outside} $name; done"
        );
        mode.run(&lab, &format!("exec planter -- '{plant}'")).succeeds();
        mode.run(&lab, "exec planter -- 'cat ~/.config/x/file'").succeeds().prints("granted");
        assert_eq!(lab.shell("ls -A outside; cat outside/x").stdout, "x\nuntouched");
    }
}

#[test]
fn a_rename_from_shared_memory_does_not_take_the_hosts_file_of_that_name() {
    for mode in Mode::both() {
        let (lab, hosts) = (Lab::new(), tempfile::NamedTempFile::new_in("/dev/shm").unwrap());
        std::fs::write(&hosts, "hunter2").unwrap();
        lab.write("user/notes", "mine");
        let script = format!("import os; os.replace({}, os.path.expanduser('~/notes'))", quoted(&hosts));
        lab.tool("taker").python(&script).writes("user/notes").install();
        mode.run(&lab, "exec taker").exits(1);
        assert_eq!(lab.read("user/notes"), "mine");
        assert!(hosts.path().exists());
    }
}
