//! Sending commands and scripts.

use redis::aio::{ConnectionLike, ConnectionManager, MultiplexedConnection};
use redis::{Cmd, FromRedisValue, Pipeline, RedisResult, Value};

/// A connection that sends each command once.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot run a transaction",
    label = "expected a `MultiplexedConnection` or a `ConnectionManager`",
    note = "a cluster connection is not accepted, because it resends writes"
)]
pub trait Connection: ConnectionLike + Send {}

#[diagnostic::do_not_recommend]
impl Connection for MultiplexedConnection {}

#[diagnostic::do_not_recommend]
impl Connection for ConnectionManager {}

/// A Lua script. `redis::Script` would load a missing one and try again, which can miss twice.
pub struct Script {
    source: String,
    hashed: redis::Script,
}

impl Script {
    pub fn new(source: &str) -> Script {
        Script {
            source: source.to_owned(),
            hashed: redis::Script::new(source),
        }
    }

    /// Runs the script, with the `ARGV` that `arguments` adds.
    pub async fn run<T: FromRedisValue>(
        &self,
        keys: &[&[u8]],
        arguments: impl Fn(&mut Cmd),
        conn: &mut impl Connection,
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
    pub fn eval(&self, keys: &[&[u8]], arguments: impl Fn(&mut Cmd)) -> Cmd {
        call("EVAL", &self.source, keys, arguments)
    }
}

fn call(name: &str, script: &str, keys: &[&[u8]], arguments: impl Fn(&mut Cmd)) -> Cmd {
    let mut command = Cmd::with_capacity(16, 256);
    arguments(command.arg(name).arg(script).arg(keys.len()).arg(keys));
    command
}

/// Sends `commands`, and gives each one's reply, even if that is an error.
pub async fn replies(commands: &Pipeline, conn: &mut impl Connection) -> RedisResult<Vec<Value>> {
    conn.req_packed_commands(commands, 0, commands.len()).await
}
