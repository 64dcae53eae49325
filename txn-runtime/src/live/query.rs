//! A read-only transaction that is sent again and again, and the keys that it depends on.

use std::collections::BTreeSet;

use txn_core::error::{Error, SetOutcome, invalid};
use txn_core::key::range::Keys;

use crate::context::Context;
use crate::kv::Outgoing;
use crate::send::call::Call;
use crate::txn::Txn;
use crate::txn::commit::{Prepared, send};
use crate::txn::lower::RequestSize;
use crate::txn::output::{Parts, Shape};
use crate::wire::namespace::Namespace;
use crate::wire::{RangeRequest, Request, RequestOp, Response};

pub(super) struct Query {
    outgoing: Outgoing,
    size: RequestSize,
    shape: Shape,
    namespace: Namespace,
    /// What it compares or reads, as full keys.
    pub(super) keys: Vec<Keys>,
}

impl Query {
    pub(super) fn new<R>(context: &Context, mut txn: Txn<R>) -> Result<Query, Error> {
        // A stale answer to the last change would stand for good.
        txn.serializable = false;
        let Prepared {
            outgoing,
            shape,
            size,
        } = txn.prepare(context.route())?;
        if size.writes {
            return Err(invalid(
                "`follow` takes a transaction that only reads, and this one writes; to write once a condition holds, use `wait`",
            ));
        }
        let keys = keys_of(&outgoing.request, Uses::ComparesAndReads);
        Ok(Query {
            outgoing,
            size,
            shape,
            namespace: context.namespace.clone(),
            keys,
        })
    }

    /// The full keys that decide which arm runs. A bare `if` also reads a key, to wait for a
    /// quorum, and that one may lie outside them.
    pub(super) fn compared_keys(&self) -> Vec<Keys> {
        keys_of(&self.outgoing.request, Uses::Compares)
    }

    pub(super) fn request(&self) -> &Request {
        &self.outgoing.request
    }

    /// Whether one of its keys can change and leave the reply as it was, as under a `count`.
    pub(super) fn hides_changes(&self) -> bool {
        let Request {
            compare, success, ..
        } = &self.outgoing.request;
        let shows_every_key = |op: &RequestOp| {
            matches!(
                op,
                RequestOp::Range(RangeRequest {
                    count_only: false,
                    limit: 0,
                    min_mod_revision: 0,
                    max_mod_revision: 0,
                    min_create_revision: 0,
                    max_create_revision: 0,
                    ..
                })
            )
        };
        !compare.is_empty() || !success.iter().all(shows_every_key)
    }

    pub(super) async fn send(&self, call: &Call) -> Result<Response, Error> {
        send(call, self.outgoing.clone(), self.size)
            .await
            .map_err(Error::into_not_executed)
    }

    pub(super) fn unpack(&self, mut response: Response) -> Result<Parts, Error> {
        self.namespace.strip_response(&mut response);
        self.shape.unpack(response)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Uses {
    Compares,
    ComparesAndReads,
}

/// The keys and spans that `request` uses, apart from spans that can hold no key.
fn keys_of(request: &Request, uses: Uses) -> Vec<Keys> {
    let mut keys = BTreeSet::new();
    add_keys(request, uses, &mut keys);
    keys.retain(|keys| !keys.range().is_empty());
    keys.into_iter().collect()
}

fn add_keys(request: &Request, uses: Uses, keys: &mut BTreeSet<Keys>) {
    keys.extend(
        request
            .compare
            .iter()
            .map(|compare| Keys::new(&compare.key, &compare.range_end)),
    );
    for op in request.success.iter().chain(&request.failure) {
        match op {
            // The past does not change.
            RequestOp::Range(read) if uses == Uses::ComparesAndReads && read.revision == 0 => {
                keys.insert(Keys::new(&read.key, &read.range_end));
            }
            RequestOp::Txn(nested) => add_keys(nested, uses, keys),
            _ => {}
        }
    }
}
