//! `Kv` and `Backend` for one version of etcd-client, which is `etcd` here.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::timeout;
use txn_core::error::{Error, ErrorKind, Outcome, with_source};
use txn_core::keep_alive::Renewal;
use txn_core::key::Seal;

use super::convert::key_value;
use super::{etcd, quirks};
use crate::backend::Backend;
use crate::backend::driver::{
    Action, Change, Command, Driver, LeasedKeys, NO_KEYS, Reply, WatchMessage, WatchStream,
    send_with_own_leases,
};
use crate::backend::etcd_client::status::{self, Meaning};
use crate::kv::{Kv, Outgoing, Route};
use crate::txn::lower::add_witnesses;
use crate::wire::{Request, Response, encoded_len};

/// How long etcd has to end the stream of a renewal that it has answered.
const STREAM_END: Duration = Duration::from_secs(5);

/// Takes replies of any size.
impl Kv for etcd::Client {
    fn execute(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + Send {
        send(
            self.kv_client().max_decoding_message_size(usize::MAX),
            request,
        )
    }

    fn txn_route(&self, _: Seal) -> Route<'_> {
        Route::BACKEND
    }

    fn txn_send(
        &self,
        outgoing: Outgoing,
        _: Seal,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        send_with_own_leases(self, outgoing)
    }
}

/// Keeps the client's own limit on replies, which is 4 MiB unless you raised it.
impl Kv for etcd::KvClient {
    fn execute(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + Send {
        send(self.clone(), request)
    }

    fn txn_route(&self, _: Seal) -> Route<'_> {
        Route {
            limits_replies: true,
            ..Route::PLAIN
        }
    }
}

async fn send(mut client: etcd::KvClient, mut request: Request) -> Result<Response, Error> {
    // Only a request that was made by hand still lacks them.
    let witnesses = add_witnesses(&mut request);
    let len = encoded_len::of(&request);
    let reply = client.txn(request.into()).await;
    let mut response = Response::from(reply.map_err(|source| error_of_request(source, Some(len)))?);
    witnesses.strip(&mut response)?;
    Ok(response)
}

#[diagnostic::do_not_recommend]
impl Backend for etcd::Client {
    fn txn_driver(&self, _: Seal) -> Arc<dyn Driver> {
        Arc::new(self.clone())
    }
}

impl Driver for etcd::Client {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>> {
        Box::pin(self.execute(request))
    }

    fn log_in(&self) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(async { quirks::log_in(self).await.map_err(error) })
    }

    fn grant(&self, seconds: u64) -> BoxFuture<'_, Result<i64, Error>> {
        Box::pin(async move {
            let reply = self.lease_client().grant(seconds.cast_signed(), None).await;
            reply.map(|lease| lease.id()).map_err(error)
        })
    }

    fn lease_keys(&self, lease: i64) -> BoxFuture<'_, Result<Option<LeasedKeys>, Error>> {
        Box::pin(async move {
            let options = etcd::LeaseTimeToLiveOptions::new().with_keys();
            let reply = self.lease_client().time_to_live(lease, Some(options)).await;
            let found = reply.map_err(error)?.0;
            Ok((found.ttl >= 0).then_some(found.keys))
        })
    }

    /// Each renewal has a stream of its own, so that each may go to another member.
    fn renew(&self, lease: i64) -> BoxFuture<'_, Result<Renewal, Error>> {
        Box::pin(async move {
            match self.lease_client().keep_alive(lease).await {
                Ok((requests, mut replies)) => {
                    // etcd counts a stream that we drop as a failed request. So we close our half,
                    // and let it end its own.
                    drop(requests);
                    tokio::spawn(timeout(STREAM_END, async move {
                        replies.message().await.is_ok()
                    }));
                    Ok(Renewal::Confirmed)
                }
                Err(etcd::Error::LeaseKeepAliveError(why)) if why == "lease not found" => {
                    Ok(Renewal::Gone)
                }
                Err(failure) => Err(error(failure)),
            }
        })
    }

    fn revoke(&self, lease: i64) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            match self.lease_client().revoke(lease).await.map_err(error) {
                Err(error) if error.kind() != ErrorKind::LeaseNotFound => Err(error),
                _ => Ok(()),
            }
        })
    }

    fn open_watches(&self) -> BoxFuture<'_, Result<Box<dyn WatchStream>, Error>> {
        Box::pin(async move {
            // A backlog past the default limit would end the stream, and would on every retry.
            let client = self.watch_client().max_decoding_message_size(usize::MAX);
            // etcd-client opens a stream only with a first watch. An empty range leaves none behind.
            let options = etcd::WatchOptions::new().with_range(NO_KEYS.1);
            let watches = quirks::Watches::open(client, NO_KEYS.0, options)
                .await
                .map_err(error)?;
            Ok(Box::new(watches) as Box<dyn WatchStream>)
        })
    }
}

impl WatchStream for quirks::Watches {
    fn send(&mut self, command: Command) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            let sent = match command.0 {
                Action::Create {
                    keys,
                    start,
                    in_fragments,
                } => {
                    let mut options = etcd::WatchOptions::new()
                        .with_range(keys.range_end)
                        .with_start_revision(start);
                    if in_fragments {
                        options = options.with_fragment();
                    }
                    self.create(keys.key, options).await
                }
                Action::Cancel(id) => self.cancel(id).await,
            };
            sent.map_err(error)
        })
    }

    fn next(&mut self) -> BoxFuture<'_, Result<Reply, Error>> {
        Box::pin(async move {
            let ended = || etcd::Error::WatchError("the server ended the stream".to_owned());
            let message = self
                .message()
                .await
                .and_then(|message| message.ok_or_else(ended));
            message.map(watch_reply).map_err(error)
        })
    }
}

fn watch_reply(etcd::WatchResponse(reply): etcd::WatchResponse) -> Reply {
    let id = reply.watch_id;
    let news = match (reply.created, reply.canceled) {
        (true, true) => WatchMessage::Refused(reply.cancel_reason),
        (true, false) => WatchMessage::Created(id),
        _ if reply.compact_revision != 0 => WatchMessage::Compacted(id),
        (false, true) => WatchMessage::Cancelled(id),
        (false, false) => {
            let change = |event: etcd::proto::PbEvent| {
                let is_delete = event.r#type == etcd::EventType::Delete as i32;
                Some(Change {
                    entry: key_value(event.kv?),
                    is_delete,
                })
            };
            let changes = reply.events.into_iter().filter_map(change).collect();
            match reply.fragment {
                true => WatchMessage::Fragment(id, changes),
                false => WatchMessage::Events(id, changes),
            }
        }
    };
    Reply {
        revision: reply.header.map_or(0, |header| header.revision),
        news,
    }
}

/// Our error for one of etcd-client's.
pub(crate) fn error(source: etcd::Error) -> Error {
    error_of_request(source, None)
}

fn error_of_request(source: etcd::Error, request_len: Option<usize>) -> Error {
    let (kind, message) = match &source {
        etcd::Error::GRpcStatus(status) => {
            let Meaning {
                kind,
                outcome,
                words,
                hint,
            } = status::classify(status, request_len);
            let message = words.unwrap_or(status.message()).to_owned();
            return with_source(kind, outcome, message, Some(source.into())).with_hint(hint);
        }
        etcd::Error::IoError(_) | etcd::Error::TransportError(_) | etcd::Error::WatchError(_) => (
            ErrorKind::Unavailable,
            "the connection to etcd failed".to_owned(),
        ),
        _ => (ErrorKind::Other, source.to_string()),
    };
    with_source(kind, Outcome::Unknown, message, Some(source.into()))
}
