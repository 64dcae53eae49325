use txn_runtime::txn;

fn main() {
    let _ = txn! { set "/k" = 1 };
}
