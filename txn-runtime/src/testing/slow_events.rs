//! Tests the shared watch stream on a line that `MemoryKv` alone cannot imitate.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until};
use txn_core::error::Error;
use txn_core::keep_alive::Renewal;
use txn_core::key::Seal;
use txn_core::key::range::Keys;
use txn_core::retry::Timeouts;

use super::memory::MemoryKv;
use crate::backend::Backend;
use crate::backend::driver::{Command, Driver, LeasedKeys, Reply, WatchMessage, WatchStream};
use crate::send::transport::Transport;
use crate::txn;
use crate::watch::{Carrier, Hub};
use crate::wire::{Request, Response};

/// A line on which events take six of the default timeouts, and hold up all that follows them.
struct Narrow<T> {
    inner: T,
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
            sleep_until(self.on_its_way.as_ref().unwrap().1).await;
            Ok(self.on_its_way.take().unwrap().0)
        })
    }
}

#[tokio::test(start_paused = true)]
async fn events_that_take_longer_than_a_check_arrive_in_the_end() -> Result<(), Error> {
    let kv = MemoryKv::new();
    txn! { put "/k" = 1 }.commit(&kv).await?;
    let line = Narrow {
        inner: kv.txn_driver(Seal),
        on_its_way: None,
    };
    let hub = Hub::new(Arc::new(Transport::new(Arc::new(line))));
    for _ in 0..10 {
        let watch = hub
            .events(
                &Keys::one(b"/k"),
                1,
                Carrier::Own {
                    in_fragments: false,
                },
                &Timeouts::default().start(),
            )
            .await?;
        if watch.next().await.is_ok() {
            return Ok(());
        }
    }
    panic!("every stream was given up");
}
