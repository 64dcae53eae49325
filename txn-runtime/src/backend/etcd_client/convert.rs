//! Our requests and replies to and from those of one version of etcd-client, which is `etcd` here.

use std::mem::take;

use txn_core::error::Error;

use super::etcd::proto::PbKeyValue;
use super::etcd::{self, CompareOp, DeleteOptions, GetOptions, PutOptions, TxnOp, TxnOpResponse};
use super::quirks;
use crate::txn::Txn;
use crate::txn::lower::plain;
use crate::wire::{
    Compare, CompareResult, CompareTarget, DeleteRangeResponse, KeyValue, PutRequest, PutResponse,
    RangeRequest, RangeResponse, Request, RequestOp, Response, ResponseHeader, ResponseOp,
    SortOrder, SortTarget,
};

/// The plain etcd transaction. It is refused where the raw `succeeded()` would not mean "the
/// condition held", as after `||`; [`Txn::into_request`] works for those too.
///
/// A bare `if` leaves both arms for you to set. Give it at least one op, or etcd answers it from
/// the member's own state, which may be stale.
impl<R> TryFrom<Txn<R>> for etcd::Txn {
    type Error = Error;

    fn try_from(txn: Txn<R>) -> Result<Self, Error> {
        plain::request(txn).map(Self::from)
    }
}

/// A list that is empty is left unset, so that the builder's method for it can still be called.
impl From<Request> for etcd::Txn {
    fn from(request: Request) -> Self {
        let mut txn = etcd::Txn::new();
        if !request.compare.is_empty() {
            txn = txn.when(request.compare.into_iter().map(compare).collect::<Vec<_>>());
        }
        if !request.success.is_empty() {
            txn = txn.and_then(ops(request.success));
        }
        if !request.failure.is_empty() {
            txn = txn.or_else(ops(request.failure));
        }
        txn
    }
}

#[inline]
fn compare(compare: Compare) -> etcd::Compare {
    let Compare {
        result,
        target,
        key,
        range_end,
    } = compare;
    let operator = match result {
        CompareResult::Equal => CompareOp::Equal,
        CompareResult::Greater => CompareOp::Greater,
        CompareResult::Less => CompareOp::Less,
        CompareResult::NotEqual => CompareOp::NotEqual,
    };
    match target {
        CompareTarget::Version(version) => etcd::Compare::version(key, operator, version),
        CompareTarget::Create(revision) => etcd::Compare::create_revision(key, operator, revision),
        CompareTarget::Mod(revision) => etcd::Compare::mod_revision(key, operator, revision),
        CompareTarget::Value(value) => etcd::Compare::value(key, operator, value),
        CompareTarget::Lease(lease) => etcd::Compare::lease(key, operator, lease),
    }
    .with_range(range_end)
}

fn ops(mut ops: Vec<RequestOp>) -> Vec<TxnOp> {
    ops.iter_mut().map(op).collect()
}

/// Takes the contents out of `op`. Most ops have no options, and passing none saves building them.
#[inline]
fn op(op: &mut RequestOp) -> TxnOp {
    match op {
        RequestOp::Range(range) => {
            let key = take(&mut range.key);
            TxnOp::get(key, has_options(range).then(|| get_options(take(range))))
        }
        RequestOp::Put(put) => {
            let has_options = put.lease != 0 || put.prev_kv || put.ignore_value || put.ignore_lease;
            let options = has_options.then(|| put_options(put));
            TxnOp::put(take(&mut put.key), take(&mut put.value), options)
        }
        RequestOp::DeleteRange(delete) => {
            let options = (!delete.range_end.is_empty() || delete.prev_kv).then(|| {
                let options = DeleteOptions::new().with_range(take(&mut delete.range_end));
                flag(options, delete.prev_kv, DeleteOptions::with_prev_key)
            });
            TxnOp::delete(take(&mut delete.key), options)
        }
        RequestOp::Txn(nested) => TxnOp::txn(take(nested).into()),
    }
}

