//! Serializable transactions that span several round trips, on `WATCH`, `MULTI` and `EXEC`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use redis::Value;
use tokio::sync::Mutex;

use super::pool::{Line, Pool};
use crate::shared::{
    Attempts, Budget, Buffer, Holds, Pending, bytes_of, decode, invalid, is_transient, refused,
    unwritten,
};
use crate::{AsKey, Decode, Encode, Error, ErrorKind, KeyFor, Outcome, failure};

/// One attempt of [`Store::stm`](crate::Store::stm). Reads see the keys as they all were at one
/// moment, plus the attempt's own writes, which are held back until it commits.
pub struct Tx {
    watch: Mutex<Watch>,
    buffer: Buffer,
}

/// The keys that an attempt is watching, and the connection that does so.
struct Watch {
    line: Line,
    seen: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// The first read that failed. The closure may have ignored it, but we do not.
    failure: Option<Error>,
}

/// Runs `body` until an attempt commits.
pub async fn run<T, E: From<Error>>(
    pool: &Arc<Pool>,
    budget: Budget,
    body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
) -> Result<T, E> {
    let mut attempts = Attempts::until(budget.deadline);
    let mut line = pool.line(budget, &attempts).await?;
    let mut outage = None;
    loop {
        attempts
            .begin()
            .await
            .map_err(|contended| outage.take().unwrap_or(contended))?;
        let watch = Mutex::new(Watch {
            line,
            seen: BTreeMap::new(),
            failure: None,
        });
        let mut tx = Tx {
            watch,
            buffer: Buffer::default(),
        };
        let answer = body.clone()(&mut tx).await;
        let mut watch = tx.watch.into_inner();
        let ended = match watch.failure.take().or(tx.buffer.failure) {
            Some(error) => Err(error),
            // What was read held at one moment of this call, so an error or a read needs no commit.
            None if answer.is_err() || tx.buffer.writes.is_empty() => Ok(()),
            None => watch.commit(&tx.buffer.writes).await,
        };
        line = watch.end().await;
        match ended {
            Err(error) if error.kind() == ErrorKind::Contended => outage = None,
            Err(error) if is_transient(&error) && error.outcome() == Outcome::NotExecuted => {
                outage = Some(error)
            }
            ended => {
                line.put_back();
                return answer.and_then(|answer| Ok(ended.map(|()| answer)?));
            }
        }
    }
}

fn conflict() -> Error {
    refused(
        ErrorKind::Contended,
        "a key that this attempt read has changed, so it will run again",
    )
}

impl Watch {
    /// Starts to watch `key`, and reads it.
    async fn read(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        if let Some(value) = self.seen.get(key) {
            return Ok(value.clone());
        }
        let mut commands = watching([key])?;
        // Redis has no snapshots. The earlier keys are read again, so that no closure sees a mix of states.
        commands
            .cmd("MGET")
            .arg(self.seen.keys().collect::<Vec<_>>())
            .arg(key);
        let sent = self.line.send(&commands, self.seen.is_empty(), |error| {
            failure::keyed_error(error, |_| Some(key))
        });
        let (mut values,): (Vec<Option<Vec<u8>>>,) = sent.await.map_err(unwritten)?;
        let value = values.pop().flatten();
        let consistent = self.seen.values().eq(&values);
        self.seen.insert(key.to_vec(), value.clone());
        if consistent {
            Ok(value)
        } else {
            Err(conflict())
        }
    }

    async fn commit(&mut self, writes: &BTreeMap<Vec<u8>, Pending>) -> Result<(), Error> {
        // `SET` would replace a key of another type, and `EXEC` cannot be made to look first.
        let unread: Vec<&[u8]> = writes
            .keys()
            .filter(|key| !self.seen.contains_key(*key))
            .map(Vec::as_slice)
            .collect();
        if !unread.is_empty() {
            let error =
                |error| failure::keyed_error(error, |position| unread.get(position / 2).copied());
            let (commands, first) = (watching(unread.iter().copied())?, self.seen.is_empty());
            self.line
                .send::<()>(&commands, first, error)
                .await
                .map_err(unwritten)?;
        }
        let mut commands = redis::pipe();
        commands.cmd("MULTI").ignore();
        for (key, write) in writes {
            match write {
                Pending::Put(value) => commands.cmd("SET").arg(key).arg(value).arg("KEEPTTL"),
                Pending::Recreate(value) => commands.cmd("SET").arg(key).arg(value),
                Pending::Delete => commands.cmd("DEL").arg(key),
            }
            .ignore();
        }
        // `EXEC` ends the watches, whatever it answers.
        self.seen.clear();
        match self
            .line
            .send(commands.cmd("EXEC"), false, failure::exec_error)
            .await?
        {
            (Value::Nil,) => Err(conflict()),
            _ => Ok(()),
        }
    }

    /// The line, with no key watched. If `UNWATCH` fails, the line has dropped its connection.
    async fn end(mut self) -> Line {
        if !self.seen.is_empty() {
            let _ = self
                .line
                .send::<()>(redis::pipe().cmd("UNWATCH"), false, failure::error)
                .await;
        }
        self.line
    }
}

/// Two commands for each key, which watch it and then fail unless it is a string.
fn watching<'a>(keys: impl IntoIterator<Item = &'a [u8]>) -> Result<redis::Pipeline, Error> {
    let mut commands = redis::pipe();
    for key in keys {
        if key.is_empty() {
            return Err(invalid("a key is empty"));
        }
        commands
            .cmd("WATCH")
            .arg(key)
            .ignore()
            .cmd("STRLEN")
            .arg(key)
            .ignore();
    }
    Ok(commands)
}

impl Tx {
    /// The value of `key`. Each new key also reads the attempt's earlier keys again.
    ///
    /// # Errors
    /// A value that is not a `V` is an error that you may handle. After any other, the attempt
    /// does not commit.
    pub async fn get<V: Decode>(&self, key: impl KeyFor<V>) -> Result<Option<V>, Error> {
        let key = bytes_of(&key).to_vec();
        if let Some(write) = self.buffer.writes.get(&key) {
            return write.decode(&key);
        }
        let mut watch = self.watch.lock().await;
        if let Some(error) = &watch.failure {
            return Err(error.clone());
        }
        let value = watch
            .read(&key)
            .await
            .inspect_err(|error| watch.failure = Some(error.clone()))?;
        value
            .map(|bytes| decode(&key, bytes, ""))
            .transpose()
            .map_err(unwritten)
    }

    /// Puts `value` at commit. If it cannot be encoded, the call fails. Any
    /// [`KeyFor<V>`](crate::KeyFor) will do as the key.
    pub fn put<V: Encode>(&mut self, key: impl AsKey + Holds<V>, value: V) {
        self.buffer.put(bytes_of(&key), &value);
    }

    /// Deletes `key` at commit.
    pub fn delete(&mut self, key: impl AsKey) {
        self.buffer.delete(bytes_of(&key));
    }
}

impl fmt::Debug for Tx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tx").finish_non_exhaustive()
    }
}
