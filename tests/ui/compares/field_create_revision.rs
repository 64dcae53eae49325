use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/c" create_revision == 0 => delete "/k" };
}
