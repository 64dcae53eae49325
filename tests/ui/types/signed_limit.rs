use txn_runtime::txn;

pub fn build(n: i64) {
    let _ = txn! { get prefix "/p/" limit n };
}

fn main() {}
