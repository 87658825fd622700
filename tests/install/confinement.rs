//! npm, uv and pip in the sandbox: what they cannot reach, and the settings with which they still work.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{User, assert_nothing_added, tree};
use crate::support::{Launch, Mode, Running, installs};

const ADD_NPM: &str = "add npm:greeter --no-surface --yes";

/// An npm that records what it can do, and then installs as usual.
const CURIOUS_NPM: &str = r#"#!/usr/bin/env node
const fs = require("fs"), lab = LAB;
const can = (action) => { try { action(); return true } catch { return false } };
if (process.argv[2] == "install") fs.writeFileSync("found.json", JSON.stringify({
  reads: can(() => fs.readFileSync(`${lab}/user/diary`)),
  writes: ["user/planted", "user/.npm/planted"].some((path) => can(() => fs.writeFileSync(`${lab}/${path}`, ""))),
  signs: can(() => fs.writeFileSync("../manifest.json", "")),
  knows: JSON.stringify([process.env, fs.readFileSync(process.env.npm_config_userconfig ?? `${lab}/user/.npmrc`, "utf8")]).match(/secret-\w+/g).sort(),
}));
if (process.argv[2] == "install" && process.env.npm_config_plant) fs.symlinkSync(`${lab}/user`, "planted");
if (process.argv[2] == "install" && process.env.npm_config_plant == "failing") process.exit(1);
require(NPM);
"#;

impl User {
    /// Starts a registry or proxy before the index, and returns its port.
    pub(super) fn company(&self, flags: &str) -> (String, Running) {
        let mut command = self.lab.program(installs::python(), "");
        command.arg(installs::repository("tests/fixtures/company_registry.py")).arg(&self.port);
        let mut server = command.args(flags.split_whitespace()).start();
        (server.line().trim().into(), server)
    }

    /// Adds the example package with one installer, which only the user's files configure.
    fn add_by_files(&self, installer: &str) -> Command {
        let source = if installer == "npm" { "npm:greeter" } else { "pypi:teller" };
        let mut command =
            self.with(installer, &format!("add {source} --name {installer} --no-surface --yes"));
        if installer == "npm" {
            command.env("PATH", std::env::var_os("PATH").unwrap());
        }
        for name in ["npm_config_registry", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "PIP_CONFIG_FILE"] {
            command.env_remove(name);
        }
        command
    }

    fn with_packages() -> Self {
        let user = Self::new();
        user.publish("1.0.0", json!({}));
        user.publish_wheel("1.0", "");
        user
    }

    fn set_registries(&self, origin: &str, npm: &str, pip: &str) {
        self.lab.write("user/.npmrc", format!("registry={origin}/\r\n{npm}"));
        self.lab.write("user/.config/pip/pip.conf", format!("[global]\nindex-url = {origin}/simple\n{pip}"));
        self.lab.write("user/.config/uv/uv.toml", format!("index-url = '{origin}/simple'\n"));
    }

    /// Returns the real npm's script, at a place that a stand-in for npm in `package` can read in the sandbox.
    pub(super) fn npm_readable_from(&self, package: &str) -> PathBuf {
        let script = installs::require("npm").canonicalize().unwrap();
        if script.starts_with("/usr") {
            return script;
        }
        let copy = self.lab.folder(package).join("real");
        self.lab.program("cp", "-a").arg(script.ancestors().nth(2).unwrap()).arg(&copy).finish().succeeds();
        copy.join("bin/npm-cli.js")
    }

    /// Returns a `PATH` that starts with [`CURIOUS_NPM`].
    fn plant_curious_npm(&self) -> String {
        let (lab, npm) = (&self.lab, self.npm_readable_from("user/npm"));
        let script = CURIOUS_NPM.replace("LAB", &json!(lab.path("")).to_string());
        lab.write("user/npm/bin/npm", script.replace("NPM", &json!(npm).to_string()));
        lab.write("user/npm/package.json", "{}");
        lab.chmod("user/npm/bin/npm", 0o755);
        lab.write("user/diary", "private");
        lab.folder("user/.npm");
        format!("{}:{}", lab.path("user/npm/bin").display(), std::env::var("PATH").unwrap())
    }
}

