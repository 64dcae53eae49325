//! Refuses answers that come from a replica.
//!
//! A primary that is demoted keeps its connections, and goes on answering reads from old data. It
//! refuses only writes. So a request that may end without writing also asks for the server's role.

use txn_core::error::{Error, ErrorKind, Outcome};
use txn_core::error::{SetOutcome, not_executed};

use redis::Value;
use redis::aio::MultiplexedConnection;

use crate::failure;

/// A script that does nothing. Its first line declares that it may write, so a read-only replica refuses it.
const MAY_WRITE: &str = "#!lua flags=allow-oom\nreturn 1";

/// Runs `request` on `conn`, and asks for the role in the same round trip.
///
/// On a read-only replica the result is `Unavailable`, unless the request may have written
/// something. `wrote` tells that from its answer.
pub(crate) async fn checked<T, F: Future<Output = Result<T, Error>>>(
    conn: MultiplexedConnection,
    wrote: fn(&T) -> bool,
    request: impl FnOnce(MultiplexedConnection) -> F,
) -> Result<T, Error> {
    let (role, result) = tokio::join!(check(conn.clone()), request(conn));
    let wrote_nothing = match &result {
        Ok(answer) => !wrote(answer),
        Err(error) => error.outcome() == Outcome::NotExecuted,
    };
    if wrote_nothing {
        role.map_err(Error::into_not_executed)?;
    }
    result
}

async fn check(mut conn: MultiplexedConnection) -> Result<(), Error> {
    // Unlike `ROLE` and `INFO`, `HELLO` is open to every user, whatever the ACL.
    let hello = conn.send_packed_command(&redis::cmd("HELLO")).await;
    if !says_replica(&hello.map_err(failure::error)?) {
        return Ok(());
    }
    let probe = conn
        .send_packed_command(redis::cmd("EVAL").arg(MAY_WRITE).arg(0))
        .await;
    match probe.map_err(failure::error)? {
        Value::ServerError(_) => Err(not_executed(ErrorKind::Unavailable, failure::REPLICA)),
        _ => Ok(()),
    }
}

/// A proxy that does not know `HELLO` answers with an error, and is taken for a primary.
fn says_replica(hello: &Value) -> bool {
    let is =
        |value: &Value, word: &[u8]| matches!(value, Value::BulkString(bytes) if bytes == word);
    hello.as_map_iter().is_some_and(|mut fields| {
        fields.any(|(name, value)| is(name, b"role") && is(value, b"replica"))
    })
}
