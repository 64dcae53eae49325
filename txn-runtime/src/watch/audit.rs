//! Finds out whether a compaction has overtaken the watches that are at risk.
//!
//! A read at a watch's position fails if one has. If the read succeeds, all that the watch received
//! before it was sent is whole. One read of the lowest position usually answers for every watch.

use std::convert::Infallible;

use tokio::time::{Instant, sleep_until};
use txn_core::error::{Error, ErrorKind};
use txn_core::key::range::Keys;
use txn_core::retry::{Repeat, Timeouts, pause_after_failure};
use txn_core::task::sync::Signal;

use super::health;
use super::inbox::End;
use super::table::Table;
use crate::send::transport::Transport;

/// Audits the watches whenever the table asks for it. An error means that the stream is not to be trusted.
pub(super) async fn for_ever(
    table: &Signal<Table>,
    transport: &Transport,
) -> Result<Infallible, Error> {
    loop {
        let is_wanted = |table: &mut Table| {
            std::mem::take(&mut table.connection.wants_audit).then(|| table.claims())
        };
        let claims = table.wait_for(is_wanted).await;
        let (mut open, mut index) = (&claims[..], 0);
        while let Some(&(number, claim)) = open.get(index) {
            let Some(key) = table.lock().key_of(number) else {
                table.lock().connection.wants_audit = true;
                break;
            };
            match read_at(table, transport, &key, claim.position).await {
                Ok(()) => {
                    let lower = open.partition_point(|(_, other)| other.position < claim.position);
                    table.update(|table| table.uphold(&open[lower..]));
                    open = &open[..lower];
                }
                Err(error) if error.kind() == ErrorKind::Compacted => {
                    let lost = open.partition_point(|(_, other)| other.position <= claim.position);
                    for (number, _) in &open[..lost] {
                        table.update(|table| table.end(*number, End::Compacted));
                    }
                    open = &open[lost..];
                }
                Err(error) if error.kind() == ErrorKind::FutureRevision => {
                    return Err(health::other_history());
                }
                Err(error) if error.is_transient() => pause_after_failure().await,
                // The key may no longer be read. Its owner learns of that when it watches again.
                Err(_) => table.update(|table| table.end(number, End::Broken)),
            }
            // The rest is a binary search for the compacted revision.
            index = open.len() / 2;
        }
    }
}

async fn read_at(
    table: &Signal<Table>,
    transport: &Transport,
    key: &[u8],
    revision: i64,
) -> Result<(), Error> {
    let timeout = table.lock().timeout;
    let timeouts = Timeouts {
        timeout,
        deadline: timeout,
    };
    let read = || transport.send(health::count(Keys::one(key), revision));
    transport
        .retry(&timeouts.start(), Repeat::Idempotent, read)
        .await
        .map(drop)
}

/// While some watch is not in step, ends each round as soon as it can. Otherwise the probes of the
/// routine checks are enough.
pub(super) async fn end_rounds(table: &Signal<Table>) -> Infallible {
    loop {
        let due = |table: &mut Table| {
            let connection = &table.connection;
            connection.round.ends.filter(|_| connection.has_stragglers)
        };
        match table.wait_for(due).await {
            ends if Instant::now() < ends => sleep_until(ends).await,
            _ => health::until_reached(table, 0).await,
        }
    }
}
