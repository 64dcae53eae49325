use txn_runtime::txn;

fn main() {
    let _ = txn! { if modrev == 5 => put "/k" = 1 };
}
