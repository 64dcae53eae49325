//! Finds out whether a stream's member still follows the cluster.
//!
//! A member that is cut off keeps its streams open and silent, which looks just like a quiet key.
//! So once every timeout we read the cluster's revision through a quorum, and ask the stream's
//! member for its own, with a *probe*. A member that is behind has half a timeout to catch up, and
//! the whole check has one and a half. So a cut-off member is given up within two and a half.
//!
//! The answer to a probe waits behind the reply before it. If that takes longer than a check, every
//! new stream would be given up before it had delivered it. So when streams keep falling silent
//! after they have begun to serve, each gets twice as long as the last.
//!
//! A member may also be a survivor of a cluster that has been replaced from a backup. If it is ahead
//! of the new cluster, that shows as a quorum read below what the member had shown before it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout};
use txn_core::error::{Error, timed_out};
use txn_core::key::range::Keys;
use txn_core::retry::{Backoff, Repeat, Timeouts};
use txn_core::task::sync::Signal;

use super::table::{Table, broken};
use crate::kv::Outgoing;
use crate::send::transport::Transport;
use crate::wire::{RangeRequest, Request, RequestOp};

/// How many reads may race for the cluster's revision. Each may have gone to a silent member.
const READS: u32 = 8;

/// How often the time for a probe's answer is doubled at most.
const MAX_DOUBLINGS: u32 = 4;

/// A linearizable `count` of `keys` at `revision`. 0 means now.
pub(super) fn count(Keys { key, range_end }: Keys, revision: i64) -> Outgoing {
    let count = RangeRequest {
        key,
        range_end,
        revision,
        count_only: true,
        ..RangeRequest::default()
    };
    Request {
        success: vec![RequestOp::Range(count)],
        ..Request::default()
    }
    .into()
}

/// A linearizable request that needs no permission. It is dearer, since it goes through Raft.
fn nothing() -> Outgoing {
    Request {
        success: vec![RequestOp::Txn(Request::default())],
        ..Request::default()
    }
    .into()
}

/// The revision of the cluster, as a quorum confirms it.
pub(super) async fn cluster_revision(
    table: &Signal<Table>,
    transport: &Transport,
) -> Result<i64, Error> {
    let (limit, key) = {
        let table = table.lock();
        (table.timeout, table.some_key())
    };
    let (budget, key) = (
        &Timeouts {
            timeout: limit,
            deadline: limit,
        }
        .start(),
        &key,
    );
    let read = |turn: u32| async move {
        if turn > 0 {
            sleep(limit / READS * turn).await;
        }
        let counted = || {
            transport.send(
                key.as_deref()
                    .map_or_else(nothing, |key| count(Keys::one(key), 0)),
            )
        };
        match transport.retry(budget, Repeat::Idempotent, counted).await {
            // One watch of a key that may not be read must not fail the others.
            Err(error) if !error.is_transient() => {
                transport
                    .retry(budget, Repeat::Idempotent, || transport.send(nothing()))
                    .await
            }
            answer => answer,
        }
    };
    let mut reads: FuturesUnordered<_> = (0..READS).map(read).collect();
    let mut first_failure = None;
    let first_answer = async {
        while let Some(answer) = reads.next().await {
            match answer {
                Err(error) if error.is_transient() => {
                    first_failure.get_or_insert(error);
                }
                answer => return Some(answer),
            }
        }
        None
    };
    match timeout(limit, first_answer).await {
        Ok(Some(answer)) => answer.map(|response| response.header.revision),
        _ => Err(first_failure.unwrap_or_else(|| timed_out(limit))),
    }
}

/// Checks the member against `revision`, and then again once every timeout, until a check fails.
pub(super) async fn check_for_ever(
    table: &Signal<Table>,
    transport: &Transport,
    revision: i64,
) -> Result<Infallible, Error> {
    check_member(table, revision, Instant::now()).await?;
    if table.lock().connection.member_revision > revision {
        revision_in_same_history(table, transport).await?;
    }
    table.update(|table| {
        table.connection.is_healthy = true;
        table.outage = None;
    });
    loop {
        // A store with a shorter timeout may subscribe meanwhile.
        let limit = table.lock().timeout;
        let _ = timeout(
            limit,
            table.wait_for(|table| (table.timeout < limit).then_some(())),
        )
        .await;
        table
            .wait_for(|table| table.idle_mark().is_none().then_some(()))
            .await;

        let began = Instant::now();
        let revision = revision_in_same_history(table, transport).await?;
        check_member(table, revision, began).await?;
        table.update(|table| {
            table.silences.store(0, Relaxed);
            table.connection.wants_audit = table.connection.has_stragglers;
        });
    }
}

pub(super) fn other_history() -> Error {
    broken("its member is ahead of the cluster, which must have been restored from a backup")
}

/// The revision of the cluster, unless the member has already shown a later one.
async fn revision_in_same_history(
    table: &Signal<Table>,
    transport: &Transport,
) -> Result<i64, Error> {
    let shown = table.lock().connection.member_revision;
    match cluster_revision(table, transport).await? {
        revision if revision < shown => Err(other_history()),
        revision => Ok(revision),
    }
}

/// Fails unless the member shows in time that it has reached `revision`.
async fn check_member(table: &Signal<Table>, revision: i64, began: Instant) -> Result<(), Error> {
    let (half, is_serving, silences) = {
        let table = table.lock();
        let silences = Arc::clone(&table.silences);
        (table.timeout / 2, table.connection.is_healthy, silences)
    };
    // No events can be in the way of a stream's first probe.
    let doublings = match is_serving {
        true => silences.load(Relaxed).saturating_sub(1).min(MAX_DOUBLINGS),
        false => 0,
    };
    let time_left = |since: Instant| {
        half.saturating_mul(3 << doublings)
            .saturating_sub(since.elapsed())
    };
    let silence = async {
        let mut heard = began;
        while !time_left(heard).is_zero() {
            sleep(time_left(heard)).await;
            heard = heard.max(table.lock().connection.last_reply.unwrap_or(heard));
        }
    };
    let has_reached = tokio::select! {
        biased;
        has_reached = probe(table, revision) => has_reached,
        () = silence => {
            silences.fetch_add(is_serving.into(), Relaxed);
            return Err(broken("its member is silent"));
        }
    };
    if has_reached {
        return Ok(());
    }
    timeout(half.min(time_left(began)), until_reached(table, revision))
        .await
        .map_err(|_| broken("its member has fallen behind the cluster"))
}

/// Probes the member until it has reached `revision`.
pub(super) async fn until_reached(table: &Signal<Table>, revision: i64) {
    let mut backoff = Backoff::RESEND;
    while !probe(table, revision).await {
        backoff.pause().await;
    }
}

/// Asks the member whether it has reached `revision`. A proxy does not say, and is trusted.
///
/// Only the answer to a probe that is sent after this call counts.
async fn probe(table: &Signal<Table>, revision: i64) -> bool {
    let earlier = table.update(|table| {
        table.connection.wants_probe = true;
        table.connection.probes_sent
    });
    let answer = |table: &mut Table| {
        let connection = &table.connection;
        (connection.probes_answered > earlier)
            .then_some(connection.probed_revision == 0 || connection.member_revision >= revision)
    };
    table.wait_for(answer).await
}
