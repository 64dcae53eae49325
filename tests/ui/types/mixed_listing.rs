use txn_runtime::{Tx, keys, txn};

keys! {
    enum Meta {
        User { name: String } = "/user/{name}" => String;
        Login { user: String, id: u64 } = "/user/{user}/login/{id}" => u64;
        Tablet { cell: String, uid: u32 } = "/tablet/{cell}-{uid:010}" => String;
    }
}

pub fn build(tx: &mut Tx) {
    let _ = txn! { count prefix User::all() };
    let _ = txn! { get prefix User::all() limit 10 };
    let _ = txn! { delete prefix Tablet::by_cell("us") };
    let _ = txn! { if prefix User::all() absent };
    tx.delete_prefix(&User::all());
}

fn main() {}
