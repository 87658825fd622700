use serde_json::json;

use super::{MANIFEST, Site};
use crate::support::{Lab, Launch};

#[test]
fn concurrent_publishers_lose_no_release() {
    let site = Site::new();
    let manifests: Vec<_> = (1..=8).map(|minor| site.sign(&format!("1.{minor}.0"), "")).collect();
    let start =
        |manifest| site.lab.command("publish --registry site --key keys/index.key").arg(manifest).start();
    for publisher in manifests.iter().map(start).collect::<Vec<_>>() {
        publisher.finish().succeeds();
    }
    let index = site.index();
    assert_eq!((&index["counter"], index["packages"]["notes"].as_array().unwrap().len()), (&json!(9), 9));
    site.fetch().succeeds().prints("fetched notes 1.8.0");
}

#[test]
fn a_published_version_gains_signatures_and_never_other_content() {
    let site = Site::new();
    let before = site.snapshot("site");
    for version in ["1.0.0", "1.0.0+rebuilt"] {
        site.publish(&site.sign(version, "--expires 90d")).exits(2).mentions("already published");
    }
    assert_eq!(site.snapshot("site"), before);

    site.lab.shell(&format!("cp {MANIFEST} both.json"));
    site.lab.run("countersign tools/notes --manifest both.json --key keys/next.key").succeeds();
    site.publish("both.json").succeeds();
    site.publish(MANIFEST).succeeds();
    site.lab.replace(Lab::CONFIG, "[\"release\"]", "[\"release\", \"next\"]\nthreshold = 2");
    site.lab.check("notes").finds(&["threshold-unmet"]);
    site.fetch().succeeds();
    site.lab.check("notes").succeeds();
}

#[test]
fn an_edited_or_lost_index_is_not_signed_over() {
    let site = Site::new();
    let intact = site.lab.read("site/index.json");
    site.forge("next", |index| index["packages"] = json!({}));
    let before = site.snapshot("site");
    site.publish("").exits(1).mentions("signature-invalid");
    assert_eq!(site.snapshot("site"), before);
    site.lab.shell("rm site/index.json");
    site.publish("").exits(2).mentions("restore it");
    site.lab.write("site/index.json", intact);
    site.publish("").succeeds();
}

#[test]
fn a_rotated_key_carries_the_index_on_and_shuts_the_old_key_out() {
    let site = Site::new();
    site.lab.replace(Lab::CONFIG, "[\"index\"]", "[\"index\", \"next\"]");
    let revoke = format!("--revoke {}", site.envelope()["signatures"][0]["keyid"]);
    site.publish(&revoke).exits(2).mentions("sign with another key");
    let rotate = format!("publish --registry site --key keys/next.key {revoke}");
    site.lab.run(&rotate).exits(1).mentions("--previous-key");
    site.lab.run(&format!("{rotate} --previous-key keys/index.pem")).succeeds();
    site.fetch().succeeds();

    site.forge("index", |index| (index["counter"], index["revoked"]) = (json!(9), json!({})));
    site.fetch_storing_nothing().exits(1).mentions("is revoked");
}

#[test]
fn a_failed_publication_writes_nothing() {
    let site = Site::new();
    let (manifest, before) = (site.sign("1.1.0", ""), site.snapshot("site"));
    site.publish(&format!("{manifest} --revoke nonsense")).exits(2).mentions("NAME@VERSIONS");
    site.publish(&format!("{manifest} --revoke notes@^1")).exits(2).mentions("no host would accept");
    let elsewhere = format!("publish {manifest} --registry site --key keys/index.pem --sign-command");
    site.lab.run(&format!("{elsewhere} false")).exits(2).mentions("--sign-command");
    assert_eq!(site.snapshot("site"), before);

    site.lab
        .run(&format!("{elsewhere} 'openssl pkeyutl -sign -rawin -inkey keys/index.key -in /dev/stdin'"))
        .succeeds();
    site.fetch().succeeds().prints("fetched notes 1.1.0");
}

#[test]
fn a_registry_that_would_serve_its_own_key_is_refused() {
    let site = Site::new();
    site.lab.shell("cp keys/index.key site");
    site.lab.run("publish --registry site --key site/index.key").exits(2).mentions("its own signing key");
}

#[test]
fn a_registry_that_holds_a_copy_of_its_key_is_refused_however_the_key_is_given() {
    let site = Site::new();
    site.lab.shell("cp keys/index.key site/backup");
    site.publish("").exits(2).mentions("site/backup");
    let mut publish = site.lab.command("publish --registry site --key env:KEY");
    publish.env("KEY", site.lab.read("keys/index.key")).finish().exits(2).mentions("site/backup");
}

#[test]
fn the_sha256sum_of_a_published_file_withdraws_its_release() {
    let site = Site::new();
    site.release("1.1.0");
    let served = site.served("releases/1.1.0.json");
    let sum = site.lab.openssl(&format!("dgst -sha256 -r {served}")).stdout;
    site.publish(&format!("--revoke {}", &sum[..64])).succeeds();
    // A mirror can save the file in another way.
    site.lab.replace(&served, "keyid\": \"", "keyid\": \"other");
    site.fetch().succeeds().prints("1.0.0 is up to date").mentions("1.1.0 is revoked");
}

#[test]
fn a_revoked_dependency_withdraws_the_releases_that_hold_it() {
    let site = Site::new();
    for version in ["1.1.0", "1.2.0"] {
        let package = r#"{"name": "zod", "version": "4.6.7"}"#;
        site.lab.write(format!("releases/{version}/node_modules/zod/package.json"), package);
    }
    site.release("1.1.0");
    let revoked = site.publish("--revoke zod@4.6.7").succeeds();
    site.fetch().succeeds().prints("1.0.0 is up to date").mentions("zod 4.6.7 is revoked");
    revoked.prints("notes 1.1.0");
    site.publish(&site.sign("1.2.0", "")).exits(2).mentions("no host would accept");
}

#[test]
fn a_revocation_that_matches_nothing_is_refused_unless_that_is_meant() {
    let site = Site::new();
    let before = site.snapshot("site");
    for item in
        ["ab".repeat(32), format!("SHA256:{}", "A".repeat(43)), "note@1.0.0".into(), "notes@1.0.1".into()]
    {
        site.publish(&format!("--revoke notes@1.0.0 --revoke {item}"))
            .exits(2)
            .mentions(&format!("matches {item},"));
    }
    assert_eq!(site.snapshot("site"), before);
    for (item, words) in [("zod@latest", "zod@*"), ("@acme/*@*", "wildcard"), ("zod@<4,>4.5", "each range")] {
        site.publish(&format!("--revoke {item} --allow-unmatched")).exits(2).mentions(words);
    }
    site.publish("--revoke notes@1.0.1 --allow-unmatched").succeeds();
    site.publish("--revoke notes@1.0.1").succeeds();
    assert_eq!(site.index()["revoked"]["versions"], json!(["notes@1.0.1"]));
}

#[test]
fn a_release_that_only_a_revoked_key_signed_is_not_published() {
    let site = Site::new();
    let key = &site.show(MANIFEST)["claimed_signers"][0];
    let revoked = site.publish(&format!("--revoke {key}")).succeeds();
    let manifest = site.sign("1.1.0", "");
    site.publish(&manifest).exits(2).mentions("each key that signed it is revoked");
    revoked.mentions("only revoked keys signed notes 1.0.0");
    site.lab.run(&format!("countersign releases/1.1.0 --manifest {manifest} --key keys/next.key")).succeeds();
    site.publish(&manifest).succeeds();
}
