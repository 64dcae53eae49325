use txn_runtime::txn;

pub fn build(me: String) {
    let _ = txn! { put "/k" = me., get "/j" };
}

fn main() {}
