use txn_runtime::txn;

pub fn build(expected: Option<String>) {
    let _ = txn! { if "/k" value == expected };
}

fn main() {}
