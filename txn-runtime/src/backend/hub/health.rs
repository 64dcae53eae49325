//! Finds out whether a stream's member still follows the cluster.
//!
//! A member that is cut off keeps its streams open and silent, which looks just like a quiet key.
//! So once every timeout we read the cluster's revision through a quorum, and ask the stream's
//! member for its own. It has half a timeout to catch up. A cut-off member is thus given up within
//! two and a half timeouts: one until the check, one for the read, and that half.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

use super::table::{Table, broken};
use crate::backend::Transport;
use crate::common::error::{Error, ErrorKind, is_transient, timed_out};
use crate::common::key_range::Keys;
use crate::common::retry::{Limits, Repeat};
use crate::common::sync::Signal;
use crate::kv::Outgoing;
use crate::wire::{RangeRequest, Request, RequestOp};

/// How many reads may race for the cluster's revision. Each may have gone to a silent member.
const READS: u32 = 8;

/// The first pause between probes of a member that is behind. It doubles.
const FIRST_PROBE_PAUSE: Duration = Duration::from_millis(2);

/// A linearizable `count` of `keys`.
pub(super) fn count(Keys { key, range_end }: Keys) -> Outgoing {
    let count = RangeRequest {
        key,
        range_end,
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
        &Limits {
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
                    .map_or_else(nothing, |key| count(Keys::one(key))),
            )
        };
        match transport.retry(budget, Repeat::Idempotent, counted).await {
            Err(error) if error.kind() == ErrorKind::Auth => {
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
                Err(error) if is_transient(&error) => {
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
    mut revision: i64,
) -> Result<Infallible, Error> {
    loop {
        let limit = table.lock().timeout;
        let reached = timeout(limit / 2, member_reaches(table, revision)).await;
        reached.map_err(|_| broken("its member is silent, or has fallen behind the cluster"))?;
        table.update(|table| (table.connection.is_healthy, table.outage) = (true, None));
        // A store with a shorter timeout may subscribe meanwhile.
        let _ = timeout(
            limit,
            table.wait_for(|table| (table.timeout < limit).then_some(())),
        )
        .await;
        table
            .wait_for(|table| table.idle_mark().is_none().then_some(()))
            .await;
        revision = cluster_revision(table, transport).await?;
    }
}

async fn member_reaches(table: &Signal<Table>, revision: i64) {
    let mut pause = FIRST_PROBE_PAUSE;
    loop {
        let before = table.update(|table| {
            table.connection.wants_probe = true;
            table.connection.probes_answered
        });
        let has_reached = table.wait_for(|table| {
            let connection = &table.connection;
            match connection.member_revision {
                // Events that show a newer revision are as good as an answer, which may be behind them.
                Some(member) if member > revision => Some(true),
                member => (connection.probes_answered > before)
                    .then(|| member.is_none_or(|member| member >= revision)),
            }
        });
        if has_reached.await {
            return;
        }
        sleep(pause).await;
        pause = pause.saturating_mul(2);
    }
}
