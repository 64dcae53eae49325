//! The length of a request in etcd's protocol, which is what the server's limits count.
//!
//! Every field of these messages has a number below 16, and so a tag of one byte, except a
//! compare's `range_end`. A field that has its default value is left out, except in a `oneof`.

use super::{Compare, CompareResult, CompareTarget, Request, RequestOp, SortOrder, SortTarget};

impl Request {
    /// How many bytes the request takes in etcd's protocol.
    ///
    /// etcd refuses a write of more than `--max-request-bytes`, which is 1.5 MiB by default. It
    /// counts a header of its own too, so leave some room.
    ///
    /// ```
    /// # use txn_runtime::txn;
    /// let (request, _) = txn! { put "/k" = [0; 1000] }.into_request()?;
    /// assert_eq!(request.encoded_len(), 1013);
    /// # Ok::<_, txn_runtime::Error>(())
    /// ```
    pub fn encoded_len(&self) -> usize {
        of(self)
    }
}

pub(crate) fn of(request: &Request) -> usize {
    let compares = request
        .compare
        .iter()
        .map(|compare| message(of_compare(compare)));
    let ops = request
        .success
        .iter()
        .chain(&request.failure)
        .map(|op| message(message(of_op(op))));
    compares.chain(ops).sum()
}

fn of_compare(compare: &Compare) -> usize {
    use CompareTarget::{Create, Lease, Mod, Value, Version};
    let operand = match &compare.target {
        Value(value) => message(value.len()),
        Version(n) | Create(n) | Mod(n) | Lease(n) => 1 + varint(n.cast_unsigned()),
    };
    let enums = flags(&[
        compare.result != CompareResult::Equal,
        !matches!(compare.target, Version(_)),
    ]);
    let range_end = bytes(&compare.range_end) + usize::from(!compare.range_end.is_empty());
    enums + bytes(&compare.key) + operand + range_end
}

fn of_op(op: &RequestOp) -> usize {
    match op {
        RequestOp::Range(read) => {
            let numbers = [
                read.limit,
                read.revision,
                read.min_mod_revision,
                read.max_mod_revision,
                read.min_create_revision,
                read.max_create_revision,
            ];
            let sort = flags(&[
                read.sort_order != SortOrder::None,
                read.sort_target != SortTarget::Key,
            ]);
            let options = flags(&[read.serializable, read.keys_only, read.count_only]);
            bytes(&read.key)
                + bytes(&read.range_end)
                + numbers.map(number).iter().sum::<usize>()
                + sort
                + options
        }
        RequestOp::Put(put) => {
            let options = flags(&[put.prev_kv, put.ignore_value, put.ignore_lease]);
            bytes(&put.key) + bytes(&put.value) + number(put.lease) + options
        }
        RequestOp::DeleteRange(delete) => {
            bytes(&delete.key) + bytes(&delete.range_end) + flags(&[delete.prev_kv])
        }
        RequestOp::Txn(nested) => of(nested),
    }
}

fn varint(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// A tag, a length, and that many bytes.
fn message(len: usize) -> usize {
    1 + varint(len as u64) + len
}

fn bytes(bytes: &[u8]) -> usize {
    if bytes.is_empty() {
        0
    } else {
        message(bytes.len())
    }
}

fn number(number: i64) -> usize {
    if number == 0 {
        0
    } else {
        1 + varint(number.cast_unsigned())
    }
}

/// Booleans and small enums, of which each that is set takes a tag and a byte.
fn flags(set: &[bool]) -> usize {
    2 * set.iter().filter(|set| **set).count()
}
