//! The fuzz target for the pages of an index, and for the files that hold a registry's credentials.

use url::Url;

use super::{netrc, npmrc, project_page};

pub const PAGES: [&str; 3] = [
    r#"{"files": [{"filename": "a-1+b.tar.gz", "url": "../../f/a-1%2Bb.tar.gz", "hashes": {"sha256": "AB"},
        "upload-time": "2026-01-02T03:04:05.6Z", "provenance": "/p?a&b", "yanked": "broken"}]}"#,
    r#"<a href="../">up</a><A data-requires-python=">=3" HREF='../../f/a-1%2Bb.tar.gz#sha256=ab' data-yanked
        data-upload-time=2026-01-02T03:04:05.6Z data-provenance="/p?a&amp;b">a</A>"#,
    r#"<base href="/f/"><base href="/g/"><!-- <a href="gone.whl"> --><a href
        = "a&#45;1%2Bb&#x2E;tar.gz#egg=a&amp;sha256=ab" data-2href="b.whl" data-yanked=""
        data-upload-time="2026-01-02T04:04:05.6&#x2B;01:00" data-provenance="../p?a&#38;b">a</a>"#,
];

pub fn seeds() -> Vec<Vec<u8>> {
    let settings = ["//index.example/:_authToken=${A}", "machine index.example login a password b"];
    PAGES.into_iter().chain(settings).map(Vec::from).collect()
}

/// No text gives a credential to a host that it does not name.
pub fn metadata(input: &[u8]) -> Option<()> {
    let (text, mut settings) = (String::from_utf8_lossy(input), npmrc::Settings::default());
    settings.add_file(&text, |_| None);
    let from_npmrc = settings.registry("https://index.example/").unwrap().authorization;
    let is_given = from_npmrc.or(netrc::authorization(&text, "index.example")).is_some();
    assert!(!is_given || text.to_ascii_lowercase().contains("index.example") || text.contains(['$', '\\']));
    let index: Url = "https://index.example/simple/".parse().unwrap();
    project_page::parse(&index, &index, input).ok().map(drop)
}
