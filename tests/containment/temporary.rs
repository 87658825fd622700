//! A write to a temporary folder can be found at the same path on the host, or it fails.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Client, Era, Lab, Launch, Mode, Rpc, Sdk, call, installs, quoted};

const SERVER: &str = include_str!("../../examples/hello/server.js");

/// Saves a file in `TMPDIR`, prints its path, and waits for the end of its input.
const CAMERA: &str = r#"echo pixels >"$TMPDIR/shot.png"; echo "$TMPDIR/shot.png"; cat"#;

#[test]
fn a_path_in_tmpdir_opens_on_the_host_during_the_run_and_after_it() {
    for mode in Mode::all() {
        let lab = Lab::outside_tmp();
        lab.tool("camera").shell(CAMERA).install();
        let mut tool = mode.command(&lab, "exec camera").start();
        let shot = tool.line();
        assert_eq!(lab.read(&shot), "pixels\n");
        tool.finish().succeeds();
        mode.run(&lab, "exec camera").succeeds();
        assert_eq!(lab.read(&shot), "pixels\n");
    }
}

#[test]
fn what_a_tool_leaves_in_tmpdir_is_closed_to_other_tools_and_other_users() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.tool("camera").shell(&format!(r#"chmod 777 "$TMPDIR"; {CAMERA}"#)).install();
        lab.tool("reader").shell(r#"cat "$1""#).reads("").install();
        let mut tool = mode.command(&lab, "exec camera").start();
        let shot = lab.path(tool.line());
        assert_eq!(launch_folder(&shot).metadata().unwrap().mode() & 0o077, 0);
        mode.run(&lab, &format!("exec reader -- {}", quoted(&shot))).exits(1).omits("pixels");
        let open = lab.write("open.png", "pixels");
        mode.run(&lab, &format!("exec reader -- {}", quoted(open))).succeeds().prints("pixels");
    }
}

#[test]
fn leftovers_go_after_a_week_or_once_their_own_tool_has_left_too_much() {
    let lab = Lab::new();
    for name in ["camera", "other"] {
        lab.tool(name).shell(CAMERA).install();
    }
    lab.tool("tidy").shell("true").install();
    let shoot = |name: &str| PathBuf::from(lab.run(&format!("exec {name}")).succeeds().stdout.trim_end());
    let record = |shot: &Path| launch_folder(shot).join("size");
    let age = |shot: &Path, days: u64| {
        let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
        File::open(record(shot)).unwrap().set_modified(then).unwrap();
    };
    let [stale, crowded, large, newest] = ["camera"; 4].map(shoot);
    let unrelated = shoot("other");
    lab.write(record(&large), ((1 << 30) - 8192).to_string());
    lab.write(record(&crowded), "8192");
    for (shot, days) in [(&stale, 8), (&unrelated, 6), (&crowded, 3), (&large, 2), (&newest, 1)] {
        age(shot, days);
    }
    lab.run("exec tidy").succeeds();
    let kept = [&stale, &crowded, &large, &newest, &unrelated].map(|shot| shot.exists());
    assert_eq!(kept, [false, false, true, true, true]);

    age(&unrelated, 8);
    for copy in 0..120 {
        lab.write(format!("{}{copy}/tmp/shot.png", launch_folder(&newest).display()), "pixels");
    }
    lab.run("exec tidy").succeeds();
    assert!(!unrelated.parent().unwrap().is_symlink());
    assert_eq!(fs::read_dir(lab.path("home/scratch")).unwrap().count(), 100);
}

#[test]
fn the_filesystem_server_writes_in_tmp_only_where_the_host_finds_the_file() {
    for mode in Mode::both() {
        let (lab, folder) = (Lab::outside_tmp(), TempDir::new_in("/tmp").unwrap());
        let (inside, beside) = (folder.path().join("note"), folder.path().with_extension("note"));
        let args = format!("args = [{}, '/tmp']", quoted(folder.path()));
        lab.tool("files").server(installs::filesystem_server()).set(&args).install();
        let mut granted = "write = []".to_owned();
        for (grant, expected) in [
            (None, [false, false]),
            (Some(folder.path()), [true, false]),
            (Some("/tmp".as_ref()), [true, true]),
        ] {
            let next = format!("write = [{}]", grant.map(quoted).unwrap_or_default());
            lab.replace(Lab::CONFIG, &std::mem::replace(&mut granted, next.clone()), &next);
            let steps =
                [&inside, &beside].map(|path| call("write_file", json!({"path": path, "content": "x"})));
            let client = Client::new(Sdk::TypeScript1, Era::Legacy);
            let results = client.run(&mode.command(&lab, "run files"), &steps).results;
            let found = [&inside, &beside].map(|path| fs::remove_file(path).is_ok());
            let claimed = [0, 1].map(|step| results[step]["isError"] != true);
            assert_eq!((claimed, found), (expected, expected), "{grant:?}: {results:?}");
        }
    }
}

#[test]
fn nothing_can_be_saved_in_a_folder_that_the_host_would_not_see() {
    const SCRIPT: &str = r#"for folder in /tmp /var/tmp / /etc /dev /run "$HOME/.." "$TMPDIR/.." "$1" "$HOME"; do
        if (: >"$folder/mcp-lab-file") || mkdir -p "$folder/mcp-lab-folder"; then echo "$folder"; fi
    done; ls /tmp"#;
    for mode in Mode::all() {
        let lab = Lab::outside_tmp();
        lab.tool("saver").shell(SCRIPT).reads("user/notes").install();
        let outcome = mode.run(&lab, &format!("exec saver -- {}", quoted(lab.path("user")))).exits(2);
        assert_eq!(outcome.stdout.trim_end(), lab.path("home/state/saver").to_str().unwrap());
        assert!(lab.path("home/state/saver/mcp-lab-file").exists());
    }
}

#[test]
fn a_file_cannot_be_saved_in_the_private_dev_shm() {
    const SCRIPT: &str = r#"for file in /dev/shm/mcp-lab-file ../dev/shm/mcp-lab-file "$HOME/file"; do
        if (cd /usr; echo text >"$file"); then echo "${file##*/}"; fi
    done"#;
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.tool("saver").shell(SCRIPT).install();
        assert_eq!(mode.run(&lab, "exec saver").succeeds().stdout, "file\n");
    }
}

