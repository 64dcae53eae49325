use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" modrev => put "/k" = 1 };
}
