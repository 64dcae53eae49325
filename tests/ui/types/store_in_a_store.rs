use txn_runtime::Store;

pub fn build(store: Store) -> Store {
    Store::new(store)
}

fn main() {}