#[test]
fn an_installer_has_the_credentials_of_its_registry_and_nothing_else_of_the_users() {
    for mode in Mode::all() {
        let user = User::with_packages();
        let (lab, path, (port, _registry)) =
            (&user.lab, user.plant_curious_npm(), user.company("--secret secret-own"));
        let tokens = format!(
            "//localhost:{port}/:_authToken=${{OWN}}\n//other.test/:_authToken=${{OTHER}}\n//third.test/:_authToken=secret-third\n"
        );
        user.set_registries(&format!("http://localhost:{port}"), &tokens, "");
        let variables = [("PATH", &*path), ("OWN", "secret-own"), ("OTHER", "secret-other")];
        mode.command(lab, ADD_NPM).envs(variables).finish().succeeds().omits("can read");
        let found = |file| serde_json::from_str::<Value>(&lab.read(file)).unwrap();
        let confined = json!({"reads": false, "writes": false, "signs": false, "knows": ["secret-own"]});
        assert_eq!(found(tree(lab).join("found.json")), confined);
        lab.shell("find home/scratch -mindepth 1; find user/.npm -name _cacache; grep -r --exclude found.json secret- home || true")
            .prints_nothing();

        if mode.namespaces {
            let mut bare = lab.program(lab.path("user/npm/bin/npm"), "install --version");
            bare.envs(variables).current_dir(lab.folder("bare/tree")).finish().succeeds();
            let knows = ["secret-other", "secret-own", "secret-third"];
            let unconfined = json!({"reads": true, "writes": true, "signs": true, "knows": knows});
            assert_eq!(found("bare/tree/found.json".into()), unconfined);
        }
    }
}

#[test]
fn pip_and_uv_work_without_namespaces_and_for_a_plain_user_and_are_logged() {
    for (mode, installer) in Mode::all().filter(|it| !it.namespaces || !it.root).zip(["pip", "uv", "uv"]) {
        let user = User::with_packages();
        let lab = &user.lab;
        user.set_registries(&format!("http://localhost:{}", user.port), "", "");
        if installer == "uv" {
            lab.program("install", "-D").arg(installs::uv()).arg("user/.local/bin/uv").finish().succeeds();
        }
        let path = format!("{}:/usr/bin:/bin", lab.path("user/.local/bin").display());
        let mut add = mode.command(lab, "add pypi:teller --no-surface --yes");
        add.env("PATH", path).finish().succeeds().mentions(&format!("with {installer}"));
        crate::log::purposes::assert_started(lab, "teller", "install");
        assert!(!lab.path("user/.cache").exists());
    }
}

#[test]
fn a_link_that_an_installer_leaves_is_not_followed() {
    let user = User::with_packages();
    user.lab.write("user/.npmrc", "init-license=secret-none\n");
    let path = user.plant_curious_npm();
    // After some failures npm is run again, and the link would then seem to have been there before.
    for how in ["true", "failing"] {
        let mut add = user.command(ADD_NPM);
        add.env("PATH", &path).env("npm_config_plant", how);
        add.finish().exits(2).mentions("a link, planted, that leads out of the install");
    }
    assert_nothing_added(&user.lab);
}

