//! What went wrong, and whether the transaction ran.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Any error, as [`Encode`](crate::codec::Encode) and [`Decode`](crate::codec::Decode) return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync + 'static>;

/// A failed call. [`kind`](Error::kind) says why, and [`outcome`](Error::outcome) says whether it ran.
///
/// A condition that does not hold is no error: it is `Ok(Branch::Else(…))`.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    outcome: Outcome,
    hint: Option<Hint>,
    detail: Arc<Detail>,
}

/// What our own retry loops need to know of an error, beyond its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Logging in again cures it.
    StaleLogin,
    /// The request was not sent, because its call's deadline had passed.
    PastDeadline,
}

struct Detail {
    message: String,
    cause: Option<Cause>,
}

/// The error beneath ours. Reporters such as anyhow print each `source()` after the message, so
/// a cause is either quoted in the message or is the source, and never both.
#[derive(Clone, Debug)]
enum Cause {
    Quoted(Arc<dyn std::error::Error + Send + Sync>),
    Source(Arc<dyn std::error::Error + Send + Sync>),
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
    /// The request, the reply or a watched key has too many bytes.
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
    /// A lock, a claim or a registration is no longer ours, or a condition given to
    /// `Tx::require` did not hold.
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
    /// An error for your own `Kv` to return.
    ///
    /// `Store` resends a write on the word of `outcome`, so say
    /// [`Outcome::NotExecuted`] only when that is certain. The text of `source` becomes the
    /// message, and `source()` goes on to whatever lies beneath it.
    pub fn new(kind: ErrorKind, outcome: Outcome, source: impl Into<BoxError>) -> Error {
        let source = source.into();
        quoting(kind, outcome, source.to_string(), source)
    }

    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the call took effect.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let client = MemoryKv::new();
    /// client.lose_next_reply();
    /// let error = txn! { put "/k" = 1 }.commit(&client).await.unwrap_err();
    /// assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unavailable, Outcome::Unknown));
    /// # Ok(()) }
    /// ```
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Whether the cause may pass by itself: an outage, a timeout, or other writers that came first.
    ///
    /// This does not say that another try is safe. [`outcome`](Self::outcome) does.
    ///
    /// ```
    /// use txn_runtime::{Error, Outcome};
    ///
    /// fn should_try_again(error: &Error) -> bool {
    ///     error.is_transient() && error.outcome() == Outcome::NotExecuted
    /// }
    /// ```
    pub fn is_transient(&self) -> bool {
        use ErrorKind::{Contended, Timeout, Unavailable};
        matches!(self.kind, Unavailable | Timeout | Contended)
    }

    /// What a store can do about it, beyond what its kind says.
    #[doc(hidden)]
    pub fn hint(&self) -> Option<Hint> {
        self.hint
    }

    /// This error with `hint`.
    #[doc(hidden)]
    pub fn with_hint(self, hint: Option<Hint>) -> Error {
        Error { hint, ..self }
    }

    /// What went wrong, without the outcome.
    #[doc(hidden)]
    pub fn message(&self) -> &str {
        &self.detail.message
    }

    /// The same error, with `more` at the end of its message.
    #[doc(hidden)]
    pub fn with_note(self, more: impl fmt::Display) -> Error {
        let message = format!("{}; {more}", self.message());
        self.reworded(message)
    }

    /// The same error, with another message.
    pub fn reworded(self, message: String) -> Error {
        let detail = Detail {
            message,
            cause: self.detail.cause.clone(),
        };
        Error {
            detail: Arc::new(detail),
            ..self
        }
    }
}

/// Whether the request was not sent, because its call's deadline had passed.
pub fn is_past_deadline(error: &Error) -> bool {
    error.hint == Some(Hint::PastDeadline)
}

/// An error whose message is in our own words. Those of `source` are left to `source()`.
pub fn with_source(
    kind: ErrorKind,
    outcome: Outcome,
    message: String,
    source: Option<BoxError>,
) -> Error {
    with_cause(
        kind,
        outcome,
        message,
        source.map(|source| Cause::Source(source.into())),
    )
}

/// An error whose message includes the words of `cause`.
pub fn quoting(kind: ErrorKind, outcome: Outcome, message: String, cause: BoxError) -> Error {
    with_cause(kind, outcome, message, Some(Cause::Quoted(cause.into())))
}

fn with_cause(kind: ErrorKind, outcome: Outcome, message: String, cause: Option<Cause>) -> Error {
    Error {
        kind,
        outcome,
        hint: None,
        detail: Arc::new(Detail { message, cause }),
    }
}

/// An error for something that certainly did not run.
pub fn not_executed(kind: ErrorKind, message: impl Into<String>) -> Error {
    with_source(kind, Outcome::NotExecuted, message.into(), None)
}

/// An error for input that breaks one of our rules.
pub fn invalid(message: impl Into<String>) -> Error {
    not_executed(ErrorKind::Invalid, message)
}

/// Restates the outcome of one request as the outcome of the call that it was part of.
pub trait SetOutcome {
    /// For a call that has not sent its write, such as a loop whose read failed.
    fn into_not_executed(self) -> Error;

    /// For a call of which an earlier request may have run.
    fn into_unknown(self) -> Error;

    /// For a guarded write. That its request ran does not say which arm did.
    fn into_unknown_if_executed(self) -> Error;
}

impl SetOutcome for Error {
    fn into_not_executed(self) -> Error {
        Error {
            outcome: Outcome::NotExecuted,
            ..self
        }
    }

    fn into_unknown(self) -> Error {
        Error {
            outcome: Outcome::Unknown,
            ..self
        }
    }

    fn into_unknown_if_executed(self) -> Error {
        if self.outcome == Outcome::Executed {
            self.into_unknown()
        } else {
            self
        }
    }
}

/// The error for a reply that cannot be the answer to its request.
pub fn bad_reply() -> Error {
    let message = "the reply does not fit the request".to_owned();
    with_source(ErrorKind::Decode, Outcome::Executed, message, None)
}

/// The error for a request that got no reply within `limit`.
pub fn timed_out(limit: Duration) -> Error {
    with_source(
        ErrorKind::Timeout,
        Outcome::Unknown,
        format!("no reply within {limit:.1?}"),
        None,
    )
}

/// The error for a request that was not sent, because its call's deadline had passed.
pub(crate) fn past_deadline() -> Error {
    let message = "the call reached its deadline before it could send its next request";
    not_executed(ErrorKind::Timeout, message).with_hint(Some(Hint::PastDeadline))
}

/// The error for a call whose background task was dropped.
pub fn runtime_gone() -> Error {
    let message = "the Tokio runtime that was serving this call has shut down".to_owned();
    with_source(ErrorKind::Other, Outcome::Unknown, message, None)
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
            .field("cause", &self.detail.cause)
            .finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self.detail.cause.as_ref()? {
            Cause::Quoted(cause) => cause.source(),
            Cause::Source(source) => Some(&**source),
        }
    }
}
