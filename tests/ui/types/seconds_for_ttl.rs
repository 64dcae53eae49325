use txn_runtime::txn;

pub fn build(seconds: u64) {
    let _ = txn! { put "/k" = 1 ttl seconds };
}

fn main() {}
