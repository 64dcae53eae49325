//! A transaction and its reply as plain data, named as in etcd's protocol.
//!
//! You need these only to write a [`Kv`](crate::Kv), to look at what a transaction lowers to, or to
//! pass lists of your own to [`Cond::from_wire`](crate::Cond::from_wire) and
//! [`Txn::from_wire`](crate::Txn::from_wire).
//!
//! Wherever there is a `key` and a `range_end`, an empty `range_end` means that key alone, `[0]`
//! means every key from `key` on, and anything else is an exclusive end.

pub(crate) mod encoded_len;
pub(crate) mod namespace;
pub(crate) mod ttl;

/// etcd's `TxnRequest`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    /// The tests, all of which must hold. They see the store as it was before the transaction.
    pub compare: Vec<Compare>,
    /// The ops to run if they do.
    pub success: Vec<RequestOp>,
    /// The ops to run if they do not.
    pub failure: Vec<RequestOp>,
}

/// One test of a key, or of every key in a range.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Compare {
    /// How the stored field must relate to the operand.
    pub result: CompareResult,
    /// The field and the operand.
    pub target: CompareTarget,
    /// The key, or the first key of the range.
    pub key: Vec<u8>,
    /// The end of the range.
    pub range_end: Vec<u8>,
}

/// The operators that etcd has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CompareResult {
    /// `==`
    #[default]
    Equal,
    /// `>`
    Greater,
    /// `<`
    Less,
    /// `!=`
    NotEqual,
}

/// A key's field, with what it is compared to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CompareTarget {
    /// `version`
    Version(i64),
    /// `createrev`
    Create(i64),
    /// `modrev`
    Mod(i64),
    /// `value`
    Value(Vec<u8>),
    /// `lease`
    Lease(i64),
}

impl Default for CompareTarget {
    fn default() -> Self {
        CompareTarget::Version(0)
    }
}

/// One op of an arm.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RequestOp {
    /// A read.
    Range(RangeRequest),
    /// A write of one key.
    Put(PutRequest),
    /// A delete.
    DeleteRange(DeleteRangeRequest),
    /// A nested transaction.
    Txn(Request),
}

/// A read. In each number, 0 means "not set".
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RangeRequest {
    /// The key, or the first key of the range.
    pub key: Vec<u8>,
    /// The end of the range.
    pub range_end: Vec<u8>,
    /// The most entries to return.
    pub limit: i64,
    /// The revision to read at.
    pub revision: i64,
    /// The direction to sort in.
    pub sort_order: SortOrder,
    /// The field to sort by.
    pub sort_target: SortTarget,
    /// Whether the member may answer from its own, possibly stale, state.
    pub serializable: bool,
    /// Whether to leave the values out.
    pub keys_only: bool,
    /// Whether to leave the entries out.
    pub count_only: bool,
    /// The lowest `mod_revision` to return.
    pub min_mod_revision: i64,
    /// The highest `mod_revision` to return.
    pub max_mod_revision: i64,
    /// The lowest `create_revision` to return.
    pub min_create_revision: i64,
    /// The highest `create_revision` to return.
    pub max_create_revision: i64,
}

/// The direction of a sort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SortOrder {
    /// No sort was asked for, so entries come by key.
    #[default]
    None,
    /// Lowest first.
    Ascend,
    /// Highest first.
    Descend,
}

/// The field of a sort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SortTarget {
    /// `key`
    #[default]
    Key,
    /// `version`
    Version,
    /// `createrev`
    Create,
    /// `modrev`
    Mod,
    /// `value`
    Value,
}

/// A write of one key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PutRequest {
    /// The key.
    pub key: Vec<u8>,
    /// The value.
    pub value: Vec<u8>,
    /// The lease to attach, or 0 to detach any.
    pub lease: i64,
    /// Whether to return the entry that is replaced.
    pub prev_kv: bool,
    /// Whether to keep the key's value.
    pub ignore_value: bool,
    /// Whether to keep the key's lease.
    pub ignore_lease: bool,
}

/// A delete.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeleteRangeRequest {
    /// The key, or the first key of the range.
    pub key: Vec<u8>,
    /// The end of the range.
    pub range_end: Vec<u8>,
    /// Whether to return the entries that are deleted.
    pub prev_kv: bool,
}

/// etcd's `TxnResponse`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Response {
    /// The header. In a nested reply its revision is 0.
    pub header: ResponseHeader,
    /// Whether every compare held.
    pub succeeded: bool,
    /// One reply for each op of the arm that ran.
    pub responses: Vec<ResponseOp>,
}

/// The part of etcd's header that describes the store, rather than the member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ResponseHeader {
    /// The store's revision once the transaction had run.
    pub revision: i64,
}

/// The reply to one op.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResponseOp {
    /// To a read.
    Range(RangeResponse),
    /// To a put.
    Put(PutResponse),
    /// To a delete.
    DeleteRange(DeleteRangeResponse),
    /// To a nested transaction.
    Txn(Response),
}

/// The reply to a read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeResponse {
    /// The entries.
    pub kvs: Vec<KeyValue>,
    /// Whether the limit cut entries off.
    pub more: bool,
    /// How many keys the range holds, whatever the limit and the filters.
    pub count: i64,
}

/// The reply to a put.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PutResponse {
    /// The entry that was replaced, if it was asked for.
    pub prev_kv: Option<KeyValue>,
}

/// The reply to a delete.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeleteRangeResponse {
    /// How many keys were deleted.
    pub deleted: i64,
    /// Their entries, if they were asked for.
    pub prev_kvs: Vec<KeyValue>,
}

/// A stored key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyValue {
    /// The key.
    pub key: Vec<u8>,
    /// The revision that created it.
    pub create_revision: i64,
    /// The revision that last put it.
    pub mod_revision: i64,
    /// How many times it has been put since it was created.
    pub version: i64,
    /// The value.
    pub value: Vec<u8>,
    /// Its lease, or 0.
    pub lease: i64,
}
