use txn_runtime::txn;

fn main() {
    let _ = txn! { for n in 0..2 { put "/k/{n}" = 1, put "/k/{n}" = 2 } };
}
