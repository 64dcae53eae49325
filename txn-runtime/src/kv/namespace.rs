//! The mapping between the keys that a user writes and the *full keys* that etcd stores.

use std::sync::Arc;

use crate::common::error::{Error, invalid};
use crate::common::key_range::{ZERO, prefix_end};
use crate::wire::{Request, RequestOp, Response, ResponseOp};

/// What a store puts before every key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Namespace {
    /// Nothing.
    #[default]
    Root,
    Prefix(Arc<[u8]>),
    /// One of its prefixes was empty, as a tenant's name that was never set would be. Every use
    /// is refused, since it would reach the keys of the namespace around it.
    Empty,
}

impl Namespace {
    /// The namespace at `prefix` inside this one.
    pub(crate) fn nested(&self, prefix: &[u8]) -> Namespace {
        match self {
            Namespace::Root | Namespace::Prefix(_) if !prefix.is_empty() => {
                Namespace::Prefix([self.prefix(), prefix].concat().into())
            }
            _ => Namespace::Empty,
        }
    }

    #[inline]
    pub(crate) fn is_root(&self) -> bool {
        matches!(self, Namespace::Root)
    }

    pub(crate) fn prefix(&self) -> &[u8] {
        match self {
            Namespace::Prefix(prefix) => prefix,
            Namespace::Root | Namespace::Empty => &[],
        }
    }

    /// Refuses a namespace that cannot be used. Call it before [`qualify`](Self::qualify).
    pub(crate) fn check(&self) -> Result<(), Error> {
        match self {
            Namespace::Empty => Err(invalid("the prefix given to `namespace` is empty")),
            _ => Ok(()),
        }
    }

    /// The full key of `key`.
    pub(crate) fn full_key(&self, key: &[u8]) -> Result<Vec<u8>, Error> {
        self.check()?;
        let mut key = key.to_vec();
        self.qualify(&mut key, &mut Vec::new());
        Ok(key)
    }

    /// Turns a key or a span into full keys. An empty key stays empty, so it is still refused.
    pub(crate) fn qualify(&self, key: &mut Vec<u8>, range_end: &mut Vec<u8>) {
        let Namespace::Prefix(prefix) = self else {
            return;
        };
        if !key.is_empty() {
            *key = [prefix, &key[..]].concat();
        }
        match &range_end[..] {
            [] => {}
            ZERO => *range_end = prefix_end(prefix),
            end => *range_end = [prefix, end].concat(),
        }
    }

    /// Turns the keys of `op` into full keys, however deep.
    pub(crate) fn qualify_op(&self, op: &mut RequestOp) {
        match op {
            RequestOp::Range(read) => self.qualify(&mut read.key, &mut read.range_end),
            RequestOp::Put(put) => self.qualify(&mut put.key, &mut Vec::new()),
            RequestOp::DeleteRange(delete) => self.qualify(&mut delete.key, &mut delete.range_end),
            RequestOp::Txn(nested) => self.qualify_request(nested),
        }
    }

    /// Turns the keys of `request` into full keys.
    pub(crate) fn qualify_request(&self, request: &mut Request) {
        if self.is_root() {
            return;
        }
        for compare in &mut request.compare {
            self.qualify(&mut compare.key, &mut compare.range_end);
        }
        for op in request.success.iter_mut().chain(&mut request.failure) {
            self.qualify_op(op);
        }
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
