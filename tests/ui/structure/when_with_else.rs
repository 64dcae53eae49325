use txn_runtime::txn;

fn main() {
    let _ = txn! { when flag { get "/a" } else { get "/b" } };
}
