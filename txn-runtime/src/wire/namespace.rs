//! The mapping between the keys that a user writes and the *full keys* that etcd stores.

use std::sync::Arc;

use txn_core::error::{Error, invalid};
use txn_core::key::range::{KeyRange, ZERO, prefix_end};
use txn_core::key::{AsKey, Given, filled};
use txn_core::printing::Literal;

use super::{Request, RequestOp, Response, ResponseOp};

/// What a store puts before every key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Namespace {
    /// Nothing.
    #[default]
    Root,
    Prefix {
        prefix: Arc<[u8]>,
        /// What every key must start with. It keeps `/t/7` from holding the keys of `/t/70`.
        separator: Option<u8>,
    },
    /// One of its prefixes was refused for this reason, as a tenant's name that was never set
    /// would be. So is every use, since it would reach the keys of another namespace.
    Refused(Arc<str>),
}

impl Namespace {
    /// The namespace at `prefix` inside this one.
    pub(crate) fn nested(&self, prefix: &impl AsKey) -> Namespace {
        let prefix = filled(prefix).for_namespace();
        match self.full_name(&prefix, "the prefix given to `namespace`", b"") {
            Ok(full) => Namespace::Prefix {
                prefix: full.into(),
                separator: prefix.separator_after(),
            },
            Err(error) => Namespace::Refused(error.message().into()),
        }
    }

    #[inline]
    pub(crate) fn is_root(&self) -> bool {
        matches!(self, Namespace::Root)
    }

    pub(crate) fn prefix(&self) -> &[u8] {
        match self {
            Namespace::Prefix { prefix, .. } => prefix,
            Namespace::Root | Namespace::Refused(_) => &[],
        }
    }

    /// Refuses a namespace that cannot be used.
    pub(crate) fn check(&self) -> Result<(), Error> {
        match self {
            Namespace::Refused(reason) => Err(invalid(&**reason)),
            _ => Ok(()),
        }
    }

    /// The full key of a method's key.
    pub(crate) fn full_key(&self, key: &impl AsKey) -> Result<Vec<u8>, Error> {
        self.joined(&filled(key).into_key()?, b"")
    }

    /// The full form of a method's prefix. At the root, it is empty if it covers every key.
    pub(crate) fn full_prefix(&self, prefix: Given<'_>) -> Result<Vec<u8>, Error> {
        match &*prefix.filled().into_prefix()? {
            [] => self.check().map(|()| self.start_of_keys()),
            prefix => self.joined(prefix, b""),
        }
    }

    /// What every full key of this namespace starts with.
    fn start_of_keys(&self) -> Vec<u8> {
        match self {
            Namespace::Prefix { prefix, separator } => [prefix, separator.as_slice()].concat(),
            Namespace::Root | Namespace::Refused(_) => Vec::new(),
        }
    }

    /// The full form of a name under which keys are made, and then `suffix`. `what` is such as
    /// "the name of a queue".
    pub(crate) fn full_name(
        &self,
        name: &impl AsKey,
        what: &str,
        suffix: &[u8],
    ) -> Result<Vec<u8>, Error> {
        self.joined(&filled(name).into_name(what)?, suffix)
    }

    fn joined(&self, key: &[u8], suffix: &[u8]) -> Result<Vec<u8>, Error> {
        self.admit(KeyRange::new(key, &[]))?;
        Ok([self.prefix(), key, suffix].concat())
    }

    /// Refuses keys that this namespace does not hold. An open end of a range is let through.
    fn admit(&self, keys: KeyRange<'_>) -> Result<(), Error> {
        let Namespace::Prefix {
            prefix,
            separator: Some(separator),
        } = self
        else {
            return self.check();
        };
        let is_inside = |key: &[u8]| key.first() == Some(separator);
        let is_held = match keys.range_end {
            [] => is_inside(keys.key),
            ZERO => keys.key == ZERO || is_inside(keys.key),
            end if keys.key == ZERO => is_inside(end),
            // The prefix "/" ends at "0".
            end => is_inside(keys.key) && (is_inside(end) || end == prefix_end(keys.key)),
        };
        if is_held {
            return Ok(());
        }
        let (prefix, separator) = (Literal(prefix), char::from(*separator));
        Err(invalid(format!(
            "the namespace {prefix} holds only the keys that start with `{separator}`, so that it \
             shares none with a longer name, and {keys} is outside it; start the key with \
             `{separator}`, or to join the two as they are, give `namespace` its prefix as bytes"
        )))
    }

    /// Turns a key or a span into full keys. An empty key stays empty, so it is still refused.
    pub(crate) fn qualify(&self, key: &mut Vec<u8>, range_end: &mut Vec<u8>) -> Result<(), Error> {
        self.admit(KeyRange::new(key, range_end))?;
        let Namespace::Prefix { prefix, separator } = self else {
            return Ok(());
        };
        if separator.is_some() && key == ZERO {
            *key = self.start_of_keys();
        } else if !key.is_empty() {
            *key = [prefix, &key[..]].concat();
        }
        match &range_end[..] {
            [] => {}
            ZERO => *range_end = prefix_end(&self.start_of_keys()),
            end => *range_end = [prefix, end].concat(),
        }
        Ok(())
    }

    /// Turns the keys of `op` into full keys, however deep.
    pub(crate) fn qualify_op(&self, op: &mut RequestOp) -> Result<(), Error> {
        match op {
            RequestOp::Range(read) => self.qualify(&mut read.key, &mut read.range_end),
            RequestOp::Put(put) => self.qualify(&mut put.key, &mut Vec::new()),
            RequestOp::DeleteRange(delete) => self.qualify(&mut delete.key, &mut delete.range_end),
            RequestOp::Txn(nested) => self.qualify_request(nested),
        }
    }

    /// Turns the keys of `request` into full keys.
    fn qualify_request(&self, request: &mut Request) -> Result<(), Error> {
        for compare in &mut request.compare {
            self.qualify(&mut compare.key, &mut compare.range_end)?;
        }
        let mut ops = request.success.iter_mut().chain(&mut request.failure);
        ops.try_for_each(|op| self.qualify_op(op))
    }

    /// A full key as the user knows it.
    pub(crate) fn relative<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        key.strip_prefix(self.prefix()).unwrap_or(key)
    }

    /// Turns a full key into the key that the user knows.
    #[inline]
    pub(crate) fn strip(&self, key: &mut Vec<u8>) {
        if !self.is_root() {
            key.drain(..key.len() - self.relative(key).len());
        }
    }

    /// Strips every key in `response`.
    pub(crate) fn strip_response(&self, response: &mut Response) {
        if self.is_root() {
            return;
        }
        for reply in &mut response.responses {
            let entries = match reply {
                ResponseOp::Range(read) => &mut read.kvs[..],
                ResponseOp::Put(put) => put.prev_kv.as_mut_slice(),
                ResponseOp::DeleteRange(delete) => &mut delete.prev_kvs[..],
                ResponseOp::Txn(nested) => {
                    self.strip_response(nested);
                    continue;
                }
            };
            entries
                .iter_mut()
                .for_each(|entry| self.strip(&mut entry.key));
        }
    }
}
