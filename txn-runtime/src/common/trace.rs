//! Spans and events for the `tracing` feature. Without it, all of this compiles to nothing.
//!
//! Only counts and fixed words are recorded. An error's message is not, as a codec may have put a
//! value in it.

use crate::common::error::Error;
use crate::common::retry::Attempts;

/// The span of one commit or one loop.
pub(crate) struct Span {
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
    pub(crate) fn commit() -> Span {
        span!("commit", compares, ops, arm)
    }

    pub(crate) fn update() -> Span {
        span!("update", attempts)
    }

    pub(crate) fn stm() -> Span {
        span!("stm", attempts, reads, writes)
    }

    pub(crate) fn add() -> Span {
        span!("add", attempts, adds)
    }

    pub(crate) fn lock() -> Span {
        span!("lock", attempts)
    }

    pub(crate) fn count(&self, field: &str, count: usize) {
        #[cfg(feature = "tracing")]
        self.inner.record(field, count);
    }

    pub(crate) fn arm(&self, held: Option<bool>) {
        #[cfg(feature = "tracing")]
        self.inner
            .record("arm", held.map(|held| if held { "then" } else { "else" }));
    }

    pub(crate) fn fail(&self, error: &Error) {
        #[cfg(feature = "tracing")]
        self.inner
            .record("error", tracing::field::debug(error.kind()))
            .record("outcome", tracing::field::debug(error.outcome()));
    }

    /// Records how a loop ended.
    pub(crate) fn end<T>(&self, attempts: &Attempts, result: &Result<T, Error>) {
        self.count("attempts", attempts.made());
        if let Err(error) = result {
            self.fail(error);
        }
    }

    /// `future`, run inside the span.
    pub(crate) fn around<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        #[cfg(feature = "tracing")]
        let future = tracing::Instrument::instrument(future, self.inner.clone());
        future
    }
}

/// Whether events are compiled in.
pub(crate) const IS_ON: bool = cfg!(feature = "tracing");

macro_rules! event {
    ($level:ident, $($rest:tt)*) => {
        #[cfg(feature = "tracing")]
        tracing::event!(target: "txn", tracing::Level::$level, $($rest)*);
    };
}

#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
mod events {
    use crate::common::error::Error;

    pub(crate) fn resend(error: &Error, resends: usize) {
        event!(DEBUG, error = ?error.kind(), outcome = ?error.outcome(), resends, "sending a request again");
    }

    pub(crate) fn renewal_failed(error: &Error) {
        event!(WARN, error = ?error.kind(), "a renewal failed");
    }

    pub(crate) fn stream_broke(error: &Error) {
        event!(DEBUG, error = ?error.kind(), "the watch stream broke, and is opened again");
    }

    pub(crate) fn registration_failed(error: &Error) {
        event!(WARN, error = ?error.kind(), "a registered key could not be put back");
    }

    pub(crate) fn lost(reason: &str) {
        event!(WARN, reason, "a session or a lock was lost");
    }

    pub(crate) fn ended(reason: &str) {
        event!(DEBUG, reason, "a session or a lock has ended");
    }

    pub(crate) fn waits_behind_unleased_key(create_revision: i64) {
        event!(
            WARN,
            create_revision,
            "a lock waits behind a key with no lease, which never expires"
        );
    }
}

pub(crate) use events::*;
