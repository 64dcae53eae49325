//! A tour of `txn!`. It prints each transaction, the arm that ran, and what that returned.

mod common;

use std::fmt::Debug;
use std::time::Duration;

use txn_runtime::Branch::{self, Else, Then};
use txn_runtime::{BoxError, Error, Json, Output, Store, Txn, keys, txn};

keys! {
    enum Meta {
        Rows { tenant: u64, table: String } = "/t/{tenant}/rows/{table:%}" => u64;
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |store| {
        transactions(store).await?;
        waiting(store).await?;
        declared_keys(store).await?;
        records(store).await?;
        caches(store).await?;
        leading(store).await?;
        jobs(store).await
    })
    .await
}

async fn transactions(store: &Store) -> Result<(), BoxError> {
    let configured = txn! { put "/config" = "v1", put "/queue/1" = "resize", put "/queue/2" = "backup", revision };
    let configured = configured.commit(store).await?;

    println!("# An audit write that depends on whether a key exists");
    let audit =
        txn! { if "/config" exists => put "/audit" = "found"; else => put "/audit" = "missing" };
    let _ = show(store, audit).await?;

    println!("# Three compares at once");
    let deploy = txn! {
        if "/frozen" absent && "/config" modrev == configured && "/audit" value == "found"
        => put "/deployed" = true, revision
    };
    let _ = show(store, deploy).await?;

    println!("# A pure test, with no ops");
    let _ = show(store, txn! { if prefix "/queue/" absent }).await?;

    println!("# Create if absent, for as long as this process lives");
    let session = store.session(Duration::from_secs(10)).await?;
    let _ = show(
        store,
        txn! { if "/alive" absent => put "/alive" = "node-1" lease session },
    )
    .await?;

    println!("# A claim that returns the current holder");
    for me in ["node-1", "node-2"] {
        let claim =
            txn! { if "/owner" absent => put "/owner" = me; else => get "/owner" as String };
        if let Else(Some(holder)) = show(store, claim).await? {
            println!("{me} finds it held by {}\n", holder.value);
        }
    }

    println!("# Popping the head of a queue: a delete and a put together");
    let heads = txn! { get prefix "/queue/" as String order by key limit 1 }
        .commit(store)
        .await?;
    for head in heads {
        let pop = txn! { if head.key unchanged since head => delete head.key, put "/running" = head.value, count prefix "/queue/" };
        let _ = show(store, pop).await?;
    }

    println!("# A compare-and-swap on a value");
    let _ = show(
        store,
        txn! { if "/config" value == "v1" => put "/config" = "v2" },
    )
    .await?;

    println!(
        "# A retry loop on modrev. Its first guess is stale, and the `else` arm brings a fresh one"
    );
    txn! { put "/hits" = 41 }.commit(store).await?;
    let (mut hits, mut seen) = (0, 0);
    for _ in 0..10 {
        let swap = txn! { if "/hits" modrev == seen => put "/hits" = hits + 1; else => get "/hits" as u64 };
        match show(store, swap).await? {
            Then(()) => return Ok(()),
            Else(now) => {
                (hits, seen) = now.map_or((0, 0), |entry| (entry.value, entry.mod_revision.get()))
            }
        }
    }
    Err("ten attempts all lost".into())
}

async fn waiting(store: &Store) -> Result<(), BoxError> {
    println!("# A transaction that waits until its condition holds, and then commits");
    let claim = txn! { if "/job" exists && "/worker" absent => put "/worker" = "node-1", get "/job" as String };
    println!("{claim:#}");
    let submit = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        println!("  ... it is waiting, and now somebody puts \"/job\"");
        txn! { put "/job" = "resize" }.commit(store).await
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
        change.commit(store).await?;
        show_next().await?;
    }
    Ok(())
}

async fn declared_keys(store: &Store) -> Result<(), BoxError> {
    println!("\n# Declared keys. A name is escaped, and tenant 7's listing leaves out tenant 70");
    for key in [Rows::new(7, "sales/eu"), Rows::new(70, "sales")] {
        let rows = store.update(&key, |rows| rows.unwrap_or(0) + 5).await?;
        println!("  ... {key} is updated to {rows}");
    }
    for entry in txn! { get prefix Rows::by_tenant(7) }.commit(store).await? {
        println!("  -> {:?} has {} rows", entry.key, entry.value);
    }
    Ok(())
}

