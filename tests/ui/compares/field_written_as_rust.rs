use txn_runtime::txn;

fn main() {
    let _ = txn! { if key.value == expected => delete key };
    let _ = txn! { if version(key) > 0 => delete key };
}
