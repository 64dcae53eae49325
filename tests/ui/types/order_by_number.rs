use txn_runtime::{BigEndian, Key, Page, Text, Txn, txn};

const SCORES: Key<i64> = Key::new("/n/");

fn main() {
    let _ = txn! { get prefix "/n/" as i64 order by value limit 1 };
    let _ = txn! { get prefix "/n/" as Text<f64> order by value desc };
    let _ = txn! { get range (..) as BigEndian<i64> order by value };
    let _ = txn! { get prefix SCORES order by value };
    let _ = txn! { keys prefix SCORES order by value };
    let _: Txn<Page<u32>> = txn! { get prefix "/n/" as _ order by value };
}
