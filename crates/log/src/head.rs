use std::str::FromStr;

/// A line's place in the chain, written `SEQUENCE:SHA256`. It vouches for that line and all before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Display)]
#[display("{seq}:{}", base16ct::lower::encode_string(hash))]
pub struct Head {
    pub(crate) seq: u64,
    pub(crate) hash: [u8; 32],
}

impl Head {
    pub(crate) fn new(seq: u64, hex: &[u8]) -> Option<Self> {
        Some(Self { seq, hash: base16ct::mixed::decode(hex, &mut [0; 32]).ok()?.try_into().ok()? })
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.trim().split_once(':');
        parts
            .and_then(|(seq, hash)| Self::new(seq.parse().ok()?, hash.as_bytes()))
            .ok_or("a head is a number, a colon and 64 hex digits, as `log verify` prints it")
    }
}

impl serde::Serialize for Head {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
