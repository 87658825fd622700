use std::fs;

use super::*;

fn parse(settings: &str) -> Credential {
    toml::from_str(&format!("hosts = ['a.example']\n{settings}")).unwrap()
}

#[test]
fn the_scope_holds_the_settings_and_defaults_to_any_request_under_authorization() {
    let scope = |settings| parse(settings).scope(&String::from("tool").try_into().unwrap(), "TOKEN");
    let usual = Scope {
        variable: "TOKEN".into(),
        setting: "[tools.tool.credentials.TOKEN]".into(),
        hosts: vec!["a.example".parse().unwrap()],
        header: "authorization".into(),
        allow: None,
    };
    assert_eq!(scope(""), usual);
    let allow = Some(vec!["GET".parse().unwrap()]);
    assert_eq!(
        scope("header = 'X-Api-Key'\nallow = ['GET']"),
        Scope { header: "x-api-key".into(), allow, ..usual }
    );
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    for settings in ["", "header = 'X-Api-Key'", "command = ['gh']", "command = ['gh']\ntimeout_ms = 1"] {
        assert!(parse(settings).validate("Api_TOKEN2", false).is_ok(), "{settings}");
    }
    for (credential, variable, is_given, advice) in [
        (parse(""), "", false, "named for its variable"),
        (parse(""), "sk-token", false, "named for its variable"),
        (parse(""), "TOKEN", true, "take it out of `pass_env`"),
        (toml::from_str("hosts = []").unwrap(), "TOKEN", false, "no `hosts`"),
        (parse("header = 'Api Key'"), "TOKEN", false, "`header`"),
        (parse("header = 'User-Agent'"), "TOKEN", false, "`header`"),
        (parse("command = []"), "TOKEN", false, "is empty"),
        (parse("timeout_ms = 1"), "TOKEN", false, "no `command`"),
    ] {
        let error = credential.validate(variable, is_given).unwrap_err().to_string();
        assert!(error.contains(advice) && !error.contains("sk-token"), "{error}");
    }
}

#[test]
fn a_command_names_its_program_its_arguments_and_the_values_of_its_options() {
    let folder = tempfile::tempdir().unwrap();
    let beside = |name: &str| folder.path().join(name);
    let home = Home::locate(Some(&beside("config.toml")), Some(&beside("data"))).unwrap();
    for name in ["script", "rc"] {
        fs::write(beside(name), "").unwrap();
    }
    let credential = parse("command = ['bin/get', 'script', 'word', '--from=rc']");
    assert!(credential.named_paths(&home).eq(["script", "word", "--from=rc", "rc"].map(beside)));
    assert!(credential.programs(&home).eq(["bin/get", "script", "rc"].map(beside)));
    assert_eq!(parse("").programs(&home).count(), 0);
    assert_eq!(
        parse("command = ['rc']").program(&home),
        None,
        "a bare name is not looked up beside the config"
    );
    #[cfg(unix)]
    assert!(
        parse("command = ['sh']")
            .program(&home)
            .is_some_and(|path| path.ends_with("bin/sh") && path.is_file())
    );
}
