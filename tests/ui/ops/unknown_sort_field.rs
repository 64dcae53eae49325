use txn_runtime::txn;

fn main() {
    let _ = txn! { get prefix "/p/" order by mod_revision };
}
