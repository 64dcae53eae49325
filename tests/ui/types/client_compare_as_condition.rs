use txn_runtime::txn;

// These cases are also built without that crate.
mod etcd_client {
    pub struct Compare;
}

pub fn build(compare: etcd_client::Compare) {
    let _ = txn! { if compare => delete "/k" };
}

fn main() {}
