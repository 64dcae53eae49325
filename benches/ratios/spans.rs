//! Large spans to read.

use txn_runtime::{Kv, Store, txn};

/// A small span and one ten times as large: each one's prefix, and how many keys it has.
pub(crate) const SIZES: [(&str, usize); 2] = [("/small/", 50_000), ("/large/", 500_000)];

/// Stores `count` values of 64 bytes under `start`, numbered in decimal.
pub(crate) async fn fill(kv: &impl Kv, (start, count): (&str, usize)) {
    for first in (0..count).step_by(2500) {
        let puts =
            txn! { for n in first..count.min(first + 2500) { put "{start..}{n:07}" = [7_u8; 64] } };
        puts.packed().commit(kv).await.unwrap();
    }
}

/// Scans a span that was filled.
pub(crate) async fn scan(store: &Store, (start, count): (&str, usize)) {
    let (mut scan, mut seen) = (store.scan(txn! { get prefix start }), 0);
    while scan.recv().await.unwrap().is_some() {
        seen += 1;
    }
    assert_eq!(seen, count);
}
