use txn_runtime::txn;

fn main() {
    let _ = txn! { when a { get "/a" } else get "/b" };
}
