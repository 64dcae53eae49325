//! The `tracing` feature.

use std::fs::File;
use std::io::{Read, Seek};
use std::time::Duration;

use support::{TestResult, etcd, eventually, within};
use tracing::Dispatch;
use tracing::dispatcher::DefaultGuard;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;
use txn_runtime::{Error, ErrorKind, Outcome, Store, txn};

use crate::TTL;

/// What is traced on this thread, until it is dropped.
struct Log {
    file: File,
    _subscribed: DefaultGuard,
    _second: Dispatch,
}

impl Log {
    fn start() -> TestResult<Log> {
        let file = tempfile::tempfile()?;
        let printer = tracing_subscriber::fmt::layer()
            .with_span_events(FmtSpan::CLOSE)
            .with_writer(file.try_clone()?);
        // With one subscriber, a span first met on another test's thread would be switched off for all.
        let _second = Dispatch::new(tracing_subscriber::registry());
        let _subscribed = tracing_subscriber::registry()
            .with(printer)
            .with(Targets::new().with_target("txn", tracing::Level::DEBUG))
            .set_default();
        Ok(Log {
            file,
            _subscribed,
            _second,
        })
    }

    fn text(&mut self) -> String {
        let mut text = String::new();
        self.file.rewind().unwrap();
        self.file.read_to_string(&mut text).unwrap();
        text
    }
}

#[tokio::test]
async fn trouble_in_the_background_leaves_events() -> TestResult {
    let (etcd, client) = etcd().await;
    let mut log = Log::start()?;
    let store = Store::new(client).with_deadline(Duration::from_secs(1));
    let session = store.session(Duration::from_secs(3)).await?;
    txn! { put "/lock/by-hand" = "" }.commit(&store).await?;
    tokio::select! {
        _ = session.lock("/lock") => panic!("the lock is taken"),
        () = eventually("it warns", async || log.text().contains("behind a key with no lease")) => {}
    }

    drop(etcd);
    let outage = txn! { get "/k" }.commit(&store).await.unwrap_err();
    assert_eq!(outage.kind(), ErrorKind::Unavailable);
    within(session.lost()).await;
    let text = log.text();
    for expected in [
        "sending a request again error=Unavailable",
        "a renewal failed error=Unavailable",
        r#"was lost reason="no renewal was confirmed within its ttl""#,
    ] {
        assert!(text.contains(expected), "no {expected} in:\n{text}");
    }
    Ok(())
}

#[tokio::test]
async fn spans_have_counts_attempts_and_the_arm_but_no_value() -> TestResult {
    let (_etcd, client) = etcd().await;
    let mut log = Log::start()?;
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
    support::assert_fails(failed, ErrorKind::Decode, Outcome::Executed, "/k");

    let text = log.text();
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
