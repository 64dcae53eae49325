//! Tells a hung closure from a silent server.
//!
//! Calls wait for each other: for a key's turn, for a Redis connection, or within a combined update.
//! When the calls ahead do not move, those behind must decide two things. [`Patience`] says when to
//! go on without a closure that hangs. An [`Activity`] says whether the calls ahead are waiting for
//! the server instead, and so which error to give at the deadline.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Error, ErrorKind, SetOutcome, not_executed};
use crate::task::sync::locked;

/// How long a call may hold up others.
pub const PATIENCE: Duration = Duration::from_secs(1);

/// The least patience with a closure, and what each that finishes in time adds to it.
const PATIENCE_STEP: Duration = Duration::from_millis(5);

/// How long to wait for a closure. It halves with each that hangs, so many cost little more than one.
pub struct Patience(Duration);

impl Default for Patience {
    fn default() -> Self {
        Patience(PATIENCE)
    }
}

impl Patience {
    /// How long the next closure may take.
    pub fn limit(&self) -> Duration {
        self.0
    }

    /// Notes a closure that took longer.
    pub fn note_hang(&mut self) {
        self.0 = (self.0 / 2).max(PATIENCE_STEP);
    }

    pub(crate) fn note_finish(&mut self) {
        self.0 = (self.0 + PATIENCE_STEP).min(PATIENCE);
    }
}

/// The dealings with the server of one call, or of a group of calls.
#[derive(Default)]
pub struct Activity(Mutex<Report>);

/// An [`Activity`] at one moment.
#[derive(Clone, Default)]
pub struct Report {
    /// How many requests await their reply.
    pub requests: usize,
    /// How many of our own waits are under way, such as for another key's turn.
    pauses: usize,
    /// When one of those last began or ended.
    pub changed: Option<Instant>,
    /// When the server last answered.
    answered: Option<Instant>,
    /// Why the server could not be reached, unless it has answered since.
    pub(crate) outage: Option<Error>,
}

/// Counts as a request or a pause until it is dropped.
pub struct Counted<'a> {
    activity: &'a Activity,
    count: fn(&mut Report) -> &mut usize,
}

impl Activity {
    /// Runs `request`, and notes how it went.
    pub async fn observe<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let _counted = self.counting(|report| &mut report.requests);
        let result = request.await;
        let mut report = locked(&self.0);
        match &result {
            Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Timeout) => {
                report.outage = Some(error.clone());
            }
            _ => {
                report.answered = Some(Instant::now());
                report.outage = None;
            }
        }
        result
    }

    /// Notes a wait that ends by itself.
    pub fn pause(&self) -> Counted<'_> {
        self.counting(|report| &mut report.pauses)
    }

    fn counting(&self, count: fn(&mut Report) -> &mut usize) -> Counted<'_> {
        let mut report = locked(&self.0);
        *count(&mut report) += 1;
        report.changed = Some(Instant::now());
        Counted {
            activity: self,
            count,
        }
    }

    /// Notes an outage that the calls ahead of this one have met.
    pub(crate) fn note_outage(&self, outage: &Error) {
        locked(&self.0).outage = Some(outage.clone());
    }

    /// How things stand.
    pub fn report(&self) -> Report {
        locked(&self.0).clone()
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let mut report = locked(&self.activity.0);
        *(self.count)(&mut report) -= 1;
        report.changed = Some(Instant::now());
    }
}

impl Report {
    /// Whether the call waits for the server or for us, rather than for its user's closure.
    pub(crate) fn is_waiting(&self) -> bool {
        self.requests + self.pauses > 0 || self.outage.is_some()
    }

    /// This report, with what an `earlier` one knows of the server, unless this knows better.
    pub(crate) fn after(mut self, earlier: &Report) -> Report {
        if self.answered.is_none() || self.answered < earlier.answered {
            self.answered = earlier.answered;
            self.outage = self.outage.or_else(|| earlier.outage.clone());
        }
        self
    }

    /// The error for a call that has waited since `joined` for the calls that this reports on, and
    /// has reached its deadline. `ahead` names those calls.
    pub fn why_late(&self, joined: Instant, ahead: &str) -> Error {
        let late = format!("this call reached its deadline while it waited for {ahead}");
        let silence = self.answered.unwrap_or(joined).elapsed();
        match self.outage.clone() {
            Some(outage) => outage
                .with_note(format_args!("{late}, which met that error"))
                .into_not_executed(),
            None if self.requests > 0 && silence >= PATIENCE.min(joined.elapsed() / 2) => {
                not_executed(
                    ErrorKind::Timeout,
                    format!("{late}, which have had no reply for {silence:.1?}"),
                )
            }
            None => not_executed(
                ErrorKind::Contended,
                format!("{late}, before it could make its attempt"),
            ),
        }
    }
}
