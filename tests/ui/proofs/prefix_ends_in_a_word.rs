use txn_runtime::txn;

fn main() {
    let _ = txn! { delete prefix "/t/7" };
    let _ = txn! { get prefix "/t/{id}/tables" };
    let _ = txn! { if prefix r"db:café" absent };
    let _ = txn! { count prefix "/db/{name:%}" };
}
