//! Bank transfers by `stm`. However they race, no account goes below zero and the total holds.

mod common;

use tokio::task::JoinSet;
use txn_runtime::{BoxError, Error, Key, Store, key, txn};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |store| {
        let accounts =
            ["red", "green", "blue"].map(|name| Key::<u64>::from(key!("/accounts/{name}")));
        txn! { for account in &accounts { put account = 100 } }
            .commit(store)
            .await?;

        let mut transfers = JoinSet::new();
        for n in 0..12 {
            let (store, from, to) = (
                store.clone(),
                accounts[n % 2].clone(),
                accounts[n % 2 + 1].clone(),
            );
            transfers.spawn(async move { transfer(&store, &from, &to, 30).await });
        }
        let made = transfers
            .join_all()
            .await
            .into_iter()
            .collect::<Result<Vec<bool>, Error>>()?;
        println!(
            "{} of 12 transfers had the funds",
            made.into_iter().filter(|made| *made).count()
        );

        let balances = txn! { get prefix "/accounts/" as u64 }
            .commit(store)
            .await?;
        for account in &balances {
            println!("{} has {}", account.key_str()?, account.value);
        }
        assert_eq!(
            balances.iter().map(|account| account.value).sum::<u64>(),
            300
        );
        Ok(())
    })
    .await
}

/// Moves `amount`, unless `from` has too little.
async fn transfer(
    store: &Store,
    from: &Key<u64>,
    to: &Key<u64>,
    amount: u64,
) -> Result<bool, Error> {
    store
        .stm(async |tx| {
            let Some(left) = tx.get(from).await?.unwrap_or(0).checked_sub(amount) else {
                return Ok(false);
            };
            tx.put(from, left);
            tx.put(to, tx.get(to).await?.unwrap_or(0) + amount);
            Ok(true)
        })
        .await
}
