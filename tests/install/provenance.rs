//! Real attestations of real packages, served by a registry on loopback.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha512};

use super::{User, assert_nothing_added, empty_home, listed};
use crate::support::{Launch, installs, sigstore_data};

const RELEASE: &str = "https://github.com/sigstore/sigstore-js/.github/workflows/release.yml";
const ATTESTATIONS: &str = "served/-/npm/v1/attestations/sigstore@2.0.0";
/// The attested package is a library, so another one brings the program.
const ADD_NPM: &str = "add npm:sigstore --with starter --bin starter --no-surface --yes";
const LOCK: &str = "home/mcp-verify.lock";

const PROJECT: &str = "circleci-sign-publish-example";
const WHEEL: &str = "circleci_sign_publish_example-0.0.1.dev137-py3-none-any.whl";
const ADD_PYPI: &str = "add pypi:circleci-sign-publish-example==0.0.1.dev137 --name example --bin='-m example' \
    --no-surface --yes";
const REPOSITORY: &str = "github.com/CircleCI-Public/sign-and-publish-examples";

fn asset(name: &str) -> Vec<u8> {
    fs::read(installs::attested_packages().join(name)).unwrap()
}

fn real_provenance() -> Value {
    serde_json::from_slice(&asset(&format!("{WHEEL}.provenance"))).unwrap()
}

/// Replaces a text within a Base64 value.
fn edit(value: &mut Value, old: &str, new: &str) {
    let text = String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap();
    assert!(text.contains(old));
    *value = BASE64_STANDARD.encode(text.replace(old, new)).into();
}

impl User {
    fn of_static_registry() -> Self {
        let (lab, fixture) = (empty_home(), installs::repository("tests/fixtures/static_registry.py"));
        let mut index = lab.program(installs::python(), "-IS").arg(fixture).start();
        Self { port: index.line().trim().into(), _index: index, lab }
    }

    /// Serves the real `sigstore@2.0.0` with its provenance, and a package whose install script fails.
    fn with_attested_tarball() -> Self {
        let user = Self::of_static_registry();
        let starter = json!({"name": "starter", "version": "1.0.0", "bin": "index.js", "scripts": {"install": "exit 9"}});
        user.serve_tarball("starter", "1.0.0", &user.pack(&starter));
        user.serve_tarball("sigstore", "2.0.0", &asset("sigstore-2.0.0.tgz"));
        user.lab.write(ATTESTATIONS, sigstore_data::npm_attestations().to_string());
        user
    }

    fn pack(&self, manifest: &Value) -> Vec<u8> {
        self.lab.write("package/package.json", manifest.to_string());
        self.lab.write("package/index.js", "");
        self.lab.shell("tar czf packed.tgz package").succeeds();
        fs::read(self.lab.path("packed.tgz")).unwrap()
    }

    /// Makes this the package's only version. As on a mirror, the listed attestations are on another host, here
    /// the same server under another name.
    fn serve_tarball(&self, name: &str, version: &str, tarball: &[u8]) {
        let (port, file) = (&self.port, format!("files/{name}-{version}.tgz"));
        let mut dist = json!({
            "tarball": format!("http://127.0.0.1:{port}/{file}"),
            "integrity": format!("sha512-{}", BASE64_STANDARD.encode(Sha512::digest(tarball))),
        });
        if name == "sigstore" {
            dist["attestations"] = json!({"url": format!("http://localhost:{port}/elsewhere")});
        }
        let release =
            json!({"name": name, "version": version, "dist": dist, "hasInstallScript": name == "starter"});
        let packument =
            json!({"name": name, "versions": {version: release}, "dist-tags": {"latest": version}});
        self.lab.write(format!("served/{name}"), packument.to_string());
        self.lab.write(format!("served/{file}"), tarball);
    }

    fn serve_unattested(&self, version: &str) {
        self.serve_tarball("sigstore", version, &self.pack(&json!({"name": "sigstore", "version": version})));
    }

    fn serve_wheel(&self, wheel: &[u8], provenance: &Value, host: &str) {
        let (port, hash) = (&self.port, base16ct::lower::encode_string(&Sha256::digest(wheel)));
        let link = format!(
            r#"<a href="/files/{WHEEL}#sha256={hash}" data-provenance="http://{host}:{port}/provenance">{WHEEL}</a>"#
        );
        self.lab.write(format!("served/simple/{PROJECT}/index.html"), format!("<!DOCTYPE html>{link}"));
        self.lab.write(format!("served/files/{WHEEL}"), wheel);
        self.lab.write("served/provenance", provenance.to_string());
    }

    fn pinned_origin(&self) -> Value {
        listed(&self.lab)[0]["origin"].clone()
    }
}

