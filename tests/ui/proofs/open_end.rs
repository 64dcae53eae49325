use txn_runtime::txn;

fn main() {
    let _ = txn! { get range "/k".."\0" };
}