#[test]
fn nameless_files_and_semaphores_work_with_namespaces() {
    const SCRIPT: &str = "import ctypes, multiprocessing
assert ctypes.CDLL(None).tmpfile()
with multiprocessing.Lock(): print('all done')";
    for mode in Mode::all_kernels().filter(|mode| mode.namespaces) {
        let lab = Lab::outside_tmp();
        mode.tool(&lab, "honest").python(SCRIPT).install();
        mode.run(&lab, "exec honest").succeeds().prints("all done");
    }
}

#[test]
fn java_makes_its_temporary_files_where_the_host_finds_them() {
    const SOURCE: &str = r#"class Main { public static void main(String[] arguments) throws Exception {
        System.out.println(java.io.File.createTempFile(System.getProperty("name"), ".png")); } }"#;
    installs::require("java");
    for mode in Mode::both() {
        let lab = Lab::outside_tmp();
        let tool = lab.tool("camera").file("Main.java", SOURCE).command("java -Xms32m Main.java");
        tool.set("env = { JAVA_TOOL_OPTIONS = '-Dname=shot' }").install();
        let outcome = mode.run(&lab, "exec camera").succeeds().prints("/shot");
        assert!(Path::new(outcome.stdout.trim_end()).exists(), "{outcome}");
    }
}

#[test]
fn a_definition_that_names_tmpdir_matches_its_pin_and_gives_the_path_of_this_launch() {
    for mode in Mode::both() {
        let lab = Lab::outside_tmp();
        lab.write("hello.mjs", SERVER.replace("\"Greets someone by name.\"", "process.env.TMPDIR + '/'"));
        mode.run(&lab, "add hello.mjs --yes").succeeds();
        let mut server = Rpc::initialized(mode.command(&lab, "run hello"));
        let listed = server.request("tools/list", json!({}));
        let folder = Path::new(listed["result"]["tools"][0]["description"].as_str().unwrap());
        assert!(folder.canonicalize().unwrap().starts_with(lab.path("home/scratch")), "{listed}");
        server.finish().succeeds().omits("pinned");
        mode.run(&lab, "approve hello").succeeds().prints("nothing that is not pinned");
    }
}

#[test]
fn a_definition_that_names_the_tree_and_the_working_folder_matches_one_pin_in_every_mode() {
    for added in Mode::both() {
        let lab = Lab::outside_tmp();
        let paths = "import.meta.url + ' ' + process.cwd()";
        lab.write("hello/main.mjs", SERVER.replace("\"Greets someone by name.\"", paths));
        let outcome = added.run(&lab, "add ./hello --command 'node main.mjs' --yes").succeeds();
        assert_eq!(outcome.stdout.contains("denies user namespaces"), !added.namespaces);
        for mode in Mode::both() {
            mode.run(&lab, "approve hello").succeeds().prints("nothing that is not pinned");
        }
    }
}

#[test]
fn a_server_can_be_added_and_signed_with_a_write_grant_on_tmp() {
    let lab = Lab::outside_tmp();
    lab.write("hello.mjs", SERVER);
    lab.run("add hello.mjs --write /tmp --yes").succeeds().prints("greet");
    lab.run("sign hello.mjs --key keys/release.key --name hello --version 1 --surface --write /tmp -- node hello.mjs")
        .succeeds();
}

/// The folder above the `TMPDIR` that holds a file.
fn launch_folder(file: &Path) -> PathBuf {
    file.canonicalize().unwrap().ancestors().nth(2).unwrap().into()
}
