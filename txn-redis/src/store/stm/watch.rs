//! An attempt's reads, which must all show one state of the server.
//!
//! Redis has no snapshots, so each new read also makes sure that no earlier one has changed. The
//! first few keys are simply read again. Doing that for all would take quadratic time, so for the
//! rest `CLIENT INFO` says whether a watched key was written. It does not show a key that has
//! expired and is not yet deleted, so keys with a TTL are read again too.
//!
//! In a cluster, a key that was missing can be made on the node to which its slot is migrating, where
//! our `WATCH` does not reach. A node refuses a request with a missing key of such a slot. So one key
//! that was missing, the *anchor*, goes along with each later request. If none was, any key that was
//! read is the anchor: on the importing node, it makes a request fail unless all its keys are there.

use std::collections::BTreeMap;

use redis::{FromRedisValue, Pipeline, Value};
use txn_core::error::{Error, ErrorKind, bad_reply, invalid, not_executed};

use super::pool::{Checkout, Watched};
use crate::connect::{Conn, Slot};
use crate::{failure, send};

/// How many keys an attempt may read. Each `WATCH` makes the server walk all the earlier ones.
const MAX_READS: usize = 10_000;

/// How many keys are read again whether or not they have a TTL.
const FEW: usize = 16;

/// What `PTTL` answers for a key that exists and has no TTL, and for a missing one.
const NEVER_EXPIRES: [Value; 2] = [Value::Int(-1), Value::Int(-2)];

/// The keys that an attempt is watching, and the connection that does so.
pub(crate) struct Watch {
    pub checkout: Checkout,
    pub seen: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// The first read that failed. The closure may have ignored it, but we do not.
    pub failure: Option<Error>,
    /// The first key that was missing, or else the first that was read.
    pub anchor: Option<Vec<u8>>,
    /// The keys that each later read gets again.
    reread: Vec<Vec<u8>>,
    /// False once the server has refused `CLIENT INFO`, as an ACL may. All keys are then read again.
    may_ask: bool,
}

impl Watch {
    pub(crate) fn new(checkout: Checkout) -> Watch {
        Watch {
            checkout,
            seen: BTreeMap::new(),
            failure: None,
            anchor: None,
            reread: Vec::new(),
            may_ask: true,
        }
    }

    /// Starts to watch `key`, and reads it.
    pub(crate) async fn read(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        if let Some(value) = self.seen.get(key) {
            return Ok(value.clone());
        }
        if self.seen.len() >= MAX_READS {
            return Err(invalid(format!(
                "an `stm` attempt may read at most {MAX_READS} keys; split it up"
            )));
        }
        let asks = self.may_ask && self.seen.len() >= FEW;
        let mut reply = self.fetch(key, asks).await?;
        if asks && reply.written.is_none() {
            self.may_ask = false;
            self.reread = self.seen.keys().cloned().collect();
            reply = self.fetch(key, false).await?;
        }
        let value = reply.values.pop().flatten();
        let earlier = self.reread.iter().filter_map(|key| self.seen.get(key));
        let consistent = reply.written != Some(true) && earlier.eq(&reply.values);
        let anchor_exists = |anchor| self.seen.get(anchor).is_some_and(Option::is_some);
        let is_anchor = self
            .anchor
            .as_ref()
            .is_none_or(|anchor| value.is_none() && anchor_exists(anchor));
        self.seen.insert(key.to_vec(), value.clone());
        if is_anchor {
            self.anchor = Some(key.to_vec());
        }
        if reply.may_expire || is_anchor {
            self.reread.push(key.to_vec());
        }
        if consistent {
            Ok(value)
        } else {
            Err(conflict())
        }
    }

