//! Loops. Each run of a closure makes a new value, and the history keeps what it was made from.

use txn_runtime::{Error, Outcome};

use crate::history::{Fact, Id};
use crate::process::Process;

pub(crate) const COUNTER: &str = "/counter";

fn some_chain() -> String {
    format!("/data/chain/{}", fastrand::u8(..2))
}

enum Failure {
    Refused(Option<Id>),
    Store(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Store(error)
    }
}

pub(super) async fn update(process: &Process, id: Id) -> Result<bool, Error> {
    let (history, key, refuses) = (&process.history, some_chain(), fastrand::u8(..8) == 0);
    let change = |old| match refuses {
        true => Err(Failure::Refused(old)),
        false => Ok(Some(history.step(id, old))),
    };
    match process.store.try_update(key.clone(), change).await {
        Ok(value) => {
            let value = value.unwrap();
            history.note(id, Fact::Updated { key, value });
        }
        Err(Failure::Refused(value)) => history.note(id, Fact::Refused { key, value }),
        Err(Failure::Store(error)) => return Err(error),
    }
    Ok(!refuses)
}

pub(super) async fn stm(process: &Process, id: Id) -> Result<bool, Error> {
    let (history, key) = (&process.history, some_chain());
    let stm = process.store.stm(async |tx| {
        // A second read is at the revision of the first, which may be compacted by then.
        tx.get::<Id>("/data/unwritten").await?;
        let value = history.step(id, tx.get(&key).await?);
        tx.put(&key, value);
        Ok::<_, Error>(value)
    });
    let value = stm.await?;
    history.note(id, Fact::Updated { key, value });
    Ok(true)
}

pub(super) async fn add(process: &Process, id: Id) -> Result<bool, Error> {
    let added = process.store.counter(COUNTER).add(1).await;
    let count = added.inspect_err(|error| assert_ne!(error.outcome(), Outcome::Executed))?;
    process.history.note(id, Fact::Counted(count));
    Ok(true)
}
