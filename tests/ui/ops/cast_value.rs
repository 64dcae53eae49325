use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/k" = n as u8 };
}
