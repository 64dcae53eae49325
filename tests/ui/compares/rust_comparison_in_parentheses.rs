use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" absent && (key == expected) => put key = 1 };
}
