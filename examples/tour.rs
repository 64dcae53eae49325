//! A tour of `txn!`. It prints each transaction, the arm that ran, and what that returned.

mod common;

use std::fmt::Debug;
use std::time::Duration;

use txn_runtime::Branch::{self, Else, Then};
use txn_runtime::etcd_client::Client;
use txn_runtime::{BoxError, Error, Output, Store, Txn, txn};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |client, root| {
        transactions(client, root).await?;
        waiting(client, root).await
    })
    .await
}

async fn transactions(client: &Client, root: &str) -> Result<(), BoxError> {
    let configured = txn! { put "{root..}/config" = "v1", put "{root..}/queue/1" = "resize", put "{root..}/queue/2" = "backup", revision };
    let configured = configured.commit(client).await?;

    println!("# An audit write that depends on whether a key exists");
    let audit = txn! { if "{root..}/config" exists => put "{root..}/audit" = "found"; else => put "{root..}/audit" = "missing" };
    let _ = show(client, audit).await?;

    println!("# Three compares at once");
    let deploy = txn! {
        if "{root..}/frozen" absent && "{root..}/config" modrev == configured && "{root..}/audit" value == "found"
        => put "{root..}/deployed" = true, revision
    };
    let _ = show(client, deploy).await?;

    println!("# A pure test, with no ops");
    let _ = show(client, txn! { if prefix "{root..}/queue/" absent }).await?;

    println!("# Create if absent, with a lease");
    let lease = client.lease_client().grant(10, None).await?.id();
    let _ = show(
        client,
        txn! { if "{root..}/alive" absent => put "{root..}/alive" = "node-1" lease lease },
    )
    .await?;

    println!("# A claim that returns the current holder");
    for me in ["node-1", "node-2"] {
        let claim = txn! { if "{root..}/owner" absent => put "{root..}/owner" = me; else => get "{root..}/owner" as String };
        if let Else(Some(holder)) = show(client, claim).await? {
            println!("{me} finds it held by {}\n", holder.value);
        }
    }

    println!("# Popping the head of a queue: a delete and a put together");
    let heads = txn! { get prefix "{root..}/queue/" as String order by key limit 1 }
        .commit(client)
        .await?;
    for head in heads {
        let pop = txn! { if head.key unchanged since head => delete head.key, put "{root..}/running" = head.value, count prefix "{root..}/queue/" };
        let _ = show(client, pop).await?;
    }

    println!("# A compare-and-swap on a value");
    let _ = show(
        client,
        txn! { if "{root..}/config" value == "v1" => put "{root..}/config" = "v2" },
    )
    .await?;

    println!(
        "# A retry loop on modrev. Its first guess is stale, and the `else` arm brings a fresh one"
    );
    txn! { put "{root..}/hits" = 41 }.commit(client).await?;
    let (mut hits, mut seen) = (0, 0);
    for _ in 0..10 {
        let swap = txn! { if "{root..}/hits" modrev == seen => put "{root..}/hits" = hits + 1; else => get "{root..}/hits" as u64 };
        match show(client, swap).await? {
            Then(()) => return Ok(()),
            Else(now) => {
                (hits, seen) = now.map_or((0, 0), |entry| (entry.value, entry.mod_revision.get()))
            }
        }
    }
    Err("ten attempts all lost".into())
}

async fn waiting(client: &Client, root: &str) -> Result<(), BoxError> {
    // The namespace puts `root` before every key.
    let store = Store::new(client.clone()).namespace(root);

    println!("# A transaction that waits until its condition holds, and then commits");
    let claim = txn! { if "/job" exists && "/worker" absent => put "/worker" = "node-1", get "/job" as String };
    println!("{claim:#}");
    let submit = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        println!("  ... it is waiting, and now somebody puts \"/job\"");
        txn! { put "/job" = "resize" }.commit(&store).await
    };
    let (job, ()) = tokio::try_join!(store.wait(claim), submit)?;
    println!("  -> {:?}\n", job.map(|job| job.value));

    println!("# A read that gives its output again after each change");
    let read = txn! { get "/config" as String, count prefix "/nodes/" };
    println!("{read:#}");
    let mut view = store.follow(read);
    let mut show_next = async || {
        let (config, nodes) = view.recv().await?;
        println!("  -> {:?}", (config.map(|config| config.value), nodes));
        Ok::<_, Error>(())
    };
    show_next().await?;
    for change in [
        txn! { put "/nodes/1" = "up" },
        txn! { put "/config" = "v3", put "/nodes/2" = "up" },
    ] {
        println!("  ... somebody commits: {change}");
        change.commit(&store).await?;
        show_next().await?;
    }
    Ok(())
}

async fn show<T: Output + Debug, E: Output + Debug>(
    client: &Client,
    txn: Txn<Branch<T, E>>,
) -> Result<Branch<T, E>, Error> {
    println!("{txn:#}");
    let arm = txn.commit(client).await?;
    println!("  -> {arm:?}\n");
    Ok(arm)
}
