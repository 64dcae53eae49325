use txn_runtime::txn;

pub fn build() {
    let _ = txn! { get "/jobs/{id}" };
}

fn main() {}
