use std::fs;

use super::super::edit::{give_in, remove};
use super::*;
use crate::base::children;
use crate::config::Edit;
use crate::config::floor::fixture::set_floor;

/// A tool whose key and files are missing, so that it passes no check of a launch.
const LOCAL: &str = "keys.k = 'k.pem'\n[tools.a]\npath = 'a'\nmanifest = 'b'\nsigners = ['k']\n";
const REMOTE: &str = "[tools.a]\nurl = 'https://a.test/mcp'\n";

/// A folder with a config that has the tool `a`.
struct Saved(Folder);

impl Saved {
    fn new(text: &str) -> Self {
        let folder = Folder::with("");
        folder.write("data/mcp-verify.toml", &folder.expand(text));
        Self(folder)
    }

    fn give(&self, grants: &str) -> Result<Vec<Grant>> {
        let edit = Edit::begin(self.0.home()).unwrap();
        set_floor(&edit.config, "network_deny = ['denied.test']");
        give_in(edit, "a", &list_in(&self.0, grants))
    }

    fn revoke(&self, grants: &str) -> Vec<Grant> {
        revoke(&self.0.home(), "a", &list_in(&self.0, grants)).unwrap()
    }

    fn text(&self) -> String {
        fs::read_to_string(self.0.home().config).unwrap()
    }

    fn log(&self) -> String {
        children(&self.0.home().logs()).flat_map(fs::read_to_string).collect()
    }
}

