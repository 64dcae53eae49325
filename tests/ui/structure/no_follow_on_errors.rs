use txn_runtime::{Branch, Error, Kv, txn};

async fn claim(kv: impl Kv) -> Result<usize, Error> {
    match txn! { if "/k" missing => put "/k" = 1; else => get "/k" }.commit(kv).await? {
        Branch::Then(()) => Ok(0),
        Branch::Else(entry) => Ok(entry.map_or(0, |entry| entry.value.len())),
    }
}

fn main() {
    let _ = claim(txn_runtime::testing::MemoryKv::new());
}
