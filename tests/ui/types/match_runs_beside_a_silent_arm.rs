use txn_runtime::txn;

pub fn build(read: Option<txn_runtime::Txn<u64>>) {
    let _ = txn! { match read { Some(read) => { run read } None => {} } };
}

fn main() {}
