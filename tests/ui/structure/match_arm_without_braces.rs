use txn_runtime::txn;

fn main() {
    let _ = txn! { match n { 0 => get "/a", _ => { get "/b" } } };
}
