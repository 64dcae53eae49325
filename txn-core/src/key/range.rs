//! Keys and spans in etcd's `key` and `range_end` form, and how they are printed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::printing::Literal;

/// As a `range_end`, "no end". As a key, the lowest that there is.
pub const ZERO: &[u8] = &[0];

/// The `range_end` that covers every key that starts with `prefix`.
pub fn prefix_end(prefix: &[u8]) -> Vec<u8> {
    let kept = prefix
        .iter()
        .rposition(|&byte| byte < 0xff)
        .map_or(0, |last| last + 1);
    match prefix[..kept].split_last() {
        Some((last, before)) => [before, &[last + 1]].concat(),
        None => ZERO.to_vec(),
    }
}

/// A key or a span.
#[derive(Clone, Copy)]
pub struct KeyRange<'a> {
    /// The first key.
    pub key: &'a [u8],
    /// Empty for one key, a zero byte for no end, and otherwise the exclusive end.
    pub range_end: &'a [u8],
}

impl<'a> KeyRange<'a> {
    /// The keys that a request with these two fields names.
    #[inline]
    pub fn new(key: &'a [u8], range_end: &'a [u8]) -> Self {
        KeyRange { key, range_end }
    }

    /// Whether `key` is among these keys.
    #[inline]
    pub fn contains(self, key: &[u8]) -> bool {
        match self.range_end {
            [] => key == self.key,
            ZERO => key >= self.key,
            end => self.key <= key && key < end,
        }
    }

    /// Whether no key can be among these.
    pub fn is_empty(self) -> bool {
        !self.contains(self.key)
    }

    /// Orders spans by how far they reach: the greater holds every later key that the lesser does.
    pub fn reach(self) -> (bool, &'a [u8], bool) {
        match self.range_end {
            [] => (false, self.key, true),
            end => (end == ZERO, end, false),
        }
    }
}

/// A [`KeyRange`] that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Keys {
    /// The key, or the first of the span.
    pub key: Vec<u8>,
    /// The first key after the span. It is empty for one key, and a zero byte for no end.
    pub range_end: Vec<u8>,
}

impl Keys {
    /// The keys that a request with these two fields names.
    pub fn new(key: &[u8], range_end: &[u8]) -> Keys {
        Keys {
            key: key.to_vec(),
            range_end: range_end.to_vec(),
        }
    }

    /// Only `key`.
    pub fn one(key: &[u8]) -> Keys {
        Keys::new(key, &[])
    }

    /// Every key that starts with `prefix`.
    pub fn under(prefix: &[u8]) -> Keys {
        Keys {
            key: if prefix.is_empty() { ZERO } else { prefix }.to_vec(),
            range_end: prefix_end(prefix),
        }
    }

    /// The same keys, in the form that can be searched and compared.
    pub fn range(&self) -> KeyRange<'_> {
        KeyRange::new(&self.key, &self.range_end)
    }
}

impl fmt::Display for KeyRange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = Literal(self.key);
        match self.range_end {
            [] => key.fmt(f),
            ZERO if self.key == ZERO => f.write_str("range (..)"),
            ZERO => write!(f, "range ({key}..)"),
            end if end == prefix_end(self.key) => write!(f, "prefix {key}"),
            end => {
                f.write_str("range ")?;
                if self.key != ZERO {
                    key.fmt(f)?;
                }
                match end.strip_suffix(ZERO) {
                    Some(last) if end != self.key => write!(f, "..={}", Literal(last)),
                    _ => write!(f, "..{}", Literal(end)),
                }
            }
        }
    }
}

/// The entries of `map` whose keys start with `prefix`.
pub fn entries_under<'a, V>(
    map: &'a BTreeMap<Vec<u8>, V>,
    prefix: &'a [u8],
) -> impl Iterator<Item = (&'a Vec<u8>, &'a V)> {
    map.range(prefix.to_vec()..)
        .take_while(move |(key, _)| key.starts_with(prefix))
}

/// Whether `key` starts with one of `prefixes`.
pub fn is_under_any(key: &[u8], prefixes: &BTreeSet<Vec<u8>>) -> bool {
    !prefixes.is_empty() && (0..=key.len()).any(|length| prefixes.contains(&key[..length]))
}
