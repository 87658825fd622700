//! Parses an index's page for one Python package: JSON by PEP 691 and 700, or HTML by PEP 503.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::Deserialize;
use url::Url;

use crate::base::regex;

/// A wheel or a source release.
pub struct File {
    /// The index that lists it.
    pub index: Url,
    pub name: String,
    pub url: Url,
    pub sha256: Option<String>,
    pub uploaded: Option<Timestamp>,
    /// Where its attestations are, by PEP 740.
    pub provenance: Option<Url>,
    pub is_yanked: bool,
}

#[derive(Deserialize)]
struct Page {
    files: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Listed {
    filename: String,
    url: String,
    hashes: Hashes,
    upload_time: Option<String>,
    provenance: Option<String>,
    yanked: Option<Yanked>,
}

#[derive(Default, Deserialize)]
struct Hashes {
    sha256: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(untagged)]
enum Yanked {
    Flag(bool),
    Reason(String),
}

/// Lists the files of the page at `url`, against which its links are resolved.
pub(super) fn parse(index: &Url, url: &Url, page: &[u8]) -> Result<Vec<File>> {
    let text = String::from_utf8_lossy(page);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let listed = match text.starts_with('{') {
        true => serde_json::from_str::<Page>(text).context("the index's list of files is malformed")?.files,
        false => links(text),
    };
    let file = |listed: Listed| {
        Some(File {
            index: index.clone(),
            name: listed.filename,
            url: url.join(&listed.url).ok()?,
            sha256: listed.hashes.sha256.map(|hash| hash.to_ascii_lowercase()),
            uploaded: listed.upload_time.and_then(|time| time.parse().ok()),
            provenance: listed.provenance.and_then(|link| url.join(&link).ok()),
            is_yanked: listed.yanked.is_some_and(|yanked| yanked != Yanked::Flag(false)),
        })
    };
    Ok(listed.into_iter().filter_map(file).collect())
}

fn links(html: &str) -> Vec<Listed> {
    static ANCHOR: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"<[aA][ \t\r\n]((?:"[^"]*"|'[^']*'|[^<>"'])*)>"#));
    static ATTRIBUTE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"([a-zA-Z-]+)(?: *= *("[^"]*"|'[^']*'|[^ \t\r\n]*))?"#));
    let link = |attributes: &str| {
        let mut listed = Listed::default();
        for found in ATTRIBUTE.captures_iter(attributes) {
            let value =
                found.get(2).map_or("", |it| it.as_str()).trim_matches(['"', '\'']).replace("&amp;", "&");
            match found[1].to_ascii_lowercase().as_str() {
                "href" => listed.url = value,
                "data-upload-time" => listed.upload_time = Some(value),
                "data-provenance" => listed.provenance = Some(value),
                "data-yanked" => listed.yanked = Some(Yanked::Reason(value)),
                _ => {}
            }
        }
        let name = listed.url.split(['?', '#']).next()?.rsplit('/').next().filter(|name| !name.is_empty())?;
        listed.filename = percent_decode_str(name).decode_utf8_lossy().into_owned();
        listed.hashes.sha256 = listed.url.split_once("#sha256=").map(|(_, hash)| hash.into());
        Some(listed)
    };
    ANCHOR.captures_iter(html).filter_map(|found| link(&found[1])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::install::registries::fuzz::PAGES;

    #[test]
    fn json_and_html_give_the_same_file() {
        let index: Url = "https://index.example/simple/".parse().unwrap();
        for page in PAGES {
            let [file] = &parse(&index, &index.join("a/").unwrap(), page.as_bytes()).unwrap()[..] else {
                panic!("{page} lists one file")
            };
            assert_eq!((&*file.name, file.url.path()), ("a-1+b.tar.gz", "/f/a-1%2Bb.tar.gz"));
            assert_eq!((file.sha256.as_deref(), file.is_yanked), (Some("ab"), true));
            assert_eq!(file.uploaded, "2026-01-02T03:04:05.6Z".parse().ok());
            assert_eq!(file.provenance.as_ref().unwrap().as_str(), "https://index.example/p?a&b");
        }
    }
}
