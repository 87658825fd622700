use ed25519_dalek::Signer as _;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey as _, EncodePrivateKey as _, EncodePublicKey as _, KeypairBytes,
};
use pkcs8::PrivateKeyInfoRef;
use pkcs8::der::Decode as _;
use ring::rand::{SecureRandom as _, SystemRandom};
use ring::signature::{self, EcdsaKeyPair, KeyPair as _, RsaKeyPair};
use zeroize::Zeroizing;

use super::public::Material;
use super::{Algorithm, P256, PublicKey, malformed, only_key, unsupported};
use crate::Error;
use crate::error::{excerpt, invalid};

/// A private key.
pub struct SigningKey {
    secret: Secret,
    public: PublicKey,
}

enum Secret {
    Ed25519(ed25519_dalek::SigningKey),
    P256(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

impl SigningKey {
    /// Makes an Ed25519 key, and returns it as PKCS#8 PEM with its public key as PEM.
    pub fn generate_pem() -> Result<(Zeroizing<String>, String), Error> {
        // Without the public half this is PKCS#8 version 1, the only one that OpenSSL 3.0 reads.
        let mut pair = KeypairBytes { secret_key: [0; 32], public_key: None };
        SystemRandom::new().fill(&mut pair.secret_key).map_err(no_randomness)?;
        let public = ed25519_dalek::SigningKey::from_bytes(&pair.secret_key).verifying_key();
        let private = pair.to_pkcs8_der().map_err(malformed)?;
        let public = public.to_public_key_der().map_err(malformed)?;
        Ok((
            Zeroizing::new(to_pem("PRIVATE KEY", private.as_bytes())),
            to_pem("PUBLIC KEY", public.as_bytes()),
        ))
    }

    /// Parses an unencrypted PKCS#8, PKCS#1 or SEC1 block.
    pub fn from_pem(text: &[u8]) -> Result<Self, Error> {
        let block = only_key(text)?;
        let tag = block.tag().to_owned();
        if tag.contains("ENCRYPTED") || block.headers().get("DEK-Info").is_some() {
            return Err(invalid!(
                "the key is encrypted; decrypt it into a variable with `openssl pkey` and pass \
                 `--key env:VAR`, or leave it to `--sign-command`"
            ));
        }
        let der = Zeroizing::new(block.into_contents());
        match tag.as_str() {
            "PRIVATE KEY" => Self::from_pkcs8(&der),
            "EC PRIVATE KEY" => Self::from_sec1(&der),
            "RSA PRIVATE KEY" => Self::from_pkcs1(&der),
            tag if tag.ends_with("PUBLIC KEY") => {
                Err(invalid!("this is a public key, and signing needs the private key (the .key file)"))
            }
            tag => Err(invalid!("expected a PKCS#8 PRIVATE KEY, found {}", excerpt(tag))),
        }
    }

    /// The matching public key.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let random = SystemRandom::new();
        match &self.secret {
            Secret::Ed25519(key) => Ok(key.sign(message).to_vec()),
            Secret::P256(key) => Ok(key.sign(&random, message).map_err(no_randomness)?.as_ref().into()),
            Secret::Rsa(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut signature)
                    .map_err(malformed)?;
                Ok(signature)
            }
        }
    }

    fn from_pkcs8(der: &[u8]) -> Result<Self, Error> {
        let info = PrivateKeyInfoRef::from_der(der).map_err(malformed)?;
        match Algorithm::of(&info.algorithm)? {
            Algorithm::Ed25519 => {
                let key = ed25519_dalek::SigningKey::from_pkcs8_der(der).map_err(malformed)?;
                let public = PublicKey(Material::Ed25519(key.verifying_key()));
                Ok(Self { secret: Secret::Ed25519(key), public })
            }
            Algorithm::P256 => Self::from_sec1(info.private_key.as_bytes()),
            Algorithm::Rsa => Self::from_pkcs1(info.private_key.as_bytes()),
        }
    }

    fn from_sec1(der: &[u8]) -> Result<Self, Error> {
        let parts = sec1::EcPrivateKey::from_der(der).map_err(malformed)?;
        if parts.parameters.is_some_and(|curve| curve.named_curve() != Some(P256)) {
            return Err(unsupported());
        }
        let point = parts.public_key.ok_or_else(|| malformed("it lacks its public half"))?;
        let key = EcdsaKeyPair::from_private_key_and_public_key(
            &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
            parts.private_key,
            point,
            &SystemRandom::new(),
        )
        .map_err(malformed)?;
        Ok(Self { secret: Secret::P256(key), public: PublicKey(Material::P256(point.into())) })
    }

    fn from_pkcs1(der: &[u8]) -> Result<Self, Error> {
        let key = RsaKeyPair::from_der(der).map_err(|cause| {
            invalid!(
                "this RSA key cannot sign ({cause}); use one of 2048, 3072 or 4096 bits, \
                 or sign with a larger one through `--sign-command`"
            )
        })?;
        let public = PublicKey::from_pkcs1(key.public_key().as_ref())?;
        Ok(Self { secret: Secret::Rsa(key), public })
    }
}

fn to_pem(tag: &str, der: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new(tag, der),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}

fn no_randomness(_: ring::error::Unspecified) -> Error {
    invalid!("the system's random number generator failed")
}
