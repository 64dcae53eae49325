use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" absent & "/b" absent => put "/k" = 1 };
}
