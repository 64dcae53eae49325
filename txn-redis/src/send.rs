//! Sending commands and scripts.

use redis::aio::{ConnectionLike, ConnectionManager, MultiplexedConnection};
use redis::{Cmd, FromRedisValue, Pipeline, RedisResult, Value};

/// A connection that sends each command once, and never again by itself. `commit` takes one.
pub trait SendsOnce: ConnectionLike + Clone + Send + Sync {}

#[diagnostic::do_not_recommend]
impl SendsOnce for MultiplexedConnection {}

#[diagnostic::do_not_recommend]
impl SendsOnce for ConnectionManager {}

/// A Lua script. `redis::Script` would load a missing one and try again, which can miss twice.
pub(crate) struct Script {
    source: String,
    hashed: redis::Script,
}

impl Script {
    pub(crate) fn new(source: &str) -> Script {
        Script {
            source: source.to_owned(),
            hashed: redis::Script::new(source),
        }
    }

    /// Runs the script, with the `ARGV` that `arguments` adds.
    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        keys: &[&[u8]],
        arguments: impl Fn(&mut Cmd),
        conn: &mut impl SendsOnce,
    ) -> RedisResult<T> {
        match call("EVALSHA", self.hashed.get_hash(), keys, &arguments)
            .query_async(conn)
            .await
        {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                self.eval(keys, arguments).query_async(conn).await
            }
            result => result,
        }
    }

    /// The command that runs the script whether or not the server knows it.
    pub(crate) fn eval(&self, keys: &[&[u8]], arguments: impl Fn(&mut Cmd)) -> Cmd {
        call("EVAL", &self.source, keys, arguments)
    }
}

fn call(name: &str, script: &str, keys: &[&[u8]], arguments: impl Fn(&mut Cmd)) -> Cmd {
    let mut command = Cmd::with_capacity(16, 256);
    arguments(command.arg(name).arg(script).arg(keys.len()).arg(keys));
    command
}

/// Sends `commands`, and gives each one's reply, even if that is an error.
pub(crate) async fn replies(
    commands: &Pipeline,
    conn: &mut impl SendsOnce,
) -> RedisResult<Vec<Value>> {
    conn.req_packed_commands(commands, 0, commands.len()).await
}
