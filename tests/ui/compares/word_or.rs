use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" absent or "/b" absent => put "/k" = 1 };
}
