use txn_runtime::txn;

// These cases are also built without that crate.
mod etcd_client {
    pub struct TxnOp;
}

pub fn build(op: etcd_client::TxnOp) {
    let _ = txn! { run op };
}

fn main() {}
