//! A leader election. Each node leads for a moment and resigns, and the next takes over.

mod common;

use std::time::Duration;

use txn_runtime::{BoxError, Error, Store, txn};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |store| {
        tokio::try_join!(
            node(store, "node-1"),
            node(store, "node-2"),
            node(store, "node-3")
        )?;
        Ok(())
    })
    .await
}

async fn node(store: &Store, me: &str) -> Result<(), Error> {
    let session = store.session(Duration::from_secs(10)).await?;
    let term = session.campaign("/leader", me).await?;
    let lead = async {
        let seen = store
            .leader("/leader")
            .await?
            .map(|leader| leader.decode::<String>())
            .transpose()?;
        let arm = txn! { if term.held() => put "/schedule" = me }
            .commit(store)
            .await?;
        println!(
            "{me} leads in term {}; observers see {seen:?}; its write went through: {}",
            term.token(),
            arm.succeeded()
        );
        Ok::<_, Error>(())
    };
    tokio::select! {
        led = lead => led?,
        () = term.lost() => println!("{me} was deposed"),
    }
    term.unlock().await?;
    session.close().await
}