#[test]
fn only_what_a_tool_lacks_is_given_and_logged() {
    let saved = Saved::new(&format!("{LOCAL}sandbox.network = ['*.a.test']\n"));
    assert_eq!(saved.give("network x.a.test").unwrap(), []);
    assert_eq!(saved.log(), "");
    let new = saved.give("network x.a.test, network x.b.test, network *.b.test").unwrap();
    assert_eq!(new, list("network *.b.test"));
    assert_eq!(saved.text(), format!("{LOCAL}sandbox.network = ['*.a.test', \"*.b.test\"]\n"));
    assert!(saved.log().contains(r#""granted":[{"kind":"network","value":"*.b.test"}]"#));
}

#[test]
fn one_grant_that_would_be_refused_leaves_the_config_as_it_was() {
    let saved = Saved::new(LOCAL);
    for refused in ["network denied.test", "private b.test", "read $", "write $/w", "socket $/s"] {
        assert!(saved.give(&format!("network a.test, {refused}")).is_err(), "{refused}");
        assert_eq!(saved.text(), LOCAL);
    }
    assert!(give(&saved.0.home(), "unknown", &[]).is_err());
    assert_eq!(saved.give("network a.test").unwrap(), list("network a.test"));
    // A remote server has no launch, and its paths only bound the arguments of calls.
    assert_eq!(Saved::new(REMOTE).give("read /r").unwrap(), list("read /r"));
}

#[test]
fn only_the_named_grant_is_revoked_however_it_is_spelt() {
    let saved = Saved::new(&format!("{LOCAL}sandbox.read = ['w', 'r', 'r/']\nsandbox.write = ['w']\n"));
    assert_eq!(saved.revoke("read $/data, read $/data/r/inner, write $/data/r"), []);
    assert_eq!(saved.log(), "");
    saved.0.link("link", "data");
    let gone = saved.revoke("read $/link/r, write $/data/w");
    assert_eq!(gone, list_in(&saved.0, "read $/data/r, read $/data/r, write $/data/w"));
    assert_eq!(saved.text(), format!("{LOCAL}sandbox.read = ['w']\n"));
    assert!(saved.log().contains(r#""revoked":[{"kind":"read""#));
}

#[test]
fn a_private_name_goes_with_the_last_grant_of_its_host() {
    let saved = Saved::new(LOCAL);
    saved.give("network a.test, network a.test:8443, private a.test, credential T=b.test, private b.test, pass-env A").unwrap();
    assert_eq!(saved.revoke("network a.test"), list("network a.test"));
    assert_eq!(saved.revoke("network a.test:8443"), list("network a.test:8443, private a.test"));
    assert_eq!(
        saved.revoke("credential T=b.test, pass-env A"),
        list("pass-env A, credential T=b.test, private b.test")
    );
    assert_eq!(saved.text(), LOCAL);
}

#[test]
fn a_credential_stays_until_its_last_host_is_revoked() {
    let saved = Saved::new(&format!("{LOCAL}credentials.T.hosts = ['a.test', 'Vault:443']\n"));
    saved.revoke("credential T=vault:443");
    assert_eq!(saved.text(), format!("{LOCAL}credentials.T.hosts = ['a.test']\n"));
    saved.revoke("credential T=a.test");
    assert_eq!(saved.text(), LOCAL);
}

#[test]
fn a_new_grant_follows_the_layout_of_the_config() {
    for (grants, before, after) in [
        (
            "read /r, write /w, socket /s, network b, private b, pass-env A",
            "[a]\n",
            "[a]\npass_env = [\"A\"]\n\n[a.sandbox]\nread = [\"/r\"]\nwrite = [\"/w\"]\nsockets = [\"/s\"]\n\
             network = [\"b\"]\nprivate = [\"b\"]\n",
        ),
        (
            "credential T=b.test",
            "[a]\npass_env = ['T']\n",
            "[a]\n\n[a.credentials.T]\nhosts = [\"b.test\"]\n",
        ),
        (
            "credential T=b.test",
            "[a]\npass_env = ['A', 'T']\n",
            "[a]\npass_env = ['A']\n\n[a.credentials.T]\nhosts = [\"b.test\"]\n",
        ),
        ("network b", "a.x = 1\n", "a.x = 1\na.sandbox = { network = [\"b\"] }\n"),
        ("pass-env B", "a.pass_env = ['A'] # why\n", "a.pass_env = ['A', \"B\"] # why\n"),
        ("pass-env B", "a.pass_env = [\n  'A', # why\n]\n", "a.pass_env = [\n  'A', # why\n  \"B\",\n]\n"),
        ("pass-env B", "a.pass_env = [\n\t'A' # why\n ]\n", "a.pass_env = [\n\t'A', # why\n\t\"B\"\n ]\n"),
        ("pass-env B", "a.pass_env = [\n  'A']\n", "a.pass_env = [\n  'A',\n  \"B\"]\n"),
    ] {
        let mut document: toml_edit::DocumentMut = before.parse().unwrap();
        list(grants).iter().for_each(|grant| insert(&mut document["a"], grant).unwrap());
        assert_eq!(document.to_string(), after);
    }
}

#[test]
fn revoking_takes_an_entry_with_its_own_comment_and_keeps_all_others() {
    let config = Folder::with("").config("", "");
    for (before, after) in [
        ("pass_env = ['X', 'B']", "pass_env = ['B']"),
        ("pass_env = [ 'A', 'X', ]", "pass_env = [ 'A', ]"),
        ("pass_env = ['X',\n  'B']", "pass_env = [\n  'B']"),
        ("pass_env = [\n  'X', 'B',\n]", "pass_env = [\n  'B',\n]"),
        (
            "pass_env = [\n  'A', # a\n  'X', # x\n  # b\n  'B',\n]",
            "pass_env = [\n  'A', # a\n  # b\n  'B',\n]",
        ),
        ("pass_env = [\n  'A', # a\n  'X', # x\n]", "pass_env = [\n  'A', # a\n]"),
        ("pass_env = [\n  'A', # a\n  'X' # x\n]", "pass_env = [\n  'A' # a\n]"),
        ("pass_env = ['A', 'X'\n]", "pass_env = ['A']"),
        ("pass_env = ['X'] # why", "pass_env = [] # why"),
        ("# why\npass_env = ['X']", "# why\npass_env = []"),
        ("# why\nsandbox.network = ['x']", "# why\nsandbox.network = []"),
        ("[tools.a.sandbox] # why\nnetwork = ['x']", "[tools.a.sandbox] # why"),
        ("# why\n[tools.a.sandbox]\nnetwork = ['x']", "# why\n[tools.a.sandbox]"),
        ("args = []\n[tools.a.sandbox]\nnetwork = ['x']", "args = []"),
    ] {
        let mut document: toml_edit::DocumentMut = format!("{LOCAL}{before}\n").parse().unwrap();
        let gone = grant(if before.contains("network") { "network x" } else { "pass-env X" });
        remove(&config, &mut document["tools"]["a"], &gone).unwrap();
        assert_eq!(document.to_string().strip_prefix(LOCAL).unwrap(), format!("{after}\n"), "{before}");
    }
}
