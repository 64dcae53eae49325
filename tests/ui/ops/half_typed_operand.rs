use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/k" = me., get "/j" };
    let _ = txn! { put me. };
    let _ = txn! { get me. as String };
    let _ = txn! { if "/k" value == me. => delete "/k" };
}
