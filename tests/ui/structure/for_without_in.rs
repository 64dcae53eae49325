use txn_runtime::txn;

fn main() {
    let _ = txn! { for key { delete key } };
}
