use super::*;
use crate::config::floor::fixture::floor;

const ONE_OF_EACH: &str =
    "read /r, write /w, socket /s, network a.test, private a.test, pass-env PATH, credential T=b.test";

fn flags(grants: Vec<Grant>) -> Grants {
    let mut flags = Grants::default();
    grants.into_iter().for_each(|grant| flags.push(grant).unwrap());
    flags
}

#[test]
fn every_flag_is_listed_but_a_waiver() {
    assert_eq!(flags(list(ONE_OF_EACH)).list().unwrap(), list(ONE_OF_EACH));
    assert!(list(ONE_OF_EACH).into_iter().all(|grant| !flags(vec![grant]).is_empty()));
    let waiver = Grants { waive: vec![layer("seal").unwrap()], ..Grants::default() };
    assert!(!waiver.is_empty() && waiver.list().unwrap().is_empty() && Grants::default().is_empty());
    assert!(layer("everything").is_err());
}

#[test]
fn the_floor_refuses_a_grant_of_which_it_leaves_nothing_and_a_waiver_of_its_layers() {
    let folder = Folder::with("");
    let floor = floor(&folder.expand("path_deny = ['$/a/keys']\nnetwork_deny = ['*.bad.test']"));
    let allowed =
        "read $/a, socket $/a, write $/b, network *, private a.test, credential T=a.test, pass-env bad.test";
    assert!(flags(list_in(&folder, allowed)).check_floor(&floor).is_ok());
    let refused = "read $/a/keys/k, socket $/a/keys/s, write $/a, network tcp://bad.test:22, private *.bad.test, \
                   credential T=api.bad.test";
    for grant in list_in(&folder, refused) {
        assert!(flags(vec![grant.clone()]).check_floor(&floor).is_err(), "{grant}");
    }
    let may_waive = |layer| Grants { waive: vec![layer], ..Grants::default() }.check_floor(&floor).is_ok();
    assert_eq!([Layer::Seal, Layer::Seccomp].map(may_waive), [true, false]);
}

#[test]
fn the_working_folder_becomes_readable_unless_it_already_is() {
    let folder = Folder::with("a/cwd");
    for (before, after) in [
        ("", "read $/a/cwd"),
        ("read $/b, read $/a", "read $/b, read $/a"),
        ("write $/a/cwd", "write $/a/cwd"),
        ("read $/a/cwd/inner", "read $/a/cwd/inner, read $/a/cwd"),
    ] {
        let mut flags = flags(list_in(&folder, before));
        flags.cover_cwd(&folder.at("a/cwd")).unwrap();
        assert_eq!(flags.list().unwrap(), list_in(&folder, after));
    }
    assert!(Grants::default().cover_cwd(&folder.write("file", "")).is_err());
}

#[test]
fn each_flag_but_a_credential_goes_into_a_profile() {
    let (mut flags, mut profile) = (flags(list(ONE_OF_EACH)), Profile::new("a", "/".into(), "/".into()));
    assert!(flags.apply(&mut profile).is_err());
    (flags.credentials, flags.waive) = (Vec::new(), vec![Layer::Seal]);
    flags.pass_env.push("A_VARIABLE_THAT_IS_NOT_SET".into());
    flags.apply(&mut profile).unwrap();
    assert_eq!(
        [profile.read, profile.write, profile.sockets],
        ["/r", "/w", "/s"].map(|path| [PathBuf::from(path)])
    );
    let host = "a.test".parse().unwrap();
    assert!(profile.network.allows_name(&host) && profile.network.lists_as_private(&host));
    assert_eq!(profile.env, [("PATH".into(), std::env::var_os("PATH").unwrap())].into());
    assert_eq!(profile.waive, [Layer::Seal]);
}

#[test]
fn nobody_is_asked_about_what_they_have_just_agreed_to() {
    let offered = list("network *, network *.a.test, network b.test, network x.a.test");
    let mut asked = Vec::new();
    let agreed = choose(offered.clone(), |grant| {
        asked.push(grant.clone());
        Ok(grant.value != "*")
    });
    assert_eq!((&*asked, &*agreed.unwrap()), (&offered[..3], &offered[1..3]));
}
