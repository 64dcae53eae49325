use std::time::Duration;

use txn_runtime::{Error, Store, Tx, txn};

async fn announce(store: Store, tx: &mut Tx, ttl: Duration) -> Result<(), Error> {
    let _ = txn! { put "/k" = "v" lease store.session(ttl).await? };
    let _ = txn! { put "/k" = "v" lease &store.session(ttl).await.unwrap() };
    let _ = txn! { put "/k" = "v" lease store.session(ttl).await.ok() };
    let _ = txn! { put "/k" = "v" lease store.session(ttl).await?.id() };
    tx.put_leased("/k", "v", store.session(ttl).await?);
    Ok(())
}

fn main() {}
