use txn_runtime::txn;

pub fn build(flag: bool) {
    let _ = txn! { match flag { true => { get "/a" }, false => { count "/a" } } };
}

fn main() {}
