//! Keys in the PEM forms that OpenSSL writes: Ed25519, ECDSA P-256 and RSA.

mod public;
mod signing;

pub use public::{Fingerprint, PublicKey};
pub use signing::SigningKey;

use pkcs8::ObjectIdentifier;
use pkcs8::spki::AlgorithmIdentifierRef;

use crate::Error;
use crate::error::invalid;

const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
const EC: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
const P256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7");

enum Algorithm {
    Ed25519,
    P256,
    Rsa,
}

impl Algorithm {
    fn of(identifier: &AlgorithmIdentifierRef<'_>) -> Result<Self, Error> {
        match identifier.oid {
            ED25519 => Ok(Self::Ed25519),
            EC if identifier.parameters_oid() == Ok(P256) => Ok(Self::P256),
            pkcs1::ALGORITHM_OID => Ok(Self::Rsa),
            _ => Err(unsupported()),
        }
    }
}

/// The one key in a PEM file. `openssl ecparam -genkey` puts the curve's name before it.
pub(crate) fn only_key(text: &[u8]) -> Result<pem::Pem, Error> {
    let mut blocks = pem::parse_many(text).map_err(malformed)?;
    blocks.retain(|block| block.tag() != "EC PARAMETERS");
    match <[pem::Pem; 1]>::try_from(blocks) {
        Ok([block]) => Ok(block),
        Err(blocks) if blocks.is_empty() => {
            Err(invalid!("no PEM key found; expected UTF-8 text from `-----BEGIN` to `-----END`"))
        }
        Err(blocks) => Err(invalid!("found {} PEM blocks; keep one key in each file", blocks.len())),
    }
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    invalid!("the key is malformed ({cause}); export it again as PEM")
}

fn unsupported() -> Error {
    invalid!("this kind of key is not supported; use Ed25519, ECDSA P-256 or RSA")
}
