use txn_runtime::txn;

pub fn build(id: u32) {
    let _ = txn! { if id exists };
}

fn main() {}
