use txn_runtime::txn;

pub fn build(revision: txn_runtime::Revision) {
    let _ = txn! { put "/k" = 1 lease revision };
}

fn main() {}
