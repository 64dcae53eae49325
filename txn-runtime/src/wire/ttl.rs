//! Puts with a `ttl`. etcd has no such thing, so each gets a lease just before it is sent.
//!
//! Until then the put is a *placeholder*: it has `ignore_lease`, and its `lease` is the time to
//! live in milliseconds. etcd refuses that pair, so a placeholder can never be stored by mistake.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::Instant;
use txn_core::error::{Error, ErrorKind, SetOutcome, not_executed};

use super::{PutRequest, Request, RequestOp};

/// How often a lease is granted anew, because its grant took longer than the slack.
const MAX_GRANTS: usize = 3;

/// The most seconds that are added for that. A longer wait was an outage, which the next grant will not meet.
const MAX_DELAY: u64 = 5;

/// The seconds that a lease is at least longer than its `ttl`, for the time between grant and put.
pub(crate) const SLACK: u64 = 1;

/// A lease, and the earliest moment at which it can expire.
#[derive(Clone, Copy)]
pub(crate) struct Granted {
    pub(crate) id: i64,
    pub(crate) expiry: Instant,
}

/// Makes `put` a placeholder that lives for `millis`, which is above zero.
pub(crate) fn set(put: &mut PutRequest, millis: i64) {
    (put.lease, put.ignore_lease) = (millis, true);
}

/// The time to live of `put`, if it is a placeholder.
#[inline]
pub(crate) fn of(put: &PutRequest) -> Option<Duration> {
    (put.ignore_lease && put.lease > 0).then(|| Duration::from_millis(put.lease.cast_unsigned()))
}

/// The whole seconds that cover `ttl`.
pub(crate) fn seconds(ttl: Duration) -> u64 {
    ttl.as_secs()
        .saturating_add(u64::from(ttl.subsec_nanos() > 0))
}

/// The placeholders of `request`, however deep, by their time to live in whole seconds.
fn placeholders(request: &mut Request) -> BTreeMap<u64, Vec<&mut PutRequest>> {
    fn collect<'a>(request: &'a mut Request, found: &mut BTreeMap<u64, Vec<&'a mut PutRequest>>) {
        for op in request.success.iter_mut().chain(&mut request.failure) {
            match op {
                RequestOp::Put(put) => {
                    if let Some(ttl) = of(put) {
                        found.entry(seconds(ttl)).or_default().push(put);
                    }
                }
                RequestOp::Txn(nested) => collect(nested, found),
                RequestOp::Range(_) | RequestOp::DeleteRange(_) => {}
            }
        }
    }
    let mut found = BTreeMap::new();
    collect(request, &mut found);
    found
}

/// Gives the placeholders of `request` leases that outlast their times to live, counted from now.
///
/// `lease` is given a time to live in seconds, and how many puts will share the lease, which is at
/// most `max_puts`.
pub(crate) async fn fill<F>(
    request: &mut Request,
    max_puts: usize,
    mut lease: impl FnMut(u64, usize) -> F,
) -> Result<(), Error>
where
    F: Future<Output = Result<Granted, Error>>,
{
    let mut by_ttl = placeholders(request);
    let mut groups = Vec::new();
    for (seconds, puts) in &mut by_ttl {
        groups.extend(puts.chunks_mut(max_puts).map(|puts| (*seconds, puts)));
    }
    // How many seconds the last round of grants took, if that was too long.
    let mut delay = 0;
    for _ in 0..MAX_GRANTS {
        let (began, mut grants) = (Instant::now(), Vec::new());
        for (seconds, puts) in &groups {
            grants.push(lease(*seconds + delay, puts.len()));
        }
        let leases = try_join_all(grants)
            .await
            .map_err(Error::into_not_executed)?;
        let now = Instant::now();
        let all_outlast = groups.iter().zip(&leases).all(|((_, puts), lease)| {
            puts.iter()
                .filter_map(|put| of(put))
                .all(|ttl| now + ttl <= lease.expiry)
        });
        if all_outlast {
            for ((_, puts), lease) in groups.into_iter().zip(leases) {
                for put in puts {
                    (put.lease, put.ignore_lease) = (lease.id, false);
                }
            }
            return Ok(());
        }
        delay = seconds(now - began).min(MAX_DELAY);
    }
    Err(not_executed(
        ErrorKind::Timeout,
        "etcd grants leases so slowly that a key would not have lived for its whole `ttl`",
    ))
}

/// Runs the request that grants a lease of `seconds`. The server's clock starts no earlier than ours.
pub(crate) async fn granted(
    seconds: u64,
    grant: impl Future<Output = Result<i64, Error>>,
) -> Result<Granted, Error> {
    let expiry = Instant::now() + Duration::from_secs(seconds);
    Ok(Granted {
        id: grant.await?,
        expiry,
    })
}
