use txn_runtime::txn;

pub fn build() {
    let _ = txn! { get "/k" as f64 };
}

fn main() {}
