//! What the name of a variable, header or parameter says about its value.

/// A name that holds one of these anywhere is about a secret.
const SECRET_PARTS: &str =
    "token secret passw passphrase credential apikey authorization cookie bearer webhook";

/// A name that holds one of these as a whole word is about a secret.
const SECRET_WORDS: &str = "key keys pass pwd pw pat pin auth dsn jwt session signature sig";

/// A name that ends in one of these words holds a setting, even if it is about a secret, as `TOKEN_FILE` is.
const DESCRIPTIVE_ENDINGS: &str = "file path dir directory folder name type mode method provider scheme scope \
    scopes timeout limit ttl expiry domain host port region issuer audience user username email";

/// A name that holds one of these words, and is not about a secret, holds a setting.
const SETTING_WORDS: &str = "model models engine deployment version env environment stage level format \
    encoding lang language locale lc tz timezone zone location hostname server endpoint address url uri proxy \
    project org organization workspace team owner repo repository branch bucket database db schema table index \
    collection namespace context cluster warehouse role profile account tenant subscription channel channels id \
    ids agent tools toolsets features options opts flags prefix title description prompt home root display term";

/// What a name says about its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Secret,
    Setting,
    Unknown,
}

/// Whether a name is about a secret, as `GITHUB_TOKEN`, `X-Api-Key` and `TOKEN_FILE` are.
pub fn is_secret_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    SECRET_PARTS.split(' ').any(|part| lower.contains(part))
        || lower.ends_with("key")
        || words(name).iter().any(|word| is_among(SECRET_WORDS, word))
}

pub(super) fn meaning(name: &str) -> Meaning {
    let words = words(name);
    let is_described = words.last().is_some_and(|last| is_among(DESCRIPTIVE_ENDINGS, last));
    if is_described {
        Meaning::Setting
    } else if is_secret_name(name) {
        Meaning::Secret
    } else if words.iter().any(|word| is_among(SETTING_WORDS, word)) {
        Meaning::Setting
    } else {
        Meaning::Unknown
    }
}

/// Whether a name is that of a password, which people choose and may make of digits alone.
pub(super) fn is_password_name(name: &str) -> bool {
    words(name).iter().any(|word| word.contains("pass") || is_among("pwd pw pin", word))
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_lowercase).collect()
}

pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}
