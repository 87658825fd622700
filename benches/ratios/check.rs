//! `check` as a whole process with a warm cache: against OpenSSL, on a huge file, and as trees grow.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::installs;
use crate::measure::{Target, interleaved, mcp_verify, report, status_mb, succeed};

const PIPELINE: &str = "find . -type f -print0 | xargs -0 -P2 -n1200 openssl dgst -sha256";

pub fn run() {
    installs::require("openssl");
    let scratch = TempDir::new().unwrap();
    let scratch = scratch.path();
    succeed(mcp_verify().args(["keygen", "bench"]).current_dir(scratch));
    against_openssl(scratch, "node", &installs::filesystem_server().tree, 2.0);
    against_openssl(scratch, "venv", &installs::git_server().tree, 1.6);
    peak_memory(scratch);
    growth(scratch);
}

fn against_openssl(scratch: &Path, name: &str, tree: &Path, target: f64) {
    let mut check = signed(scratch, name, tree);
    let mut pipeline = Command::new("sh");
    pipeline.args(["-c", PIPELINE]).current_dir(tree);
    let [ours, theirs] = interleaved([&mut || succeed(&mut check), &mut || succeed(&mut pipeline)]);
    let detail = format!("{ours:.1} ms against {theirs:.1} ms");
    report(&format!("speed over openssl, {name} tree"), theirs / ours, "x", Target::AtLeast(target), &detail);
}

fn peak_memory(scratch: &Path) {
    let tree = scratch.join("huge");
    fs::create_dir(&tree).unwrap();
    File::create(tree.join("sparse")).unwrap().set_len(4 << 30).unwrap();
    let mut check = signed(scratch, "huge", &tree).stdout(Stdio::null()).spawn().unwrap();
    // The kernel keeps the high-water mark, so the last reading covers all that came before it.
    let mut peak = None;
    while check.try_wait().unwrap().is_none() {
        peak = status_mb(check.id(), "VmHWM").or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(check.wait().unwrap().success(), "check refused the 4 GiB file");
    let megabytes = peak.expect("measuring memory needs Linux's /proc");
    report("peak memory with a 4 GiB file", megabytes, " MB", Target::AtMost(64.0), "resident");
}

/// Linear growth keeps the time per file level; quadratic growth would give 10.
fn growth(scratch: &Path) {
    let [mut small, mut large] = [5_000, 50_000].map(|files| {
        let name = format!("files-{files}");
        let tree = scratch.join(&name);
        for number in 0..files {
            let folder = tree.join(format!("package-{}", number / 50));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(format!("{number}.js")), format!("{number:01024}")).unwrap();
        }
        signed(scratch, &name, &tree)
    });
    let [few, many] = interleaved([&mut || succeed(&mut small), &mut || succeed(&mut large)]);
    let detail = format!("{many:.1} ms against {few:.1} ms");
    report("time per file, 50,000 files over 5,000", many / few / 10.0, "x", Target::AtMost(1.25), &detail);
}

/// Signs a tree, and returns the command that checks it.
fn signed(scratch: &Path, name: &str, tree: &Path) -> Command {
    let manifest = format!("{name}.manifest.json");
    let flags = ["--key", "bench.key", "--name", name, "--version", "1.0.0", "--out", &manifest];
    succeed(mcp_verify().arg("sign").arg(tree).args(flags).current_dir(scratch));
    let mut check = mcp_verify();
    check.arg("check").arg(tree).args(["--manifest", &manifest, "--key", "bench.pem"]).current_dir(scratch);
    check
}
