use txn_runtime::keys;

keys! {
    enum Meta {
        #[shadows(Count)]
        User { name: String } = "/user/{name}" => String;
        #[shadows(User)]
        Count = "/user/count" => u64;
        #[shadows(Nobody)]
        A = "/a" => u64;
        #[shadows]
        B = "/b" => u64;
        #[shadows(User)]
        Users = "/user";
    }
}

fn main() {}
