//! A leader election. Each node leads for a moment and resigns, and the next takes over.

mod common;

use std::time::Duration;

use txn_runtime::{BoxError, Error, Store, key, txn};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |client, root| {
        let store = Store::new(client.clone());
        tokio::try_join!(
            node(&store, root, "node-1"),
            node(&store, root, "node-2"),
            node(&store, root, "node-3")
        )?;
        Ok(())
    })
    .await
}

async fn node(store: &Store, root: &str, me: &str) -> Result<(), Error> {
    let (session, election) = (
        store.session(Duration::from_secs(10)).await?,
        key!("{root..}/leader"),
    );
    let term = session.campaign(&election, me).await?;
    let lead = async {
        let seen = store
            .leader(&election)
            .await?
            .map(|leader| leader.decode::<String>())
            .transpose()?;
        let arm = txn! { if term.held() => put "{root..}/schedule" = me }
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
