use txn_runtime::txn;

pub fn build(ratio: f64) {
    let _ = txn! { put "/k" = ratio };
}

fn main() {}
