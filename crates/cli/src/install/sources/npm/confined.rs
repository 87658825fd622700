//! Works out what npm needs of the person's settings in order to run in the sandbox.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use mcp_verify_verifier::files;
use serde_json::Value;
use url::Url;

use super::Npm;
use crate::base::{package, regex};
use crate::install::confined::{Installer, Needs, Printed, Proxies};
use crate::install::registries::{self, npmrc};
use crate::install::sources::build_network;

/// The settings that the sandbox replaces. Its relay takes the place of a proxy.
const REPLACED: [&str; 7] =
    ["cache", "logs-dir", "userconfig", "globalconfig", "proxy", "https-proxy", "noproxy"];

/// Node's variables that say whom it trusts.
const NODE_VARIABLES: [&str; 2] = ["NODE_TLS_REJECT_UNAUTHORIZED", "NODE_USE_SYSTEM_CA"];

/// Node's options that load no code and that an install may depend on.
const NODE_OPTIONS: [&str; 4] = ["--use-openssl-ca", "--use-system-ca", "--max-old-space-size=", "--tls-"];

/// Artifactory sends only large files from its storage host, and this package is one that every mirror has.
const LARGE_PACKAGE: &str = "typescript";

impl<'a> Npm<'a> {
    /// Runs a command of npm that downloads. It can write only the folder that it starts in.
    pub(super) fn run_installer(&self, command: &Command) -> Result<Printed> {
        let installer = match self.installer.get() {
            Some(installer) => installer,
            None => self.prepare().map(|installer| self.installer.get_or_init(|| installer))?,
        };
        let folder = command.get_current_dir().context("npm has no folder to install into")?;
        let registries = &self.registries;
        installer.run(command, folder, || {
            let names = wanted_packages(command, folder).into_iter().chain([LARGE_PACKAGE.into()]);
            names.filter_map(|name| file_address(registries, &name)).collect()
        })
    }

    /// Finds npm's own script and the package that holds it. The npm on `PATH` may be a version manager's shim,
    /// which cannot start in the sandbox.
    pub(super) fn script_and_package(&self) -> Result<(PathBuf, PathBuf)> {
        let bundled = self.node.with_file_name("../lib/node_modules/npm/bin/npm-cli.js");
        let found = [&self.npm, &self.node.with_file_name("npm"), &bundled].into_iter().find_map(|npm| {
            let script = npm.canonicalize().ok()?;
            let package = script.ancestors().nth(2).filter(|it| it.join("package.json").is_file())?.into();
            Some((script, package))
        });
        found.with_context(|| format!("{} is not npm itself; put npm on PATH", self.npm.display()))
    }

    fn prepare(&self) -> Result<Installer<'a>> {
        let (registries, workspace) = (&self.registries, self.task.workspace()?);
        let (granted, (script, package)) = (build_network(self.task.options)?, self.script_and_package()?);
        let proxy = registries.setting("https-proxy").or(registries.setting("proxy"));
        let exempt = registries.setting("noproxy").map(|hosts| hosts.replace('\n', ","));
        let mut needs = Needs {
            program: vec![self.node.clone(), script],
            read: vec![package],
            registries: registries.urls(),
            proxies: Proxies::from_variables(&["HTTPS_PROXY"], &["HTTPS_PROXY", "HTTP_PROXY"]).with(
                proxy,
                proxy,
                exempt.as_deref(),
            ),
            ..Needs::default()
        };
        let hosts = needs.hosts(&granted)?;
        let is_given = |key: &str| match key.strip_prefix("//") {
            Some(place) => place.contains("${") || host_of(place).is_some_and(|host| hosts.names(&host)),
            None => !REPLACED.contains(&&*key.to_lowercase().replace('_', "-")),
        };

        let mut given = String::new();
        for key in ["userconfig", "globalconfig"] {
            let file = registries.setting(key).map(Path::new).filter(|file| file.is_file());
            let text = file.map(|file| files::read(file, 1)).transpose()?.unwrap_or_default();
            let kept = lines_where(&String::from_utf8_lossy(&text), is_given);
            needs.set(format!("npm_config_{key}"), workspace.write(key, kept.as_bytes())?);
            given.push_str(&kept);
        }
        for (name, value) in std::env::vars_os() {
            let parts = name.to_str().and_then(|name| name.split_at_checked("npm_config_".len()));
            if parts.is_some_and(|(start, key)| start.eq_ignore_ascii_case("npm_config_") && is_given(key)) {
                given.push_str(&value.to_string_lossy());
                needs.set(name, value);
            }
        }
        let reference = regex(r"\$\{([^${}?]+)\??\}");
        let named = reference.captures_iter(&given).map(|found| found.extract::<1>().1[0]);
        needs.pass(named.filter(|name| !["HOME", "PATH"].contains(name)).chain(NODE_VARIABLES));
        let options = std::env::var("NODE_OPTIONS").unwrap_or_default();
        let options = options.split(' ').filter(|it| NODE_OPTIONS.iter().any(|start| it.starts_with(start)));
        needs.set("NODE_OPTIONS", options.collect::<Vec<_>>().join(" "));
        needs.set("npm_config_cache", workspace.path("cache"));
        // An error would otherwise name a log that is removed with the cache.
        needs.set("npm_config_logs_max", "0");

        let names_file =
            |key: &str| key == "cafile" || key.ends_with(":certfile") || key.ends_with(":keyfile");
        let certificates = registries.settings().filter(|(key, _)| names_file(key) && is_given(key));
        needs.read.extend(certificates.map(|(_, file)| file.into()));
        if let Some(cache) =
            registries.setting("cache").filter(|_| registries.setting("offline") == Some("true"))
        {
            workspace.borrow_cache(cache.as_ref(), &mut needs)?;
        }
        Ok(Installer::new("npm", workspace, needs, granted))
    }
}

/// Keeps the settings of an `.npmrc` whose keys pass a test. Comments go too, since they often hold old tokens.
fn lines_where(text: &str, is_kept: impl Fn(&str) -> bool) -> String {
    let key = |line: &'_ str| {
        line.split('=').next().unwrap_or_default().trim().trim_matches(['"', '\'']).to_owned()
    };
    npmrc::lines(text).filter(|line| is_kept(&key(line))).flat_map(|it| [it, "\n"]).collect()
}

/// The host in the key of a credential, such as `example.com/npm/:_authToken`.
fn host_of(place: &str) -> Option<mcp_verify_policy::network::Host> {
    Url::parse(&format!("https://{}", place.rsplit_once(':')?.0)).ok()?.host_str()?.parse().ok()
}

/// The packages that a command names, and those that its folder depends on.
fn wanted_packages(command: &Command, folder: &Path) -> Vec<String> {
    let requirements = command.get_args().skip_while(|word| *word != "--").skip(1).flat_map(|it| it.to_str());
    let name = |text: &str| {
        text.match_indices('@').find(|(at, _)| *at > 0).map_or(text, |(at, _)| &text[..at]).into()
    };
    let manifest = package::json(&folder.join("package.json")).unwrap_or_default();
    let listed = manifest["dependencies"].as_object().into_iter().flat_map(|it| it.keys().cloned());
    requirements.map(name).chain(listed).take(10).collect()
}

/// Where the download of a package's latest version leads.
fn file_address(registries: &registries::Npm, name: &str) -> Option<Url> {
    let packument: Value = serde_json::from_slice(&registries.packument(name).ok()??).ok()?;
    let latest = &packument["versions"][packument["dist-tags"]["latest"].as_str()?];
    Some(registries.client.leads_to(latest["dist"]["tarball"].as_str()?.parse().ok()?))
}
