use txn_runtime::txn;

pub fn build(hits: txn_runtime::Key<u64>) {
    let _ = txn! { get hits as String };
}

fn main() {}
