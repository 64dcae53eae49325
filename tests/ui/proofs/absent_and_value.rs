use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" absent && "/k" value != "v" => put "/k" = "v" };
}
