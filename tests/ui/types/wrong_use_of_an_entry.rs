use txn_runtime::{keys, txn};

keys! {
    enum Meta {
        Tenant { id: u64 } = "/t/{id}";
        Node { id: u32 } = "/node/{id}" => u64;
    }
}

pub fn build() {
    let _ = txn! { get Tenant::new(7) };
    let _ = txn! { put Tenant::new(7) = 1 };
    let _ = txn! { put Node::new(7) = "text" };
    let _ = txn! { get Node::all() };
    let _ = txn! { get prefix Node::all() as String };
}

fn main() {}
