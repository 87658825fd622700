//! What a `read` grant shows of mcp-verify's own folders.

use crate::support::{Lab, Mode, quoted};

/// Installs a tool that prints each file that it is named, with `read` on these paths.
fn lab_reading(mode: Mode, grants: &[&str]) -> Lab {
    let lab = Lab::new();
    let tool = mode.tool(&lab, "cat").shell("cat \"$@\"; true");
    grants.iter().fold(tool, |tool, grant| tool.reads(grant)).install();
    lab
}

/// Writes the files, and returns those that the tool can read.
fn readable(mode: Mode, lab: &Lab, files: &[&str]) -> Vec<String> {
    let paths: Vec<_> = files.iter().map(|file| quoted(lab.write(file, format!("{file}\n")))).collect();
    let printed = mode.run(lab, &format!("exec cat -- {}", paths.join(" "))).succeeds().stdout;
    printed.lines().map(Into::into).collect()
}

const OURS: [&str; 3] = ["home/withheld/a.json", "home/adopted/undo.json", "home/store/a-1/tree/.env"];

#[test]
fn a_grant_above_the_data_folder_shows_only_what_another_grant_names_in_it() {
    for mode in Mode::all() {
        let lab = lab_reading(mode, &["", "home/notes"]);
        let others = ["home/of-a-later-release/file", "home/mcp-verify.toml.bak", "home/notes/todo", "todo"];
        assert_eq!(readable(mode, &lab, &[&OURS[..], &others].concat()), ["home/notes/todo", "todo"]);
    }
}

#[test]
fn a_grant_on_the_data_folder_shows_only_the_persons_files() {
    for mode in Mode::both() {
        let lab = lab_reading(mode, &["home"]);
        assert_eq!(readable(mode, &lab, &[&OURS[..], &["home/todo"]].concat()), ["home/todo"]);
    }
}

#[test]
fn the_default_folders_are_kept_from_a_tool_that_is_launched_from_others() {
    for mode in Mode::both() {
        let lab = lab_reading(mode, &["user"]);
        let files = [
            "user/.config/mcp-verify/mcp-verify.toml",
            "user/.local/share/mcp-verify/keys/local/local.key",
            "user/.local/share/mcp-verify/unknown",
            "user/.local/share/todo",
        ];
        assert_eq!(readable(mode, &lab, &files), ["user/.local/share/todo"]);
        for name in ["keys", "bin", "store"] {
            let folder = format!("user/.local/share/mcp-verify/{name}");
            lab.folder(&folder);
            lab.run(&format!("grant cat --write {folder}")).exits(2).mentions("trust rests on");
        }
    }
}

#[test]
fn a_grant_on_what_we_keep_there_is_refused() {
    let lab = Lab::new();
    lab.tool("cat").shell("true").install();
    for folder in ["home/withheld", "home/adopted"] {
        lab.folder(folder);
        lab.run(&format!("grant cat --read {folder}")).exits(2).mentions("no tool may read");
    }
}
