use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" modrev == r & "/b" absent => put "/k" = 1 };
}
