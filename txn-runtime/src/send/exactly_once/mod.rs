//! Exactly-once: finds out whether a write ran, after its reply was lost.
//!
//! Each write also puts a *marker*, a key that no other write has, and runs only while that is
//! absent. After a lost reply we *settle* the write, by racing it to create the marker:
//!
//! - If the write came first, it ran, and its marker says along which arms.
//! - If we came first, the write is *void*: a late copy finds the marker, and does nothing. One that
//!   is later than the marker's expiry finds no lease. So the transaction can be sent again.

pub(crate) mod names;
mod request;

use txn_core::branch::Branch;
use txn_core::error::{Error, ErrorKind, Outcome, SetOutcome, with_source};
use txn_core::retry::after;
use txn_core::trace::Span;

use super::call::Call;
use super::leases::{LeaseClass, may_be_revoked};
use crate::kv::Route;
use crate::meters;
use crate::txn;
use crate::txn::Txn;
use crate::txn::commit::Prepared;
use crate::txn::output::{Entry, Output};
use crate::wire::Response;
use crate::wire::namespace::Namespace;
use names::Markers;
use request::{Outline, VOID};

/// The most seconds that a marker is kept for settling, however long the deadline.
const MAX_WINDOW: u64 = 600;

/// What became of one marked request.
enum Resolution {
    Replied(Response),
    /// It ran, and this is all that can be known of its reply.
    Ran(Response),
    /// It did not run, and cannot any more. Sending it again is worth a try.
    Void,
}

impl Markers {
    /// Commits `txn` in `namespace`, and sends it again for as long as it turns out not to have run.
    pub(crate) async fn commit<R: Output>(
        &self,
        call: &Call,
        namespace: &Namespace,
        txn: Txn<R>,
    ) -> Result<R, Error> {
        let prepared = txn.prepare(marked_route(call, namespace))?;
        loop {
            if let Some(output) = self.attempt(call, &prepared).await? {
                return Ok(output);
            }
        }
    }

    /// Commits a loop's `txn`. `None` if it turned out not to have run: the loop then starts afresh.
    pub(crate) async fn commit_or_void<R: Output>(
        &self,
        call: &Call,
        txn: Txn<R>,
    ) -> Result<Option<R>, Error> {
        let prepared = txn.prepare(marked_route(call, &Namespace::Root))?;
        self.attempt(call, &prepared).await
    }

    async fn attempt<R: Output>(
        &self,
        call: &Call,
        prepared: &Prepared,
    ) -> Result<Option<R>, Error> {
        let span = Span::commit();
        span.count("compares", prepared.size.compares);
        span.count("ops", prepared.size.ops);
        let attempt = async {
            match self.send(call, prepared).await? {
                Resolution::Replied(response) => {
                    let mut parts = prepared.read(response)?;
                    span.arm(parts.first_condition());
                    R::read(&mut parts).map(Some)
                }
                Resolution::Ran(known) => read_known(prepared, known).map(Some),
                Resolution::Void => Ok(None),
            }
        };
        span.around(attempt)
            .await
            .inspect_err(|error| span.fail(error))
    }

    async fn send(&self, call: &Call, prepared: &Prepared) -> Result<Resolution, Error> {
        let prefix = self.prefix()?;
        if !prepared.size.writes {
            return prepared.send(call).await.map(Resolution::Replied);
        }
        request::check_deletes(&prepared.outgoing.request, prefix)?;
        match self.send_marked(call, prepared, prefix).await {
            // If it happens once the marker's lease is checked too, the missing lease is the user's.
            Err(error) if may_be_revoked(&error) => {
                call.sender.leases.doubt_all();
                self.send_marked(call, prepared, prefix).await
            }
            resolution => resolution,
        }
    }

    async fn send_marked(
        &self,
        call: &Call,
        prepared: &Prepared,
        prefix: &[u8],
    ) -> Result<Resolution, Error> {
        let lease = lease(call).await.map_err(Error::into_not_executed)?;
        let name = format!("{lease:x}-{:x}", call.sender.leases.unique_number());
        let marker = [prefix, name.as_bytes()].concat();
        let mut marked = prepared.clone();
        let outline = Outline::mark(&mut marked.outgoing.request, &marker, lease);

        let error = match marked.send(call).await {
            Ok(mut response) => {
                return outline
                    .unmark(&mut response)
                    .map(|()| Resolution::Replied(response));
            }
            Err(error) if error.outcome() == Outcome::NotExecuted => {
                return Err(error);
            }
            Err(error) => error,
        };
        match settle(call, &marker, lease).await {
            Ok(Some(marker)) => outline
                .recall(&marker.value, marker.mod_revision)
                .map(Resolution::Ran),
            Ok(None) if error.is_transient() && !call.budget.is_spent() => {
                meters::resend();
                Ok(Resolution::Void)
            }
            // No marker, so nothing was written. An arm that only reads may still have run.
            Ok(None) => Err(error.into_not_executed()),
            Err(why) => {
                Err(error.with_note(format_args!("settling it failed too: {}", why.message())))
            }
        }
    }
}

/// A lease for a marker, which outlasts `call`. It is never renewed, so the marker expires.
async fn lease(call: &Call) -> Result<i64, Error> {
    let window = call.sender.timeouts.deadline.as_secs().min(MAX_WINDOW) + 2;
    let class = LeaseClass {
        namespace: Namespace::Root,
        needed: window,
        granted: 2 * window,
    };
    let granted = call
        .sender
        .leases
        .lease(call.transport(), &call.budget, class, 1);
    Ok(granted.await?.id)
}

/// The [`Route`] of a transaction in `namespace` that will get a marker.
fn marked_route<'a>(call: &Call, namespace: &'a Namespace) -> Route<'a> {
    Route {
        namespace,
        adds_marker: true,
        ..call.transport().route
    }
}

/// Creates the marker unless the write has. Returns the write's marker, or `None` if the write is void.
async fn settle(call: &Call, marker: &[u8], lease: i64) -> Result<Option<Entry>, Error> {
    // A reply that is lost just before the deadline still gets the time of one request.
    let mut call = call.clone().idempotent();
    let timeouts = call.sender.timeouts;
    call.budget.deadline = call
        .budget
        .deadline
        .max(after(timeouts.timeout.min(timeouts.deadline)));
    let claim = txn! { if marker absent => put marker = VOID lease lease; else => get marker };
    Ok(match claim.commit(call).await? {
        Branch::Else(entry) => entry.filter(|entry| entry.value != VOID.as_bytes()),
        Branch::Then(()) => None,
    })
}

/// The output of a transaction that ran, if it needs nothing that was lost with the reply.
fn read_known<R: Output>(prepared: &Prepared, known: Response) -> Result<R, Error> {
    let revision = known.header.revision;
    match prepared.read(known) {
        Ok(mut parts) if !parts.has_replies() => R::read(&mut parts),
        _ => {
            let message = format!(
                "the transaction ran at revision {revision}, but its reply was lost, and its output with it"
            );
            Err(with_source(
                ErrorKind::Unavailable,
                Outcome::Executed,
                message,
                None,
            ))
        }
    }
}