async fn records(store: &Store) -> Result<(), BoxError> {
    println!("\n# An update by a program that knows only `rows`. It keeps what a newer one wrote");
    #[derive(serde::Serialize, serde::Deserialize, Default)]
    struct Table {
        rows: u64,
    }

    let newer = r#"{"rows":1,"owner":"ann"}"#;
    println!("  ... a newer program stores {newer}");
    txn! { put "/table" = newer }.commit(store).await?;
    let add_row = |old: Option<Json<Table>>| {
        Json(Table {
            rows: old.unwrap_or_default().rows + 1,
        })
    };
    store.update("/table", add_row).await?;
    if let Some(stored) = txn! { get "/table" as String }.commit(store).await? {
        println!("  -> {}", stored.value);
    }
    Ok(())
}

async fn caches(store: &Store) -> Result<(), BoxError> {
    println!(
        "\n# Two local copies of one revision. A value that does not decode never looks missing"
    );
    let listings = txn! { get prefix "/web/ports/" as u16, get prefix "/web/hosts/" as String };
    let web = store.cache_all(listings).await?;
    let change = txn! { put "/web/hosts/eu" = "eu-1", put "/web/ports/eu" = 443, put "/web/ports/us" = "oops" };
    println!("  ... somebody commits: {change:#}");
    change.commit(store).await?;

    let (ports, hosts) = web.sync().await?;
    println!("  -> {} host and {} ports", hosts.len(), ports.len());
    for port in ports.iter() {
        match port {
            Ok(port) => println!("  -> {} is {}", port.key_str()?, port.value),
            Err(error) => println!("  -> {error}"),
        }
    }
    Ok(())
}

async fn leading(store: &Store) -> Result<(), BoxError> {
    println!("\n# A leader's write, which etcd makes only while it leads");
    let ttl = Duration::from_secs(10);
    let plan = async |leading: &txn_runtime::Guard| {
        let write = txn! { if leading.held() => put "/plan" = "mine" };
        println!("{write:#}");
        write.commit(store).await
    };
    println!(
        "  -> {:?}",
        store.lead("/election", "node-1", ttl, plan).await?
    );
    Ok(())
}

async fn jobs(store: &Store) -> Result<(), BoxError> {
    println!(
        "\n# A worker. The job that always fails is retried and then kept, and holds up nobody"
    );
    let pause = Duration::from_secs(1);
    let orders = store
        .queue::<u32>("/orders")
        .with_max_attempts(2)
        .with_backoff(pause, pause);
    for order in [0, 7, 7] {
        let is_new = orders.job(&order).id(order).push().await?;
        println!(
            "  ... order {order} is {}",
            if is_new { "queued" } else { "already there" }
        );
    }
    let drained = store.wait(txn! { if prefix "/orders/.queue/job/" absent });
    let bill = async |job: &txn_runtime::recipes::Job<u32>| -> Result<(), BoxError> {
        let order = job.value()?;
        println!("  ... order {order}, attempt {}", job.attempt());
        if order == 0 {
            return Err("there is no order 0".into());
        }
        Ok(job.ack_with(txn! { put "/billed/{order}" = true }).await?)
    };
    orders.worker().until(drained).run(bill).await?;
    println!("  -> {:?}", orders.stats().await?);
    let mut kept = orders.jobs();
    while let Some(job) = kept.recv().await? {
        println!(
            "  -> job {} is {:?}: {}",
            job.id,
            job.state,
            job.reason.unwrap_or_default()
        );
    }
    Ok(())
}

async fn show<T: Output + Debug, E: Output + Debug>(
    store: &Store,
    txn: Txn<Branch<T, E>>,
) -> Result<Branch<T, E>, Error> {
    println!("{txn:#}");
    let arm = txn.commit(store).await?;
    println!("  -> {arm:?}\n");
    Ok(arm)
}
