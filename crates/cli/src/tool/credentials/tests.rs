use std::fs;
use std::os::unix::fs::symlink;

use mcp_verify_verifier::Trust;

use super::*;
use crate::config::Config;

const VALUE: &str = "a-real-value";
const UNSET: &str = "MCP_VERIFY_UNSET_TOKEN";

/// Makes a tool with these `credentials`, beside another that can write `shared`. The file `token` holds the value.
fn with_tool<T>(credentials: &str, check: impl FnOnce(&LocalTool<'_>) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let beside = |name: &str| folder.path().join(name);
    fs::create_dir(beside("shared")).unwrap();
    for name in ["token", "shared/token"] {
        fs::write(beside(name), format!("{VALUE}\na note\n")).unwrap();
    }
    for (target, link) in [("/bin/cat", "cat"), ("/bin/cat", "shared/cat"), ("shared/token", "link")] {
        symlink(target, beside(link)).unwrap();
    }
    let tool = "path = 'tree'\nmanifest = 'manifest'\nsigners = ['key']";
    let text = format!(
        "keys.key = 'key.pem'\n[tools.writer]\n{tool}\nsandbox.write = ['shared']\n\
         [tools.user]\n{tool}\n[tools.user.credentials]\n{credentials}"
    );
    let home = Home::locate(Some(&beside("config.toml")), Some(&beside("data"))).unwrap();
    let config = Config::parse(home, &text).unwrap();
    check(&LocalTool::with_signers(&config, config.tool("user").unwrap(), Trust::new([])).unwrap())
}

fn with_command(command: &str) -> String {
    format!("TOKEN = {{ hosts = ['a.example'], command = {command} }}\n")
}

fn without_command(variable: &str) -> String {
    format!("{variable}.hosts = ['a.example']\n")
}

/// The value that the first credential puts into a request, or the whole error.
fn value(local: &LocalTool<'_>, trial: Option<&BTreeMap<String, String>>) -> Result<String, String> {
    let credential = resolve(local, trial).map_err(|cause| format!("{cause:#}"))?.remove(0);
    Ok(String::from_utf8(credential.inject(credential.variable_value().as_bytes()).unwrap()).unwrap())
}

#[test]
fn the_value_is_the_first_line_of_a_command_that_runs_beside_the_config_with_the_systems_path() {
    for (command, expected) in [
        ("['cat', 'token']", VALUE),
        ("['./cat', 'token']", VALUE),
        ("['printenv', 'PATH']", "/usr/local/bin:/usr/bin:/bin"),
        ("['echo', '$HOME;a-word']", "$HOME;a-word"),
        ("['sh', '-c', 'cat token; head -c 200000 /dev/zero']", VALUE),
        ("['printf', '%016384d', '0']", &"0".repeat(16_384)),
    ] {
        let found = with_tool(&with_command(command), |local| value(local, None));
        assert_eq!(found.as_deref(), Ok(expected), "{command}");
    }
}

#[test]
fn a_command_that_gives_no_token_stops_the_launch_and_its_output_is_not_shown() {
    for (command, cause) in [
        ("['no-such-program']", "write the full path"),
        ("['./missing']", "cannot run"),
        ("['cat', 'token', 'missing']", "failed with"),
        ("['sh', '-c', 'echo; cat token']", "printed no value"),
        ("['sh', '-c', 'printf a://; cat token']", "cannot be injected"),
        ("['sleep', '2'], timeout_ms = 1", "stopped at timeout_ms = 1"),
    ] {
        let error = with_tool(&with_command(command), |local| value(local, None)).unwrap_err();
        assert!(
            error.contains("credential TOKEN") && error.contains(cause) && !error.contains(VALUE),
            "{error}"
        );
    }
}

#[test]
fn a_command_that_any_tool_can_change_is_refused() {
    for command in [
        "['shared/cat', 'token']",
        "['cat', 'shared/token']",
        "['cat', 'link']",
        "['echo', '--from=shared/new']",
    ] {
        with_tool(&with_command(command), |local| {
            assert!(value(local, None).unwrap_err().contains("which a tool can write"), "{command}");
            assert!(!seem_available(local), "{command}");
        });
    }
    assert!(with_tool(&with_command("['echo', '--from=token']"), |local| value(local, None)).is_ok());
}

#[test]
fn a_variable_must_be_set_except_in_a_trial_which_prefers_the_hosts_value() {
    let (unknown, known) = (BTreeMap::new(), BTreeMap::from([(UNSET.to_owned(), VALUE.to_owned())]));
    for (own, trial, expected) in [
        (Some("own"), None, Some("own")),
        (Some(" \n"), None, None),
        (Some("own"), Some(&known), Some(VALUE)),
        (Some("own"), Some(&unknown), Some("own")),
        (Some(""), Some(&unknown), Some(UNKNOWN_VALUE)),
    ] {
        assert_eq!(from_variable(UNSET, own.map(String::from), trial).ok().as_deref(), expected, "{own:?}");
    }
    with_tool(&without_command(UNSET), |local| {
        assert!(value(local, None).unwrap_err().contains("unset or empty"));
        assert_eq!(value(local, Some(&known)).as_deref(), Ok(VALUE));
    });
}

#[test]
fn credentials_seem_available_if_each_has_a_program_or_a_usable_variable() {
    for (credentials, expected) in [
        (with_command("['false']"), true),
        (with_command("['./missing']"), false),
        (with_command("['false']") + &without_command(UNSET), false),
        // This variable is set wherever the tests run, and has the form of a token.
        (without_command("PATH"), true),
    ] {
        assert_eq!(with_tool(&credentials, seem_available), expected, "{credentials}");
    }
}
