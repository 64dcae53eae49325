use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/c" mod_revision == r => delete "/k" };
}
