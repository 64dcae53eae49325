//! A call's time: its deadline, its resends and its attempts.

pub mod activity;
mod attempts;
mod backoff;
mod resend;

pub use attempts::Attempts;
pub use backoff::{Backoff, after, pause_after_failure};
pub use resend::{Budget, Repeat, Timeouts};
