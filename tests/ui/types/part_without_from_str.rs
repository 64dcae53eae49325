use txn_runtime::keys;

keys! {
    enum Meta {
        Blob { id: Vec<u8> } = "/blob/{id}" => String;
    }
}

fn main() {}
