//! What a gRPC status says about a transaction.
//!
//! A code alone proves nothing: `OutOfRange` is both a compacted revision, which did not run, and
//! an oversized reply, which did. So an outcome needs the code and the message together.

use std::error::Error as _;
use std::iter::successors;

use tonic::{Code, Status};

use crate::error::ErrorKind::{self, *};
use crate::error::Outcome::{self, Executed, NotExecuted, Unknown};

/// The statuses whose outcome is known: a code and a part of the message, then what they mean.
const KNOWN: [(Code, &str, ErrorKind, Outcome); 15] = [
    (
        Code::NotFound,
        "requested lease not found",
        LeaseNotFound,
        NotExecuted,
    ),
    (
        Code::InvalidArgument,
        "key not found",
        KeyNotFound,
        NotExecuted,
    ),
    (
        Code::OutOfRange,
        "has been compacted",
        Compacted,
        NotExecuted,
    ),
    (
        Code::OutOfRange,
        "is a future revision",
        FutureRevision,
        NotExecuted,
    ),
    (
        Code::InvalidArgument,
        "request is too large",
        TooLarge,
        NotExecuted,
    ),
    (
        Code::ResourceExhausted,
        "received message larger than max",
        TooLarge,
        NotExecuted,
    ),
    (
        Code::InvalidArgument,
        "too many operations",
        TooManyOps,
        NotExecuted,
    ),
    (
        Code::InvalidArgument,
        "duplicate key given",
        Invalid,
        NotExecuted,
    ),
    (
        Code::InvalidArgument,
        "key is not provided",
        Invalid,
        NotExecuted,
    ),
    (
        Code::InvalidArgument,
        "value is provided",
        Invalid,
        NotExecuted,
    ),
    (
        Code::InvalidArgument,
        "lease is provided",
        Invalid,
        NotExecuted,
    ),
    (
        Code::PermissionDenied,
        "permission denied",
        Auth,
        NotExecuted,
    ),
    (
        Code::InvalidArgument,
        "user name is empty",
        Auth,
        NotExecuted,
    ),
    (
        Code::OutOfRange,
        "decoded message length too large",
        TooLarge,
        Executed,
    ),
    (Code::Internal, "recursion limit reached", Other, Executed),
];

/// The kind and the outcome of a failed call.
pub fn classify(status: &Status) -> (ErrorKind, Outcome) {
    let (code, message) = (status.code(), status.message());
    if let Some((.., kind, outcome)) = KNOWN
        .iter()
        .find(|known| known.0 == code && message.contains(known.1))
    {
        return (*kind, *outcome);
    }
    if successors(status.source(), |&error| error.source())
        .any(|error| error.is::<tonic::ConnectError>())
    {
        return (Unavailable, NotExecuted);
    }
    let kind = match code {
        // The write that fills the quota is applied, and still gets this error.
        _ if message.contains("database space exceeded") => NoSpace,
        _ if message.contains("Timeout expired") || message.contains("deadline exceeded") => {
            Timeout
        }
        _ if message.contains("auth token")
            || message.contains("auth store")
            || message.contains("authentication failed") =>
        {
            Auth
        }
        Code::Unauthenticated | Code::PermissionDenied => Auth,
        Code::DeadlineExceeded => Timeout,
        Code::Unavailable | Code::Cancelled => Unavailable,
        _ if message.contains("too many requests") || message.contains("proposal dropped") => {
            Unavailable
        }
        // Only a status that the client made, of a broken connection, has a source.
        _ if status.source().is_some() => Unavailable,
        _ => Other,
    };
    (kind, Unknown)
}
