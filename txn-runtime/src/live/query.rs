//! A read-only transaction that is sent again and again, and the keys that it depends on.

use std::collections::BTreeSet;

use txn_core::error::{Error, SetOutcome, invalid};
use txn_core::key::range::Keys;

use crate::context::Context;
use crate::send::call::Call;
use crate::txn::Txn;
use crate::txn::commit::Prepared;
use crate::txn::output::Parts;
use crate::wire::{RangeRequest, Request, RequestOp, Response};

pub(super) struct Query {
    prepared: Prepared,
    /// What it compares or reads, as full keys.
    pub(super) keys: Vec<Keys>,
}

impl Query {
    pub(super) fn new<R>(context: &Context, mut txn: Txn<R>) -> Result<Query, Error> {
        // A stale answer to the last change would stand for good.
        txn.serializable = false;
        let prepared = txn.prepare(context.route())?;
        if prepared.size.writes {
            return Err(invalid(
                "`follow` takes a transaction that only reads, and this one writes; to write once a condition holds, use `wait`",
            ));
        }
        let keys = keys_of(&prepared.outgoing.request, Uses::ComparesAndReads);
        Ok(Query { prepared, keys })
    }

    /// The full keys that decide which arm runs. A bare `if` also reads a key, to wait for a
    /// quorum, and that one may lie outside them.
    pub(super) fn compared_keys(&self) -> Vec<Keys> {
        keys_of(&self.prepared.outgoing.request, Uses::Compares)
    }

    pub(super) fn request(&self) -> &Request {
        &self.prepared.outgoing.request
    }

    /// Whether one of its keys can change and leave the reply as it was, as under a `count`.
    pub(super) fn hides_changes(&self) -> bool {
        let Request {
            compare, success, ..
        } = &self.prepared.outgoing.request;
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
        self.prepared
            .send(call)
            .await
            .map_err(Error::into_not_executed)
    }

    pub(super) fn unpack(&self, response: Response) -> Result<Parts, Error> {
        self.prepared.read(response)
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
