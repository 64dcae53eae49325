use txn_runtime::txn;

pub fn build(other: &txn_runtime::Txn<()>) {
    let _ = txn! { run other };
}

fn main() {}