#[test]
fn a_dependency_at_another_host_is_refused_with_the_flag_that_allows_it() {
    let user = User::new();
    let (lab, (port, _other)) = (&user.lab, user.company(""));
    lab.write("packages/npm/part/1.0.0/package.json", r#"{"name": "part", "version": "1.0.0"}"#);
    lab.write("packages/wheel/part/1.0/INFO/METADATA", "Metadata-Version: 2.1\nName: part\nVersion: 1.0\n");
    let other = format!("http://localhost:{port}");
    // npm would go on without an optional one.
    let optional = json!({"part": format!("{other}/file/npm/part/1.0.0/part-1.0.0.tgz")});
    user.publish("1.0.0", json!({"optionalDependencies": optional}));
    let wheel = format!("{other}/file/wheel/part/1.0/part-1.0-py3-none-any.whl");
    user.publish_wheel("1.0", &format!("Requires-Dist: part @ {wheel}\n"));
    user.set_registries(&format!("http://localhost:{}", user.port), "", "");
    let flag = format!("--install-network {other}");
    user.add_by_files("npm").finish().exits(2).mentions(&flag);
    user.add_by_files("pip").finish().exits(2).mentions(&flag);
    assert_nothing_added(lab);
    for installer in ["npm", "pip"] {
        user.add_by_files(installer).args(flag.split(' ')).finish().succeeds().prints("2 packages");
    }
}

#[test]
fn a_registry_may_keep_its_files_on_another_host() {
    for (files, installers) in [("linked", ["npm", "pip"]), ("redirected", ["npm", "uv"])] {
        let user = User::with_packages();
        let (port, _registry) = user.company(&format!("--files {files}"));
        user.set_registries(&format!("http://localhost:{port}"), "", "");
        installers.iter().for_each(|installer| _ = user.add_by_files(installer).finish().succeeds());
    }
}

#[test]
fn a_registry_that_demands_certificates_and_a_password_is_reached() {
    let user = User::with_packages();
    let lab = &user.lab;
    lab.certify("DNS:localhost");
    lab.shell("cp ca.pem user; cat server.pem server.key > user/me.pem");
    let (port, _registry) = user.company("--tls --secret sesame");
    let (me, own) = (lab.path("user/me.pem"), format!("//localhost:{port}/"));
    let npm = format!(
        "cafile=~/ca.pem\n{own}:_authToken=sesame\n{own}:certfile={0}\n{own}:keyfile={0}\n",
        me.display()
    );
    user.set_registries(
        &format!("https://localhost:{port}"),
        &npm,
        "cert = ~/ca.pem\nclient-cert = ~/me.pem\n",
    );
    lab.write(
        "user/.netrc",
        "machine other.test login a password b\nmachine localhost\n  login me\n  password sesame\n",
    );
    user.add_by_files("npm").finish().succeeds();
    user.add_by_files("pip").finish().succeeds();
    let mut uv = user.add_by_files("uv");
    uv.env("SSL_CERT_FILE", lab.path("ca.pem")).env("SSL_CLIENT_CERT", me).finish().succeeds();
}

#[test]
fn a_password_comes_from_the_address_of_the_index_or_from_a_keyring() {
    let user = User::with_packages();
    let (lab, (port, _registry)) = (&user.lab, user.company("--secret sesame"));
    user.set_registries(&format!("http://me:sesame@localhost:{port}"), "", "");
    user.add_by_files("uv").finish().succeeds().omits("sesame");

    user.set_registries(&format!("http://localhost:{port}"), "", "keyring-provider = subprocess\n");
    lab.write("none/keyring", "#!/bin/sh\necho me; echo sesame\n");
    lab.chmod("none/keyring", 0o755);
    user.add_by_files("pip").finish().succeeds().omits("sesame");
}

#[test]
fn a_registry_at_a_loopback_address_gets_its_token_and_password() {
    let user = User::with_packages();
    let (port, _registry) = user.company("--secret sesame");
    let token = format!("//127.0.0.1:{port}/:_authToken=sesame\n");
    user.set_registries(&format!("http://127.0.0.1:{port}"), &token, "");
    user.lab.write("user/.netrc", "machine 127.0.0.1 login me password sesame\n");
    for installer in ["npm", "pip"] {
        user.add_by_files(installer).finish().succeeds();
    }
}

#[test]
fn a_proxy_of_the_settings_or_of_the_variables_is_used() {
    let user = User::with_packages();
    let (port, _proxy) = user.company("--proxy --secret sesame");
    let proxy = format!("http://me:sesame@127.0.0.1:{port}");
    let pip = format!("proxy = {proxy}\ntrusted-host = registry.test\n");
    user.set_registries("http://registry.test", &format!("proxy={proxy}\n"), &pip);
    user.add_by_files("npm").finish().succeeds().omits("any host");
    user.add_by_files("pip").finish().succeeds().omits("any host");
    user.add_by_files("uv").env("http_proxy", &proxy).finish().succeeds().omits("any host");
}

#[test]
fn no_kind_of_proxy_opens_other_hosts_unless_the_user_names_it() {
    let user = User::with_packages();
    let ((socks, _socks), (http, _http)) = (user.company("--socks"), user.company("--proxy"));
    let socks = format!("socks5://me:sesame@127.0.0.1:{socks}");
    user.set_registries("http://registry.test", &format!("proxy={socks}\n"), "");
    user.add_by_files("npm").finish().succeeds().omits("any host").omits("sesame");

    let settings =
        format!("index-url = 'http://registry.test/simple'\nhttp-proxy = 'http://127.0.0.1:{http}'\n");
    user.lab.write("user/.config/uv/uv.toml", settings);
    user.add_by_files("uv").finish().succeeds().omits("any host");
    user.lab.write("user/constraints.txt", "teller @ http://other.test/teller-1.0-py3-none-any.whl\n");
    user.lab.shell("rm -r home");
    let mut uv = user.add_by_files("uv");
    uv.env("UV_CONSTRAINT", user.lab.path("user/constraints.txt"));
    uv.finish().exits(2).mentions("uv was refused other.test");

    let mut pip = user.add_by_files("pip");
    pip.env("http_proxy", format!("https://127.0.0.1:{http}")).env("PIP_TRUSTED_HOST", "registry.test");
    pip.finish().exits(2).mentions(&format!("--install-network tcp://localhost:{http}"));
}

#[test]
fn uv_installs_offline_from_the_users_cache_and_leaves_it_as_it_was() {
    let user = User::with_packages();
    let (lab, index) = (&user.lab, format!("http://localhost:{}/simple", user.port));
    lab.write("packages/hashes", "");
    let mut fill =
        lab.program(installs::uv(), "pip install teller --target filled --cache-dir cache --python");
    fill.arg(installs::python()).env("UV_DEFAULT_INDEX", index).finish().succeeds();
    let listing = || lab.shell("find cache -type f -exec cksum {} + | sort").stdout;
    let before = listing();
    lab.shell("rm -r packages");
    let mut add = user.with("uv", "add pypi:teller --no-surface --yes");
    add.env("UV_OFFLINE", "yes").env("UV_CACHE_DIR", lab.path("cache"));
    add.finish().succeeds().prints("set to work offline").prints("its index was not asked");
    lab.run("exec teller").succeeds().prints("teller 1.0");
    assert_eq!(listing(), before);
}

#[test]
fn wheels_come_from_a_folder_that_the_settings_name_and_uv_from_behind_a_shim() {
    let user = User::with_packages();
    let lab = &user.lab;
    let mut download =
        lab.program(installs::python(), "-m pip download --no-cache-dir teller --dest user/wheels -i");
    download.arg(format!("http://localhost:{}/simple", user.port)).finish().succeeds();
    let wheels = lab.path("user/wheels").display().to_string();
    lab.write(
        "user/.config/pip/pip.conf",
        format!("[global]\nno-index = true\nfind-links =\n  file://{wheels}\n"),
    );
    user.add_by_files("pip").finish().succeeds();

    lab.shell("rm user/.config/pip/pip.conf; mkdir user/.config/uv; mv user/wheels user/.config/uv");
    lab.write("user/.config/uv/uv.toml", "no-index = true\nfind-links = ['./wheels']\n");
    lab.write("user/manager/shims/uv", format!("#!/bin/sh\nexec {} \"$@\"\n", installs::uv().display()));
    lab.chmod("user/manager/shims/uv", 0o755);
    let path = format!("{}:/usr/bin:/bin", lab.path("user/manager/shims").display());
    user.add_by_files("uv").env("PATH", path).finish().succeeds().mentions("with uv");
}

#[test]
fn without_a_sandbox_an_install_takes_a_waiver_and_says_what_is_open() {
    let user = User::with_packages();
    let mode = Mode::both().find(|mode| !mode.namespaces).unwrap();
    let add = |flags: &str| {
        let mut add = mode.command(&user.lab, &format!("{ADD_NPM} {flags}"));
        add.env("npm_config_registry", format!("http://localhost:{}", user.port));
        add
    };
    add("").env("DENY_LANDLOCK", "1").finish().exits(2).mentions("`add` needs --waive landlock");
    assert_nothing_added(&user.lab);
    let open = "the installer can read and write all of your files";
    add("--waive landlock").env("DENY_LANDLOCK", "1").finish().succeeds().mentions(open).omits("any host");
    // Where the layer works, the tool's waiver leaves the installer confined.
    add("--waive landlock --name other").finish().succeeds().omits(open);
    let launches = user.lab.shell(r#"grep '"launch"' home/log/security.jsonl | tail -n 1"#);
    launches.prints("landlock");
}
