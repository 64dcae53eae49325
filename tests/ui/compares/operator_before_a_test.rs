use txn_runtime::txn;

fn main() {
    let _ = txn! { if key != absent => delete key };
    let _ = txn! { if key == exists => delete key };
}
