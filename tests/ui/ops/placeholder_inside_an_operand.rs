use txn_runtime::txn;

fn main() {
    let _ = txn! { get &"/k/{id}" };
    let _ = txn! { for key in ["/a/{id}", "/b"] { delete key } };
    let _ = txn! { put "/k" = (if flag { "{job.id}" } else { "none" }) };
}
