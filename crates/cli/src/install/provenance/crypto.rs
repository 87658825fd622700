//! Lets the Sigstore crates use `ring`, which spares a second C library.

use ring::{digest, signature};
use sigstore_crypto::{CryptoProvider, Error, HashContext, Result, SigningScheme};
use sigstore_verify::types::HashAlgorithm;

/// Must come before any use of those crates, which panic without a provider.
pub fn install() {
    // This fails only if an earlier call has installed it.
    let _ = sigstore_crypto::install_default_provider(&Ring);
}

#[derive(Debug)]
struct Ring;

impl CryptoProvider for Ring {
    fn hash(&self, algorithm: HashAlgorithm) -> Result<Box<dyn HashContext>> {
        let algorithm = match algorithm {
            HashAlgorithm::Sha2256 => &digest::SHA256,
            HashAlgorithm::Sha2384 => &digest::SHA384,
            HashAlgorithm::Sha2512 => &digest::SHA512,
            other => return Err(Error::UnsupportedAlgorithm(other.to_string())),
        };
        Ok(Box::new(Hash(digest::Context::new(algorithm))))
    }

    fn verify_raw(&self, scheme: SigningScheme, key: &[u8], data: &[u8], signed: &[u8]) -> Result<()> {
        let algorithm: &dyn signature::VerificationAlgorithm = match scheme {
            SigningScheme::EcdsaP256Sha256 => &signature::ECDSA_P256_SHA256_ASN1,
            SigningScheme::EcdsaP256Sha384 => &signature::ECDSA_P256_SHA384_ASN1,
            SigningScheme::EcdsaP384Sha256 => &signature::ECDSA_P384_SHA256_ASN1,
            SigningScheme::EcdsaP384Sha384 => &signature::ECDSA_P384_SHA384_ASN1,
            SigningScheme::Ed25519 => &signature::ED25519,
            SigningScheme::RsaPkcs1Sha256 => &signature::RSA_PKCS1_2048_8192_SHA256,
            SigningScheme::RsaPkcs1Sha384 => &signature::RSA_PKCS1_2048_8192_SHA384,
            SigningScheme::RsaPkcs1Sha512 => &signature::RSA_PKCS1_2048_8192_SHA512,
            SigningScheme::RsaPssSha256 => &signature::RSA_PSS_2048_8192_SHA256,
            SigningScheme::RsaPssSha384 => &signature::RSA_PSS_2048_8192_SHA384,
            SigningScheme::RsaPssSha512 => &signature::RSA_PSS_2048_8192_SHA512,
            other => return Err(Error::UnsupportedAlgorithm(other.name().into())),
        };
        let key = signature::UnparsedPublicKey::new(algorithm, key);
        key.verify(data, signed).map_err(|_| Error::SignatureInvalid { scheme })
    }

    /// `ring` cannot do this. Only a signature on a bare file needs it, and an attestation is an envelope.
    fn verify_prehashed(&self, scheme: SigningScheme, _: &[u8], _: &[u8], _: &[u8]) -> Result<()> {
        Err(Error::UnsupportedAlgorithm(format!("{} of a digest", scheme.name())))
    }
}

struct Hash(digest::Context);

impl HashContext for Hash {
    fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    fn finalize(self: Box<Self>) -> Vec<u8> {
        self.0.finish().as_ref().to_vec()
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use sha2::{Digest, Sha256, Sha384, Sha512};

    use super::*;

    #[test]
    fn each_hash_agrees_with_another_library() {
        for (algorithm, expected) in [
            (HashAlgorithm::Sha2256, Sha256::digest("abc").to_vec()),
            (HashAlgorithm::Sha2384, Sha384::digest("abc").to_vec()),
            (HashAlgorithm::Sha2512, Sha512::digest("abc").to_vec()),
        ] {
            let mut hash = Ring.hash(algorithm).unwrap();
            hash.update(b"a");
            hash.update(b"bc");
            assert_eq!(hash.finalize(), expected);
        }
    }

    #[test]
    fn a_signature_holds_only_for_its_own_scheme_and_message() {
        use SigningScheme::*;
        let ecdsa = [EcdsaP256Sha256, EcdsaP256Sha384, EcdsaP384Sha256, EcdsaP384Sha384, EcdsaP521Sha512];
        let rsa = [RsaPkcs1Sha256, RsaPkcs1Sha384, RsaPkcs1Sha512, RsaPssSha256, RsaPssSha384, RsaPssSha512];
        let schemes = [&ecdsa[..], &rsa, &[Ed25519, Ed25519Ph]].concat();
        let (mut key, mut accepted) = (Vec::new(), 0);
        // Each public key is followed by its signatures of "abc", which Python's `cryptography` made.
        for (name, value) in include_str!("tests/signatures.txt").lines().filter_map(|it| it.split_once(' '))
        {
            let value = BASE64_STANDARD.decode(value).unwrap();
            if name == "key" {
                key = value;
                continue;
            }
            for &scheme in &schemes {
                let holds = Ring.verify_raw(scheme, &key, b"abc", &value).is_ok();
                assert_eq!(holds, scheme.name() == name, "{name} as {scheme:?}");
                if holds {
                    assert!(Ring.verify_raw(scheme, &key, b"abd", &value).is_err(), "{name}");
                    assert!(Ring.verify_prehashed(scheme, &key, b"abc", &value).is_err(), "{name}");
                    accepted += 1;
                }
            }
        }
        assert_eq!(accepted, 11);
    }
}
