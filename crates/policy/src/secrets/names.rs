//! What the name of a variable, header or parameter says about its value.

/// A name that holds one of these anywhere is about a secret.
const SECRET_PARTS: &str =
    "token secret passw passphrase credential apikey authorization cookie bearer webhook";

/// A name that holds one of these as a whole word is about a secret.
const SECRET_WORDS: &str = "key keys pass pwd pw pat pin auth dsn jwt session signature sig \
    cred creds pswd psw psk hmac mnemonic";

/// A name that ends in one of these words holds a setting, even if it is about a secret, as `TOKEN_FILE` is.
const DESCRIPTIVE_ENDINGS: &str = "file path dir directory folder name type mode method provider scheme scope \
    scopes timeout limit ttl expiry domain host port region issuer audience user username email files paths dirs \
    directories folders hosts domains var env prefix algorithm strategy flow";

/// After one of these words, `key` means an identifier, as in `JIRA_PROJECT_KEY`.
const IDENTIFIER_KEYS: &str = "project space issue partition sort cache routing";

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
    /// The name reads either way, as `TOKEN_USER` and `MODEL_ACCESS` do, so the value decides.
    Doubtful,
    Unknown,
}

/// Whether a name is about a secret, as `GITHUB_TOKEN`, `X-Api-Key` and `TOKEN_FILE` are.
pub fn is_secret_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    SECRET_PARTS.split(' ').any(|part| lower.contains(part))
        || ["key", "pwd", "pass"].iter().any(|ending| lower.ends_with(ending)) && !lower.ends_with("bypass")
        || words(name).iter().any(|word| is_among(SECRET_WORDS, word))
}

/// Whether a name says that its value is itself a secret, as `GITHUB_TOKEN` does and `TOKEN_FILE` does not.
pub fn holds_secret(name: &str) -> bool {
    meaning(name) == Meaning::Secret
}

pub(super) fn meaning(name: &str) -> Meaning {
    let words = words(name);
    let ends_in = |list| words.last().is_some_and(|last| is_among(list, last));
    if is_secret_name(name) {
        let is_identifier =
            matches!(&words[..], [.., kind, key] if key == "key" && is_among(IDENTIFIER_KEYS, kind));
        // `DB_PASSWORD_USER` stands beside `DB_PASSWORD_ROOT`, and holds a password.
        let is_users_password = ends_in("user") && is_password_name(name);
        if is_identifier || ends_in(DESCRIPTIVE_ENDINGS) && !is_users_password {
            Meaning::Doubtful
        } else {
            Meaning::Secret
        }
    } else if ends_in(DESCRIPTIVE_ENDINGS) || ends_in(SETTING_WORDS) {
        Meaning::Setting
    } else if words.iter().any(|word| is_among(SETTING_WORDS, word)) {
        Meaning::Doubtful
    } else {
        Meaning::Unknown
    }
}

/// Whether a name is that of a password, which people choose and may make of digits alone.
pub(super) fn is_password_name(name: &str) -> bool {
    words(name).iter().any(|word| word.contains("pass") || is_among("pwd pw pin", word))
}

/// The words of a name in lower case, whether it is written as `TOKEN_FILE`, `token-file` or `tokenFile`.
fn words(name: &str) -> Vec<String> {
    let parts = name.as_bytes().split(|byte| !byte.is_ascii_alphanumeric());
    let words =
        parts.flat_map(|part| part.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())));
    words.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase()).collect()
}

pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}
