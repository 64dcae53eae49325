//! One connection to one server, as a request sees it.

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Arg, AsyncConnectionConfig, Cmd, ConnectionInfo, Pipeline, RedisFuture, Value};
use txn_core::error::{Error, SetOutcome};

use crate::failure;
use crate::send::SendsOnce;

/// A connection that sends each command once. Timeouts are the caller's.
#[derive(Clone)]
pub(crate) struct Conn {
    inner: MultiplexedConnection,
    /// Whether each command follows an `ASKING`, which lets it into a slot that is being imported.
    is_asking: bool,
}

impl Conn {
    pub(crate) async fn open(info: &ConnectionInfo) -> Result<Conn, Error> {
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_connection_timeout(None);
        let client = redis::Client::open(info.clone()).map_err(failure::error)?;
        let inner = client
            .get_multiplexed_async_connection_with_config(&config)
            .await
            .map_err(|error| failure::error(error).into_not_executed())?;
        Ok(Conn {
            inner,
            is_asking: false,
        })
    }

    /// The same connection, with or without `ASKING`.
    pub(crate) fn asking(&self, is_asking: bool) -> Conn {
        Conn {
            inner: self.inner.clone(),
            is_asking,
        }
    }

    /// Sends `commands` in one piece, so that no other call's command can use up an `ASKING`.
    fn ask<'a, 'b>(
        &'a mut self,
        commands: impl Iterator<Item = &'b Cmd>,
    ) -> RedisFuture<'a, Vec<Value>> {
        let (mut all, mut is_wanted) = (redis::pipe(), Vec::new());
        let mut in_multi = false;
        for command in commands {
            // An `ASKING` covers one command, or all from `MULTI` to `EXEC`.
            if !in_multi {
                all.cmd("ASKING");
                is_wanted.push(false);
            }
            in_multi |= matches!(command.args_iter().next(), Some(Arg::Simple(b"MULTI")));
            all.add_command(command.clone());
            is_wanted.push(true);
        }
        Box::pin(async move {
            let replies = self.inner.req_packed_commands(&all, 0, all.len()).await?;
            let wanted = replies.into_iter().zip(is_wanted).filter(|(_, is)| *is);
            Ok(wanted.map(|(reply, _)| reply).collect())
        })
    }
}

impl ConnectionLike for Conn {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        if !self.is_asking {
            return self.inner.req_packed_command(command);
        }
        let replies = self.ask(std::iter::once(command));
        Box::pin(async { Ok(replies.await?.pop().unwrap_or(Value::Nil)) })
    }

    /// Our pipelines spell out `MULTI` and `EXEC`, so they always want every reply.
    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        if self.is_asking {
            self.ask(commands.cmd_iter())
        } else {
            self.inner.req_packed_commands(commands, offset, count)
        }
    }

    fn get_db(&self) -> i64 {
        self.inner.get_db()
    }
}

#[diagnostic::do_not_recommend]
impl SendsOnce for Conn {}
