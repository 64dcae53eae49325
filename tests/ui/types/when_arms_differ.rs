use txn_runtime::txn;

pub fn build(flag: bool) {
    let _ = txn! { when flag { get "/a" } else { count "/a" } };
}

fn main() {}
