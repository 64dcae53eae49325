use txn_runtime::txn;

fn main() {
    let _ = txn! { put key, value };
    let _ = txn! { put "/k" = 1 if "/k" absent };
    let _ = txn! { delete "/a", other };
}
