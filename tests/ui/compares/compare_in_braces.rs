use txn_runtime::txn;

fn main() {
    let _ = txn! { if { "/a" exists || "/b" exists } && "/c" absent => put "/k" = 1 };
}
