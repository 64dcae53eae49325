//! How often the commonest transaction allocates. Its five keys and its value take six.

use std::hint::black_box;

use txn_runtime::{Branch, Entry, Txn, etcd_client, txn};

fn allocations<T>(call: impl FnOnce() -> T) -> u64 {
    allocation_counter::measure(|| drop(black_box(call()))).count_total
}

fn two_compares_and_three_ops(revision: i64, value: &str) -> Txn<Branch<(), Option<Entry>>> {
    txn! { if "/k" absent && "/c" modrev == revision => put "/k" = value, delete "/c"; else => get "/k" }
}

#[test]
fn building_allocates_as_often_as_the_builders_do() {
    assert_eq!(allocations(|| two_compares_and_three_ops(7, "v")), 9);
}

#[test]
fn lowering_allocates_only_for_the_decoder() {
    let txn = two_compares_and_three_ops(7, "v");
    assert_eq!(allocations(|| txn.into_request().unwrap()), 1);
}

#[test]
fn converting_allocates_only_for_the_two_arms() {
    let txn = two_compares_and_three_ops(7, "v");
    assert_eq!(allocations(|| etcd_client::Txn::try_from(txn).unwrap()), 2);
}

#[test]
fn an_interpolated_string_is_moved() {
    let n = black_box(7);
    let strings = allocations(|| (format!("/k/{n}"), format!("v{n}")));
    assert_eq!(allocations(|| txn! { put "/k/{n}" = "v{n}" }), strings + 1);
}
