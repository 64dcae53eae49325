use txn_runtime::txn;

fn main() {
    let _ = txn! { put key = 1, { if "/a" absent => put key = 2 } };
}
