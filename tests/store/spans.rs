//! The `tracing` feature.

use std::io::{Read, Seek};

use support::{TestResult, etcd};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;
use txn_runtime::{Error, Store, txn};

use crate::TTL;

#[tokio::test]
async fn spans_have_counts_attempts_and_the_arm_but_no_value() -> TestResult {
    let (_etcd, client) = etcd().await;
    let mut log = tempfile::tempfile()?;
    let printer = tracing_subscriber::fmt::layer()
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(log.try_clone()?);
    // With one subscriber, a span first met on another test's thread would be switched off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _subscribed = tracing_subscriber::registry()
        .with(printer)
        .with(Targets::new().with_target("txn", tracing::Level::DEBUG))
        .set_default();

    let store = Store::new(client);
    let _ = txn! { if "/a" value == "secret" || "/b" exists => put "/k" = "secret" }
        .commit(&store)
        .await?;
    store
        .update("/k", |_: Option<String>| "secret".to_owned())
        .await?;
    store.counter("/n").add(1).await?;
    store
        .stm(async |tx| {
            tx.get::<String>("/k")
                .await
                .map(|old| tx.put("/copy", old.unwrap()))
        })
        .await?;
    let _guard = store
        .session(TTL)
        .await?
        .campaign("/election", "secret")
        .await?;
    let failed: Result<_, Error> = txn! { get "/k" as u8 }.commit(&store).await;
    assert!(failed.is_err());

    let mut text = String::new();
    log.rewind()?;
    log.read_to_string(&mut text)?;
    for expected in [
        r#"commit{compares=2 ops=3 arm="else"}"#,
        "update{attempts=1}",
        "add{adds=1 attempts=1}",
        "stm{reads=1 writes=1 attempts=1}",
        "lock{attempts=1}",
        "lock:commit{",
        "error=Decode outcome=Executed",
    ] {
        assert!(text.contains(expected), "no {expected} in:\n{text}");
    }
    assert!(!text.contains("secret"));
    Ok(())
}
