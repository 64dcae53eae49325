//! Uses of `order by value` that the warning on numbers must leave alone.

#![deny(warnings)]

use std::str::FromStr;

use txn_runtime::{AsKey, BigEndian, BoxError, Decode, Key, Page, Text, Txn, txn};

use super::assert_lowers;

struct Own;

impl Decode for Own {
    fn decode(_: Vec<u8>) -> Result<Own, BoxError> {
        Ok(Own)
    }
}

fn generic<V: Decode>(typed: Key<V>, any: impl AsKey) -> Txn<(Page<V>, Page<V>, Page<()>)> {
    txn! { get prefix typed order by value, get prefix any as V order by value, keys prefix any order by value }
}

fn wrapped<T: FromStr<Err: Into<BoxError>>>() -> Txn<Page<Text<T>>> {
    txn! { get prefix "/n/" as Text<T> order by value }
}

/// The value's type is not yet known where `order by value` stands.
#[expect(clippy::type_complexity)]
fn inferred() -> Txn<(Page<String>, Page<Own>, Page<Text<String>>)> {
    let key = Key::new("/n/");
    txn! { get prefix "/n/" as _ order by value, get prefix key order by value, get prefix "/n/" as Text<_> order by value }
}

#[test]
fn orders_that_sort_as_expected_get_no_warning() {
    let plain = txn! {
        get prefix "/n/" order by value,
        get prefix "/n/" as String order by value,
        get prefix "/n/" as [u8; 4] order by value,
        get prefix "/n/" as bool order by value,
        get prefix "/n/" as BigEndian<u64> order by value,
        get prefix "/n/" as Own order by value,
        get prefix "/n/" as i64 order by modrev,
        keys prefix "/n/" order by value,
    };
    assert_lowers(plain);
    assert_lowers(generic::<i64>(Key::new("/n/"), "/n/"));
    assert_lowers(wrapped::<f64>());
    #[allow(unused_must_use)]
    let allowed = txn! { get prefix "/n/" as u8 order by value };
    assert_lowers(allowed);
    assert_lowers(inferred());
}
