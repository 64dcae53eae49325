//! `update` and `try_update`.

use std::sync::Arc;

use tokio::sync::mpsc;
use txn_core::codec::{self, Decode, Encode};
use txn_core::error::{Error, runtime_gone};
use txn_core::key::KeyFor;
use txn_core::retry::Attempts;
use txn_core::trace::Span;

use super::cas::{Cas, Change};
use super::combined::{self, CombinedCalls, Kind, Member, Message};
use super::key_state::KeyState;
use crate::context::Context;
use crate::send::call::Call;
use crate::send::sender::Sender;

/// The largest value that is combined with others. A larger one is written alone, because a later
/// call's value would replace it before etcd could refuse it as too large.
const MAX_COMBINED_BYTES: usize = 256 << 10;

/// Does the work of `Store::update`.
pub(crate) async fn update<V: Encode + Decode>(
    context: &Context,
    combined: &Arc<CombinedCalls>,
    key: impl KeyFor<V>,
    mut change: impl FnMut(Option<V>) -> V,
) -> Result<V, Error> {
    let key = context.namespace.full_key(&key)?;
    swap(&context.sender, combined, key, move |key, stored, old| {
        let new = change(old);
        Ok((Change::Put(codec::encode_over(key, stored, &new)?), new))
    })
    .await
}

/// Does the work of `Store::try_update`.
pub(crate) async fn try_update<V: Encode + Decode, E: From<Error>>(
    context: &Context,
    combined: &Arc<CombinedCalls>,
    key: impl KeyFor<V>,
    mut change: impl FnMut(Option<V>) -> Result<Option<V>, E>,
) -> Result<Option<V>, E> {
    let key = context.namespace.full_key(&key)?;
    swap(
        &context.sender,
        combined,
        key,
        move |key, stored, old| match change(old)? {
            Some(new) => Ok((
                Change::Put(codec::encode_over(key, stored, &new)?),
                Some(new),
            )),
            None => Ok((Change::Delete, None)),
        },
    )
    .await
}

/// Runs `change` together with other calls if batching is on, and otherwise alone. `change` is given
/// the full key, the stored bytes and their decoded value.
async fn swap<V: Decode, T, E: From<Error>>(
    sender: &Arc<Sender>,
    combined: &Arc<CombinedCalls>,
    key: Vec<u8>,
    mut change: impl FnMut(&[u8], Option<&[u8]>, Option<V>) -> Result<(Change, T), E>,
) -> Result<T, E> {
    let call = Call::start_loop(sender);
    let mut change = |seen: &KeyState| change(&key, seen.value.as_deref(), seen.decode(&key)?);
    if sender.batcher.is_some()
        && let Some(answer) = in_run(&call, combined, &key, &mut change).await?
    {
        return answer;
    }
    let (span, mut attempts) = (Span::update(), Attempts::default());
    let result = span
        .around(alone(&call, combined, &key, &mut attempts, change))
        .await;
    span.end(attempts.made(), &result);
    result?
}

/// Tries `change` until it goes through. The inner error is `change`'s own.
async fn alone<T, E>(
    call: &Call,
    combined: &CombinedCalls,
    key: &[u8],
    attempts: &mut Attempts,
    mut change: impl FnMut(&KeyState) -> Result<(Change, T), E>,
) -> Result<Result<T, E>, Error> {
    let mut permit = combined.turns.acquire(key, &call.budget).await?;
    let mut swap = Cas::begin(call, key, &mut permit, attempts).await?;
    loop {
        let seen = swap.basis().await?;
        let (change, answer) = match change(seen) {
            Ok(decided) => decided,
            Err(_) if swap.forget_if_remembered() => continue,
            Err(error) => return Ok(Err(error)),
        };
        if swap.commit(change).await?.is_break() {
            return Ok(Ok(answer));
        }
    }
}

/// Has `change` written together with other calls on the key (see [`combined`]). `None` if nothing
/// of it was written, and the call has to go on alone.
async fn in_run<T, E>(
    call: &Call,
    combined: &Arc<CombinedCalls>,
    key: &[u8],
    mut change: impl FnMut(&KeyState) -> Result<(Change, T), E>,
) -> Result<Option<Result<T, E>>, Error> {
    let (caller, mut messages) = mpsc::unbounded_channel();
    combined::join(
        &call.sender,
        combined,
        &Arc::from(key),
        Member {
            budget: call.budget.clone(),
            kind: Kind::Update(caller),
        },
    );
    let mut answer = None;
    loop {
        match messages.recv().await.ok_or_else(runtime_gone)? {
            Message::Apply(seen, reply) => {
                let decided;
                (decided, answer) = match change(&seen) {
                    Ok((Change::Put(value), _)) if value.len() > MAX_COMBINED_BYTES => {
                        return Ok(None);
                    }
                    Ok((decided, new)) => (decided, Some(Ok(new))),
                    Err(error) => (Change::Keep, Some(Err(error))),
                };
                let _ = reply.send(decided);
            }
            Message::Ended(result) => return result.map(|()| answer),
            Message::Dismissed => return Ok(None),
        }
    }
}
