//! Uses of `order by value` on types whose bytes do sort.

#![deny(warnings)]

use txn_runtime::{AsKey, BigEndian, BoxError, ByteOrdered, Decode, Key, Page, Txn, txn};

use super::assert_lowers;

struct Own;

impl ByteOrdered for Own {}

impl Decode for Own {
    fn decode(_: Vec<u8>) -> Result<Own, BoxError> {
        Ok(Own)
    }
}

fn generic<V: Decode + ByteOrdered>(
    typed: Key<V>,
    any: impl AsKey,
) -> Txn<(Page<V>, Page<V>, Page<()>)> {
    txn! { get prefix typed order by value, get prefix any as V order by value, keys prefix any order by value }
}

/// The value's type is not yet known where `order by value` stands.
fn inferred() -> Txn<(Page<String>, Page<Own>)> {
    let key = Key::new("/n/");
    txn! { get prefix "/n/" as _ order by value, get prefix key order by value }
}

#[test]
fn orders_that_sort_as_expected_compile() {
    let plain = txn! {
        get prefix "/n/" order by value,
        get prefix "/n/" as String order by value,
        get prefix "/n/" as [u8; 4] order by value,
        get prefix "/n/" as BigEndian<u64> order by value,
        get prefix "/n/" as Own order by value,
        get prefix "/n/" as i64 order by modrev,
        keys prefix "/n/" order by value,
    };
    assert_lowers(plain);
    assert_lowers(generic::<String>(Key::new("/n/"), "/n/"));
    assert_lowers(inferred());
}
