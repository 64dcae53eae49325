//! Spans and events for the `tracing` feature. Without it, all of this compiles to nothing.
//!
//! Only counts and fixed words are recorded. An error's message is not, as a codec may have put a
//! value in it.

use crate::error::Error;

/// The span of one commit or one loop.
pub struct Span {
    #[cfg(feature = "tracing")]
    inner: tracing::Span,
}

#[cfg(feature = "tracing")]
macro_rules! span {
    ($name:literal, $($field:ident),*) => {{
        use tracing::field::Empty;
        Span { inner: tracing::debug_span!(target: "txn", $name, $($field = Empty,)* error = Empty, outcome = Empty) }
    }};
}

#[cfg(not(feature = "tracing"))]
macro_rules! span {
    ($($ignored:tt)*) => {
        Span {}
    };
}

#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
impl Span {
    /// The span of one transaction.
    pub fn commit() -> Span {
        span!("commit", compares, ops, arm)
    }

    /// The span of an `update`.
    pub fn update() -> Span {
        span!("update", attempts)
    }

    /// The span of an `stm`.
    pub fn stm() -> Span {
        span!("stm", attempts, reads, writes)
    }

    /// The span of the adds to a counter that are written together.
    pub fn add() -> Span {
        span!("add", attempts, adds)
    }

    /// The span of a wait for a lock.
    pub fn lock() -> Span {
        span!("lock", attempts)
    }

    /// Records a number.
    pub fn count(&self, field: &str, count: usize) {
        #[cfg(feature = "tracing")]
        self.inner.record(field, count);
    }

    /// Records which arm ran, if there was a condition.
    pub fn arm(&self, held: Option<bool>) {
        #[cfg(feature = "tracing")]
        self.inner
            .record("arm", held.map(|held| if held { "then" } else { "else" }));
    }

    /// Records that the call failed.
    pub fn fail(&self, error: &Error) {
        #[cfg(feature = "tracing")]
        self.inner
            .record("error", tracing::field::debug(error.kind()))
            .record("outcome", tracing::field::debug(error.outcome()));
    }

    /// Records how a loop ended.
    pub fn end<T>(&self, attempts: usize, result: &Result<T, Error>) {
        self.count("attempts", attempts);
        if let Err(error) = result {
            self.fail(error);
        }
    }

    /// `future`, run inside the span.
    pub fn around<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        #[cfg(feature = "tracing")]
        let future = tracing::Instrument::instrument(future, self.inner.clone());
        future
    }
}

/// Whether events are compiled in.
pub const IS_ON: bool = cfg!(feature = "tracing");

macro_rules! event {
    ($level:ident, $($rest:tt)*) => {
        #[cfg(feature = "tracing")]
        tracing::event!(target: "txn", tracing::Level::$level, $($rest)*);
    };
}

#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
mod events {
    use crate::error::Error;

    pub(crate) fn resend(error: &Error, resends: usize) {
        event!(DEBUG, error = ?error.kind(), outcome = ?error.outcome(), resends, "sending a request again");
    }

    pub(crate) fn renewal_failed(error: &Error) {
        event!(WARN, error = ?error.kind(), "a renewal failed");
    }

    /// Reports that the watch stream has broken.
    pub fn stream_broke(error: &Error) {
        event!(DEBUG, error = ?error.kind(), "the watch stream broke, and is opened again");
    }

    /// Reports that a registered key could not be put back.
    pub fn registration_failed(error: &Error) {
        event!(WARN, error = ?error.kind(), "a registered key could not be put back");
    }

    /// Reports that a session or a lock was lost.
    pub fn lost(reason: &str) {
        event!(WARN, reason, "a session or a lock was lost");
    }

    /// Reports that a session or a lock was ended by its owner.
    pub fn ended(reason: &str) {
        event!(DEBUG, reason, "a session or a lock has ended");
    }

    /// Reports that a key with no lease, which never expires, heads a line.
    pub fn waits_behind_unleased_key(create_revision: i64) {
        event!(
            WARN,
            create_revision,
            "a lock waits behind a key with no lease, which never expires"
        );
    }
}

pub use events::*;
