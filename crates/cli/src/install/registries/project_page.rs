//! Parses an index's page for one Python package: JSON by PEP 691 and 700, or HTML by PEP 503.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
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

#[derive(Default, Deserialize)]
struct Page {
    files: Vec<Listed>,
    #[serde(default)]
    meta: Meta,
    /// What an HTML page's `<base>` puts in the place of its own address.
    #[serde(skip)]
    base: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Meta {
    api_version: Option<String>,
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

#[derive(Deserialize)]
#[serde(untagged)]
enum Yanked {
    Flag(bool),
    Reason(String),
}

/// Lists the files of the page at `url`, against which its links are resolved.
pub(super) fn parse(index: &Url, url: &Url, page: &[u8]) -> Result<Vec<File>> {
    let text = String::from_utf8_lossy(page);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let Page { files, meta, base } = match text.starts_with('{') {
        true => serde_json::from_str(text).context("the index's list of files is malformed")?,
        false => from_html(text),
    };
    // By PEP 629, another major version may mean something else by the same fields.
    let version = meta.api_version.unwrap_or_default();
    ensure!(
        !version.split('.').next().is_some_and(|major| major.parse().is_ok_and(|major: u64| major > 1)),
        "the index's pages have version {version:.20}, and this release reads version 1; upgrade mcp-verify"
    );
    let url = base.and_then(|base| url.join(&base).ok()).unwrap_or_else(|| url.clone());
    let file = |listed: Listed| {
        Some(File {
            index: index.clone(),
            name: listed.filename,
            url: url.join(&listed.url).ok()?,
            sha256: listed.hashes.sha256.map(|hash| hash.to_ascii_lowercase()),
            uploaded: listed.upload_time.and_then(|time| time.parse().ok()),
            provenance: listed.provenance.and_then(|link| url.join(&link).ok()),
            is_yanked: listed.yanked.is_some_and(|yanked| match yanked {
                Yanked::Flag(flag) => flag,
                Yanked::Reason(reason) => !reason.is_empty(),
            }),
        })
    };
    Ok(files.into_iter().filter_map(file).collect())
}

fn from_html(html: &str) -> Page {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"(?s)<!--.*?(?:-->|$)|<((?i-u:a|base|meta))[[:space:]]((?:"[^"]*"|'[^']*'|[^<>"'])*)>"#)
    });
    let mut page = Page::default();
    for found in TAG.captures_iter(html) {
        let Some((tag, text)) = found.get(1).zip(found.get(2)) else { continue };
        let mut attributes = attributes(text.as_str());
        match tag.as_str().to_ascii_lowercase().as_str() {
            "a" => page.files.extend(link(attributes)),
            "base" => page.base = page.base.or(attributes.remove("href")),
            _ if attributes.get("name").is_some_and(|name| name == "pypi:repository-version") => {
                page.meta.api_version = attributes.remove("content");
            }
            _ => {}
        }
    }
    page
}

fn link(mut attributes: HashMap<String, String>) -> Option<Listed> {
    let url = attributes.remove("href")?;
    let name = url.split(['?', '#']).next()?.rsplit('/').next().filter(|name| !name.is_empty())?;
    let fragment = url.split_once('#').map_or("", |(_, fragment)| fragment);
    Some(Listed {
        filename: percent_decode_str(name).decode_utf8_lossy().into_owned(),
        hashes: Hashes {
            sha256: fragment.split('&').find_map(|it| it.strip_prefix("sha256=")).map(Into::into),
        },
        upload_time: attributes.remove("data-upload-time"),
        provenance: attributes.remove("data-provenance"),
        yanked: Some(Yanked::Flag(attributes.contains_key("data-yanked"))),
        url,
    })
}

/// Reads the attributes of a tag, by their names in lower case.
fn attributes(text: &str) -> HashMap<String, String> {
    static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"([^[:space:]=/]+)(?:[[:space:]]*=[[:space:]]*("[^"]*"|'[^']*'|[^[:space:]]*))?"#)
    });
    let attribute = |found: Captures<'_>| {
        let value = found.get(2).map_or("", |it| it.as_str()).trim_matches(['"', '\'']);
        (found[1].to_ascii_lowercase(), unescaped(value.trim()))
    };
    ATTRIBUTE.captures_iter(text).map(attribute).collect()
}

/// Replaces the character references that HTML encoders write. Some write even the `+` of a version as one.
fn unescaped(text: &str) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex("&(#?[[:alnum:]]+);"));
    let character = |name: &str| {
        let named = [("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\''), ("plus", '+')];
        let Some(number) = name.strip_prefix('#') else {
            return named.into_iter().find(|(known, _)| *known == name).map(|(_, character)| character);
        };
        let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |digits| (digits, 16));
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    };
    let replacement =
        |found: &Captures<'_>| character(&found[1]).map_or_else(|| found[0].into(), String::from);
    REFERENCE.replace_all(text, replacement).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::install::registries::fuzz::PAGES;

    fn files(page: &str) -> Result<Vec<File>> {
        let index: Url = "https://index.example/simple/".parse().unwrap();
        parse(&index, &index.join("a/").unwrap(), page.as_bytes())
    }

    #[test]
    fn only_a_later_major_version_of_the_pages_is_refused() {
        for (version, is_read) in [("1.9", true), ("2.0", false)] {
            let json = format!(r#"{{"meta": {{"api-version": "{version}"}}, "files": []}}"#);
            let html = format!(r#"<meta name="pypi:repository-version" content="{version}">"#);
            assert_eq!([json, html].map(|page| files(&page).is_ok()), [is_read; 2]);
        }
    }

    #[test]
    fn an_empty_reason_yanks_a_file_only_in_html() {
        assert!(files(r#"<a href="a.whl" data-yanked="">"#).unwrap()[0].is_yanked);
        assert!(!files(r#"{"files": [{"url": "a.whl", "yanked": ""}]}"#).unwrap()[0].is_yanked);
    }

    #[test]
    fn json_and_html_give_the_same_file() {
        for page in PAGES {
            let [file] = &files(page).unwrap()[..] else { panic!("{page} lists one file") };
            assert_eq!((&*file.name, file.url.path()), ("a-1+b.tar.gz", "/f/a-1%2Bb.tar.gz"));
            assert_eq!((file.sha256.as_deref(), file.is_yanked), (Some("ab"), true));
            assert_eq!(file.uploaded, "2026-01-02T03:04:05.6Z".parse().ok());
            assert_eq!(file.provenance.as_ref().unwrap().as_str(), "https://index.example/p?a&b");
        }
    }
}
