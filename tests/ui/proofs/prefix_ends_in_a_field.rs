use txn_runtime::txn;

fn main() {
    let _ = txn! { delete prefix "/db/{job.id}" };
}
