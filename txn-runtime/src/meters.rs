//! What the `metrics` feature reports. Without it, all of this compiles to nothing.
//!
//! Each label is a `&'static str`, so none can hold a key or a value.

#![cfg_attr(not(feature = "metrics"), expect(unused_variables))]

#[cfg(feature = "metrics")]
use metrics::{Unit, counter, describe_counter, describe_histogram, histogram};
use txn_core::error::Error;
use txn_core::keep_alive::Liveness;

/// Gives the recorder the help text of each metric.
pub(crate) fn describe() {
    #[cfg(feature = "metrics")]
    {
        describe_counter!(
            "txn_requests_total",
            "Requests to etcd, by method and outcome."
        );
        describe_histogram!(
            "txn_request_duration_seconds",
            Unit::Seconds,
            "How long requests to etcd took."
        );
        describe_counter!(
            "txn_resends_total",
            "Requests that were sent again after a failure."
        );
        describe_counter!(
            "txn_conflicts_total",
            "Attempts of a loop that another writer came before."
        );
        describe_counter!(
            "txn_watch_reopens_total",
            "Times that the watch stream broke, or failed to open."
        );
        describe_counter!(
            "txn_sessions_lost_total",
            "Sessions that ended without being closed or dropped."
        );
        describe_counter!(
            "txn_jobs_total",
            "Claims on jobs that have ended, by result."
        );
    }
}

/// Runs `request`, and reports it when it ends or is dropped.
pub(crate) fn request<T>(
    method: &'static str,
    request: impl Future<Output = Result<T, Error>>,
) -> impl Future<Output = Result<T, Error>> {
    #[cfg(feature = "metrics")]
    let request = async move {
        use txn_core::error::Outcome;
        let mut sent = Timed {
            method,
            outcome: "unknown",
            at: tokio::time::Instant::now(),
        };
        let result = request.await;
        sent.outcome = match result.as_ref().map_err(Error::outcome) {
            Ok(_) => "ok",
            Err(Outcome::NotExecuted) => "not_executed",
            Err(Outcome::Unknown) => "unknown",
            Err(Outcome::Executed) => "executed",
        };
        result
    };
    request
}

/// A request under way. One that times out is dropped, so the drop is what reports it.
#[cfg(feature = "metrics")]
struct Timed {
    method: &'static str,
    outcome: &'static str,
    at: tokio::time::Instant,
}

#[cfg(feature = "metrics")]
impl Drop for Timed {
    fn drop(&mut self) {
        counter!("txn_requests_total", "method" => self.method, "outcome" => self.outcome)
            .increment(1);
        histogram!("txn_request_duration_seconds", "method" => self.method)
            .record(self.at.elapsed());
    }
}

pub(crate) fn resend() {
    #[cfg(feature = "metrics")]
    counter!("txn_resends_total").increment(1);
}

pub(crate) fn conflict() {
    #[cfg(feature = "metrics")]
    counter!("txn_conflicts_total").increment(1);
}

pub(crate) fn watch_reopen() {
    #[cfg(feature = "metrics")]
    counter!("txn_watch_reopens_total").increment(1);
}

/// Reports how a claim on a job has ended.
pub(crate) fn job(result: &'static str) {
    #[cfg(feature = "metrics")]
    counter!("txn_jobs_total", "result" => result).increment(1);
}

/// Reports the session if it is ever lost.
pub(crate) fn session(liveness: &Liveness) {
    #[cfg(feature = "metrics")]
    {
        use txn_core::keep_alive::Loss;
        let liveness = liveness.clone();
        tokio::spawn(async move {
            let reason = match liveness.lost().await {
                Loss::Gone => "gone",
                Loss::Unconfirmed => "unconfirmed",
                Loss::Closed | Loss::Abandoned => return,
            };
            counter!("txn_sessions_lost_total", "reason" => reason).increment(1);
        });
    }
}
