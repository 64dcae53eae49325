//! The task that connects to one member, and then keeps asking whether it serves.
//!
//! A *probe* is a linearizable read, as in `etcdctl endpoint health`. So it fails on a member that
//! is dead, frozen, cut off from the leader, or far behind. etcd checks permissions only after it
//! has heard from a quorum, so a refusal for those is as good as a reply.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{Client, ConnectOptions, GetOptions, ResponseHeader, Txn, TxnOp};
use tokio::time::{sleep, timeout};
use txn_core::error::{Error, ErrorKind, invalid, timed_out};
use txn_core::retry::Backoff;
use txn_core::task::sync::Signal;

use super::health::{ClusterId, Health, State};
use crate::backend::driver::Driver;
use crate::backend::etcd_client::error;

/// The time between the probes of a member that is well.
const INTERVAL: Duration = Duration::from_secs(1);

/// The shortest that a doubt makes that time.
const MIN_PAUSE: Duration = Duration::from_millis(100);

/// How long a probe may take. After a failure it is doubled, twice at most, for a slow line or login.
const PATIENCE: Duration = Duration::from_millis(1500);

pub(super) async fn run(health: Arc<Signal<Health>>, index: usize, options: ConnectOptions) {
    let (mut limit, mut backoff, mut client) = (PATIENCE, Backoff::PROBE, None);
    loop {
        let result = timeout(limit, probe(&health, index, &options, &mut client)).await;
        let result = result.unwrap_or_else(|_| Err(timed_out(limit)));
        let has_failed = result.is_err();
        health.update(|health| health.note_probe(index, result));
        if has_failed {
            limit = (2 * limit).min(4 * PATIENCE);
            backoff.pause().await;
            continue;
        }
        limit = PATIENCE;
        backoff = Backoff::PROBE;
        sleep(MIN_PAUSE).await;
        let is_doubted =
            |health: &mut Health| (health.members[index].state == State::Doubted).then_some(());
        let _ = timeout(INTERVAL - MIN_PAUSE, health.wait_for(is_doubted)).await;
    }
}

/// Gives the member's cluster, if it serves. The first probe that reaches it fills `known`.
async fn probe(
    health: &Signal<Health>,
    index: usize,
    options: &ConnectOptions,
    known: &mut Option<Client>,
) -> Result<Option<ClusterId>, Error> {
    let (endpoint, last_failure) = {
        let member = &health.lock().members[index];
        let failure = member.failure.as_ref();
        (member.endpoint.clone(), failure.map(Error::kind))
    };
    let client = match known {
        Some(client) if last_failure == Some(ErrorKind::Timeout) => {
            // After a restore, etcd may be silent only to the old token. If this fails, the read tells why.
            let _ = client.log_in().await;
            client
        }
        Some(client) => client,
        None => {
            let client = connect(&endpoint, options).await?;
            health.lock().members[index].connection = Some(Arc::new(client.clone()));
            known.insert(client)
        }
    };
    let count = TxnOp::get("health", Some(GetOptions::new().with_count_only()));
    match cluster_of(client, Txn::new().and_then([count])).await? {
        None => cluster_of(client, Txn::new()).await,
        cluster => Ok(cluster),
    }
}

/// Connects, and logs in if the options have a user.
async fn connect(endpoint: &str, options: &ConnectOptions) -> Result<Client, Error> {
    let client = Client::connect([endpoint], Some(options.clone())).await;
    let mut client = client.map_err(|source| refusal(endpoint, source))?;
    // etcd-client connects lazily. A member answers an empty request even without a quorum.
    cluster_of(&mut client, Txn::new()).await?;
    Ok(client)
}

/// The cluster that answers `request`. A refusal of the login or the role is an answer that names none.
async fn cluster_of(client: &mut Client, request: Txn) -> Result<Option<ClusterId>, Error> {
    match client.txn(request).await.map_err(error) {
        Ok(reply) => Ok(reply.header().map(ResponseHeader::cluster_id)),
        Err(error) if error.kind() == ErrorKind::Auth => Ok(None),
        Err(error) => Err(error),
    }
}

fn refusal(endpoint: &str, source: etcd_client::Error) -> Error {
    match source {
        etcd_client::Error::InvalidArgs(why)
            if why.starts_with("HTTPS URLs are only supported") =>
        {
            invalid(format!(
                "{endpoint} needs TLS; turn on txn-runtime's feature `tls`, or `tls-roots` to trust the system's certificates"
            ))
        }
        etcd_client::Error::InvalidArgs(why) => {
            invalid(format!("cannot connect to {endpoint}: {why}"))
        }
        source => error(source),
    }
}

/// Why a probe failed. etcd-client keeps the words of the system or of TLS out of its own `source()`.
pub(super) fn cause(failure: &Error) -> String {
    use std::error::Error as _;
    let beneath = match failure.source().and_then(|source| source.downcast_ref()) {
        Some(etcd_client::Error::GRpcStatus(status)) => status.source(),
        Some(etcd_client::Error::TransportError(transport)) => transport.source(),
        _ => None,
    };
    match std::iter::successors(beneath, |&error| error.source()).last() {
        Some(root) => root.to_string(),
        None => failure.message().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The features of a build are shared, so this is etcd-client's error as it is without TLS.
    #[test]
    fn https_without_tls_names_our_feature() {
        let why = r#"HTTPS URLs are only supported with one of the features "tls", "tls-ring" or "tls-aws-lc""#;
        let error = refusal(
            "https://a:1",
            etcd_client::Error::InvalidArgs(why.to_owned()),
        );
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains("txn-runtime's feature `tls`"));
    }
}
