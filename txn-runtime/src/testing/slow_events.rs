//! Tests the shared watch stream on a line that `MemoryKv` alone cannot imitate.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until, timeout};
use txn_core::error::Error;
use txn_core::keep_alive::Renewal;
use txn_core::key::Seal;
use txn_core::retry::Timeouts;

use super::memory::MemoryKv;
use crate::backend::Backend;
use crate::backend::driver::{Command, Driver, LeasedKeys, Reply, WatchMessage, WatchStream};
use crate::context::Context;
use crate::live::watch::watch;
use crate::txn;
use crate::wire::{Request, Response};

/// A line on which events take six of the default timeouts.
struct Narrow<T> {
    inner: T,
    /// Whether the answers to commands overtake them, as when etcd is slow to read its history.
    lets_answers_pass: bool,
    on_its_way: Option<(Reply, Instant)>,
}

impl Driver for Narrow<Arc<dyn Driver>> {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>> {
        self.inner.send(request)
    }

    fn grant(&self, seconds: u64) -> BoxFuture<'_, Result<i64, Error>> {
        self.inner.grant(seconds)
    }

    fn lease_keys(&self, lease: i64) -> BoxFuture<'_, Result<Option<LeasedKeys>, Error>> {
        self.inner.lease_keys(lease)
    }

    fn renew(&self, lease: i64) -> BoxFuture<'_, Result<Renewal, Error>> {
        self.inner.renew(lease)
    }

    fn revoke(&self, lease: i64) -> BoxFuture<'_, Result<(), Error>> {
        self.inner.revoke(lease)
    }

    fn open_watches(&self) -> BoxFuture<'_, Result<Box<dyn WatchStream>, Error>> {
        Box::pin(async {
            let inner = self.inner.open_watches().await?;
            Ok(Box::new(Narrow {
                inner,
                lets_answers_pass: self.lets_answers_pass,
                on_its_way: None,
            }) as Box<dyn WatchStream>)
        })
    }
}

impl WatchStream for Narrow<Box<dyn WatchStream>> {
    fn send(&mut self, command: Command) -> BoxFuture<'_, Result<(), Error>> {
        self.inner.send(command)
    }

    fn next(&mut self) -> BoxFuture<'_, Result<Reply, Error>> {
        Box::pin(async {
            if self.on_its_way.is_none() {
                let reply = self.inner.next().await?;
                let timeouts = if matches!(reply.news, WatchMessage::Events(..)) {
                    6
                } else {
                    0
                };
                self.on_its_way = Some((
                    reply,
                    Instant::now() + timeouts * Timeouts::default().timeout,
                ));
            }
            tokio::select! {
                biased;
                () = sleep_until(self.on_its_way.as_ref().unwrap().1) => Ok(self.on_its_way.take().unwrap().0),
                reply = self.inner.next(), if self.lets_answers_pass => reply,
            }
        })
    }
}

/// Resumes a watch that has missed one put, and gives the revision and `reset` of what it gets first.
async fn resume(lets_answers_pass: bool) -> Result<(i64, bool), Error> {
    let kv = MemoryKv::new();
    txn! { put "/k" = 1 }.commit(&kv).await?;
    txn! { put "/other" = 1 }.commit(&kv).await?;
    let line = Narrow {
        inner: kv.txn_driver(Seal),
        lets_answers_pass,
        on_its_way: None,
    };
    let mut watch = watch(&Context::new(Arc::new(line)), txn! { get "/k" }).after(1);
    let first = timeout(100 * Timeouts::default().timeout, watch.recv()).await;
    let changes = first.expect("the put never came")?;
    Ok((changes.revision.get(), changes.reset))
}

#[tokio::test(start_paused = true)]
async fn events_that_take_longer_than_a_check_arrive_in_the_end() {
    assert_eq!(resume(false).await.unwrap(), (2, false));
}

#[tokio::test(start_paused = true)]
async fn a_backlog_that_is_late_is_not_taken_to_be_empty() {
    assert_eq!(resume(true).await.unwrap(), (2, false));
}
