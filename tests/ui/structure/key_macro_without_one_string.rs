use txn_runtime::key;

fn main() {
    let _ = key!("/row/{}", id);
    let _ = key!(name);
    let _ = key!("");
}
