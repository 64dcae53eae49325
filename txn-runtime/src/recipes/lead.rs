//! Leading for as long as there is work: campaign, run, and campaign again after each loss.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use txn_core::branch::Branch;
use txn_core::codec::{self, Encode};
use txn_core::error::{Error, ErrorKind};
use txn_core::key::AsKey;
use txn_core::retry::pause_after_failure;

use super::lock::guard::Guard;
use super::lock::line::{Line, Rule};
use super::lock::waiters::Lines;
use super::session::Session;
use crate::context::Context;
use crate::txn;

/// Does the work of `Store::lead`.
pub(crate) async fn lead<T, E: From<Error>>(
    context: &Context,
    lines: &Arc<Lines>,
    name: impl AsKey,
    value: impl Encode,
    ttl: Duration,
    body: impl AsyncFnOnce(&Guard) -> Result<T, E> + Clone,
) -> Result<T, E> {
    let line = Line::named(&context.namespace, &name)?;
    let value = codec::encode(&line.prefix, &value)?;
    loop {
        let campaign = async {
            let session = Session::start(context, Arc::clone(lines), ttl).await?;
            let guard = session
                .acquire(line.clone(), Rule::Exclusive, value.clone())
                .await?;
            Ok::<_, Error>((session, guard))
        };
        match campaign.await {
            Ok((session, guard)) => {
                let run = body.clone();
                if let Some(result) = serve_term(context, &guard, run).await {
                    drop(guard);
                    // The lease expires by itself if etcd is out of reach for that long.
                    let _ = timeout(ttl, session.close()).await;
                    return result;
                }
            }
            Err(error) if error.is_transient() || error.kind() == ErrorKind::LeaseNotFound => {}
            Err(error) => return Err(error.into()),
        }
        pause_after_failure().await;
    }
}

/// The result of `body`, or `None` if the lead was lost first.
async fn serve_term<T, E>(
    context: &Context,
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
    let call = context.call();
    tokio::select! {
        biased;
        () = guard.lost() => None,
        held = call.read(txn! { if guard.held() }) => match held {
            Ok(Branch::Else(())) => None,
            Ok(Branch::Then(())) | Err(_) => Some(result),
        },
    }
}
