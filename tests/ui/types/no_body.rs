use txn_runtime::txn;

pub fn build() {
    let _ = txn! {};
}

fn main() {}