#[inline]
fn has_options(range: &RangeRequest) -> bool {
    !matches!(range, RangeRequest {
        key: _,
        range_end,
        limit: 0,
        revision: 0,
        sort_order: SortOrder::None,
        sort_target: SortTarget::Key,
        serializable: false,
        keys_only: false,
        count_only: false,
        min_mod_revision: 0,
        max_mod_revision: 0,
        min_create_revision: 0,
        max_create_revision: 0,
    } if range_end.is_empty())
}

fn flag<T>(options: T, on: bool, set: impl FnOnce(T) -> T) -> T {
    if on { set(options) } else { options }
}

fn put_options(put: &PutRequest) -> PutOptions {
    let options = PutOptions::new().with_lease(put.lease);
    let options = flag(options, put.prev_kv, PutOptions::with_prev_key);
    let options = flag(options, put.ignore_value, PutOptions::with_ignore_value);
    flag(options, put.ignore_lease, PutOptions::with_ignore_lease)
}

fn get_options(range: RangeRequest) -> GetOptions {
    let order = match range.sort_order {
        SortOrder::None => etcd::SortOrder::None,
        SortOrder::Ascend => etcd::SortOrder::Ascend,
        SortOrder::Descend => etcd::SortOrder::Descend,
    };
    let field = match range.sort_target {
        SortTarget::Key => etcd::SortTarget::Key,
        SortTarget::Version => etcd::SortTarget::Version,
        SortTarget::Create => etcd::SortTarget::Create,
        SortTarget::Mod => etcd::SortTarget::Mod,
        SortTarget::Value => etcd::SortTarget::Value,
    };
    let options = GetOptions::new()
        .with_range(range.range_end)
        .with_limit(range.limit)
        .with_revision(range.revision)
        .with_sort(field, order)
        .with_min_mod_revision(range.min_mod_revision)
        .with_max_mod_revision(range.max_mod_revision)
        .with_min_create_revision(range.min_create_revision)
        .with_max_create_revision(range.max_create_revision);
    let options = flag(options, range.serializable, GetOptions::with_serializable);
    let options = flag(options, range.keys_only, GetOptions::with_keys_only);
    flag(options, range.count_only, GetOptions::with_count_only)
}

impl From<etcd::TxnResponse> for Response {
    fn from(reply: etcd::TxnResponse) -> Self {
        let header = ResponseHeader {
            revision: reply.header().map_or(0, etcd::ResponseHeader::revision),
        };
        Response {
            header,
            succeeded: reply.succeeded(),
            responses: quirks::replies(reply).map(response).collect(),
        }
    }
}

fn response(op: TxnOpResponse) -> ResponseOp {
    let entries = |kvs: Vec<PbKeyValue>| kvs.into_iter().map(key_value).collect();
    match op {
        TxnOpResponse::Get(etcd::GetResponse(range)) => ResponseOp::Range(RangeResponse {
            kvs: entries(range.kvs),
            more: range.more,
            count: range.count,
        }),
        TxnOpResponse::Put(put) => ResponseOp::Put(PutResponse {
            prev_kv: put.0.prev_kv.map(key_value),
        }),
        TxnOpResponse::Delete(etcd::DeleteResponse(delete)) => {
            ResponseOp::DeleteRange(DeleteRangeResponse {
                deleted: delete.deleted,
                prev_kvs: entries(delete.prev_kvs),
            })
        }
        TxnOpResponse::Txn(nested) => ResponseOp::Txn(nested.into()),
    }
}

pub(super) fn key_value(kv: PbKeyValue) -> KeyValue {
    let PbKeyValue {
        key,
        create_revision,
        mod_revision,
        version,
        value,
        lease,
    } = kv;
    KeyValue {
        key,
        create_revision,
        mod_revision,
        version,
        value,
        lease,
    }
}
