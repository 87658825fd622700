//! These tests open no socket. Both ends of each connection are in memory.

mod certificates;
mod request;
mod response;
mod tunnel;

use std::fs;
use std::path::Path;
use std::time::Duration;

use mcp_verify_policy::credentials::{Credential, Scope};
use mcp_verify_policy::network::{Destination, Host, Network};
use rcgen::{CertifiedKey, KeyPair};

const REAL: &str = "r3al0t0ken";

/// The credential `TOKEN`, which goes into `Authorization`.
fn credential(hosts: &[&str], allow: Option<&str>) -> Credential {
    let scope = Scope {
        variable: "TOKEN".into(),
        setting: "[TOKEN]".into(),
        hosts: hosts.iter().map(|host| host.parse().unwrap()).collect(),
        header: "authorization".into(),
        allow: allow.map(|rule| vec![rule.parse().unwrap()]),
    };
    Credential::new(scope, REAL).unwrap()
}

fn stand_in() -> String {
    credential(&[], None).variable_value()
}

/// Writes out `STAND_IN`, `REAL`, and `|` for the end of a line.
fn expand(text: &str) -> String {
    text.replace("STAND_IN", &stand_in()).replace("REAL", REAL).replace('|', "\r\n")
}

fn destination(authority: &str) -> Destination {
    let (host, port) = Host::with_port(authority).unwrap();
    let network = Network::new(vec![authority.parse().unwrap()], Vec::new()).unwrap();
    network.destination(&host, port.unwrap_or(443)).unwrap()
}

/// Writes a certificate that is its own root, followed by its key.
fn write_root(path: &Path, name: &str) -> CertifiedKey<KeyPair> {
    let root = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    fs::write(path, root.cert.pem() + &root.signing_key.serialize_pem()).unwrap();
    root
}

/// Runs a test's tasks, and fails where they would wait for each other for ever.
fn block_on<T>(test: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(10), test).await.unwrap() })
}
