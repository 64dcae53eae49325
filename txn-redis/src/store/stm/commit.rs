//! An attempt's writes, between `MULTI` and `EXEC`.
//!
//! `SET` would replace a key of another type, and `EXEC` cannot be made to look first. So a small
//! commit first checks and watches the keys that it has not read, and then sends plain commands.
//! Watching many keys takes the server quadratic time, and plain commands cannot test a fence. A
//! large or fenced commit is therefore one script, which makes those checks itself.

use std::collections::{BTreeMap, BTreeSet};

use redis::{Pipeline, Value};
use txn_core::error::{Error, ErrorKind, SetOutcome, bad_reply, not_executed};
use txn_core::write_set::Pending;

use super::pool::Watched;
use super::watch::{Watch, conflict};
use crate::cond::Cond;
use crate::connect::{Conn, Receipt};
use crate::{command, cond, failure, send, txn};

/// The most keys that a commit watches only to check their type.
const MAX_UNREAD: usize = 256;

/// An attempt whose closure has returned.
pub(crate) struct Attempt {
    pub watch: Watch,
    /// The first read that failed, or else the first value that could not be encoded.
    pub failure: Option<Error>,
    pub writes: BTreeMap<Vec<u8>, Pending>,
    pub fences: Vec<Cond>,
}

impl Attempt {
    /// Whether there is nothing to commit.
    pub(crate) fn only_reads(&self) -> bool {
        self.writes.is_empty() && self.fences.is_empty()
    }

    /// The keys that it read or wrote.
    pub(crate) fn keys(&self) -> BTreeSet<Vec<u8>> {
        self.watch
            .seen
            .keys()
            .chain(self.writes.keys())
            .cloned()
            .collect()
    }

    /// Writes all or nothing. The error is `Contended` if the attempt should run again.
    pub(crate) async fn commit(&mut self) -> Result<Receipt, Error> {
        let unread: Vec<&[u8]> = self
            .writes
            .keys()
            .filter(|key| !self.watch.seen.contains_key(*key))
            .map(Vec::as_slice)
            .collect();
        if !self.fences.is_empty() || unread.len() > MAX_UNREAD {
            return self.commit_by_script().await;
        }
        if !unread.is_empty() {
            self.watch.add(&unread).await?;
        }
        self.commit_by_commands().await
    }

    /// `MULTI`, and in a cluster a use of the anchor. `watch.rs` says why.
    fn begin(&self) -> Pipeline {
        let mut commands = redis::pipe();
        commands.cmd("MULTI");
        if let Some(anchor) = &self.watch.anchor
            && self.watch.checkout.client.directory.is_cluster()
        {
            commands.cmd("STRLEN").arg(anchor);
        }
        commands
    }

    async fn commit_by_commands(&mut self) -> Result<Receipt, Error> {
        let receipt = self.watch.checkout.prepare().await?;
        let mut commands = self.begin();
        for (key, write) in &self.writes {
            match write {
                Pending::Put(value) => commands.cmd("SET").arg(key).arg(value).arg("KEEPTTL"),
                Pending::Recreate(value) => commands.cmd("SET").arg(key).arg(value),
                Pending::Delete => commands.cmd("DEL").arg(key),
            };
        }
        commands.cmd("EXEC");
        let commit = |conn| async {
            let results = exec(&commands, conn).await?;
            let checked = results.map(|results| Value::Array(results).extract_error());
            // The other commands have run.
            let partly = |error| failure::error(error).into_unknown();
            checked.transpose().map_err(partly)
        };
        // `EXEC` ends the watches, whatever it answers.
        self.watch.seen.clear();
        let committed = self.watch.checkout.send(commit).await?;
        committed.map(|_| receipt).ok_or_else(conflict)
    }

    async fn commit_by_script(&mut self) -> Result<Receipt, Error> {
        let fences = cond! { for fence in &self.fences { fence } };
        let write = txn! {
            if fences => for (key, write) in &self.writes {
                match write {
                    Pending::Put(value) => { put key = value keep ttl },
                    Pending::Recreate(value) => { put key = value },
                    Pending::Delete => { delete key },
                }
            }
        };
        let body = write.plan.validate()?;
        let slot = self.watch.slot(command::keys(&body))?;
        let (eval, read) = command::eval(&body);
        let mut commands = self.begin();
        commands.add_command(eval).cmd("EXEC");

        let Watch { checkout, seen, .. } = &mut self.watch;
        if seen.is_empty() {
            // An idle connection may have broken. Finding that out with the write would be `Unknown`.
            let key = slot.and_then(|_| command::keys(&body).next());
            checkout
                .read(Watched::Nothing, slot, |conn| reach(key, conn))
                .await?;
        }
        let receipt = if self.writes.is_empty() {
            Receipt::default()
        } else {
            checkout.prepare().await?
        };
        seen.clear();
        let commit = |conn| async {
            let results = exec(&commands, conn).await?;
            let last = |mut results: Vec<Value>| {
                write
                    .reader
                    .read_all(&mut read(results.pop().ok_or_else(bad_reply)?)?)
            };
            results.map(last).transpose()
        };
        match checkout
            .send(commit)
            .await
            .map_err(Error::into_unknown_if_executed)?
        {
            Some(branch) if branch.succeeded() => Ok(receipt),
            Some(_) => Err(fenced(&fences)),
            None if self.fences.is_empty() => Err(conflict()),
            // A fence that fails ends the call, even though a read has changed too.
            None => {
                let fences = &fences;
                let test = |conn: Conn| async move { txn! { if fences }.commit(&conn).await };
                let held = checkout
                    .read(Watched::Nothing, slot, test)
                    .await?
                    .succeeded();
                Err(if held { conflict() } else { fenced(fences) })
            }
        }
    }
}

/// Asks about `key`, if there is one, so that a cluster's node says where it is.
async fn reach(key: Option<&[u8]>, mut conn: Conn) -> Result<(), Error> {
    let Some(key) = key else {
        return Ok(());
    };
    let answer = redis::cmd("STRLEN").arg(key).exec_async(&mut conn).await;
    answer.map_err(|error| failure::keyed_error(error, |_| Some(key)))
}

/// Sends `commands`, from `MULTI` to `EXEC`. Gives the results of those between, or `None` if a
/// watched key had changed.
async fn exec(commands: &Pipeline, mut conn: Conn) -> Result<Option<Vec<Value>>, Error> {
    let replies = send::replies(commands, &mut conn).await;
    let mut replies = replies.map_err(failure::error)?;
    let first_error = replies.iter().find_map(|reply| match reply {
        Value::ServerError(reply) => Some(failure::error(reply.clone().into())),
        _ => None,
    });
    let began = matches!(replies.first(), Some(Value::Okay));
    match (first_error, replies.pop()) {
        // An `EXEC` that fails has run nothing. A cluster fails it with `MOVED` and the like.
        (Some(error), Some(Value::ServerError(_))) if began => Err(error.into_not_executed()),
        // With no `MULTI` before them, the commands have run one by one.
        (Some(error), _) => Err(error.into_unknown()),
        (None, Some(Value::Nil)) => Ok(None),
        (None, Some(Value::Array(results))) => Ok(Some(results)),
        (None, _) => Err(bad_reply().into_unknown()),
    }
}

fn fenced(fences: &Cond) -> Error {
    not_executed(
        ErrorKind::Fenced,
        format!("the required condition `{fences}` does not hold"),
    )
}
