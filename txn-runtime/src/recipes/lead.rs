//! Leading for as long as there is work: campaign, run, and campaign again after each loss.

use std::time::Duration;

use tokio::time::timeout;

use super::guard::Guard;
use super::line::{Line, Rule};
use crate::common::branch::Branch;
use crate::common::error::{Error, ErrorKind, is_transient};
use crate::common::retry::pause_after_failure;
use crate::store::Store;
use crate::txn;

/// Runs a clone of `body` in each term that is won in `line`, until one returns.
pub(super) async fn lead<T, E: From<Error>>(
    store: &Store,
    line: Line,
    value: Vec<u8>,
    ttl: Duration,
    body: impl AsyncFnOnce(&Guard) -> Result<T, E> + Clone,
) -> Result<T, E> {
    loop {
        let campaign = async {
            let session = store.session(ttl).await?;
            let guard = session
                .acquire(line.clone(), Rule::Exclusive, value.clone())
                .await?;
            Ok::<_, Error>((session, guard))
        };
        match campaign.await {
            Ok((session, guard)) => {
                let run = body.clone();
                if let Some(result) = serve_term(store, &guard, run).await {
                    drop(guard);
                    // The lease expires by itself if etcd is out of reach for that long.
                    let _ = timeout(ttl, session.close()).await;
                    return result;
                }
            }
            Err(error) if is_transient(&error) || error.kind() == ErrorKind::LeaseNotFound => {}
            Err(error) => return Err(error.into()),
        }
        pause_after_failure().await;
    }
}

/// The result of `body`, or `None` if the lead was lost first.
async fn serve_term<T, E>(
    store: &Store,
    guard: &Guard,
    body: impl AsyncFnOnce(&Guard) -> Result<T, E>,
) -> Option<Result<T, E>> {
    let result = tokio::select! {
        biased;
        () = guard.lost() => return None,
        result = body(guard) => result,
    };
    if result.is_ok() {
        return Some(result);
    }
    // A fenced write can meet the loss before the guard's watch does. The body's error is then only
    // the news of that loss.
    let call = store.call();
    tokio::select! {
        biased;
        () = guard.lost() => None,
        held = call.read(txn! { if guard.held() }) => match held {
            Ok(Branch::Else(())) => None,
            Ok(Branch::Then(())) | Err(_) => Some(result),
        },
    }
}
