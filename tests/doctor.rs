//! `doctor` reports what this machine can enforce, and who can write what trust rests on.

use serde_json::Value;

use crate::support::{Lab, Mode};

#[test]
fn doctor_finds_the_layers_that_work_by_trying_them() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let report = mode.run(&lab, "doctor --format json").succeeds().json();
        let layers = report["layers"].as_array().unwrap();
        let found: Vec<_> =
            layers.iter().map(|row| (row["layer"].as_str().unwrap(), row["works"] == true)).collect();
        let floor = ["rlimits", "landlock", "seccomp"].map(|layer| (layer, true));
        assert_eq!(
            found,
            [&floor[..], &[("namespaces", mode.namespaces), ("seal", mode.namespaces), ("copy", true)]]
                .concat()
        );
        assert_eq!(report["ok"], true, "{report}");
        for row in layers.iter().filter(|row| row["works"] == false) {
            assert!(row["detail"].as_str().unwrap().contains("namespace"), "{row}");
            assert!(row["fix"].as_str().unwrap().contains("namespaces"), "{row}");
        }
    }
}

#[test]
fn the_text_report_names_each_layer_and_the_config() {
    for mode in Mode::both() {
        let lab = Lab::new();
        let mut outcome = mode.run(&lab, "doctor").succeeds();
        for word in ["rlimits", "landlock", "seccomp", "namespaces", "seal", Lab::CONFIG] {
            outcome = outcome.prints(word);
        }
    }
}

#[test]
fn doctor_finds_a_config_or_key_that_anyone_can_write() {
    for (file, opened, mode) in [
        (Lab::CONFIG, Lab::CONFIG, 0o666),
        ("keys/release.pem", "keys/release.pem", 0o666),
        // Whoever can write the folder can replace the file.
        ("keys/release.pem", "keys", 0o777),
    ] {
        let lab = Lab::new();
        let writers = |report: &Value| {
            let mut files = report["files"].as_array().unwrap().iter();
            let row = files.find(|row| row["path"].as_str() == lab.path(file).to_str());
            row.unwrap_or_else(|| panic!("no {file} in {report}"))["writers"].clone()
        };
        let before = lab.run("doctor --format json").succeeds().json();
        lab.chmod(opened, mode);
        let after = lab.run("doctor --format json").exits(1).json();
        assert_ne!(writers(&before), writers(&after), "{opened}");
        assert_eq!([&before["ok"], &after["ok"]], [true, false]);
    }
}

#[test]
fn doctor_works_before_there_is_a_config() {
    let lab = Lab::new();
    std::fs::remove_dir_all(lab.path("home")).unwrap();
    assert_eq!(lab.run("doctor --format json").succeeds().json()["layers"][0]["works"], true);
}

#[test]
fn doctor_finds_an_alert_whose_command_cannot_start() {
    let lab = Lab::new();
    lab.write("home/notify.sh", "#!/bin/sh\n");
    lab.configure("[[log.alert]]\non = 'hash-mismatch'\ncommand = ['./notfy.sh', 'out.txt']");
    lab.run("doctor").exits(1).prints("[[log.alert]] cannot start: there is no program").prints("notfy.sh");
    lab.replace(Lab::CONFIG, "'./notfy.sh'", "'/bin/sh', 'notfy.sh'");
    lab.run("doctor").exits(1).prints("there is no script");
    lab.replace(Lab::CONFIG, "'/bin/sh', 'notfy.sh'", "'./notify.sh'");
    lab.run("doctor").exits(1).prints("notify.sh is not executable");
    lab.chmod("home/notify.sh", 0o755);
    lab.run("doctor").succeeds().omits("cannot start");
}
