//! A revocation in the config refuses what the person meant, or is refused itself.

use crate::support::Lab;

const MANIFEST: &str = "manifests/notes.manifest.json";

/// The tool `notes`, with dependencies from npm and PyPI.
fn with_dependencies() -> Lab {
    let lab = Lab::new();
    let npm = |name: &str, version: &str| format!(r#"{{"name": "{name}", "version": "{version}"}}"#);
    let python = |name: &str, version: &str| format!("Name: {name}\nVersion: {version}\n");
    lab.tool("notes")
        .shell("true")
        .file("package.json", npm("notes", "1.0.0"))
        .file("node_modules/a/node_modules/alias/package.json", npm("zod", "4.6.7"))
        .file("node_modules/@acme/kit/package.json", npm("@acme/kit", "2.0.0-beta.1"))
        .file("lib/python_dateutil-2.9.0.post0.dist-info/METADATA", python("python-dateutil", "2.9.0.post0"))
        .file("lib/old.egg-info/PKG-INFO", python("Old.Style", "1.0rc1"))
        .install();
    lab.configure("[revoked]");
    lab
}

/// Puts these lines under `[revoked]`, in place of any earlier ones.
fn revoke(lab: &Lab, lines: &str) {
    let config = lab.read(Lab::CONFIG);
    lab.write(Lab::CONFIG, format!("{}[revoked]\n{lines}\n", config.split("[revoked]").next().unwrap()));
}

fn sha256sum(lab: &Lab, command: &str) -> String {
    lab.shell(&format!("{command} | openssl dgst -sha256 -r")).stdout[..64].into()
}

#[test]
fn a_revoked_dependency_is_refused_by_every_command() {
    let lab = with_dependencies();
    revoke(&lab, "versions = ['zod@4.6.7']");
    lab.check("notes").finds(&["revoked node_modules/a/node_modules/alias"]);
    lab.run("exec notes").exits(126).mentions("zod 4.6.7 is revoked");
    let by_path = format!("check tools/notes --manifest {MANIFEST} --key keys/release.pem");
    lab.shell("cp -R tools/notes unconfigured");
    for command in ["audit", "audit unconfigured", "lock", &by_path] {
        lab.run(command).exits(1).mentions("zod 4.6.7 is revoked");
    }
    lab.run("add tools/notes --name copy --command 'sh main.sh' --yes")
        .exits(2)
        .mentions("revoked")
        .omits("starting");
}

#[test]
fn a_dependency_is_revoked_in_each_usual_spelling_and_no_other_is() {
    let lab = with_dependencies();
    for (revoked, spared) in [
        ("npm:zod@4.6.7", "pypi:zod@4.6.7"),
        ("Zod@v4.6.7", "zod@4.6.8"),
        ("zod@4.6.7, 4.6.8", "zod@=4.6.6, =4.6.8"),
        ("zod@<5", "zo@*"),
        ("pkg:npm/%40acme/kit@2.0.0-beta.1", "kit@*"),
        ("acme/kit@<2.0.0", "@acme/kit@2.0.0"),
        ("pypi:Python_Dateutil==2.9.0.post0", "python-dateutil==2.9.0.post1"),
        ("python-dateutil[extra]@<3", "python-dateutil@<2.9"),
        ("pkg:pypi/old--style@1.0.0-c.1", "old-style@1.0rc2"),
        ("npm:notes@1.0.0", "npm:notes@1.0.1"),
    ] {
        revoke(&lab, &format!("versions = ['{spared}']"));
        lab.check("notes").succeeds();
        revoke(&lab, &format!("versions = ['{revoked}']"));
        let findings = lab.check("notes").exits(1).json()["tools"][0]["findings"].take();
        assert_eq!(
            (findings.as_array().unwrap().len(), &findings[0]["code"]),
            (1, &"revoked".into()),
            "{revoked}"
        );
    }
}

#[test]
fn a_vague_revocation_in_the_config_refuses_what_it_can_mean_and_nothing_else() {
    let lab = with_dependencies();
    for item in ["zod@latest", "notes@any", "@acme/*@*", "py*-date*l@<3", "zod@<4, >4.5"] {
        revoke(&lab, &format!("versions = ['{item}']"));
        lab.check("notes").exits(1).prints("is revoked by");
    }
    for item in ["@other/*@*", "@acme/*@1", "zo*od@*", "zod@<4, >5"] {
        revoke(&lab, &format!("versions = ['{item}']"));
        lab.run("check").succeeds();
    }
    revoke(&lab, "versions = ['other@latest']");
    lab.run("check").succeeds().mentions("other@*");
}

#[test]
fn the_sha256sum_of_a_manifests_file_revokes_it_even_after_a_countersignature() {
    let lab = with_dependencies();
    revoke(&lab, &format!("digests = ['{}']", sha256sum(&lab, &format!("cat {MANIFEST}"))));
    lab.check("notes").finds(&["revoked"]);
    lab.run("keygen second").succeeds();
    lab.run(&format!("countersign tools/notes --manifest {MANIFEST} --key second.key")).succeeds();
    lab.check("notes").finds(&["revoked"]);

    lab.replace(MANIFEST, "\n", "\r\n");
    revoke(&lab, &format!("digests = ['{}']", sha256sum(&lab, &format!("cat {MANIFEST}"))));
    lab.check("notes").finds(&["revoked"]);
    revoke(&lab, &format!("digests = ['{}']", sha256sum(&lab, "echo other")));
    lab.check("notes").succeeds();
}

#[test]
fn the_digest_of_a_statements_subject_revokes_the_tree() {
    let lab = with_dependencies();
    let payload =
        lab.shell(&format!("grep '\"payload\"' {MANIFEST} | cut -d'\"' -f4 | openssl base64 -d -A")).json();
    revoke(&lab, &format!("digests = [{}]", payload["subject"][0]["digest"]["sha256"]));
    lab.check("notes").finds(&["revoked"]);
}

#[test]
fn a_key_is_revoked_by_the_digest_of_its_file_or_its_der() {
    let lab = with_dependencies();
    let der = "openssl pkey -pubin -in keys/release.pem -outform der";
    let pin = lab.shell(&format!("{der} | openssl dgst -sha256 -binary | openssl base64")).stdout;
    for line in [
        format!("digests = ['{}']", sha256sum(&lab, "cat keys/release.pem")),
        format!("digests = ['{}']", sha256sum(&lab, der)),
        format!("keys = ['SHA256:{}']", pin.trim()),
    ] {
        revoke(&lab, &line);
        lab.check("notes").finds(&["revoked"]).mentions("the signer");
    }
}

#[test]
fn a_remote_server_is_revoked_by_its_name_or_its_url_as_it_was_typed() {
    let lab = Lab::new();
    lab.configure("[tools.far]\nurl = 'https://far.invalid'");
    lab.check("far").succeeds();
    for line in [
        "versions = ['far@*']".into(),
        format!("digests = ['{}']", sha256sum(&lab, "echo https://far.invalid")),
    ] {
        revoke(&lab, &line);
        lab.check("far").finds(&["revoked"]);
    }
}
