use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" absent || when flag { "/b" absent } => put "/k" = 1 };
}
