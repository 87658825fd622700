use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::base::status::Status;
use crate::base::terminal::Page;
use crate::release::keys;

#[derive(clap::Args)]
pub struct Args {
    /// The key's name
    name: String,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<Status> {
    let plain = !args.name.is_empty() && !args.name.contains(std::path::is_separator);
    ensure!(plain, "a key's name is not a path; choose the folder with --out");
    let [private, public] =
        ["key", "pem"].map(|extension| args.out.join(format!("{}.{extension}", args.name)));
    let key = keys::generate(&private, &public)?;
    Page::default()
        .line(format_args!("made the key {}", key.fingerprint()))
        .field("private", format_args!("{}  (keep it secret)", private.display()))
        .field("public", public.display())
        .print()?;
    Ok(Status::PASSED)
}
