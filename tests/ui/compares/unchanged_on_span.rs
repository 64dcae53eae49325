use txn_runtime::txn;

fn main() {
    let _ = txn! { if prefix "/p/" unchanged since seen => delete "/k" };
}
