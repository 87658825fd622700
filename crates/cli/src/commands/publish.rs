use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use mcp_verify_verifier::registry::Publication;
use mcp_verify_verifier::{Code, Envelope, PublicKey, Revocations};

use crate::base::status::Status;
use crate::base::terminal::{self, Page, count};
use crate::base::when;
use crate::release::signer::KeyArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The signed manifest to add [default: none, which only renews the index]
    #[arg(value_name = "M")]
    manifest: Option<PathBuf>,
    /// The folder that your web server or bucket serves
    #[arg(long, value_name = "DIR")]
    registry: PathBuf,
    #[command(flatten)]
    key: KeyArgs,
    /// Another public key that may have signed the present index, as when you rotate keys
    #[arg(long, value_name = "PUB")]
    previous_key: Vec<PathBuf>,
    /// Revoke for good: a key's fingerprint, a manifest's or file's digest, or NAME@VERSIONS
    #[arg(long, value_name = "X")]
    revoke: Vec<String>,
    /// Accept a revocation that matches nothing in this registry yet
    #[arg(long, requires = "revoke")]
    allow_unmatched: bool,
    /// When hosts stop accepting this index: 2027-06-01, 2027-06-01T12:00:00Z or 7d
    #[arg(long, value_name = "WHEN", value_parser = when::parse, default_value = "30d")]
    expires: Timestamp,
}

pub fn run(args: &Args) -> Result<Status> {
    let signer = args.key.load()?;
    let previous: Vec<_> =
        args.previous_key.iter().map(|key| PublicKey::load(key)).collect::<Result<_, _>>()?;
    let envelope = args.manifest.as_deref().map(Envelope::load).transpose()?;
    let mut revoked = Revocations::default();
    args.revoke.iter().try_for_each(|item| revoked.add(item))?;
    revoked.versions.iter().try_for_each(|versions| versions.require_matchable())?;
    signer.ensure_not_served(&args.registry)?;

    let mut publication = match Publication::begin(&args.registry, signer.public_key(), &previous) {
        Ok(publication) => publication,
        Err(refusal) => {
            let index = args.registry.join("index.json");
            match refusal.findings()[0].code {
                Code::Unreadable | Code::ManifestInvalid => {
                    bail!("cannot extend {}: {}", index.display(), refusal.findings()[0].message)
                }
                _ => terminal::note(format_args!("refused: cannot extend {}: {refusal}", index.display())),
            }
            terminal::note(
                "If another key of yours signed it, name that one with --previous-key; else restore it.",
            );
            return Ok(Status::REFUSED);
        }
    };
    let withdrawal = publication.withdraw(&revoked);
    let published = envelope.map(|envelope| publication.add(envelope)).transpose()?;
    ensure!(
        withdrawal.unmatched.is_empty() || args.allow_unmatched,
        "nothing in this registry matches {}, so nothing was published. `mcp-verify show MANIFEST` prints a \
         release's version, digest and signers; to revoke what the registry does not hold, pass --allow-unmatched",
        Vec::from_iter(withdrawal.unmatched).join(", ")
    );
    let index = publication.commit(args.expires, |index| signer.sign(index))?;

    let mut page = Page::default();
    match published {
        Some(manifest) => page.line(format_args!("published {} {}", manifest.name(), manifest.version())),
        None if index.counter == 1 => page.line("started a new registry"),
        None => page.line("renewed the index"),
    };
    let releases = count(index.packages.values().map(Vec::len).sum(), "release");
    page.field("index", format_args!("{} ({releases})", index.counter)).field("expires", index.expires);
    page.fields("revoked", &args.revoke).fields("withdrawn", &withdrawal.releases);
    page.field("key", signer.public_key().fingerprint()).print()?;
    for release in &withdrawal.unsigned {
        terminal::warn(format_args!(
            "only revoked keys signed {release}, so a fetch that chooses it fails; revoke it, or \
             countersign it and publish it again"
        ));
    }
    if index.expires <= Timestamp::now() {
        terminal::warn("the expiry has already passed");
    }
    Ok(Status::PASSED)
}
