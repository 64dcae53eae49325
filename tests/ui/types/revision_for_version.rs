use txn_runtime::txn;

pub fn build(entry: txn_runtime::Entry) {
    let _ = txn! { if "/k" version == entry.mod_revision };
}

fn main() {}
