//! A fenced lock. A holder whose lease has ended cannot write, whatever it believes.

mod common;

use std::time::Duration;

use txn_runtime::{BoxError, Guard, txn};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |store| {
        let write = async |who: &str, guard: &Guard| {
            let arm = txn! { if guard.held() => put "/report" = who }
                .commit(store)
                .await?;
            println!(
                "{who} writes with token {}: {}",
                guard.token(),
                if arm.succeeded() { "done" } else { "fenced" }
            );
            Ok::<_, BoxError>(())
        };

        let first = store.session(Duration::from_secs(10)).await?;
        let stale = first.lock("/lock").await?;
        write("first", &stale).await?;

        println!("first's lease ends, as it would after a long pause");
        first.close().await?;
        let second = store.session(Duration::from_secs(10)).await?;
        let guard = second.lock("/lock").await?;
        write("second", &guard).await?;
        write("first", &stale).await?;

        guard.unlock().await?;
        Ok(second.close().await?)
    })
    .await
}
