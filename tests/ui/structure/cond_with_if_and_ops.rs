use txn_runtime::cond;

fn main() {
    let _ = cond! { if "/k" absent => put "/k" = 1 };
}
