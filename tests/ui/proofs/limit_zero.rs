use txn_runtime::txn;

fn main() {
    let _ = txn! { get prefix "/p/" limit 0 };
}
