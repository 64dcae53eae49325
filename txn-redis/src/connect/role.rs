//! What a server is, and the refusal of answers that come from a replica.
//!
//! A primary that is demoted keeps its connections, and goes on answering reads from old data. It
//! refuses only writes. So a request that may end without writing also asks for the server's role.

use redis::aio::ConnectionLike;
use redis::{FromRedisValue, InfoDict, Value};
use txn_core::error::{Error, ErrorKind, Outcome, SetOutcome, not_executed};

use super::conn::Conn;
use crate::failure;

/// A script that does nothing. Its first line declares that it may write, so a read-only replica refuses it.
const MAY_WRITE: &str = "#!lua flags=allow-oom\nreturn 1";

/// How a server was started.
pub(super) enum Mode {
    Standalone,
    Cluster,
    Sentinel,
}

/// Asks for the server's mode. One that does not say, such as a proxy, is taken for standalone.
pub(super) async fn mode(mut conn: Conn) -> Result<Mode, Error> {
    let info = send(redis::cmd("INFO").arg("server"), &mut conn).await?;
    let info = InfoDict::from_redis_value(info).ok();
    let mode = match info.and_then(|info| info.get("redis_mode").or(info.get("server_mode"))) {
        Some(mode) => Some(mode),
        None => hello("mode", &mut conn).await?,
    };
    Ok(match mode.as_deref() {
        Some("cluster") => Mode::Cluster,
        Some("sentinel") => Mode::Sentinel,
        _ => Mode::Standalone,
    })
}

/// Runs `request`, which uses `conn`, and asks for the role in the same round trip.
///
/// On a read-only replica the result is `Unavailable`, unless the request may have written
/// something. `wrote` tells that from its answer.
pub(super) async fn checked<T>(
    conn: Conn,
    wrote: impl Fn(&T) -> bool,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let (role, result) = tokio::join!(check(conn), request);
    let wrote_nothing = match &result {
        Ok(answer) => !wrote(answer),
        Err(error) => error.outcome() == Outcome::NotExecuted,
    };
    if wrote_nothing {
        role.map_err(Error::into_not_executed)?;
    }
    result
}

async fn check(mut conn: Conn) -> Result<(), Error> {
    if hello("role", &mut conn).await?.as_deref() != Some("replica") {
        return Ok(());
    }
    match send(redis::cmd("EVAL").arg(MAY_WRITE).arg(0), &mut conn).await? {
        Value::ServerError(_) => Err(not_executed(ErrorKind::Unavailable, failure::REPLICA)),
        _ => Ok(()),
    }
}

/// One field of the answer to `HELLO`. Unlike `ROLE` and `INFO`, that is open to every user, whatever
/// the ACL. A proxy may not know it.
async fn hello(field: &str, conn: &mut Conn) -> Result<Option<String>, Error> {
    let hello = send(&redis::cmd("HELLO"), conn).await?;
    let is_wanted =
        |name: &Value| matches!(name, Value::BulkString(name) if name == field.as_bytes());
    let found = hello
        .as_map_iter()
        .and_then(|mut fields| fields.find(|(name, _)| is_wanted(name)));
    Ok(found.and_then(|(_, value)| String::from_redis_value_ref(value).ok()))
}

/// The reply to `command`, even if that is an error.
async fn send(command: &redis::Cmd, conn: &mut Conn) -> Result<Value, Error> {
    conn.req_packed_command(command)
        .await
        .map_err(failure::error)
}
