//! What a call is waiting for, as the calls that are queued behind it see it.

use std::sync::Mutex;

use tokio::time::Instant;

use crate::error::Error;
use crate::task::sync::locked;

/// One call's dealings with the server.
#[derive(Default)]
pub(crate) struct Activity(Mutex<Report>);

/// A [`Activity`] at one moment.
#[derive(Clone, Default)]
pub(crate) struct Report {
    /// How many requests await their reply.
    pub requests: usize,
    /// How many of our own waits are under way, such as for another key's queue.
    pub pauses: usize,
    /// When the server last answered.
    pub answered: Option<Instant>,
    /// Why the server could not be reached, unless it has answered since.
    pub outage: Option<Error>,
}

/// Counts as a request or a pause until it is dropped.
pub struct Counted<'a> {
    activity: &'a Activity,
    count: fn(&mut Report) -> &mut usize,
}

impl Activity {
    /// Notes that a request awaits its reply.
    pub(crate) fn request(&self) -> Counted<'_> {
        self.counting(|report| &mut report.requests)
    }

    /// Notes a wait that ends by itself.
    pub(crate) fn pause(&self) -> Counted<'_> {
        self.counting(|report| &mut report.pauses)
    }

    fn counting(&self, count: fn(&mut Report) -> &mut usize) -> Counted<'_> {
        *count(&mut locked(&self.0)) += 1;
        Counted {
            activity: self,
            count,
        }
    }

    /// Notes how a request ended.
    pub(crate) fn ended(&self, error: Option<&Error>) {
        let mut report = locked(&self.0);
        report.outage = error.filter(|error| error.is_transient()).cloned();
        if report.outage.is_none() {
            report.answered = Some(Instant::now());
        }
    }

    /// How things stand.
    pub(crate) fn report(&self) -> Report {
        locked(&self.0).clone()
    }
}

impl Report {
    /// Whether the call waits for the server or for us, rather than for its user's closure.
    pub(crate) fn is_waiting(&self) -> bool {
        self.requests + self.pauses > 0 || self.outage.is_some()
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        *(self.count)(&mut locked(&self.activity.0)) -= 1;
    }
}
