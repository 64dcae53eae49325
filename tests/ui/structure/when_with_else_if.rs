use txn_runtime::txn;

fn main() {
    let _ = txn! { when a { get "/a" } else if b { get "/b" } else { get "/c" } };
}
