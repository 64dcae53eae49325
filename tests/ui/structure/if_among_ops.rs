use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/a" = 1, if "/b" absent => put "/b" = 1 };
}
