//! A DSSE envelope holds a payload, its type, and signatures over both.

use std::borrow::Cow;
use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{excerpt, invalid};
use crate::{Digest, Error, Manifest, PublicKey, SigningKey, bounded, files};

const IN_TOTO: &str = "application/vnd.in-toto+json";
pub(crate) const MAX_MIB: u64 = 128;
/// Base64 adds a third, and a MiB is kept for the signatures.
const MAX_PAYLOAD_BYTES: u64 = ((MAX_MIB - 1) << 20) / 4 * 3;
/// Every signature is tried against every trusted key, so their number bounds the work.
pub(crate) const MAX_SIGNATURES: usize = 32;

/// The content of a `NAME.manifest.json` file. Nothing in it has been verified.
#[derive(Clone, Debug)]
pub struct Envelope {
    payload_type: String,
    /// DSSE's pre-authentication encoding, which ends with the payload.
    message: Vec<u8>,
    payload_start: usize,
    pub(crate) signatures: Vec<Signature>,
}

#[derive(Clone, Debug)]
pub(crate) struct Signature {
    /// The key that the signature claims. It is not authenticated, and is used only to explain a refusal.
    pub hint: String,
    pub bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    #[serde(rename = "payloadType")]
    payload_type: String,
    #[serde(borrow)]
    payload: Cow<'a, str>,
    #[serde(deserialize_with = "bounded_signatures")]
    signatures: Vec<StoredSignature>,
}

#[derive(Serialize, Deserialize)]
struct StoredSignature {
    keyid: Option<String>,
    sig: String,
}

fn bounded_signatures<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<StoredSignature>, D::Error> {
    bounded::list(list, MAX_SIGNATURES, "32 signatures")
}

impl Envelope {
    /// Wraps a manifest, with no signature yet.
    pub fn new(manifest: &Manifest) -> Result<Self, Error> {
        let payload = manifest.to_payload()?;
        // #[gamma::skip(cond.always_false, relational.gt_to_ge, reason = "Untested: it takes a 95 MiB manifest.")]
        if payload.len() as u64 > MAX_PAYLOAD_BYTES {
            return Err(invalid!("the manifest would pass the limit of {MAX_MIB} MiB; sign a smaller tree"));
        }
        Ok(Self::wrap(IN_TOTO, &payload))
    }

    /// Reads a manifest file of at most 128 MiB.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::parse(&files::read(path, MAX_MIB)?).map_err(|error| error.within(path))
    }

    /// Parses the bytes of a manifest file.
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        Self::parse_typed(json, IN_TOTO)
    }

    /// Adds this key's signature, in place of any that it made before.
    pub fn sign(&mut self, key: &SigningKey) -> Result<(), Error> {
        self.attach(key.public_key(), key.sign(&self.message)?)
    }

    /// The bytes that a signature covers, for a signer that keeps its key elsewhere.
    pub fn message(&self) -> &[u8] {
        &self.message
    }

    /// Adds a signature over [`Self::message`], if it is `key`'s.
    pub fn attach(&mut self, key: &PublicKey, signature: Vec<u8>) -> Result<(), Error> {
        let hint = key.fingerprint().to_string();
        if !key.verifies(&self.message, &signature) {
            return Err(invalid!("the signature does not verify with the key {hint}"));
        }
        self.signatures.retain(|earlier| !key.verifies(&self.message, &earlier.bytes));
        if self.signatures.len() == MAX_SIGNATURES {
            return Err(invalid!("the manifest already has the limit of {MAX_SIGNATURES} signatures"));
        }
        self.signatures.push(Signature { hint, bytes: signature });
        Ok(())
    }

    /// The manifest's digest. It covers the payload alone, so signatures and layout leave it unchanged.
    pub fn digest(&self) -> Digest {
        Digest::of(self.payload())
    }

    /// The payload, for a person to review. No signature is checked.
    pub fn unverified_manifest(&self) -> Result<Manifest, Error> {
        Manifest::from_payload(self.payload())
    }

    /// The key that each signature claims to come from.
    pub fn claimed_signers(&self) -> impl Iterator<Item = &str> {
        self.signatures.iter().map(|signature| signature.hint.as_str())
    }

    /// Writes the file atomically.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        files::write(path, &self.to_json(&self.signatures)?)
    }

    /// The digests of the files that [`Self::save`] wrote as one signature was added after another.
    pub(crate) fn saved_digests(&self) -> impl Iterator<Item = Digest> {
        (1..=self.signatures.len()).flat_map(|count| self.to_json(&self.signatures[..count])).map(Digest::of)
    }

    fn to_json(&self, signatures: &[Signature]) -> Result<Vec<u8>, Error> {
        let signatures = signatures.iter().map(|signature| StoredSignature {
            keyid: Some(signature.hint.clone()),
            sig: STANDARD.encode(&signature.bytes),
        });
        let stored = Stored {
            payload_type: self.payload_type.clone(),
            payload: STANDARD.encode(self.payload()).into(),
            signatures: signatures.collect(),
        };
        let mut json = serde_json::to_vec_pretty(&stored).map_err(|cause| invalid!("{cause}"))?;
        json.push(b'\n');
        Ok(json)
    }

    pub(crate) fn payload(&self) -> &[u8] {
        &self.message[self.payload_start..]
    }

    pub(crate) fn wrap(payload_type: &str, payload: &[u8]) -> Self {
        let header = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
        Self {
            payload_type: payload_type.into(),
            message: [header.as_bytes(), payload].concat(),
            payload_start: header.len(),
            signatures: Vec::new(),
        }
    }

    pub(crate) fn parse_typed(json: &[u8], payload_type: &str) -> Result<Self, Error> {
        let json = str::from_utf8(files::without_bom(json))
            .map_err(|_| invalid!("the file is not UTF-8 text; save it as UTF-8"))?;
        let stored: Stored<'_> = serde_json::from_str(json).map_err(|cause| match cause {
            _ if cause.is_eof() => invalid!("the file is truncated ({cause}); get a whole copy"),
            _ if json.contains("\"signature\"") => {
                invalid!("this looks like a flat manifest, which needs `--flat` or `flat = true`")
            }
            _ => invalid!("the file is not a DSSE envelope: {cause}"),
        })?;
        if stored.payload_type != payload_type {
            return Err(invalid!(
                "the payload type is {}, not {payload_type}",
                excerpt(&stored.payload_type)
            ));
        }
        let mut envelope = Self::wrap(payload_type, &decode("payload", &stored.payload)?);
        for StoredSignature { keyid, sig } in stored.signatures {
            let signature = Signature { hint: keyid.unwrap_or_default(), bytes: decode("signature", &sig)? };
            envelope.signatures.push(signature);
        }
        Ok(envelope)
    }
}

/// Decodes either base64 alphabet, since DSSE allows both.
pub(crate) fn decode(what: &str, text: &str) -> Result<Vec<u8>, Error> {
    STANDARD_PAD_INDIFFERENT
        .decode(text)
        .or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text))
        .map_err(|cause| invalid!("the {what} is not base64: {cause}"))
}
