use txn_runtime::txn;

fn main() {
    let _ = txn! { revision, revision, revision, revision, revision, revision, revision, revision, revision, revision, revision, revision, revision, revision, revision, revision, revision };
}
