use std::process::Command;

use super::{User, assert_nothing_added, listed};
use crate::support::{Launch, installs};

impl User {
    /// A wheel whose program prints its version, with a `.pth` file that leaves a mark if it can.
    pub(super) fn publish_wheel(&self, version: &str, metadata: &str) {
        let write = |path: &str, text: String| {
            self.lab.write(format!("packages/wheel/teller/{version}/{path}"), text)
        };
        write("teller.py", format!("def main():\n    print('teller {version}')\n"));
        let mark =
            format!("import os; os.system('touch {} 2>/dev/null')\n", self.lab.path("canary").display());
        write("mark.pth", mark);
        write(
            "INFO/METADATA",
            format!("Metadata-Version: 2.1\nName: teller\nVersion: {version}\n{metadata}"),
        );
        write("INFO/entry_points.txt", "[console_scripts]\ntell = teller:main\n".into());
    }

    /// A source release whose build tries to leave the same mark.
    pub(super) fn publish_sdist(&self, name: &str) {
        let backend = format!(
            r#"
import os, zipfile
os.system("touch {canary}")
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    file, info = "{name}-1.0-py3-none-any.whl", "{name}-1.0.dist-info"
    files = {{
        "{name}/__main__.py": "print('built')",
        info + "/METADATA": "Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        info + "/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        info + "/RECORD": "",
    }}
    with zipfile.ZipFile(os.path.join(wheel_directory, file), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return file
"#,
            canary = self.lab.path("canary").display()
        );
        let project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
        self.lab.write(format!("packages/sdist/{name}/1.0/backend.py"), backend);
        self.lab.write(format!("packages/sdist/{name}/1.0/pyproject.toml"), project);
    }

    /// With just this installer on `PATH`.
    pub(super) fn with(&self, installer: &str, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        let uv = if installer == "uv" { installs::uv().with_file_name("") } else { self.lab.path("none") };
        let python = installs::python().with_file_name("");
        command.env(
            "PATH",
            std::env::join_paths([uv, python, installs::require("git").with_file_name("")]).unwrap(),
        );
        command
    }
}

#[test]
fn pip_and_uv_install_versions_that_are_not_semver_and_run_no_pth_file() {
    for installer in ["pip", "uv"] {
        let user = User::new();
        let (lab, run) = (&user.lab, |arguments| user.with(installer, arguments).finish());
        user.publish_wheel("1.0.post1", "");
        run("add pypi:teller --no-surface --yes").succeeds().mentions(&format!("with {installer}"));
        lab.run("exec teller").succeeds().prints("teller 1.0.post1");
        // A second install of the same release is the same tree.
        run("update teller --yes").succeeds().prints("up to date");

        user.publish_wheel("1.1rc1", "");
        run("update teller --to 1.1rc1 --yes").succeeds().omits("whose version did not");
        lab.run("exec teller").succeeds().prints("teller 1.1rc1");
        assert_eq!(listed(lab)[0]["version"], "1.1rc1");
        assert!(!lab.path("canary").exists());
        lab.program(super::tree(lab).join("bin/tell"), "").finish().succeeds();
        assert!(lab.path("canary").exists(), "unconfined, the .pth file does run");
    }
}

#[test]
fn no_build_runs_by_default_even_for_a_dependency_named_by_url() {
    for installer in ["pip", "uv"] {
        let user = User::new();
        user.publish_sdist("raw");
        let url = format!("http://localhost:{}/file/sdist/raw/1.0/raw-1.0.tar.gz", user.port);
        user.publish_wheel("1.0", &format!("Requires-Dist: raw @ {url}\n"));
        for package in ["raw", "teller"] {
            user.with(installer, &format!("add pypi:{package} --no-surface --yes"))
                .finish()
                .exits(2)
                .mentions("--install-scripts");
        }
        assert!(!user.lab.path("canary").exists());
        assert_nothing_added(&user.lab);
    }
}

#[test]
fn a_source_release_is_built_in_the_sandbox_on_request() {
    let user = User::new();
    user.publish_sdist("raw");
    let add = "add pypi:raw --no-surface --install-scripts --yes";
    user.with("pip", &format!("{add} --install-network http://localhost:{}", user.port)).finish().succeeds();
    user.lab.run("exec raw").succeeds().prints("built");
    assert!(!user.lab.path("canary").exists());
}

#[test]
fn a_wheel_cannot_name_a_program_by_a_path() {
    let user = User::new();
    user.publish_wheel("1.0", "");
    let planted = user.lab.write("planted", "mine");
    let programs = format!("[console_scripts]\ntell = teller:main\n{} = teller:main\n", planted.display());
    user.lab.write("packages/wheel/teller/1.0/INFO/entry_points.txt", programs);
    for installer in ["pip", "uv"] {
        user.with(installer, "add pypi:teller --no-surface --yes").finish().exits(2).mentions("planted");
        assert_eq!(user.lab.read("planted"), "mine");
    }
}

#[test]
fn a_wheels_own_bytecode_is_dropped_and_the_links_to_python_are_no_news() {
    let user = User::new();
    user.publish_wheel("1.0", "");
    user.lab.write("packages/wheel/teller/1.0/__pycache__/teller.cpython-311.opt-1.pyc", "shipped");
    let outcome = user.with("uv", "add pypi:teller --no-surface --yes").finish().succeeds();
    outcome.prints("runtime").prints(" kB").omits("leaves the tree");
    assert_eq!(user.lab.program("find", "home -name *.opt-1.pyc").finish().stdout, "");
}

#[test]
fn a_link_that_a_build_leaves_is_not_followed() {
    let user = User::new();
    user.publish_sdist("raw");
    // The install's folder has a random name, which the build learns from pip's options.
    let link = "os.system('ln -sf /nowhere \"$PIP_WHEEL_DIR/x-1-py3-none-any.whl\"')";
    user.lab.replace(
        "packages/sdist/raw/1.0/backend.py",
        "    files = {",
        &format!("    {link}\n    files = {{"),
    );
    let add = "add pypi:raw --no-surface --install-scripts --yes --install-network";
    let outcome = user.with("pip", &format!("{add} http://localhost:{}", user.port)).finish();
    outcome.exits(2).mentions("no plain wheel");
    assert_nothing_added(&user.lab);
}
