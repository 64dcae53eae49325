use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" absent and "/b" absent => put "/k" = 1 };
}
