//! What `sign` records, and what it refuses to do.

use crate::support::{Envelope, Lab, Launch, Outcome};

const SIGN: &str = "sign tree --key keys/release.key --out m.json";
const CHECK: &str = "check tree --manifest m.json --key keys/release.pem --format json";

fn lab_with_tree() -> Lab {
    let lab = Lab::new();
    lab.write("tree/package.json", r#"{"name": "@scope/pkg", "version": "2.3.4"}"#);
    lab
}

fn sign(lab: &Lab, flags: &str) -> Outcome {
    lab.run(&format!("{SIGN} {flags}"))
}

#[track_caller]
fn assert_signed_as(lab: &Lab, name: &str, version: &str) {
    let report = lab.run(CHECK).succeeds().json();
    assert_eq!([&report["tools"][0]["name"], &report["tools"][0]["version"]], [name, version]);
}

#[test]
fn name_and_version_default_from_package_json_unless_given() {
    let lab = lab_with_tree();
    sign(&lab, "").succeeds();
    assert_signed_as(&lab, "@scope/pkg", "2.3.4");
    sign(&lab, "--name mine --version 1.0.post1").succeeds();
    assert_signed_as(&lab, "mine", "1.0.post1");
}

#[test]
fn name_and_version_default_from_an_mcpb_manifest() {
    let lab = Lab::new();
    lab.write("tree/manifest.json", r#"{"manifest_version": "0.3", "name": "bundle", "version": "0.5.0"}"#);
    sign(&lab, "").succeeds();
    assert_signed_as(&lab, "bundle", "0.5.0");
}

#[test]
fn the_same_input_gives_the_same_manifest() {
    let lab = lab_with_tree();
    sign(&lab, "").succeeds();
    let first = lab.read("m.json");
    lab.shell("mv tree old; cp -R old tree; touch -t 200001010000 tree/package.json");
    sign(&lab, "").succeeds();
    assert_eq!(lab.read("m.json"), first);
}

#[test]
fn one_file_is_signed_by_its_own_digest_and_launches_itself() {
    let lab = Lab::new();
    lab.write("single/tool.sh", "#!/bin/sh\necho alone\n");
    lab.chmod("single/tool.sh", 0o755);
    lab.tool("single").tree("single/tool.sh").install();
    let subject = &Envelope::open(&lab, "single").payload["subject"][0];
    lab.openssl("dgst -sha256 single/tool.sh").prints(subject["digest"]["sha256"].as_str().unwrap());

    lab.write("single/sibling", "");
    lab.run("exec single").succeeds().prints("alone");
    lab.replace("single/tool.sh", "alone", "other");
    lab.check("single").finds(&["file-modified tool.sh"]);
}

#[test]
fn only_excluded_paths_may_change() {
    let lab = lab_with_tree();
    lab.write("tree/cache/old", "");
    lab.shell("mkfifo tree/cache/pipe");
    sign(&lab, "--exclude cache --exclude '*.log'").succeeds();
    lab.shell("cd tree; rm cache/old; touch cache/new debug.log");
    lab.run(CHECK).succeeds();
    lab.write("tree/cache.js", "");
    lab.run(CHECK).finds(&["file-added cache.js"]);
}

#[test]
fn an_unsealed_launch_is_refused_while_an_excluded_path_exists() {
    let lab = Lab::new();
    let tool = lab.tool("echo").shell("echo ran").sign_flags("--version 1.0.0 --exclude '*.log'");
    tool.sandbox("waive = ['seal']").install();
    lab.run("exec echo").succeeds().prints("ran");
    lab.write("tools/echo/debug.log", "");
    lab.run("exec echo").exits(126).prints_nothing().mentions("debug.log");
}

#[test]
fn a_link_that_leaves_the_tree_is_signed_as_text_with_a_warning() {
    let lab = lab_with_tree();
    lab.write("outside", "before");
    lab.shell("ln -s ../outside tree/leaving; ln -s package.json tree/staying");
    sign(&lab, "").succeeds().mentions("leaving").omits("staying");
    lab.write("outside", "after");
    lab.run(CHECK).succeeds();
}

#[test]
fn the_manifest_is_never_written_into_the_tree() {
    let lab = lab_with_tree();
    lab.shell("ln -s tree alias");
    for out in ["tree/m.json", "alias/m.json"] {
        lab.run(&format!("sign tree --key keys/release.key --out {out}")).exits(2).mentions("--out");
        assert!(!lab.path(out).exists());
    }
}

#[test]
fn a_tree_that_holds_the_signing_key_is_not_signed() {
    let lab = lab_with_tree();
    lab.shell("cp keys/release.key tree/");
    lab.run("sign tree --key tree/release.key --out m.json").exits(2).mentions("release.key");
    assert!(!lab.path("m.json").exists());
}

#[test]
fn the_signing_key_is_found_in_a_tree_however_it_is_given_or_saved() {
    let lab = lab_with_tree();
    sign(&lab, "").succeeds();
    let key = lab.read("keys/release.key");
    // `$(cat release.key)` and CI secrets drop the last line end.
    let run = |arguments: &str| lab.command(arguments).env("KEY", key.trim_end()).finish();
    let elsewhere = "--key keys/release.pem --sign-command 'openssl pkeyutl -sign -rawin -inkey keys/release.key -in /dev/stdin'";
    for copy in [key.clone(), key.replace('\n', "\r\n"), format!("A=1\nKEY={key:?}\n")] {
        lab.write("tree/.env", copy);
        for flags in ["--key env:KEY", "--key env:KEY --exclude .env", "--key keys/release.key", elsewhere] {
            run(&format!("sign tree --out other.json {flags}"))
                .exits(2)
                .mentions("own signing key")
                .mentions(".env");
        }
    }
    lab.run("keygen unrelated").succeeds();
    lab.run("sign tree --key unrelated.key --out other.json").succeeds();
    run("countersign tree --manifest other.json --key env:KEY").exits(2).mentions("own signing key");
}

#[test]
fn a_trial_launch_is_not_passed_the_signing_key() {
    let lab = lab_with_tree();
    lab.write("tree/main.sh", "true");
    let mut command = lab.command("sign tree --key env:KEY --surface --pass-env KEY -- sh main.sh");
    command
        .env("KEY", lab.read("keys/release.key"))
        .finish()
        .exits(2)
        .mentions("give the server the signing key");
}

#[test]
fn a_failed_sign_leaves_the_old_manifest_whole() {
    let lab = lab_with_tree();
    sign(&lab, "").succeeds();
    let old = lab.read("m.json");

    lab.shell("mkfifo tree/pipe");
    sign(&lab, "--version 3.0.0").exits(2).mentions("pipe");
    assert_eq!(lab.read("m.json"), old);

    // A file size limit of nothing makes the write itself fail.
    lab.shell("rm tree/pipe");
    let signer = lab.command(&format!("{SIGN} --version 3.0.0"));
    let mut limited = lab.program("sh", r#"-c 'trap "" XFSZ; ulimit -f 0; exec "$@"' sh"#);
    limited.arg(signer.get_program()).args(signer.get_args()).finish().exits(2).mentions("m.json");
    assert_eq!(lab.read("m.json"), old);
}

#[test]
fn show_describes_a_manifest_and_says_that_it_verified_nothing() {
    let lab = lab_with_tree();
    lab.write("tree/index.js", "");
    sign(&lab, "-- node index.js").succeeds();
    lab.run("show m.json")
        .succeeds()
        .prints("@scope/pkg")
        .prints("2.3.4")
        .prints("node index.js")
        .mentions("verif");
}

#[test]
fn out_replaces_a_manifest_or_an_empty_file_and_nothing_else() {
    let lab = lab_with_tree();
    lab.write("m.json", r#"{"my": "notes"}"#);
    sign(&lab, "").exits(2).mentions("is no manifest");
    assert_eq!(lab.read("m.json"), r#"{"my": "notes"}"#);
    lab.write("m.json", "");
    sign(&lab, "").succeeds();
    sign(&lab, "--version 3.0.0").succeeds();
    assert_signed_as(&lab, "@scope/pkg", "3.0.0");
}

#[test]
fn a_script_that_the_signature_does_not_cover_is_named() {
    let lab = lab_with_tree();
    lab.write("tree/lib/main.js", "");
    lab.shell("ln -s lib tree/alias");
    sign(&lab, "-- node ../outside.js").exits(2).mentions("../outside.js");
    sign(&lab, "-- node --require=lib/../../hook.js lib/main.js").exits(2).mentions("hook.js");
    assert!(!lab.path("m.json").exists());
    for unsigned in ["main.js", "/opt/main.PY", "../outside"] {
        sign(&lab, &format!("-- node {unsigned}")).succeeds().mentions(&format!("argument {unsigned}"));
    }
    sign(&lab, "--exclude lib -- node lib/main.js").succeeds().mentions("no signed file");
    sign(&lab, "-- node --require=./lib/main.js alias/main.js notes.txt").succeeds().omits("warning");
}

#[test]
fn a_countersigner_gets_the_signers_warnings() {
    let lab = lab_with_tree();
    lab.shell("cd tree; mkdir a; ln -s .. a/root; ln -s a/root/.. chained");
    let signed =
        sign(&lab, "--expires 2020-01-01 -- node gone.js").succeeds().mentions("link chained leaves");
    let again = lab.run("countersign tree --manifest m.json --key keys/release.key").succeeds();
    assert_eq!((again.stderr.lines().count(), again.stderr), (3, signed.stderr));
}

#[test]
fn links_and_fifos_in_an_excluded_folder_do_not_stop_signing() {
    let lab = Lab::new();
    lab.write("tree/main.sh", "true");
    lab.shell("mkdir tree/cache; ln -s /nowhere tree/cache/link; mkfifo tree/cache/pipe");
    lab.run("sign tree --key keys/release.key -- sh main.sh").exits(2).mentions("cache/pipe");
    lab.run("sign tree --key keys/release.key --exclude cache -- sh main.sh").succeeds().omits("warning");
}
