//! Each trust decision, stated once and quickly: the mutation tests run these for every mutant.

mod files;
mod manifests;
mod revocations;
mod signatures;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Code, Draft, Envelope, Refusal, SigningKey, Trust};

/// A tree whose files each hold their own path, and a key to sign it with.
struct Tool {
    folder: TempDir,
    root: PathBuf,
    key: SigningKey,
}

impl Tool {
    fn of(paths: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("tool");
        let tool = Self { folder, root, key: key() };
        paths.iter().for_each(|path| tool.write(path, path));
        tool
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn signed_by(&self, draft: Draft, keys: &[&SigningKey]) -> Envelope {
        let mut envelope = Envelope::new(&draft.scan(&self.root).unwrap()).unwrap();
        keys.iter().for_each(|key| envelope.sign(key).unwrap());
        envelope
    }

    fn signed(&self, draft: Draft) -> Envelope {
        self.signed_by(draft, &[&self.key])
    }

    fn trust(&self) -> Trust {
        trusting(&[&self.key])
    }
}

fn draft() -> Draft {
    Draft::new("my-tool", "1.4.2")
}

fn key() -> SigningKey {
    SigningKey::from_pem(SigningKey::generate_pem().unwrap().0.as_bytes()).unwrap()
}

fn trusting(keys: &[&SigningKey]) -> Trust {
    Trust::new(keys.iter().map(|key| key.public_key().clone()))
}

/// Empty for what passed.
fn codes<T>(verdict: Result<T, Refusal>) -> Vec<Code> {
    let Err(refusal) = verdict else { return Vec::new() };
    assert!(!refusal.findings().is_empty());
    refusal.findings().iter().map(|finding| finding.code).collect()
}

/// Each finding as a person reads it.
fn lines<T: std::fmt::Debug>(verdict: Result<T, Refusal>) -> Vec<String> {
    verdict.unwrap_err().findings().iter().map(ToString::to_string).collect()
}
