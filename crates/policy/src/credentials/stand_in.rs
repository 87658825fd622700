//! Makes up a value that passes a client's check of a token's format.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};

use crate::sanitize::token_prefixes;

/// Vendors' prefixes that the sanitiser does not look for.
const MORE_PREFIXES: &str = "ntn_ secret_ ATATT ATCTT lin_api_ glsa_ glc_ sntrys_ sntryu_ sbp_ figd_ tvly- pplx- \
    fc- re_ SG. xoxc- xoxd- xoxe- dop_v1_ shpat_ pat- apify_api_ sk-or-v1- gsk_ xai- dapi BSA";

/// At least this much of a stand-in is made up, so a short secret that merely starts like a prefix keeps none.
const MIN_MADE_UP: usize = 16;

/// The first of these that holds every letter and digit of the secret is used.
const ALPHABETS: [&str; 6] = [
    "0123456789",
    "0123456789abcdef",
    "0123456789ABCDEF",
    "0123456789abcdefghijklmnopqrstuvwxyz",
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
];

/// The stand-in has the real value's length, well-known prefix and alphabet, and depends on nothing else of it.
/// It is the same at every launch, because some tools save their token and use it again.
pub(super) fn of(variable: &str, real: &str) -> String {
    let fits = |prefix: &&str| real.starts_with(prefix) && real.len() >= prefix.len() + MIN_MADE_UP;
    let prefixes = token_prefixes().chain(MORE_PREFIXES.split(' ')).filter(fits);
    let prefix = prefixes.max_by_key(|prefix| prefix.len()).unwrap_or_default();
    let prefix = web_token_start(real).unwrap_or_else(|| prefix.into());
    let rest = &real[prefix.len()..];
    let covers =
        |alphabet: &&str| rest.chars().all(|it| !it.is_ascii_alphanumeric() || alphabet.contains(it));
    let alphabet = ALPHABETS.into_iter().find(covers).unwrap_or(ALPHABETS[5]).as_bytes();
    // Elsewhere, the places of the marks are part of the secret.
    let is_uuid = rest.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let made_up = rest.bytes().enumerate().map(|(index, byte)| {
        let noise = digest(&SHA256, format!("{variable} {index}").as_bytes()).as_ref()[0];
        if is_uuid && byte == b'-' { '-' } else { alphabet[usize::from(noise) % alphabet.len()].into() }
    });
    prefix.chars().chain(made_up).collect()
}

/// A header and claims for the stand-in of a JSON web token, which clients decode to see when it expires.
fn web_token_start(real: &str) -> Option<String> {
    let parts = [r#"{"alg":"HS256"}"#, r#"{"exp":4102444800}"#].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    // Base64 cannot end in one spare character, so the claims then take a space to shorten the signature.
    let spare = real.len().checked_sub(parts[0].len() + parts[1].len() + 2 + MIN_MADE_UP + 2)?;
    let start = format!("{}.{}{}.", parts[0], parts[1], if (spare + 2) % 4 == 1 { "IA" } else { "" });
    (real.starts_with("eyJ") && real.split('.').count() == 3).then_some(start)
}
