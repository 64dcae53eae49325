use txn_redis::txn;

fn main() {
    let _ = txn! { if "k" present => put "k" = 1, put "k" = 2 };
}
