//! The types that transactions yield.

use std::fmt;

use txn_core::codec::{self, Decode, FromStored};
use txn_core::error::{BoxError, Error, ErrorKind, Outcome, with_source};
use txn_core::key::{EntryKey, GivenParts};
use txn_core::printing::Literal;

use crate::txn::ids::{LeaseId, Revision, Version};
use crate::wire::KeyValue;

/// A key with its value and its history.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<V = Vec<u8>, K = Vec<u8>> {
    /// The key. In a listing of [`keys!`](crate::keys!), it is the entry's struct.
    pub key: K,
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

/// Prints bytes as a literal, and not as a list of numbers.
pub(crate) struct ShownKey<'a, K>(pub(crate) &'a K);

impl<K: EntryKey> fmt::Debug for ShownKey<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.txn_debug(f)
    }
}

impl<V: fmt::Debug, K: EntryKey> fmt::Debug for Entry<V, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("key", &ShownKey(&self.key))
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
}

impl<V, K> Entry<V, K> {
    #[inline]
    pub(crate) fn with_value<T>(self, value: T) -> Entry<T, K> {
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

impl<K: EntryKey> Entry<Vec<u8>, K> {
    /// Reads the value as a `T`. With `get … as T`, one bad value fails the whole reply; with this,
    /// it fails alone.
    pub fn decode<T: Decode>(&self) -> Result<T, Error> {
        self.read(self.value.clone())
    }

    /// Decodes `bytes`, which are the value. A declared key is written again only for an error.
    #[inline]
    pub(crate) fn read<T: FromStored>(&self, bytes: Vec<u8>) -> Result<T, Error> {
        T::from_stored(bytes)
            .map_err(|source| undecodable_at::<T>(&self.key.txn_bytes(), self.mod_revision, source))
    }

    #[inline]
    pub(crate) fn decoded<T: FromStored>(mut self) -> Result<Entry<T, K>, Error> {
        let bytes = std::mem::take(&mut self.value);
        let value = self.read(bytes)?;
        Ok(self.with_value(value))
    }
}

impl Entry {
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

    /// The entry with its key as a `K`, unless a listing with these parts leaves it out.
    #[inline]
    pub(crate) fn listed<K: EntryKey>(self, given: &GivenParts) -> Option<Entry<Vec<u8>, K>> {
        Some(Entry {
            key: K::txn_listed(self.key, given)?,
            value: self.value,
            version: self.version,
            create_revision: self.create_revision,
            mod_revision: self.mod_revision,
            lease: self.lease,
        })
    }
}

/// The entries of a prefix or a range.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page<V = Vec<u8>, K = Vec<u8>> {
    /// The entries, by key unless `order by` said otherwise.
    pub entries: Vec<Entry<V, K>>,
    /// Whether `limit` cut entries off.
    pub more: bool,
    /// How many keys the span holds, before `limit`, `where` and a listing's filter.
    pub total: u64,
}

impl<V: fmt::Debug, K: EntryKey> fmt::Debug for Page<V, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Page")
            .field("entries", &self.entries)
            .field("more", &self.more)
            .field("total", &self.total)
            .finish()
    }
}

impl<V, K> Page<V, K> {
    /// How many entries there are. The span may hold more keys; see [`total`](Page::total).
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries, borrowed.
    pub fn iter(&self) -> std::slice::Iter<'_, Entry<V, K>> {
        self.entries.iter()
    }
}

impl<V, K> IntoIterator for Page<V, K> {
    type Item = Entry<V, K>;
    type IntoIter = std::vec::IntoIter<Entry<V, K>>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'a, V, K> IntoIterator for &'a Page<V, K> {
    type Item = &'a Entry<V, K>;
    type IntoIter = std::slice::Iter<'a, Entry<V, K>>;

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
    T::from_stored(bytes).map_err(|source| undecodable_at::<T>(key, revision, source))
}

#[cold]
fn undecodable_at<T>(key: &[u8], revision: Revision, source: BoxError) -> Error {
    codec::undecodable::<T>(key, format_args!(", put at revision {revision},"), source)
}
