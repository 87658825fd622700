//! The files that hold a sign-in. They are private to the person, and no grant can show their folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use mcp_verify_verifier::{Digest, files};
use oauth2::TokenResponse;
use oauth2::basic::BasicTokenResponse;
use serde::{Deserialize, Serialize};

use super::challenge::Challenge;
use super::client::Client;
use super::web::MAX_ANSWER_BYTES;
use crate::base::home::Home;
use crate::base::{children, create_private_folder, lock_folder};
use crate::config::ToolName;

/// A token is renewed this many seconds early, or a tenth of its life if that is less.
const RENEWAL_MARGIN: i64 = 30;

/// All that a renewal needs, so that it goes to the issuer of the tokens whatever the server says later.
#[derive(Clone, Deserialize, Serialize)]
pub struct Login {
    pub issuer: String,
    pub token_endpoint: String,
    pub resource: String,
    pub client: Client,
    /// The scopes that were asked for.
    pub scopes: BTreeSet<String>,
    pub tokens: Tokens,
    pub revocation: Option<Revocation>,
}

/// How to reach the issuer's revocation endpoint, even after the server has left the config.
#[derive(Clone, Deserialize, Serialize)]
pub struct Revocation {
    pub endpoint: String,
    /// Whether the person named the issuer, which may then have a private address.
    pub is_issuer_configured: bool,
    pub ca: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In seconds of Unix time.
    renew_at: Option<i64>,
}

impl Tokens {
    /// A provider that does not rotate refresh tokens sends none, and the `earlier` one stays good.
    pub fn new(answer: &BasicTokenResponse, earlier: Option<String>) -> Self {
        let life = answer.expires_in().and_then(|life| i32::try_from(life.as_secs()).ok()).map(i64::from);
        let now = Timestamp::now().as_second();
        Self {
            access: answer.access_token().secret().clone(),
            refresh: answer
                .refresh_token()
                .map(|it| it.secret().clone())
                .filter(|it| !it.is_empty())
                .or(earlier),
            renew_at: life.filter(|life| *life > 0).map(|life| now + life - RENEWAL_MARGIN.min(life / 10)),
        }
    }

    pub fn are_due(&self) -> bool {
        self.refresh.is_some() && self.renew_at.is_some_and(|time| time <= Timestamp::now().as_second())
    }
}

/// The files of one tool at one URL. They are named for the URL's digest, so no other URL gets their tokens.
pub struct Logins {
    folder: PathBuf,
    file: PathBuf,
}

/// The sole right to replace a login, among all processes.
pub struct Locked<'a> {
    logins: &'a Logins,
    lock: File,
}

/// Room on the disk for the next login.
pub struct Draft<'a> {
    locked: Locked<'a>,
    file: File,
}

impl Logins {
    pub fn new(home: &Home, name: &ToolName, url: Digest) -> Self {
        let folder = home.logins().join(name.as_str());
        Self { file: folder.join(format!("{url}.json")), folder }
    }

    pub fn load(&self) -> Result<Option<Login>> {
        if !self.file.try_exists().with_context(|| self.file.display().to_string())? {
            return Ok(None);
        }
        // The parser's own error could quote a token.
        let login = serde_json::from_slice(&files::read(&self.file, 1)?).ok();
        login.map(Some).with_context(|| format!("{} is damaged", self.file.display()))
    }

    /// Waits for the lock. If its last holder was killed with new tokens written, they are put in place.
    pub fn lock(&self) -> Result<Locked<'_>> {
        self.make_folder()?;
        let lock = lock_folder(&self.folder)?;
        if files::read(&self.draft(), 1).is_ok_and(|bytes| serde_json::from_slice::<Login>(&bytes).is_ok()) {
            fs::rename(self.draft(), &self.file).with_context(|| cannot_write(&self.folder))?;
        }
        Ok(Locked { logins: self, lock })
    }

    /// What the server has asked of launches since the last sign-in.
    pub fn challenge(&self) -> Challenge {
        let bytes = files::read(&self.challenge_file(), 1).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn keep_challenge(&self, challenge: Challenge) -> Result<()> {
        let _locked = self.lock()?;
        Ok(files::write(&self.challenge_file(), &serde_json::to_vec(&challenge.after(self.challenge()))?)?)
    }

    pub fn clear_challenge(&self) {
        let _ = fs::remove_file(self.challenge_file());
    }

    pub fn discard(&self) {
        [self.file.clone(), self.draft(), self.challenge_file()]
            .iter()
            .for_each(|file| _ = fs::remove_file(file));
        let _ = fs::remove_dir(&self.folder);
    }

    fn make_folder(&self) -> Result<()> {
        create_private_folder(&self.folder).with_context(|| cannot_write(&self.folder))
    }

    fn draft(&self) -> PathBuf {
        self.file.with_extension("draft")
    }

    fn challenge_file(&self) -> PathBuf {
        self.file.with_extension("challenge")
    }
}

impl<'a> Locked<'a> {
    /// Takes the room that any new tokens need. A refresh token works once, so a full disk must show before
    /// it is spent.
    pub fn reserve(self) -> Result<Draft<'a>> {
        let Logins { folder, file } = self.logins;
        let room = file.metadata().map_or(0, |old| old.len() as usize) + MAX_ANSWER_BYTES;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let fill =
            |mut file: File| file.write_all(&vec![b' '; room]).and_then(|()| file.sync_all()).map(|()| file);
        let file = options.write(true).create(true).truncate(true).open(self.logins.draft()).and_then(fill);
        Ok(Draft { file: file.with_context(|| cannot_write(folder))?, locked: self })
    }
}

impl Draft<'_> {
    pub fn save(mut self, login: &Login) -> Result<()> {
        let (logins, bytes) = (self.locked.logins, serde_json::to_vec(login)?);
        let mut replace = || -> io::Result<()> {
            self.file.rewind()?;
            self.file.write_all(&bytes)?;
            self.file.set_len(bytes.len() as u64)?;
            self.file.sync_all()?;
            fs::rename(logins.draft(), &logins.file)?;
            self.locked.lock.sync_all()
        };
        replace().with_context(|| cannot_write(&logins.folder))
    }
}

/// Deletes a tool's tokens, for every URL that it has had. Returns each sign-in, or `None` for one that is
/// damaged.
pub fn take_all(home: &Home, name: &ToolName) -> Result<Vec<Option<Login>>> {
    let folder = home.logins().join(name.as_str());
    if !folder.exists() {
        return Ok(Vec::new());
    }
    // A renewal that is under way would otherwise write them again.
    let _lock = lock_folder(&folder)?;
    let read = |file: &Path| serde_json::from_slice::<Login>(&files::read(file, 1).ok()?).ok();
    let saved = children(&folder).filter(|file| file.extension().is_some_and(|it| it == "json"));
    // A renewal that was killed leaves the newer tokens in the draft.
    let logins = saved.map(|file| read(&file.with_extension("draft")).or_else(|| read(&file))).collect();
    fs::remove_dir_all(&folder)
        .with_context(|| format!("cannot delete the tokens in {}", folder.display()))?;
    Ok(logins)
}

fn cannot_write(folder: &Path) -> String {
    format!("cannot write to {}", folder.display())
}
