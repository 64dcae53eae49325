//! The types that transactions yield.

use std::fmt;

use txn_core::codec::{self, Decode, FromStored};
use txn_core::error::{Error, ErrorKind, Outcome, with_source};
use txn_core::printing::Literal;

use crate::txn::ids::{LeaseId, Revision, Version};
use crate::wire::KeyValue;

/// A key with its value and its history.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<V = Vec<u8>> {
    /// The key.
    pub key: Vec<u8>,
    /// The value.
    pub value: V,
    /// How many times the key has been put since it was created.
    pub version: Version,
    /// The revision that created the key.
    pub create_revision: Revision,
    /// The revision that last put the key.
    pub mod_revision: Revision,
    /// The lease that the key ends with, if it has one. From etcd 3.7, `keys` never shows it.
    pub lease: Option<LeaseId>,
}

/// Prints the key as a literal, not as a list of numbers.
impl<V: fmt::Debug> fmt::Debug for Entry<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("key", &format_args!("{}", Literal(&self.key)))
            .field("value", &self.value)
            .field("version", &self.version)
            .field("create_revision", &self.create_revision)
            .field("mod_revision", &self.mod_revision)
            .field("lease", &self.lease)
            .finish()
    }
}

impl<V> Entry<V> {
    /// The key as text, or a [`Decode`](ErrorKind::Decode) error if it is not UTF-8.
    pub fn key_str(&self) -> Result<&str, Error> {
        str::from_utf8(&self.key).map_err(|source| {
            let message = format!("the key {} is not UTF-8", Literal(&self.key));
            with_source(
                ErrorKind::Decode,
                Outcome::Executed,
                message,
                Some(source.into()),
            )
        })
    }

    #[inline]
    pub(crate) fn with_value<T>(self, value: T) -> Entry<T> {
        let Entry {
            key,
            version,
            create_revision,
            mod_revision,
            lease,
            ..
        } = self;
        Entry {
            key,
            value,
            version,
            create_revision,
            mod_revision,
            lease,
        }
    }
}

impl Entry {
    /// Reads the value as a `T`. With `get … as T`, one bad value fails the whole reply; with this,
    /// it fails alone.
    pub fn decode<T: Decode>(&self) -> Result<T, Error> {
        decode_at(&self.key, self.value.clone(), self.mod_revision)
    }

    #[inline]
    pub(crate) fn from_wire(kv: KeyValue) -> Entry {
        Entry {
            key: kv.key,
            value: kv.value,
            version: kv.version.into(),
            create_revision: kv.create_revision.into(),
            mod_revision: kv.mod_revision.into(),
            lease: (kv.lease != 0).then(|| kv.lease.into()),
        }
    }

    #[inline]
    pub(crate) fn decoded<T: FromStored>(mut self) -> Result<Entry<T>, Error> {
        let bytes = std::mem::take(&mut self.value);
        let value = decode_at(&self.key, bytes, self.mod_revision)?;
        Ok(self.with_value(value))
    }
}

/// The entries of a prefix or a range.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page<V = Vec<u8>> {
    /// The entries, by key unless `order by` said otherwise.
    pub entries: Vec<Entry<V>>,
    /// Whether `limit` cut entries off.
    pub more: bool,
    /// How many keys the span holds, before `limit` and `where`.
    pub total: u64,
}

impl<V> Page<V> {
    /// How many entries there are. The span may hold more keys; see [`total`](Page::total).
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries, borrowed.
    pub fn iter(&self) -> std::slice::Iter<'_, Entry<V>> {
        self.entries.iter()
    }
}

impl<V> IntoIterator for Page<V> {
    type Item = Entry<V>;
    type IntoIter = std::vec::IntoIter<Entry<V>>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'a, V> IntoIterator for &'a Page<V> {
    type Item = &'a Entry<V>;
    type IntoIter = std::slice::Iter<'a, Entry<V>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Decodes the value that `key` was given at `revision`.
#[inline]
pub(crate) fn decode_at<T: FromStored>(
    key: &[u8],
    bytes: Vec<u8>,
    revision: Revision,
) -> Result<T, Error> {
    codec::decode(key, bytes, format_args!(", put at revision {revision},"))
}
