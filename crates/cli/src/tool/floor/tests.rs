use mcp_verify_policy::network::Network;
use mcp_verify_verifier::{Draft, Envelope, SigningKey, Trust};

use super::*;
use crate::config::ToolName;
use crate::config::floor::fixture::{Folder, floor};
use crate::store::{Options, Source};

/// Paths, each with its text.
type Files<'a> = &'a [(&'a str, &'a str)];

const NPM: Files =
    &[("node_modules/own/package.json", "{}"), ("package.json", r#"{"dependencies": {"own": "1"}}"#)];
const PYPI: Files = &[("pyvenv.cfg", "")];
const COMMIT: Files = &[("git-commit.txt", "abc https://a.test/signed\n")];

/// Reads a source as `add` takes it, followed by the packages of `--with`.
fn recipe(folder: &Folder, text: &str) -> Recipe {
    let mut words = text.split(' ').map(|word| folder.expand(word));
    let source = Source::parse(&words.next().unwrap()).unwrap();
    Recipe { source, options: Options { with: words.collect(), ..Options::default() } }
}

/// Writes a tree, and describes it as the package `own`.
fn manifest(folder: &Folder, root: &Path, files: Files, command: &str) -> Manifest {
    for (path, text) in files {
        folder.write(root.join(path).to_str().unwrap(), text);
    }
    let mut draft = Draft::new("own", "1");
    draft.command = command.split_whitespace().map(Into::into).collect();
    draft.scan(root).unwrap()
}

fn install(folder: &Folder, source: &str, files: Files) -> (Install, Manifest) {
    let (home, name) = (folder.home(), ToolName::try_from("a".to_owned()).unwrap());
    let install = Install::create(&home, &name).unwrap();
    // `Install::finish` would wait for the disk.
    let Recipe { source, options } = recipe(folder, source);
    let record = serde_json::json!({"format": 1, "config": home.config, "tool": name, "source": source, "options": options});
    std::fs::write(install.folder().join("install.json"), record.to_string()).unwrap();
    let manifest = manifest(folder, &install.tree(), files, "");
    (install, manifest)
}

fn shown(identities: &[Identity]) -> String {
    Vec::from_iter(identities.iter().map(ToString::to_string)).join(" ")
}

#[test]
fn a_recipe_asks_for_its_source_and_each_other_package() {
    let folder = Folder::with("real both/.git both.git/.git plain");
    folder.link("link", "real");
    folder.write("a.mcpb", "");
    folder.write("plain.git/HEAD", "");
    for (text, expected) in [
        ("npm:a@1 b@2", "npm:a npm:b"),
        ("pypi:a==1 b", "pypi:a pypi:b"),
        ("pypi:git+https://a.test/r@v1 b", "git+https://a.test/r pypi:b"),
        ("npm:git+file://$/link", "$/real"),
        ("npm:git+file://$/plain", "$/plain.git"),
        ("npm:git+file://$/both", "$/both"),
        ("$/link b", "$/real"),
        ("$/a.mcpb b", "$/a.mcpb"),
    ] {
        assert_eq!(shown(&identity::of_recipe(&recipe(&folder, text)).unwrap()), folder.expand(expected));
    }
}

#[test]
fn a_recipe_is_held_to_the_sources_hosts_and_paths_of_the_floor() {
    let folder = Folder::with("free holder");
    let text = "deny = ['npm:bad']\nnetwork_deny = ['bad.test']\npath_deny = ['$/holder/keys']";
    let config = folder.config("", text);
    for (text, passes) in [
        ("npm:a b", true),
        ("npm:bad", false),
        ("npm:a bad", false),
        ("npm:git+https://a.test/r", true),
        ("npm:git+https://bad.test/r", false),
        ("$/free", true),
        ("$/holder", false),
    ] {
        assert_eq!(check_source(&config, &recipe(&folder, text)).is_ok(), passes, "{text}");
    }
}

#[test]
fn an_installs_record_counts_only_as_far_as_the_signed_files_agree() {
    let with_more = &[NPM[0], ("package.json", r#"{"dependencies": {"more": "1", "own": "1"}}"#)];
    for (source, files, expected) in [
        ("npm:own", NPM, "npm:own"),
        ("npm:own", with_more, "npm:own npm:more"),
        ("npm:other", NPM, "TREE"),
        ("npm:own", PYPI, "TREE"),
        ("npm:own", &NPM[..1], "TREE"),
        ("pypi:other more", PYPI, "pypi:own pypi:more"),
        ("pypi:own", NPM, "TREE"),
        ("npm:git+https://a.test/recorded", COMMIT, "git+https://a.test/signed"),
        ("npm:git+https://a.test/recorded", NPM, "TREE"),
        ("npm:own", &[NPM, COMMIT].concat(), "git+https://a.test/signed"),
        ("$/a.mcpb", &[NPM, COMMIT].concat(), "$/a.mcpb"),
    ] {
        let folder = Folder::with("");
        folder.write("a.mcpb", "");
        let (install, manifest) = install(&folder, source, files);
        let sources = Tree { root: &install.tree(), manifest: &manifest }.sources(Some(&install));
        assert_eq!(
            shown(&sources),
            folder.expand(expected).replace("TREE", install.tree().to_str().unwrap()),
            "{source}"
        );
    }
}

#[test]
fn a_tree_elsewhere_or_changed_since_its_signing_is_known_only_by_its_path() {
    let folder = Folder::with("");
    let (install, signed) = install(&folder, "npm:git+https://a.test/signed", COMMIT);
    let sources = |root: &Path| shown(&Tree { root, manifest: &signed }.sources(Some(&install)));
    assert_eq!(sources(&install.tree()), "git+https://a.test/signed");
    manifest(&folder, &folder.at("copy"), COMMIT, "");
    std::fs::write(install.tree().join(COMMIT[0].0), "abc https://a.test/other\n").unwrap();
    for root in [folder.at("copy"), install.tree()] {
        assert_eq!(sources(&root), root.to_str().unwrap());
    }
}

#[test]
fn a_denied_package_is_found_under_every_name_that_a_tree_gives_it() {
    let folder = Folder::with("");
    let files = [
        ("package.json", "\u{feff}{\"name\": \"top\"}"),
        ("pyproject.toml", "project.name = 'standard'\ntool.poetry.name = 'outranked'"),
        ("app/package.json", r#"{"name": "app"}"#),
        ("app/src/pyproject.toml", "project.version = '1'\ntool.poetry.name = 'poetry'"),
        ("app/src/main.js", ""),
        ("example/package.json", r#"{"name": "example"}"#),
        ("node_modules/alias/package.json", r#"{"name": "aliased", "version": "1"}"#),
        ("node_modules/alias/test/package.json", "{}"),
        ("node_modules/alias/node_modules/@scope/inner/package.json", "{}"),
        ("node_modules/@lone/package.json", "{}"),
        ("lib/fetched_as-1.dist-info/METADATA", "Name: claimed\nVersion: 1\n"),
    ];
    let root = folder.at("tree");
    let manifest = manifest(&folder, &root, &files, "node app/src/main.js example/absent.js");
    let passes = |entry| check_contents(&floor(&format!("deny = ['{entry}']")), &root, &manifest).is_ok();
    let held = "npm:own pypi:own npm:top pypi:standard npm:app pypi:poetry npm:alias npm:aliased npm:@scope/inner \
                pypi:fetched-as pypi:claimed";
    for entry in held.split(' ') {
        assert!(!passes(entry), "{entry}");
    }
    for entry in "npm:example pypi:outranked npm:*/test npm:@lone* pypi:aliased npm:claimed".split(' ') {
        assert!(passes(entry), "{entry}");
    }
}

#[test]
fn a_folder_is_judged_by_its_real_path_and_by_what_it_holds() {
    let folder = Folder::with("");
    let files =
        [("package.json", r#"{"name": "top", "version": "1"}"#), ("node_modules/b/package.json", "{}")];
    let manifest = manifest(&folder, &folder.at("real"), &files, "");
    folder.link("link", "real");
    let check = |text| check_folder(&floor(&folder.expand(text)), &folder.at("link"), &manifest);
    assert!(check("allow = ['$/real']").is_ok() && check("allow = ['$/link', 'npm:top']").is_err());
    for (text, place) in
        [("deny = ['npm:top']", "npm:top (package.json)"), ("deny = ['npm:b']", "npm:b (node_modules/b)")]
    {
        assert!(check(text).unwrap_err().findings()[0].message.starts_with(place), "{place}");
    }
}

#[test]
fn an_installed_tool_needs_an_allowed_source_and_no_denied_dependency() {
    let folder = Folder::with("");
    let (install, manifest) =
        install(&folder, "npm:own", &[NPM, &[("node_modules/dep/package.json", "{}")]].concat());
    let key = SigningKey::from_pem(SigningKey::generate_pem().unwrap().0.as_bytes()).unwrap();
    let mut envelope = Envelope::new(&manifest).unwrap();
    envelope.sign(&key).unwrap();
    let verified =
        Trust::new([key.public_key().clone()]).verify_envelope(&install.tree(), &envelope, None).unwrap();
    let text =
        format!("keys.k = 'k'\n[tools.a]\npath = 'a'\nmanifest = {:?}\nsigners = ['k']", install.manifest());
    for (floor, passes) in [
        ("", true),
        ("allow = ['npm:own']", true),
        ("allow = ['npm:a', 'npm:dep']", false),
        ("deny = ['npm:dep']", false),
        ("unusable", false),
    ] {
        let config = folder.config(&text, floor);
        assert_eq!(
            check_installed(&config, config.tool("a").unwrap().1, &verified).is_ok(),
            passes,
            "{floor}"
        );
    }
}

#[test]
fn a_remote_server_needs_an_allowed_url_at_no_denied_host() {
    let folder = Folder::with("");
    for (floor, passes) in [
        ("allow = ['https://a.test/mcp']", true),
        ("allow = ['https://a.test/other']", false),
        ("network_deny = ['a.test']", false),
        ("unusable", false),
    ] {
        let config = folder.config("tools.a.url = 'https://a.test/mcp'", floor);
        let remote = config.tool("a").unwrap().1.remote().unwrap();
        assert_eq!(check_remote(&config, remote).is_ok(), passes, "{floor}");
    }
}

#[test]
fn no_path_of_a_launch_is_in_a_denied_one_and_none_that_is_shared_whole_holds_one() {
    let folder = Folder::with("");
    let floor = floor(&folder.expand("path_deny = ['$/above/keys']"));
    let passes = |key: &str, path: &str| {
        let (path, mut root) = (folder.at(path), folder.at("tree"));
        let mut profile = Profile::new("a", folder.at("state"), folder.at("scratch"));
        match key {
            "write" => profile.write.push(path),
            "state" => profile.state = path,
            "tree" => root = path,
            "read" => profile.read.push(path),
            "sockets" => profile.sockets.push(path),
            "cwd" => profile.cwd = Some(Path::new("..").join(path.strip_prefix(folder.at("")).unwrap())),
            "runtime" => profile.runtime = Some(path),
            _ => profile.scratch = path,
        }
        confine(&floor, &mut profile, &root).is_ok()
    };
    for (keys, may_hold) in [("write state tree", false), ("read sockets cwd runtime scratch", true)] {
        for key in keys.split(' ') {
            let found = ["free", "above", "above/keys/inner"].map(|path| passes(key, path));
            assert_eq!(found, [true, may_hold, false], "{key}");
        }
    }
}

#[test]
fn a_confined_profile_loses_the_denied_paths_and_hosts() {
    let folder = Folder::with("");
    let mut profile = Profile::new("a", folder.at("state"), folder.at("scratch"));
    profile.network = Network::new(vec!["*".parse().unwrap()], Vec::new()).unwrap();
    let floor = floor(&folder.expand("path_deny = ['$/keys']\nnetwork_deny = ['bad.test']"));
    confine(&floor, &mut profile, &folder.at("tree")).unwrap();
    assert_eq!(profile.denied, [folder.at("keys")]);
    assert_eq!(
        ["a.test", "bad.test"].map(|host| profile.network.allows_name(&host.parse().unwrap())),
        [true, false]
    );
}

#[test]
fn a_required_layer_outlasts_every_waiver_that_would_remove_it() {
    for (required, overridden) in [
        (Layer::Landlock, &[Layer::Landlock][..]),
        (Layer::Namespaces, &[Layer::Namespaces]),
        (Layer::Seal, &[Layer::Namespaces, Layer::Seal]),
        (Layer::Copy, &[Layer::Seal, Layer::Copy]),
    ] {
        let floor = floor(&format!("require = ['{required}']"));
        let mut profile = Profile::new("a", "/state".into(), "/scratch".into());
        profile.waive = Layer::ALL.into();
        confine(&floor, &mut profile, "/tree".as_ref()).unwrap();
        for layer in Layer::ALL {
            let stays = !overridden.contains(layer);
            assert_eq!(
                (profile.waive.contains(layer), check_waiver(&floor, *layer).is_ok()),
                (stays, stays),
                "{required} {layer}"
            );
        }
        assert_eq!(profile.require, [required]);
        assert_eq!(profile.limits.seal_mb.is_none(), required == Layer::Seal);
    }
}

#[test]
fn only_a_revocation_of_the_floors_is_put_down_to_the_floor() {
    let digest = mcp_verify_verifier::Digest::of("a").to_string();
    let folder = Folder::with("");
    let config = folder.config("", &format!("revoked.digests = ['{digest}']"));
    for (code, message, added) in [
        (Code::Revoked, &*digest, &[Code::FloorRefused][..]),
        (Code::Revoked, "another", &[]),
        (Code::Unreadable, &digest, &[]),
    ] {
        let refusal = Refusal::from(Finding::new(Code::FileModified, "")).and(Finding::new(code, message));
        let codes: Vec<_> =
            name_revocation(&config, refusal).findings().iter().map(|found| found.code).collect();
        assert_eq!(codes, [&[Code::FileModified, code], added].concat());
    }
}

#[test]
fn only_an_error_that_the_floor_caused_is_logged_as_its_denial() {
    let folder = Folder::with("data");
    let config = folder.config("", "");
    let revoked: Refusal = Finding::new(Code::Revoked, "first").into();
    for cause in [revoked.into(), anyhow::anyhow!("second"), floor::refusal("third".into()).into()] {
        log_refusal(&config, "a", "install", &cause);
    }
    let log = std::fs::read_to_string(folder.at("data/log/security.jsonl")).unwrap();
    assert_eq!(["first", "second", "third"].map(|reason| log.contains(reason)), [false, false, true]);
}
