use txn_runtime::txn;

pub fn build(entry: txn_runtime::Entry) {
    let _ = txn! { if "/k" modrev == entry.version };
}

fn main() {}
