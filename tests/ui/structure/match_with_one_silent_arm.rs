use txn_runtime::txn;

fn main() {
    let _ = txn! { match flag { true => { put "/k" = 1 returning prev } false => { put "/k" = 1 } } };
}
