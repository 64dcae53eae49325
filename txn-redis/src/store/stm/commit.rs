//! An attempt's writes, between `MULTI` and `EXEC`.
//!
//! `SET` would replace a key of another type, and `EXEC` cannot be made to look first. So a small
//! commit first checks and watches the keys that it has not read, and then sends plain commands.
//! Watching many keys takes the server quadratic time, and plain commands cannot test a fence. A
//! large or fenced commit is therefore one script, which makes those checks itself.

use std::collections::{BTreeMap, BTreeSet};

use txn_core::error::{Error, ErrorKind};
use txn_core::error::{SetOutcome, bad_reply, not_executed};
use txn_core::write_set::Pending;

use redis::aio::MultiplexedConnection;
use redis::{Pipeline, Value};

use super::conflict;
use super::pool::Watched;
use super::watch::Watch;
use crate::cond::Cond;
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
    pub(crate) async fn commit(&mut self) -> Result<(), Error> {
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

    async fn commit_by_commands(&mut self) -> Result<(), Error> {
        let mut commands = redis::pipe();
        commands.cmd("MULTI");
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
        committed.map(drop).ok_or_else(conflict)
    }

    async fn commit_by_script(&mut self) -> Result<(), Error> {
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
        let (eval, read) = command::eval(&body, &write.reader);
        let mut commands = redis::pipe();
        commands.cmd("MULTI").add_command(eval).cmd("EXEC");

        let Watch { checkout, seen, .. } = &mut self.watch;
        if seen.is_empty() {
            // An idle connection may have broken. Finding that out with the write would be `Unknown`.
            checkout
                .read(Watched::Nothing, |_| async { Ok(()) })
                .await?;
        }
        seen.clear();
        let commit = |conn| async {
            let results = exec(&commands, conn).await?;
            let only = |mut results: Vec<Value>| read(results.pop().ok_or_else(bad_reply)?);
            results.map(only).transpose()
        };
        match checkout
            .send(commit)
            .await
            .map_err(Error::into_unknown_if_executed)?
        {
            Some(branch) if branch.succeeded() => Ok(()),
            Some(_) => Err(fenced(&fences)),
            None if self.fences.is_empty() => Err(conflict()),
            // A fence that fails ends the call, even though a read has changed too.
            None => {
                let fences = &fences;
                let test = |mut conn| async move { txn! { if fences }.commit(&mut conn).await };
                let held = checkout.read(Watched::Nothing, test).await?.succeeded();
                Err(if held { conflict() } else { fenced(fences) })
            }
        }
    }
}

/// Sends `commands`, from `MULTI` to `EXEC`. Gives the results of those between, or `None` if a
/// watched key had changed.
async fn exec(
    commands: &Pipeline,
    mut conn: MultiplexedConnection,
) -> Result<Option<Vec<Value>>, Error> {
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
