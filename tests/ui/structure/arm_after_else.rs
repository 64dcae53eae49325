use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" absent => (); else => get "/k"; else if "/j" absent => get "/j" };
}
