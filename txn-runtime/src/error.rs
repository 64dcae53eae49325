//! What went wrong, and whether the transaction ran.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Any error, as [`Encode`](crate::Encode) and [`Decode`](crate::Decode) return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync + 'static>;

/// A failed call. [`kind`](Error::kind) says why, and [`outcome`](Error::outcome) says whether it ran.
///
/// A condition that does not hold is no error: it is `Ok(Branch::Else(…))`.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    outcome: Outcome,
    detail: Arc<Detail>,
}

struct Detail {
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The transaction breaks a rule, such as writing a key twice.
    Invalid,
    /// A value could not be encoded.
    Encode,
    /// A stored value is not of the type asked for, or the reply does not fit the request.
    Decode,
    /// The request has more compares or ops than the server allows.
    TooManyOps,
    /// The request or the reply has too many bytes.
    TooLarge,
    /// The lease has expired or was revoked, or the session has ended.
    LeaseNotFound,
    /// `keep value` or `keep lease` was used on a missing key.
    KeyNotFound,
    /// The revision after `at` has been compacted.
    Compacted,
    /// The revision after `at` does not exist yet.
    FutureRevision,
    /// The user is not logged in, or lacks a permission.
    Auth,
    /// The server's storage quota is used up.
    NoSpace,
    /// The server could not be reached, or could not serve the request.
    Unavailable,
    /// No reply came in time.
    Timeout,
    /// A loop reached its deadline before one of its attempts went through.
    Contended,
    /// A condition given to [`Tx::require`](crate::Tx::require) did not hold.
    Fenced,
    /// Anything else. The error's source has the details.
    Other,
}

/// Whether a failed call took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// It did not run, and never will. Sending it again is safe.
    NotExecuted,
    /// It may have run, or may still run later.
    Unknown,
    /// It ran, and only its reply was unusable.
    Executed,
}

impl Error {
    /// An error for your own [`Kv`](crate::Kv) to return.
    ///
    /// [`Store`](crate::Store) resends a write on the word of `outcome`, so say
    /// [`Outcome::NotExecuted`] only when that is certain.
    pub fn new(kind: ErrorKind, outcome: Outcome, source: impl Into<BoxError>) -> Error {
        let source = source.into();
        described(kind, outcome, source.to_string(), Some(source))
    }

    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the call took effect.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// What went wrong, without the outcome.
    pub(crate) fn message(&self) -> &str {
        &self.detail.message
    }

    /// The same error, with `more` at the end of its message.
    pub(crate) fn adding(self, more: impl fmt::Display) -> Error {
        let detail = Detail {
            message: format!("{}; {more}", self.message()),
            source: self.detail.source.clone(),
        };
        Error {
            detail: Arc::new(detail),
            ..self
        }
    }
}

/// Whether the same request might succeed a moment later, or on another member.
pub fn is_transient(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Timeout)
}

/// An error with a message of our own.
pub fn described(
    kind: ErrorKind,
    outcome: Outcome,
    message: String,
    source: Option<BoxError>,
) -> Error {
    Error {
        kind,
        outcome,
        detail: Arc::new(Detail {
            message,
            source: source.map(Arc::from),
        }),
    }
}

/// An error for something that certainly did not run.
pub fn refused(kind: ErrorKind, message: impl Into<String>) -> Error {
    described(kind, Outcome::NotExecuted, message.into(), None)
}

/// An error for input that breaks one of our rules.
pub fn invalid(message: impl Into<String>) -> Error {
    refused(ErrorKind::Invalid, message)
}

/// `error` as the failure of a whole call that has not sent its write, such as a loop's read.
pub fn unwritten(error: Error) -> Error {
    Error {
        outcome: Outcome::NotExecuted,
        ..error
    }
}

/// `error` as the failure of a call, an earlier try of which may have run.
pub fn doubtful(error: Error) -> Error {
    Error {
        outcome: Outcome::Unknown,
        ..error
    }
}

/// `error` as the failure of a guarded write. That its request ran does not say which arm did.
pub fn guarded(error: Error) -> Error {
    if error.outcome == Outcome::Executed {
        doubtful(error)
    } else {
        error
    }
}

/// The error for a request that got no reply within `limit`.
pub fn timed_out(limit: Duration) -> Error {
    described(
        ErrorKind::Timeout,
        Outcome::Unknown,
        format!("no reply within {limit:.1?}"),
        None,
    )
}

/// The error for a call whose background task was dropped.
pub fn runtime_gone() -> Error {
    let message = "the Tokio runtime that was serving this call has shut down".to_owned();
    described(ErrorKind::Other, Outcome::Unknown, message, None)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            Outcome::NotExecuted => "not executed",
            Outcome::Unknown => "outcome unknown: it may have run, or may still run",
            Outcome::Executed => "executed",
        };
        write!(f, "{} ({outcome})", self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind)
            .field("outcome", &self.outcome)
            .field("message", &self.detail.message)
            .field("source", &self.detail.source)
            .finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.detail.source.as_deref().map(|source| source as _)
    }
}
