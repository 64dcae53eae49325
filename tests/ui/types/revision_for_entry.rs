use txn_runtime::txn;

pub fn build(revision: i64) {
    let _ = txn! { if "/k" unchanged since revision };
}

fn main() {}
