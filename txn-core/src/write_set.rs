//! The writes that an STM attempt holds back until it commits.

use std::any::type_name;
use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::codec::{self, Decode, Encode};
use crate::error::{Error, SetOutcome};
use crate::task::sync::locked;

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
    fn value(&self) -> Option<&[u8]> {
        match self {
            Pending::Put(value) | Pending::Recreate(value) => Some(value),
            Pending::Delete => None,
        }
    }
}

/// A type that the attempt has read a key as.
struct Codec {
    name: &'static str,
    merge: Merge,
}

/// [`codec::merge`] of one type.
type Merge = fn(&[u8], &[u8], Vec<u8>) -> Result<Vec<u8>, Error>;

/// What a put of a key that has been read is merged with.
struct Read {
    /// The value that was first read.
    value: Vec<u8>,
    /// The latest comes last.
    codecs: Vec<Codec>,
}

impl Read {
    /// The codec that fits a put of a `V`: that of the same type, or else of the latest read.
    fn codec_for<V>(&self) -> Option<&Codec> {
        // `Json(&v)` is written as `Json(v)` is.
        let by_value = |name: &str| name.replace("&mut ", "").replace('&', "");
        let is_same = |codec: &&Codec| by_value(codec.name) == by_value(type_name::<V>());
        match &self.codecs[..] {
            [only] => Some(only),
            several => several.iter().find(is_same).or(several.last()),
        }
    }
}

/// An attempt's writes.
#[derive(Default)]
pub struct WriteSet {
    /// By key.
    pub writes: BTreeMap<Vec<u8>, Pending>,
    /// The first value that could not be encoded.
    pub failure: Option<Error>,
    /// The keys that were read, and not deleted since. Reads may run side by side, hence the lock.
    reads: Mutex<BTreeMap<Vec<u8>, Read>>,
}

impl WriteSet {
    /// Notes that `value` of `key` was read as a `V`, so that a put keeps what `V` does not know.
    pub fn note_read<V: Encode + Decode>(&self, key: &[u8], value: Vec<u8>) {
        let mut reads = locked(&self.reads);
        let codecs = Vec::new();
        let read = reads.entry(key.to_vec()).or_insert(Read { value, codecs });
        let name = type_name::<V>();
        read.codecs.retain(|codec| codec.name != name);
        let merge = codec::merge::<V>;
        read.codecs.push(Codec { name, merge });
    }

    /// What the attempt reads from `key`, to which it has made `write`.
    pub fn read_back<V: Encode + Decode>(
        &self,
        key: &[u8],
        write: &Pending,
    ) -> Result<Option<V>, Error> {
        let Some(bytes) = write.value() else {
            return Ok(None);
        };
        let value = codec::decode(key, bytes.to_vec(), ", put by this attempt,");
        let value = value.map_err(Error::into_not_executed)?;
        self.note_read::<V>(key, bytes.to_vec());
        Ok(Some(value))
    }

    /// Notes a put that keeps the key's lease or TTL, unless the key has been deleted.
    pub fn put(&mut self, key: &[u8], value: &impl Encode) {
        match self.writes.get(key) {
            Some(Pending::Delete | Pending::Recreate(_)) => self.recreate(key, value),
            _ => self.write(key, value, Pending::Put),
        }
    }

    /// Notes a put that does not keep the key's lease or TTL.
    pub fn recreate(&mut self, key: &[u8], value: &impl Encode) {
        self.write(key, value, Pending::Recreate);
    }

    fn write(&mut self, key: &[u8], value: &impl Encode, pending: fn(Vec<u8>) -> Pending) {
        match self.merged(key, value) {
            Ok(value) => drop(self.writes.insert(key.to_vec(), pending(value))),
            Err(error) => drop(self.failure.get_or_insert(error)),
        }
    }

    /// `value`, merged into what the key holds by now if the attempt has read it.
    fn merged<V: Encode>(&self, key: &[u8], value: &V) -> Result<Vec<u8>, Error> {
        let new = codec::encode(key, value)?;
        let reads = locked(&self.reads);
        let Some((read, codec)) = reads
            .get(key)
            .and_then(|read| Some((read, read.codec_for::<V>()?)))
        else {
            return Ok(new);
        };
        let put = self.writes.get(key).and_then(Pending::value);
        (codec.merge)(key, put.unwrap_or(&read.value), new)
    }

    /// Notes a delete. A put after it replaces the whole value.
    pub fn delete(&mut self, key: &[u8]) {
        locked(&self.reads).remove(key);
        self.writes.insert(key.to_vec(), Pending::Delete);
    }
}
