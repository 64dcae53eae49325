use txn_runtime::keys;

keys! {
    enum Meta {
        User { name: String } = "/user/{name}" => String;
        Count = "/user/count" => u64;
        Job { id: u64 } = "/job/{id:03}" => String;
        Run { job: u8, n: i8 } = "/job/{job}0{n}" => String;
    }
}

fn main() {}
