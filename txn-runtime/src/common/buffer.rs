//! The writes that an STM attempt holds back until it commits.

use std::collections::BTreeMap;

use crate::common::codec::{self, Decode, Encode};
use crate::common::error::{Error, SetOutcome};

/// The last thing that an attempt did to a key.
pub enum Pending {
    /// A put, which keeps the key's lease or TTL.
    Put(Vec<u8>),
    /// A put after a delete, which does not.
    Recreate(Vec<u8>),
    /// A delete.
    Delete,
}

impl Pending {
    /// What the attempt itself reads from `key`.
    pub fn decode<V: Decode>(&self, key: &[u8]) -> Result<Option<V>, Error> {
        match self {
            Pending::Put(value) | Pending::Recreate(value) => {
                codec::decode(key, value.clone(), ", put by this attempt,")
                    .map(Some)
                    .map_err(Error::into_not_executed)
            }
            Pending::Delete => Ok(None),
        }
    }
}

/// An attempt's writes.
#[derive(Default)]
pub struct Buffer {
    /// By key.
    pub writes: BTreeMap<Vec<u8>, Pending>,
    /// The first value that could not be encoded.
    pub failure: Option<Error>,
}

impl Buffer {
    /// Notes a put.
    pub fn put(&mut self, key: &[u8], value: &impl Encode) {
        let recreates = matches!(
            self.writes.get(key),
            Some(Pending::Delete | Pending::Recreate(_))
        );
        match codec::encode(key, value) {
            Ok(value) => {
                self.writes.insert(
                    key.to_vec(),
                    if recreates {
                        Pending::Recreate(value)
                    } else {
                        Pending::Put(value)
                    },
                );
            }
            Err(error) => {
                self.failure.get_or_insert(error);
            }
        }
    }

    /// Notes a delete.
    pub fn delete(&mut self, key: &[u8]) {
        self.writes.insert(key.to_vec(), Pending::Delete);
    }
}
