use txn_runtime::txn;

pub fn build(id: u32) {
    let _ = txn! { get id };
}

fn main() {}
