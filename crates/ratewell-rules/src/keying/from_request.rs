//! The keys that a request counts under.

use ratewell::http::{Key, Offered, header_values};
use smallvec::{SmallVec, smallvec};

use super::part::KeyPart;
use super::scheme::{Keying, OnMissing};
use crate::matching::Params;
use crate::parameters::{cookie_values, query_values};
use crate::readings::Readings;
use crate::request::{Client, bare_host};

/// The most combinations of repeated values that are charged.
const MAX_KEYS: usize = 16;

type Keys = SmallVec<[Key; 1]>;

/// The request lacks its key, or has too many. It is denied.
pub(crate) struct Refused;

/// For each part of a key, what the request offers apart from its path. It is read once for all the
/// path's readings.
pub(crate) struct Sent<'a>(SmallVec<[Option<Offered<'a>>; 2]>);

impl Keying {
    pub(crate) fn sent<'a>(&'a self, readings: &'a Readings) -> Sent<'a> {
        Sent(
            self.parts
                .iter()
                .map(|part| offered_beside_path(part, readings))
                .collect(),
        )
    }

    /// Whether two readings of a path can have different keys.
    pub(crate) fn depends_on_path(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part, KeyPart::Path | KeyPart::Param(_)))
    }

    /// The keys to charge. The list is empty if the rule skips the request. `path` is the reading
    /// that matched.
    pub(crate) fn keys(
        &self,
        client: Client,
        sent: &Sent,
        path: &[u8],
        params: &Params,
        preflight: bool,
    ) -> Result<Keys, Refused> {
        let mut keys: Keys = smallvec![Key::default()];
        for (part, sent) in self.parts.iter().zip(&sent.0) {
            match part {
                KeyPart::Ip => keys
                    .iter_mut()
                    .for_each(|key| self.push_client(key, client)),
                KeyPart::Path => keys.iter_mut().for_each(|key| self.push(key, part, path)),
                KeyPart::Param(name) => {
                    let values = params
                        .iter()
                        .filter(|(own, _)| own == name)
                        .map(|(_, value)| (*value, true));
                    self.extend(
                        &mut keys,
                        part,
                        &Offered::of(values).ok_or(Refused)?,
                        client,
                        preflight,
                    )?;
                }
                _ => self.extend(
                    &mut keys,
                    part,
                    sent.as_ref().ok_or(Refused)?,
                    client,
                    preflight,
                )?,
            }
            if keys.is_empty() {
                break;
            }
        }
        Ok(keys)
    }

    /// Adds each value to each key, and the client too if it stands in for a missing value.
    fn extend(
        &self,
        keys: &mut Keys,
        part: &KeyPart,
        offered: &Offered,
        client: Client,
        preflight: bool,
    ) -> Result<(), Refused> {
        let client_stands_in = offered.may_be_missing && self.client_may_stand_in(preflight)?;
        if (offered.values.len() + usize::from(client_stands_in)) * keys.len() > MAX_KEYS {
            return Err(Refused);
        }
        let starts = std::mem::take(keys);
        for value in &offered.values {
            for start in &starts {
                let mut key = start.clone();
                self.push(&mut key, part, value);
                keys.push(key);
            }
        }
        if client_stands_in {
            for mut key in starts {
                self.push_client(&mut key, client);
                keys.push(key);
            }
        }
        Ok(())
    }

    pub(crate) fn client_may_stand_in(&self, preflight: bool) -> Result<bool, Refused> {
        match self.on_missing {
            OnMissing::Ip => Ok(true),
            OnMissing::Skip => Ok(false),
            // A browser puts no credentials on a preflight, so that is never refused for lack of
            // them.
            OnMissing::Deny if preflight => Ok(true),
            OnMissing::Deny => Err(Refused),
        }
    }
}

/// The request's values for one part. `None` if there are too many, or if the part comes from the
/// client's address or the path.
fn offered_beside_path<'a>(part: &'a KeyPart, readings: &'a Readings) -> Option<Offered<'a>> {
    let request = readings.request;
    match part {
        KeyPart::Ip | KeyPart::Path | KeyPart::Param(_) => None,
        KeyPart::Method => Offered::of(readings.methods()?.map(|method| (method, true))),
        KeyPart::Host => Offered::of([(bare_host(request.host), true)]),
        KeyPart::Header(name) => Offered::of(header_values(request.headers, name)),
        KeyPart::Query(name) => Offered::of(query_values(readings.query, name)),
        KeyPart::Cookie(name) => Offered::of(cookie_values(request.headers, name)),
    }
}