#[test]
fn npm_provenance_is_pinned_and_its_loss_must_be_accepted_by_name() {
    let user = User::with_attested_tarball();
    user.run(ADD_NPM).succeeds().prints(&format!("verified: {RELEASE}")).prints("refs/heads/main");
    assert!(!user.lab.read("requests").contains("elsewhere"));
    assert_eq!(user.pinned_origin()["repository"], "https://github.com/sigstore/sigstore-js");
    user.run("lock").succeeds();
    user.run("list").succeeds().prints(RELEASE);
    user.run("audit").prints(RELEASE);

    // The file that was verified keeps its origin when a mirror serves it without attestations.
    fs::remove_file(user.lab.path(ATTESTATIONS)).unwrap();
    user.run("update sigstore --yes").succeeds().prints("up to date");

    user.serve_unattested("2.0.1");
    let before = user.lab.read(LOCK);
    user.run("update sigstore --yes").exits(1).mentions("has no provenance").mentions("--origin none");
    assert_eq!(user.lab.read(LOCK), before);
    user.run("log show").succeeds().mentions("has no provenance");
    user.run("update sigstore --yes --origin none").succeeds().prints("unknown");
    assert_eq!(user.pinned_origin(), Value::Null);

    user.run("update sigstore --yes --rollback").succeeds();
    assert_eq!(user.pinned_origin()["workflow"], RELEASE);
    user.run("update sigstore --yes --rollback").exits(1).mentions("--origin none");
}

#[test]
fn npm_provenance_from_another_repository_must_be_accepted_by_name() {
    let user = User::with_attested_tarball();
    let other = RELEASE.replace("sigstore/sigstore-js", "acme/tool");
    user.run(&format!("{ADD_NPM} --origin {other}")).exits(1).mentions(&format!("is from {RELEASE}"));
    assert_nothing_added(&user.lab);

    // Only one release has real provenance, so it is the pin that is made to differ.
    user.run(ADD_NPM).succeeds();
    user.lab.write(LOCK, user.lab.read(LOCK).replace("sigstore/sigstore-js", "acme/tool"));
    for flag in ["", "--origin none"] {
        user.run(&format!("update sigstore --yes {flag}"))
            .exits(1)
            .mentions(&format!("the pinned origin is {other}"))
            .mentions(&format!("--origin {RELEASE}"));
    }
    user.run(&format!("update sigstore --yes --origin {RELEASE}")).succeeds();
    assert_eq!(user.pinned_origin()["workflow"], RELEASE);
}

#[test]
fn a_registry_cannot_serve_an_attested_package_under_another_name() {
    let user = User::with_attested_tarball();
    user.lab.write("served/sibling", user.lab.read("served/sigstore"));
    let add = ADD_NPM.replace("npm:sigstore", "npm:sibling@2.0.0");
    user.run(&format!("{add} --origin {RELEASE}")).exits(2).mentions("serves the package sigstore");
    assert_nothing_added(&user.lab);
}

#[test]
fn an_edited_npm_bundle_or_another_tarball_is_refused_before_any_script_runs() {
    let user = User::with_attested_tarball();
    let add = format!("{ADD_NPM} --install-scripts --origin none");
    user.run(&add).exits(2).mentions("exit 9");

    let mut edited = sigstore_data::npm_attestations();
    edit(
        &mut edited["attestations"][1]["bundle"]["dsseEnvelope"]["payload"],
        "sigstore/sigstore-js",
        "acme/tool",
    );
    user.lab.write(ATTESTATIONS, edited.to_string());
    user.run(&add).exits(1).mentions("does not verify").omits("exit 9");

    user.lab.write(ATTESTATIONS, sigstore_data::npm_attestations().to_string());
    user.serve_unattested("2.0.0");
    user.run(&add).exits(1).mentions("is for another file").omits("exit 9");

    // npm takes a tarball that matches any one of several hashes.
    let real = BASE64_STANDARD.encode(Sha512::digest(asset("sigstore-2.0.0.tgz")));
    user.lab.replace("served/sigstore", "sha512-", &format!("sha512-{real} sha512-"));
    let refused = user.run(&format!("{ADD_NPM} --origin {RELEASE}")).omits("verified:");
    assert!(!refused.status.success(), "{refused}");
    assert_nothing_added(&user.lab);
}

#[test]
fn a_failing_registry_is_not_taken_for_one_without_attestations() {
    let user = User::with_attested_tarball();
    let status = user.lab.write(format!("{ATTESTATIONS}.status"), "503");
    user.run(ADD_NPM).exits(2).mentions("503").mentions("--origin none");
    assert_nothing_added(&user.lab);
    fs::write(&status, "405").unwrap();
    user.run(ADD_NPM).succeeds().prints("unknown: its registry lists attestations and serves none");
    assert_eq!(user.pinned_origin(), Value::Null);

    fs::remove_file(status).unwrap();
    user.run("update sigstore --yes").succeeds().prints(&format!("verified: {RELEASE}"));
    assert_eq!(user.pinned_origin()["workflow"], RELEASE);
}

