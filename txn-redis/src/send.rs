//! Sending commands, and what their errors say about a transaction.

use redis::aio::{ConnectionLike, ConnectionManager, MultiplexedConnection};
use redis::{Cmd, FromRedisValue, RedisError, RedisResult, ServerError};

use crate::shared::{Literal, described, doubtful, invalid};
use crate::{Error, ErrorKind, Outcome};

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
    source: &'static str,
    hashed: redis::Script,
}

impl Script {
    pub fn new(source: &'static str) -> Script {
        Script {
            source,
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
        let command = |name: &str, script: &str| {
            let mut command = Cmd::with_capacity(16, 256);
            arguments(command.arg(name).arg(script).arg(keys.len()).arg(keys));
            command
        };
        match command("EVALSHA", self.hashed.get_hash())
            .query_async(conn)
            .await
        {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                command("EVAL", self.source).query_async(conn).await
            }
            result => result,
        }
    }
}

/// The error for a key that holds a list, a hash or the like.
pub fn wrong_type(key: &[u8]) -> Error {
    invalid(format!(
        "{} holds a list, a hash or another type that is not a string",
        Literal(key)
    ))
}

/// [`error`], where `key_of` names the key of the command at each position of a pipeline.
pub fn keyed_error<'a>(
    source: RedisError,
    key_of: impl FnOnce(usize) -> Option<&'a [u8]>,
) -> Error {
    let wrong = refusal(&source).filter(|(_, reply)| reply.code() == "WRONGTYPE");
    wrong
        .and_then(|(position, _)| key_of(position))
        .map_or_else(|| error(source), wrong_type)
}

/// [`error`], for a pipeline from `MULTI` to `EXEC`. Only `EXECABORT` proves that none of it ran.
pub fn exec_error(source: RedisError) -> Error {
    let replies = source.clone().into_server_errors().unwrap_or_default();
    let aborted = replies.iter().any(|(_, reply)| reply.code() == "EXECABORT");
    if aborted {
        error(source)
    } else {
        doubtful(error(source))
    }
}

/// The server's first error reply, and its command's position.
fn refusal(source: &RedisError) -> Option<(usize, ServerError)> {
    source.clone().into_server_errors()?.first().cloned()
}

/// Our error for one of the `redis` crate's. Redis gives each of the listed refusals before a
/// script's first write, or not at all.
pub fn error(source: RedisError) -> Error {
    let reply = refusal(&source);
    let (code, text) = reply.as_ref().map_or(("", ""), |(_, reply)| {
        (reply.code(), reply.details().unwrap_or_default())
    });
    let refused = match code {
        "NOAUTH" | "NOPERM" | "WRONGPASS" => Some(ErrorKind::Auth),
        "ERR"
            if text.contains("ACL failure in script")
                || text.contains("user executing the script") =>
        {
            Some(ErrorKind::Auth)
        }
        "OOM" => Some(ErrorKind::NoSpace),
        "BUSY" | "LOADING" | "MASTERDOWN" | "MISCONF" | "NOREPLICAS" | "READONLY" => {
            Some(ErrorKind::Unavailable)
        }
        "ASK" | "CLUSTERDOWN" | "CROSSSLOT" | "EXECABORT" | "MOVED" => Some(ErrorKind::Other),
        _ if source.is_connection_refusal() => Some(ErrorKind::Unavailable),
        _ => match source.kind() {
            redis::ErrorKind::AuthenticationFailed => Some(ErrorKind::Auth),
            redis::ErrorKind::InvalidClientConfig => Some(ErrorKind::Invalid),
            _ => None,
        },
    };
    let (kind, outcome) = match refused {
        Some(kind) => (kind, Outcome::NotExecuted),
        None if source.is_timeout() => (ErrorKind::Timeout, Outcome::Unknown),
        None if source.is_io_error() => (ErrorKind::Unavailable, Outcome::Unknown),
        None => (ErrorKind::Other, Outcome::Unknown),
    };
    described(kind, outcome, source.to_string(), Some(source.into()))
}
