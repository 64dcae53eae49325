//! One client's way to the server, and what can go wrong on it.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use txn_core::error::{Error, ErrorKind, SetOutcome, not_executed, runtime_gone};
use txn_core::keep_alive::Renewal;
use txn_core::task::sync::Signal;

use super::admit;
use super::server::Server;
use crate::backend::driver::{Command, Driver, LeasedKeys, Reply, WatchStream};
use crate::txn::lower::writes;
use crate::wire::{Request, Response};

/// What a simulated network does to one request, or to one reply on a watch stream.
#[derive(Clone, Copy, Debug)]
pub struct Trip {
    /// How long the request takes to arrive, whether or not its sender still waits. `None` is never.
    pub there: Option<Duration>,
    /// How long the reply takes. `None` is never, and leaves a watch stream silent for good.
    pub back: Option<Duration>,
}

pub(super) type Network = Box<dyn Fn() -> Trip + Send + Sync>;

#[derive(Default)]
pub(super) struct Connection {
    pub(super) server: Arc<Signal<Server>>,
    pub(super) number: u64,
    pub(super) is_disconnected: AtomicBool,
    pub(super) loses_next_reply: AtomicBool,
    pub(super) network: Option<Network>,
}

fn disconnected() -> Error {
    not_executed(ErrorKind::Unavailable, "this `MemoryKv` is disconnected")
}

fn reply_lost() -> Error {
    not_executed(
        ErrorKind::Unavailable,
        "this `MemoryKv` has lost the reply, as `lose_next_reply` asked",
    )
    .into_unknown()
}

impl Connection {
    /// Has the server do `action`, unless a fault is in the way.
    pub(super) async fn call<R: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Server) -> R + Send + 'static,
    ) -> Result<R, Error> {
        if self.is_disconnected.load(SeqCst) {
            return Err(disconnected());
        }
        let Some(network) = &self.network else {
            return Ok(self.server.update(action));
        };
        let (Trip { there, back }, server) = (network(), Arc::clone(&self.server));
        let Some(there) = there else {
            return pending().await;
        };
        let arrival = tokio::spawn(async move {
            sleep(there).await;
            server.update(action)
        });
        let answer = arrival.await.map_err(|_| runtime_gone())?;
        let Some(back) = back else {
            return pending().await;
        };
        sleep(back).await;
        Ok(answer)
    }
}

impl Driver for Arc<Connection> {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>> {
        Box::pin(async move {
            let is_write = writes(&request.success) || writes(&request.failure);
            let run = move |server: &mut Server| {
                server.requests = server.requests.wrapping_add(1);
                admit::check(&request)?;
                server.act(|state| state.execute(&request))
            };
            let response = self.call(run).await??;
            if is_write && self.loses_next_reply.swap(false, SeqCst) {
                Err(reply_lost())
            } else {
                Ok(response)
            }
        })
    }

    fn grant(&self, seconds: u64) -> BoxFuture<'_, Result<i64, Error>> {
        Box::pin(self.call(move |server| server.grant(Duration::from_secs(seconds))))
    }

    fn lease_keys(&self, lease: i64) -> BoxFuture<'_, Result<Option<LeasedKeys>, Error>> {
        Box::pin(self.call(move |server| server.act(|state| state.keys_of(lease))))
    }

    fn renew(&self, lease: i64) -> BoxFuture<'_, Result<Renewal, Error>> {
        Box::pin(self.call(move |server| server.renew(lease)))
    }

    fn revoke(&self, lease: i64) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.call(move |server| server.revoke(lease)))
    }

    fn open_watches(&self) -> BoxFuture<'_, Result<Box<dyn WatchStream>, Error>> {
        Box::pin(async move {
            self.call(|_| ()).await?;
            let mut server = self.server.lock();
            // A `disconnect` since the call above has not seen this stream, and so cannot break it.
            if self.is_disconnected.load(SeqCst) {
                return Err(disconnected());
            }
            let number = server.open_stream(self.number);
            Ok(Box::new(Stream {
                connection: Arc::clone(self),
                number,
                on_their_way: VecDeque::new(),
                arrival: None,
            }) as Box<dyn WatchStream>)
        })
    }
}

struct Stream {
    connection: Arc<Connection>,
    number: u64,
    /// The replies that have left the server together. One at a time, they would fall ever further
    /// behind a busy store.
    on_their_way: VecDeque<Reply>,
    /// When they arrive. `None` is never.
    arrival: Option<Instant>,
}

impl Stream {
    /// The next reply that the server sends. Meanwhile it makes leases expire on time.
    async fn sent(&self) -> Result<Reply, Error> {
        let server = &self.connection.server;
        loop {
            let expiry = server.lock().next_expiry();
            let woken = server.wait_for(|server| {
                let Some((watches, _)) = server.stream(self.number) else {
                    return Some(Some(Err(disconnected())));
                };
                match watches.pop() {
                    Some(reply) => Some(Some(Ok(reply))),
                    None => (server.next_expiry() != expiry).then_some(None),
                }
            });
            let reply = match expiry {
                Some(expiry) => timeout_at(expiry, woken).await.unwrap_or(None),
                None => woken.await,
            };
            // Looking may have expired a lease, which other streams have to hear of.
            if server.lock().next_expiry() != expiry {
                server.update(|_| ());
            }
            if let Some(reply) = reply {
                return reply;
            }
        }
    }
}

impl WatchStream for Stream {
    fn send(&mut self, command: Command) -> BoxFuture<'_, Result<(), Error>> {
        let sent = self.connection.server.update(|server| {
            server
                .stream(self.number)
                .map(|(watches, state)| watches.obey(command.0, state))
        });
        Box::pin(std::future::ready(sent.ok_or_else(disconnected)))
    }

    fn next(&mut self) -> BoxFuture<'_, Result<Reply, Error>> {
        Box::pin(async move {
            if self.on_their_way.is_empty() {
                let reply = self.sent().await?;
                let Some(network) = &self.connection.network else {
                    return Ok(reply);
                };
                self.arrival = network().back.map(|back| Instant::now() + back);
                self.on_their_way.push_back(reply);
                if let Some(watches) = self.connection.server.lock().streams.get_mut(&self.number) {
                    self.on_their_way
                        .extend(std::iter::from_fn(|| watches.pop()));
                }
            }
            match self.arrival {
                Some(arrival) => sleep_until(arrival).await,
                None => pending().await,
            }
            self.on_their_way.pop_front().ok_or_else(disconnected)
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.connection.server.lock().streams.remove(&self.number);
    }
}
