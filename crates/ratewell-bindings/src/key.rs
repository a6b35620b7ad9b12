//! A key that a function of the application gave.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(untagged, expecting = "a key must be bytes, or valid Unicode")]
pub(crate) enum ChosenKey {
    Text(String),
    Bytes {
        #[serde(with = "hex")]
        hex: Vec<u8>,
    },
}

impl ChosenKey {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes { hex } => hex,
        }
    }
}
