use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" present && "/b" modrev = 1 && "/c" version == -1 => set "/k" = 1, get "/k" limit 2 };
}
