//! A counter that hands out ticket numbers, each exactly once.

mod common;

use tokio::task::JoinSet;
use txn_runtime::{BoxError, Error};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |store| {
        // With markers, an add whose reply is lost finds out for itself whether it counted.
        let store = store.clone().with_exactly_once("/markers/");
        let tickets = store.counter("/tickets");

        let mut buyers = JoinSet::new();
        for _ in 0..20 {
            let tickets = tickets.clone();
            buyers.spawn(async move { tickets.add(1).await });
        }
        let numbers = buyers
            .join_all()
            .await
            .into_iter()
            .collect::<Result<Vec<i64>, Error>>()?;
        println!("20 tasks drew {numbers:?}");
        println!("the counter stands at {}", tickets.get().await?);
        Ok(())
    })
    .await
}
