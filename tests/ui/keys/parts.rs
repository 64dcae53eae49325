use txn_runtime::keys;

keys! {
    enum Meta {
        Unused { tenant: u64, id: u64 } = "/a/{id}" => String;
        Unknown = "/b/{id}" => String;
        Misspelt { tenant: u64 } = "/c/{tenent}" => String;
        Twice { id: u64 } = "/d/{id}/{id}" => String;
        Adjacent { cell: String, uid: u32 } = "/e/{cell}{uid:010}" => String;
        TwoPaths { from: String, to: String } = "/f/{from..}/{to..}" => String;
        Borrowed { name: &str } = "/g/{name}" => String;
        Repeated { id: u64, id: u32 } = "/h/{id}" => String;
        Empty = "" => String;
    }
}

fn main() {}
