use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" absent true => put "/k" = 1 };
}
