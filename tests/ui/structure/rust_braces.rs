use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" absent { put "/k" = 1 } else { get "/k" } };
}
