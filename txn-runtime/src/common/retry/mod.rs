//! A call's time: its deadline, its resends and its attempts.

mod attempts;
mod backoff;
mod resend;
pub(crate) mod traffic;

pub use attempts::Attempts;
pub(crate) use backoff::pause_after_failure;
pub use backoff::{after, jitter};
pub use resend::{Budget, Limits, Repeat};
