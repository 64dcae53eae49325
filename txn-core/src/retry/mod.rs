//! A call's time: its deadline, its resends and its attempts.

pub mod activity;
mod attempts;
mod backoff;
mod resend;

pub use attempts::Attempts;
pub use backoff::pause_after_failure;
pub use backoff::{after, jitter};
pub use resend::{Budget, Repeat, Timeouts};
