//! Replaces the local copy.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use jiff::Timestamp;
use mcp_verify_verifier::files;

use super::database::{Coverage, Database};
use super::files::Records;
use super::local_copy::LocalCopy;
use super::record::{ECOSYSTEMS, osv_name};
use crate::base::home::Home;
use crate::base::http::{Downloader, Endpoint};
use crate::base::terminal;

pub const PUBLIC_DUMPS: &str = "https://osv-vulnerabilities.storage.googleapis.com";

/// These leave room for a dump of several hundred megabytes on a slow line.
const MAX_DUMP_MIB: u64 = 2048;
const TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// Where records come from.
#[derive(Clone)]
pub enum Origin {
    /// A server that has `npm/all.zip` and `PyPI/all.zip` below this address.
    Mirror(Endpoint),
    Zip(Endpoint),
    /// A folder or a zip.
    Path(PathBuf),
}

impl FromStr for Origin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if !text.contains("://") {
            return Ok(Self::Path(text.into()));
        }
        let endpoint: Endpoint = text.parse()?;
        Ok(if endpoint.url().path().ends_with(".zip") { Self::Zip(endpoint) } else { Self::Mirror(endpoint) })
    }
}

/// Reads every origin whole before it writes anything, so a failure leaves the old copy as it was.
pub fn refresh(home: &Home, origins: &[Origin]) -> Result<Coverage> {
    let mut database = gather(home, origins).context("the advisories were not refreshed")?;
    database.coverage.refreshed = Some(Timestamp::from_second(Timestamp::now().as_second())?);
    files::write(&LocalCopy::file(home), &LocalCopy::encode(&database)?)?;
    Ok(database.coverage)
}

fn gather(home: &Home, origins: &[Origin]) -> Result<Database> {
    let mut records = Records::default();
    for origin in origins {
        match origin {
            Origin::Path(path) => records.add_path(path)?,
            Origin::Zip(endpoint) => download(&mut records, endpoint, &[])?,
            Origin::Mirror(endpoint) => {
                for ecosystem in ECOSYSTEMS {
                    download(&mut records, endpoint, &[osv_name(ecosystem), "all.zip"])?;
                }
            }
        }
    }
    let database = Database::new(records);
    let coverage = &database.coverage;
    ensure!(!coverage.ecosystems.is_empty(), "there is no OSV record for npm or PyPI there");
    if origins.iter().any(|origin| matches!(origin, Origin::Mirror(_))) {
        let lacking = coverage.lacks(ECOSYSTEMS);
        ensure!(lacking.is_empty(), "the dump for {} holds none of its records", lacking.join(" and "));
    }
    // A damaged copy has nothing to lose, and a refresh is how it is mended.
    if let Ok(Some(old)) = LocalCopy::open(home) {
        let lost = coverage.lacks(old.coverage.ecosystems.into_keys());
        ensure!(
            lost.is_empty(),
            "the copy would lose its records for {}; name those too, with another --from",
            lost.join(" and ")
        );
    }
    Ok(database)
}

fn download(records: &mut Records, endpoint: &Endpoint, below: &[&str]) -> Result<()> {
    let mut url = endpoint.url().clone();
    url.path_segments_mut().ok().context("the URL has no path")?.pop_if_empty().extend(below);
    // A query can hold a mirror's token.
    let shown = format!("{}{}", endpoint.origin(), url.path());
    terminal::note(format_args!("downloading {shown}"));
    let zip = Downloader::new(endpoint, None)?.get(url, MAX_DUMP_MIB, TIMEOUT);
    let zip = zip.with_context(|| format!("cannot download {shown}"))?;
    records.add_download(zip).with_context(|| format!("cannot read {shown} as OSV records"))
}
