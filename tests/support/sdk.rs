//! Adds a fixture that is built on a real SDK. The SDK is granted and not copied, which keeps it quick.

use std::path::Path;

use super::{Lab, installs, quoted};

/// Adds `source` as the tool `sdk`, with the packages of the virtual environment at `venv`.
pub fn add_python(lab: &Lab, source: &str, venv: &Path) {
    let version = venv.join("lib").read_dir().unwrap().next().unwrap().unwrap().path();
    let packages = quoted(version.join("site-packages"));
    lab.write("sdk/server.py", format!("import site; site.addsitedir({packages})\n{source}"));
    lab.run(&format!("add sdk --yes --read {packages} --runtime {}", quoted(installs::python()))).succeeds();
}

/// Adds `source` as the tool `sdk`, with the packages of `tests/servers/sdk`.
pub fn add_node(lab: &Lab, source: &str) {
    let packages = installs::typescript_servers().join("node_modules");
    lab.write("sdk/server.mjs", source);
    std::os::unix::fs::symlink(&packages, lab.path("sdk/node_modules")).unwrap();
    lab.run(&format!("add sdk --yes --command 'node server.mjs' --read {}", quoted(packages))).succeeds();
}
