use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, ExtendedKeyUsagePurpose, IsCa, KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::UnixTime;
use rustls::server::ParsedCertificate;

use super::*;
use crate::environment::CERTIFICATE_VARIABLES;
use crate::inject::Injector;
use crate::inject::certificates::{Roots, describe, provider};

#[test]
fn the_ca_vouches_for_the_declared_hosts_and_could_for_no_others() {
    let algorithms = provider().signature_verification_algorithms.all;
    for (hosts, covered, others) in [
        ("a.test b.test", "a.test b.test", "c.test invalid localhost 127.0.0.1 ::1"),
        ("10.0.0.5 [fd00::5]", "10.0.0.5 fd00::5", "a.test 10.0.0.4 fd00::4"),
        ("localhost", "localhost 127.0.0.1 ::1", "a.test 127.0.0.2"),
        ("127.0.0.1", "localhost 127.0.0.1 ::1", "a.test 127.0.0.2"),
    ] {
        let parsed: Vec<Host> = hosts.split(' ').map(|host| host.parse().unwrap()).collect();
        let ((authority, leaf), key) = (describe(parsed.iter()).unwrap(), KeyPair::generate().unwrap());
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone()).unwrap();
        let is_valid = |leaf: &CertificateParams, name: &str| {
            let signed = leaf.signed_by(&key, &authority).unwrap();
            let leaf = ParsedCertificate::try_from(signed.der()).unwrap();
            verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &[], UnixTime::now(), algorithms).is_ok()
                && verify_server_name(&leaf, &name.try_into().unwrap()).is_ok()
        };
        for name in covered.split(' ') {
            assert!(is_valid(&leaf, name), "{hosts}: {name}");
        }
        for name in others.split(' ') {
            assert!(!is_valid(&CertificateParams::new([name.to_owned()]).unwrap(), name), "{hosts}: {name}");
        }
    }
}

#[test]
fn the_certificates_have_what_strict_clients_demand() {
    let (authority, leaf) = describe(["a.test".parse().unwrap()].iter()).unwrap();
    assert_eq!(authority.is_ca, IsCa::Ca(BasicConstraints::Constrained(0)));
    assert_eq!(authority.key_usages, [KeyUsagePurpose::KeyCertSign]);
    assert_eq!(leaf.extended_key_usages, [ExtendedKeyUsagePurpose::ServerAuth]);
    assert!(leaf.use_authority_key_identifier_extension);
    assert_ne!(leaf.distinguished_name, authority.distinguished_name);
    for name in [leaf.distinguished_name, authority.distinguished_name] {
        assert!(format!("{name:?}").contains("mcp-verify"));
    }
}

#[test]
fn a_tool_gets_its_stand_in_and_the_ca_beside_the_roots_that_it_had() {
    let folder = tempfile::tempdir().unwrap();
    let inside = |name: &str| folder.path().join(name);
    let [system, own] = ["system", "own"].map(|name| write_root(&inside(name), name).cert.der().to_vec());
    let roots = Roots { system: Some(inside("system")), added: Vec::new() };
    let injector = Injector::trusting(&[credential(&["a.test"], None)], roots).unwrap();
    let given =
        [("SSL_CERT_FILE", inside("own")), ("GIT_SSL_CAINFO", "own".into()), ("SSL_CERT_DIR", inside("all"))];
    let mut env: BTreeMap<OsString, OsString> = given.map(|(name, path)| (name.into(), path.into())).into();
    injector.set_up(&mut env, &inside("made")).unwrap();

    let variable = |name: &str| Path::new(&env[OsStr::new(name)]);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(variable("TOKEN"), Path::new(&stand_in()));
    assert_eq!((variable("SSL_CERT_DIR"), mode(&inside("made"))), (&*inside("all"), 0o755));
    let authority = pem::parse(fs::read(variable("DENO_CERT")).unwrap()).unwrap().into_contents();
    for name in CERTIFICATE_VARIABLES.into_iter().filter(|name| *name != "SSL_CERT_DIR") {
        let expected = match name {
            "NODE_EXTRA_CA_CERTS" | "DENO_CERT" => vec![&authority],
            "SSL_CERT_FILE" => vec![&own, &authority],
            _ => vec![&system, &authority],
        };
        let blocks = pem::parse_many(fs::read(variable(name)).unwrap()).unwrap();
        assert!(blocks.iter().map(|block| block.contents()).eq(expected), "{name}");
        assert_eq!(mode(variable(name)), 0o444);
    }
    assert!(injector.set_up(&mut env, &inside("made")).is_err(), "a folder that exists is not used");
}

#[test]
fn a_launch_needs_some_root_in_a_file_or_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let roots = || Roots { system: None, added: vec![folder.path().into()] };
    let start = || Injector::trusting(&[credential(&["a.test"], None)], roots()).map(drop);
    assert!(start().unwrap_err().to_string().contains("install ca-certificates"));
    write_root(&folder.path().join("0a1b2c3d.0"), "a.test");
    start().unwrap();
}
