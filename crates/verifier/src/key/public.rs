use std::path::Path;
use std::str::FromStr;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use pkcs8::der::Decode as _;
use pkcs8::spki::SubjectPublicKeyInfoRef;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};

use super::{Algorithm, malformed, only_key};
use crate::error::{excerpt, invalid, serde_as_text};
use crate::{Digest, Error, files};

/// A key that verifies signatures. Two encodings of one key compare equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(super) Material);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Material {
    Ed25519(ed25519_dalek::VerifyingKey),
    /// An uncompressed point.
    P256(Vec<u8>),
    /// Both numbers are big-endian, without leading zeros.
    Rsa {
        modulus: Vec<u8>,
        exponent: Vec<u8>,
    },
}

impl PublicKey {
    /// Reads a PEM file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::from_pem(&files::read(path, 1)?).map_err(|error| error.within(path))
    }

    /// Parses a `PUBLIC KEY` or `RSA PUBLIC KEY` block.
    pub fn from_pem(text: &[u8]) -> Result<Self, Error> {
        let block = only_key(text)?;
        match block.tag() {
            "PUBLIC KEY" => Self::from_spki(block.contents()),
            "RSA PUBLIC KEY" => Self::from_pkcs1(block.contents()),
            tag if tag.ends_with("PRIVATE KEY") => Err(invalid!(
                "this is a private key, and a public key is needed; \
                 use the .pem file from `keygen`, or `openssl pkey -pubout`"
            )),
            tag => Err(invalid!("expected a PUBLIC KEY, found {}", excerpt(tag))),
        }
    }

    /// Whether `signature` is this key's over `message`: strict Ed25519, DER-encoded ECDSA with
    /// SHA-256, or RSA PKCS#1 v1.5 with SHA-256.
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        match &self.0 {
            Material::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
            Material::P256(point) => UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_ASN1, point)
                .verify(message, signature)
                .is_ok(),
            Material::Rsa { modulus, exponent } => RsaPublicKeyComponents { n: modulus, e: exponent }
                .verify(&signature::RSA_PKCS1_2048_8192_SHA256, message, signature)
                .is_ok(),
        }
    }

    /// The fingerprint that `ssh-keygen -l` prints for this key.
    pub fn fingerprint(&self) -> Fingerprint {
        let mpint = |value: &[u8]| {
            let sign: &[u8] = if value.first().is_some_and(|top| top & 0x80 != 0) { &[0] } else { &[] };
            [sign, value].concat()
        };
        let fields: Vec<Vec<u8>> = match &self.0 {
            Material::Ed25519(key) => vec!["ssh-ed25519".into(), key.as_bytes().into()],
            Material::P256(point) => vec!["ecdsa-sha2-nistp256".into(), "nistp256".into(), point.clone()],
            Material::Rsa { modulus, exponent } => vec!["ssh-rsa".into(), mpint(exponent), mpint(modulus)],
        };
        let mut wire = Vec::new();
        for field in fields {
            wire.extend((field.len() as u32).to_be_bytes());
            wire.extend(field);
        }
        Fingerprint(Digest::of(wire))
    }

    fn from_spki(der: &[u8]) -> Result<Self, Error> {
        let info = SubjectPublicKeyInfoRef::from_der(der).map_err(malformed)?;
        let bits = info.subject_public_key.raw_bytes();
        match Algorithm::of(&info.algorithm)? {
            Algorithm::Ed25519 => Ok(Self(Material::Ed25519(bits.try_into().map_err(malformed)?))),
            Algorithm::P256 if bits.len() == 65 && bits[0] == 4 => Ok(Self(Material::P256(bits.into()))),
            Algorithm::P256 => Err(invalid!(
                "the P-256 point is not in uncompressed form; \
                 convert it with `openssl ec -pubin -conv_form uncompressed`"
            )),
            Algorithm::Rsa => Self::from_pkcs1(bits),
        }
    }

    pub(super) fn from_pkcs1(der: &[u8]) -> Result<Self, Error> {
        let key = pkcs1::RsaPublicKeyRef::from_der(der).map_err(malformed)?;
        let modulus = key.modulus.as_bytes();
        let bits = modulus.len() * 8 - modulus.first().map_or(0, |top| top.leading_zeros() as usize);
        if !(2048..=8192).contains(&bits) {
            return Err(invalid!("this RSA key has {bits} bits; use one of 2048 to 8192 bits"));
        }
        Ok(Self(Material::Rsa { modulus: modulus.into(), exponent: key.public_exponent.as_bytes().into() }))
    }
}

/// A key's OpenSSH fingerprint, `SHA256:` and unpadded base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("SHA256:{}", STANDARD_NO_PAD.encode(_0.0))]
pub struct Fingerprint(pub(crate) Digest);

impl FromStr for Fingerprint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.split_at_checked("SHA256:".len())
            .filter(|(prefix, _)| prefix.eq_ignore_ascii_case("SHA256:"))
            .and_then(|(_, digits)| STANDARD_NO_PAD.decode(digits.trim_end_matches('=')).ok())
            .and_then(|bytes| bytes.try_into().ok())
            .map(|bytes| Self(Digest(bytes)))
            .ok_or_else(|| {
                invalid!("{} is not a key fingerprint (`SHA256:` and 43 characters)", excerpt(text))
            })
    }
}

serde_as_text!(Fingerprint);
