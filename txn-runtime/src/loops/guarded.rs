//! The write that ends an attempt of a loop.

use txn_core::branch::Branch;
use txn_core::error::{Error, SetOutcome};

use crate::send::call::Call;
use crate::txn;
use crate::txn::ids::Revision;
use crate::txn::output::Output;
use crate::txn::{Cond, Txn};

/// What became of a loop's write.
pub(super) enum Commit<E> {
    Applied(Revision),
    /// The guard did not hold, and this is what the `else` arm read.
    Refused(E),
    /// Its reply was lost, and exactly-once has made sure that it did not run and never will.
    Void,
}

/// Runs a loop's `writes` if `guard` holds, and its `reads` if not.
pub(super) async fn commit_guarded<E: Output>(
    call: &Call,
    guard: Cond,
    writes: Txn<()>,
    reads: Txn<E>,
) -> Result<Commit<E>, Error> {
    let commit = txn! { if guard => run writes, revision; else => run reads };
    let ended = match &call.sender.markers {
        Some(markers) => Box::pin(markers.commit_or_void(call, commit)).await,
        None => commit.commit(call).await.map(Some),
    };
    Ok(match ended.map_err(Error::into_unknown_if_executed)? {
        Some(Branch::Then(((), revision))) => Commit::Applied(revision),
        Some(Branch::Else(found)) => Commit::Refused(found),
        None => Commit::Void,
    })
}
