//! Our errors for those of the `redis` crate: the cause, and whether the transaction ran.
//!
//! The crate's error is always the source. Reporters print a source after the message, so the
//! message names the cause in words of its own.

use redis::{RedisError, ServerError};
use txn_core::error::{Error, ErrorKind, Outcome, invalid, with_source};
use txn_core::printing::Literal;

use txn_core::error::ErrorKind::{Auth, Invalid, NoSpace, Other, Timeout, Unavailable};

const DENIED: &str = "the Redis user's ACL forbids a command or a key";
const BAD_LOGIN: &str = "Redis did not accept the user name and password";

const CLUSTER_DOWN: &str = "the Redis cluster is out of service";
const MIGRATING: &str =
    "the keys' slot is migrating, and neither node of the Redis cluster has all of them";
pub(crate) const CROSS_SLOT: &str = "the keys are in different slots of a Redis cluster; give them one hash \
                          tag, whose braces are doubled in `txn!`, as in \"{{user:{id}}}:name\"";

/// Why a replica is of no use.
pub(crate) const REPLICA: &str = "the Redis server is a read-only replica";

/// The error for a key that holds a list, a hash or the like.
pub(crate) fn wrong_type(key: &[u8]) -> Error {
    invalid(format!(
        "{} holds a list, a hash or another type that is not a string",
        Literal(key)
    ))
}

/// [`error`], where `key_of` names the key of the command at each position of a pipeline.
pub(crate) fn keyed_error<'a>(
    source: RedisError,
    key_of: impl FnOnce(usize) -> Option<&'a [u8]>,
) -> Error {
    let wrong = first_reply(&source).filter(|(_, reply)| reply.code() == "WRONGTYPE");
    wrong
        .and_then(|(position, _)| key_of(position))
        .map_or_else(|| error(source), wrong_type)
}

/// The server's first error reply, and its command's position.
fn first_reply(source: &RedisError) -> Option<(usize, ServerError)> {
    source.clone().into_server_errors()?.first().cloned()
}

/// Whether the server answered with an error that has these `words`.
pub(crate) fn says(source: &RedisError, words: &str) -> bool {
    first_reply(source).is_some_and(|(_, reply)| reply_says(&reply, words))
}

fn reply_says(reply: &ServerError, words: &str) -> bool {
    reply.details().is_some_and(|text| text.contains(words))
}

/// The `redis` crate's error beneath ours.
fn source(error: &Error) -> Option<&RedisError> {
    std::error::Error::source(error)?.downcast_ref()
}

/// The server's error reply to a request of which nothing ran.
fn refusal_in(error: &Error) -> Option<ServerError> {
    let (_, reply) = first_reply(source(error)?)?;
    (error.outcome() == Outcome::NotExecuted).then_some(reply)
}

/// Whether a cluster's node refused a request for now, though nothing is wrong with the connection.
pub(crate) fn is_about_a_slot(error: &Error) -> bool {
    refusal_in(error).is_some_and(|reply| matches!(reply.code(), "TRYAGAIN" | "CLUSTERDOWN"))
}

/// The `host:port` that a `MOVED` or an `ASK` names, and whether it is an `ASK`.
pub(crate) fn redirection(error: &Error) -> Option<(String, bool)> {
    let reply = refusal_in(error).filter(|reply| matches!(reply.code(), "MOVED" | "ASK"))?;
    let (_slot, address) = reply.details()?.split_once(' ')?;
    Some((address.to_owned(), reply.code() == "ASK"))
}

/// `error` with another kind and message.
pub(crate) fn reworded(error: &Error, kind: ErrorKind, message: String) -> Error {
    let source = source(error).map(|source| source.clone().into());
    with_source(kind, error.outcome(), message, source)
}

/// Of the errors of several servers, one that the user must act on, if there is one.
pub(crate) fn most_telling(errors: Vec<Error>) -> Option<Error> {
    errors.into_iter().min_by_key(Error::is_transient)
}

/// The kind and the cause of `reply`, if Redis only ever gives it before a script's first write.
fn refusal(reply: &ServerError) -> Option<(ErrorKind, &'static str)> {
    let says = |words| reply_says(reply, words);
    Some(match reply.code() {
        "NOAUTH" => (
            Auth,
            "Redis wants a login, and the connection has made none",
        ),
        "WRONGPASS" => (Auth, BAD_LOGIN),
        "NOPERM" => (Auth, DENIED),
        "ERR" if says("ACL failure in script") || says("user executing the script") => {
            (Auth, DENIED)
        }
        "OOM" => (NoSpace, "Redis has reached its `maxmemory`"),
        "BUSY" => (Unavailable, "Redis is held up by a slow script"),
        "LOADING" => (Unavailable, "Redis has not finished reading its data"),
        "MASTERDOWN" => (
            Unavailable,
            "the Redis server is a replica that has lost its primary",
        ),
        "MISCONF" => (
            Unavailable,
            "Redis takes no writes, because it cannot save to disk",
        ),
        "NOREPLICAS" => (
            Unavailable,
            "Redis takes no writes, because it has too few replicas",
        ),
        "READONLY" => (Unavailable, REPLICA),
        "ASK" | "MOVED" => (
            Other,
            "a key belongs to another node of a Redis cluster; commit on a `Store`, which finds it",
        ),
        "TRYAGAIN" => (Unavailable, MIGRATING),
        // A key expired between the cluster's check of the script and the script's own first reads.
        "ERR" if says("non local key") => (Unavailable, MIGRATING),
        "CLUSTERDOWN" => (Unavailable, CLUSTER_DOWN),
        "ERR" if says("cluster is down") => (Unavailable, CLUSTER_DOWN),
        "CROSSSLOT" => (Invalid, CROSS_SLOT),
        "EXECABORT" => (Other, "Redis refused a command of the commit"),
        _ => return None,
    })
}

/// The kind and the cause of a failure to connect.
fn unconnected(source: &RedisError) -> Option<(ErrorKind, &'static str)> {
    match source.kind() {
        _ if source.is_connection_refusal() => {
            Some((Unavailable, "no Redis is listening at that address"))
        }
        redis::ErrorKind::AuthenticationFailed => Some((Auth, BAD_LOGIN)),
        redis::ErrorKind::InvalidClientConfig if source.to_string().contains("TLS") => Some((
            Invalid,
            "for TLS, depend on the `redis` crate with a feature such as `tokio-rustls-comp`",
        )),
        redis::ErrorKind::InvalidClientConfig => Some((
            Invalid,
            "the Redis URL or its settings cannot be used; a URL looks like `redis://host:6379`",
        )),
        _ => None,
    }
}

/// Our error for one of the `redis` crate's.
pub(crate) fn error(source: RedisError) -> Error {
    let reply = first_reply(&source).map(|(_, reply)| reply);
    let refused = reply
        .as_ref()
        .and_then(refusal)
        .or_else(|| unconnected(&source));
    let (kind, cause) = match refused {
        Some(known) => known,
        None if source.is_timeout() => (Timeout, "Redis did not answer in time"),
        None if source.is_io_error() => (Unavailable, "the connection to Redis failed"),
        None if reply.is_some() => (Other, "Redis answered with an unexpected error"),
        None => (Other, "the request to Redis failed"),
    };
    let outcome = refused.map_or(Outcome::Unknown, |_| Outcome::NotExecuted);
    with_source(kind, outcome, cause.to_owned(), Some(source.into()))
}
