pub fn build(store: txn_runtime::Store) {
    let _ = store.counter(txn_runtime::Key::<u64>::new("/n"));
}

fn main() {}
