use super::*;
use crate::config::floor::fixture::Folder;

const CONFIG: &str = "
keys.release = 'release.pem'
log.alert = [{ on = 'violations', command = ['./alert'] }]
[tools.local]
path = '$/tree'
manifest = 'manifest.json'
signers = ['release']
runtime = '$/node'
sandbox = { read = ['$/read'], write = ['notes'] }
guard.contracts.add = { input = 'input.json', output = 'output.json' }
credentials.TOKEN = { hosts = ['a.test'], command = ['./token'] }
[tools.remote]
url = 'https://a.test/mcp'
ca = 'ca.pem'
sandbox.write = ['$/shared']
";

/// Returns the profile of a user whose default places are `usual`, and also those of the config in use.
fn profile(folder: &Folder) -> Profile {
    let usual =
        Home::locate(Some(&folder.at("usual/config/c.toml")), Some(&folder.at("usual/data"))).unwrap();
    let user = User {
        home: Some(folder.at("me")),
        defaults: vec![usual, folder.home()],
        host_configs: vec![folder.at("host.json")],
    };
    protect(Profile::new("local", folder.at("state"), folder.at("scratch")), &folder.config(CONFIG, ""), user)
}

fn paths(folder: &Folder, names: &str) -> Vec<PathBuf> {
    names.split_whitespace().map(|name| folder.at(name)).collect()
}

#[test]
fn a_new_profile_grants_nothing_and_knows_where_any_tool_can_write() {
    let folder = Folder::with("");
    let profile = profile(&folder);
    assert!(profile.read.is_empty() && profile.write.is_empty() && profile.network.is_empty());
    assert_eq!(profile.writable_by_tools, paths(&folder, "data/notes shared data/state data/scratch"));
    assert_eq!(profile.home, Some(folder.at("me")));
}

#[test]
fn no_grant_shows_a_config_its_data_or_a_private_key() {
    let folder = Folder::with("");
    let profile = profile(&folder);
    assert_eq!(
        profile.excluded,
        paths(&folder, "usual/config data data data/store usual/data usual/data/store")
    );
    let secrets =
        "data/mcp-verify.toml data/keys data/logins data/release.key usual/config/c.toml usual/data/keys";
    for secret in paths(&folder, secrets) {
        assert!(profile.secrets.contains(&secret), "{}", secret.display());
    }
    assert!(!profile.secrets.contains(&folder.at("data/release.pem")));
}

#[test]
fn no_grant_changes_what_decides_a_verdict_or_runs_outside_the_sandbox() {
    let folder = Folder::with("");
    let mut profile = profile(&folder);
    let mut expected = paths(
        &folder,
        "data/mcp-verify.toml data/mcp-verify.lock data/bin/mcp-verify data/registry data/advisories data/store \
         data/release.pem data/manifest.json data/ca.pem data/input.json data/output.json data/alert data/token \
         host.json tree node usual/config/c.toml usual/config/mcp-verify.lock usual/data/bin/mcp-verify usual/data/registry \
         usual/data/advisories usual/data/store",
    );
    expected.push(std::env::current_exe().unwrap());
    expected.sort();
    profile.protected.sort();
    assert_eq!(profile.protected, expected);
    assert!(profile.project_configs.contains(&".mcp.json".into()));
}
