use txn_runtime::txn;

fn main() {
    let _ = txn! { for job in jobs { let key = job.key(); put key = 1 } };
}
