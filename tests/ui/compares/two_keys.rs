use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" value == "/b" value => delete "/k" };
}
