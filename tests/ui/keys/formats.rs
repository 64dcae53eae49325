use txn_runtime::keys;

type Id = u64;

keys! {
    enum Meta {
        Padded { name: String } = "/a/{name:>8}" => String;
        Debugged { id: u64 } = "/b/{id:?}" => String;
        Aliased { id: Id } = "/c/{id:x}" => String;
    }
}

fn main() {}