    /// One round trip for a new `key`, which also `asks` for its TTL and for `CLIENT INFO`.
    async fn fetch(&mut self, key: &[u8], asks: bool) -> Result<Reply, Error> {
        let mut commands = watching([key])?;
        commands.cmd("MGET").arg(&self.reread).arg(key);
        if asks {
            commands.cmd("PTTL").arg(key).cmd("CLIENT").arg("INFO");
        }
        let fetch = |conn| Reply::to(&commands, key, conn);
        self.checkout
            .read(self.watched(), self.slot([key])?, fetch)
            .await
    }

    /// Watches `keys` without reading them, and fails unless each is a string or missing.
    pub(crate) async fn add(&mut self, keys: &[&[u8]]) -> Result<(), Error> {
        let commands = &watching(keys.iter().copied())?;
        let error = |error| failure::keyed_error(error, |position| keys.get(position / 2).copied());
        let watch = |mut conn| async move { commands.exec_async(&mut conn).await.map_err(error) };
        self.checkout
            .read(self.watched(), self.slot(keys.iter().copied())?, watch)
            .await
    }

    /// The slot of `keys`. It is an error if they are not in that of the keys read so far.
    pub(crate) fn slot<'a>(
        &'a self,
        keys: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Option<Slot>, Error> {
        let all = || self.anchor.as_deref().into_iter().chain(keys);
        self.checkout.client.directory.slot(all)
    }

    fn watched(&self) -> Watched {
        if self.seen.is_empty() {
            Watched::Nothing
        } else {
            Watched::Keys
        }
    }

    /// The checkout, with no key watched. If `UNWATCH` fails, the checkout has dropped its connection.
    pub(crate) async fn end(mut self) -> Checkout {
        if !self.seen.is_empty() {
            let unwatch = |mut conn: Conn| async move {
                redis::cmd("UNWATCH")
                    .exec_async(&mut conn)
                    .await
                    .map_err(failure::error)
            };
            let _ = self.checkout.send(unwatch).await;
        }
        self.checkout.put_back();
        self.checkout
    }
}

/// The error that restarts an attempt.
pub(crate) fn conflict() -> Error {
    not_executed(
        ErrorKind::Contended,
        "a key that this attempt read has changed, so it will run again",
    )
}

/// What [`Watch::fetch`] learns.
struct Reply {
    /// Of the keys that were read again, and last of the new key.
    values: Vec<Option<Vec<u8>>>,
    /// False only if the server said that the new key has no TTL.
    may_expire: bool,
    /// Whether a watched key has been written, if the server said.
    written: Option<bool>,
}

impl Reply {
    async fn to(commands: &Pipeline, key: &[u8], mut conn: Conn) -> Result<Reply, Error> {
        let replies = send::replies(commands, &mut conn).await;
        let mut replies = replies.map_err(failure::error)?.into_iter();
        let mut next = || {
            let reply = replies.next().ok_or_else(bad_reply)?.extract_error();
            reply.map_err(|error| failure::keyed_error(error, |_| Some(key)))
        };
        let (_watch, _strlen, values) = (next()?, next()?, next()?);
        let (ttl, info) = (replies.next(), replies.next());
        Ok(Reply {
            values: Vec::from_redis_value(values).map_err(|_| bad_reply())?,
            may_expire: !ttl.is_some_and(|ttl| NEVER_EXPIRES.contains(&ttl)),
            written: info.and_then(says_written),
        })
    }
}

/// Reads the reply to `CLIENT INFO`. The flag `d` means that `EXEC` would fail.
fn says_written(info: Value) -> Option<bool> {
    let info = String::from_redis_value(info).ok()?;
    let flags = info
        .split(' ')
        .find_map(|field| field.strip_prefix("flags="))?;
    Some(flags.contains('d'))
}

/// Two commands for each key, which watch it and then fail unless it is a string.
fn watching<'a>(keys: impl IntoIterator<Item = &'a [u8]>) -> Result<Pipeline, Error> {
    let mut commands = redis::pipe();
    for key in keys {
        if key.is_empty() {
            return Err(invalid("a key is empty"));
        }
        commands.cmd("WATCH").arg(key).cmd("STRLEN").arg(key);
    }
    Ok(commands)
}
