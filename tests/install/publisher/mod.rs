//! `sign` for a package, and `add --signer` and `update` holding it to that signature.

mod npm;
mod others;
mod scripts;
mod wheels;

use crate::support::{Lab, Outcome};

/// Makes a key under `keys`, and returns its fingerprint.
fn keygen(lab: &Lab, name: &str) -> String {
    lab.run(&format!("keygen {name} --out keys")).succeeds();
    fingerprint(lab, name)
}

fn fingerprint(lab: &Lab, name: &str) -> String {
    let key = mcp_verify_verifier::PublicKey::load(&lab.path(format!("keys/{name}.pem"))).unwrap();
    key.fingerprint().to_string()
}

#[track_caller]
fn refused(outcome: Outcome, finding: &str) -> Outcome {
    outcome.exits(1).mentions("refused: ").mentions(finding).omits("in the sandbox")
}
