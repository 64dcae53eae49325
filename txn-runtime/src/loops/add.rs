//! One add to a counter, as a run applies it.

use tokio::sync::oneshot;
use txn_core::codec::{self, BigEndian};
use txn_core::error::{Error, invalid};
use txn_core::printing::Literal;

use super::cas::Change;
use super::key_state::KeyState;

/// How a count is stored.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Text,
    BigEndian,
}

impl Format {
    pub(super) fn decode(self, key: &[u8], seen: &KeyState) -> Result<i64, Error> {
        let count = match self {
            Format::Text => seen.decode(key)?,
            Format::BigEndian => seen.decode(key)?.map(|BigEndian(count)| count),
        };
        Ok(count.unwrap_or(0))
    }

    fn encode(self, key: &[u8], count: i64) -> Result<Vec<u8>, Error> {
        match self {
            Format::Text => codec::encode(key, &count),
            Format::BigEndian => codec::encode(key, &BigEndian(count)),
        }
    }
}

/// One call of `Counter::add`.
pub(super) struct Add {
    delta: i64,
    format: Format,
    /// What it returns if its latest run goes through.
    count: Result<i64, Error>,
    reply: oneshot::Sender<Result<i64, Error>>,
}

impl Add {
    pub(super) fn new(
        delta: i64,
        format: Format,
        reply: oneshot::Sender<Result<i64, Error>>,
    ) -> Add {
        Add {
            delta,
            format,
            count: Ok(0),
            reply,
        }
    }

    pub(super) fn is_gone(&self) -> bool {
        self.reply.is_closed()
    }

    pub(super) fn apply(&mut self, key: &[u8], seen: &KeyState) -> Change {
        let overflow = || {
            invalid(format!(
                "adding {} to the counter {} would overflow",
                self.delta,
                Literal(key)
            ))
        };
        let sum = self
            .format
            .decode(key, seen)
            .and_then(|count| count.checked_add(self.delta).ok_or_else(overflow));
        let change;
        (self.count, change) =
            match sum.and_then(|count| Ok((count, self.format.encode(key, count)?))) {
                Ok((count, value)) => (Ok(count), Change::Put(value)),
                Err(error) => (Err(error), Change::Keep),
            };
        change
    }

    pub(super) fn end(self, result: Result<(), Error>) {
        let _ = self.reply.send(result.and(self.count));
    }
}
