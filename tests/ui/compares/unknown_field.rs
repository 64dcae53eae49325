use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/c" colour == 1 => delete "/k" };
}
