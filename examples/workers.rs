//! Workers as separate processes. One is killed in the middle of a job, and every job is still done once.
//! It starts a throw-away etcd.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use txn_runtime::testing::TestEtcd;
use txn_runtime::{BoxError, Store, txn};

const ORDERS: u64 = 30;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [endpoint, pace] => work(endpoint, pace).await,
        _ => supervise(TestEtcd::start().await?.endpoint()).await,
    }
}

/// A worker process. It invoices orders until the key `/stop` appears.
async fn work(endpoint: &str, pace: &str) -> Result<(), BoxError> {
    let store = Store::connect(endpoint).await?;
    let pace = Duration::from_millis(pace.parse()?);
    let worker = store.queue::<u64>("/invoices").worker().concurrency(4);
    let worker = worker.session_ttl(Duration::from_secs(2));
    let run = worker
        .until(store.wait(txn! { if "/stop" exists }))
        .run(async |job| {
            let order = job.value()?;
            println!("invoicing order {order}, attempt {}", job.attempt());
            tokio::time::sleep(pace).await;
            // The invoice and the job's removal are one step.
            job.ack_with(txn! { put "/invoiced/{order}" = job.attempt() })
                .await
        });
    Ok(run.await?)
}

async fn supervise(endpoint: &str) -> Result<(), BoxError> {
    let store = Store::connect(endpoint).await?;
    let queue = store.queue::<u64>("/invoices");
    for order in 0..ORDERS {
        queue.job(&order).id(order).push().await?;
    }

    let start = |pace: &str, output: Stdio| -> std::io::Result<Child> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([endpoint, pace]).stdout(output);
        command.kill_on_drop(true).spawn()
    };
    let mut slow = start("600000", Stdio::piped())?;
    let mut output = BufReader::new(slow.stdout.take().ok_or("no output")?).lines();
    let doing = output.next_line().await?.ok_or("the worker has ended")?;
    let others = [
        start("20", Stdio::inherit())?,
        start("20", Stdio::inherit())?,
    ];
    slow.kill().await?;
    println!("killed a worker that was {doing}");

    let all_done =
        txn! { if for order in 0..ORDERS { "/invoiced/{order}" exists } => put "/stop" = "" };
    store.wait(all_done).await?;
    for mut worker in others {
        assert!(worker.wait().await?.success());
    }
    let invoices = txn! { get prefix "/invoiced/" as u64 }
        .commit(&store)
        .await?;
    let retried = invoices.iter().filter(|invoice| invoice.value > 1).count();
    assert!(invoices.iter().all(|invoice| invoice.version.get() == 1));
    assert!(retried > 0 && queue.len().await? == 0);
    println!("all {ORDERS} orders were invoiced once, {retried} of them after a retry");
    Ok(())
}
