use txn_runtime::txn;

fn main() {
    let _ = txn! { when "/k" exists { delete "/k" } };
    let _ = txn! { for key in prefix "/a/" { delete key } };
    let _ = txn! { match "/k" value { _ => { delete "/k" } } };
}
