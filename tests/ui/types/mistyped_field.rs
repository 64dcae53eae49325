use txn_runtime::txn;

fn main() {
    struct Job {
        id: u32,
    }
    let job = Job { id: 1 };
    let _ = txn! { get "/jobs/{job.idd}" };
}
