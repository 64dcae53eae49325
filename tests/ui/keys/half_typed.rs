use txn_runtime::{keys, txn};

keys! {
    enum Meta {
        Comma = "/a" => u64,
        NoEnd { id: u64 } = "/b/{id}" => String
        NoType { id } = "/c/{id}" => String;
        NoPattern { id: u64 };
        NoValue = "/d" =>;
        Colon = "/e": String;
        Tuple(u64) = "/f" => String;
        Comma = "/g" => u64;
    }
}

keys! {
    Node { id: u32 } = "/node/{id}" => String;
}

fn main() {
    let _ = txn! { put Comma = 1, get prefix NoEnd::all(), get NoType::new("a"), get NoPattern::new(1) };
    let _ = Meta::parse("/a");
}
