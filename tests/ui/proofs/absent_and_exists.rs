use txn_runtime::txn;

fn main() {
    let _ = txn! { if key absent && "/a" absent && key exists => delete key };
}