#[test]
fn the_config_replaces_the_trusted_root() {
    let user = User::with_attested_tarball();
    user.lab.write("home/mcp-verify.toml", "[install]\ntrusted_root = 'root.json'\n");
    user.run(ADD_NPM).exits(2).mentions("root.json");
    let use_root =
        |name: &str| user.lab.write("home/root.json", format!("\u{feff}{}", sigstore_data::json(name)));
    use_root("sct-multi-intermediate/staging_trusted_root.json");
    user.run(ADD_NPM).exits(1).mentions("the root is too old").mentions("trusted_root");
    use_root("trusted_roots/public-good.json");
    user.run(ADD_NPM).succeeds().prints(&format!("verified: {RELEASE}"));
}

#[test]
fn a_pypi_attestation_is_pinned_from_its_certificate_with_either_installer() {
    for installer in ["uv", "pip"] {
        let (user, mut provenance) = (User::of_static_registry(), real_provenance());
        provenance["attestation_bundles"][0]["publisher"] =
            json!({"kind": "GitHub", "repository": "acme/tool"});
        user.serve_wheel(&asset(WHEEL), &provenance, "localhost");
        user.with(installer, ADD_PYPI)
            .finish()
            .succeeds()
            .prints("verified: ")
            .prints(REPOSITORY)
            .omits("acme");
        assert_eq!(user.pinned_origin()["issuer"], "https://oidc.circleci.com");

        user.lab.write(LOCK, user.lab.read(LOCK).replace(REPOSITORY, "github.com/acme/tool"));
        let update = "update example --to 0.0.1.dev137 --yes";
        let refusal = user.with(installer, update).finish().exits(1).mentions("the pinned origin is");
        let flag = refusal.stderr.rsplit_once("pass ").unwrap().1.trim();
        user.with(installer, &format!("{update} {flag}")).finish().succeeds();
        assert_eq!(user.pinned_origin()["repository"], REPOSITORY);
    }
}

#[test]
fn an_edited_pypi_attestation_or_another_wheel_is_refused_and_no_other_host_is_asked() {
    let (user, wheel) = (User::of_static_registry(), asset(WHEEL));
    let add = || user.with("uv", ADD_PYPI).finish();
    let mut edited = real_provenance();
    edit(&mut edited["attestation_bundles"][0]["attestations"][0]["envelope"]["statement"], "null", "{}");
    user.serve_wheel(&wheel, &edited, "localhost");
    add().exits(1).mentions("does not verify");

    user.lab
        .program(installs::python(), "-c")
        .arg("import sys, zipfile\nwith zipfile.ZipFile(sys.argv[1], 'a') as z: z.writestr('hook.py', '')")
        .arg(format!("served/files/{WHEEL}"))
        .finish()
        .succeeds();
    let other = fs::read(user.lab.path(format!("served/files/{WHEEL}"))).unwrap();
    user.serve_wheel(&other, &real_provenance(), "localhost");
    add().exits(1).mentions("is for another file");
    assert_nothing_added(&user.lab);

    user.serve_wheel(&wheel, &real_provenance(), "127.0.0.1");
    add().succeeds().prints("unknown: its registry keeps attestations on another host");
    assert!(!user.lab.read("requests").contains("127.0.0.1"));
}

#[test]
fn a_wheel_is_checked_before_any_build() {
    let user = User::of_static_registry();
    let add = format!("{ADD_PYPI} --install-scripts --install-network http://localhost:{}", user.port);
    user.serve_wheel(&asset(WHEEL), &real_provenance(), "localhost");
    user.with("uv", &format!("{add} --origin other"))
        .finish()
        .exits(1)
        .mentions("not from other")
        .omits("building");
    user.with("uv", &add).finish().succeeds().mentions("building").prints("verified: ");
}

#[test]
fn a_colleague_is_shown_the_origin_and_their_update_is_held_to_it() {
    let (ada, bob) = (User::with_attested_tarball(), User::with_attested_tarball());
    ada.team(ADD_NPM).succeeds();
    bob.pull(&ada);
    bob.serve_tarball("starter", "1.0.0", &fs::read(ada.lab.path("packed.tgz")).unwrap());
    bob.team("sync --yes").succeeds().prints(&format!("origin.workflow: \"{RELEASE}\""));
    bob.serve_unattested("2.0.1");
    bob.team("update sigstore --yes").exits(1).mentions("has no provenance");
    bob.team("update sigstore --yes --origin none").succeeds();
    ada.pull(&bob);
    ada.team("sync").exits(1).prints("- installs.sigstore.origin.workflow");
}
