use txn_runtime::txn;

fn main() {
    let _ = txn! { delete prefix "/p/", put "/p/{id}" = 1 };
}
